"""Integer kernels for the cores with DSP instructions: Cortex-M4, M7 and M33."""

from __future__ import annotations

from cgen._backend.kernels.kernel import Generator

from .convolution import convolutions
from .depthwise import depthwise_convolutions
from .elementwise import elementwise_layers
from .matmul import matrix_products
from .pooling import pools
from .reductions import reductions

GENERATORS: tuple[Generator, ...] = (
    convolutions,
    depthwise_convolutions,
    elementwise_layers,
    pools,
    reductions,
    matrix_products,
)
