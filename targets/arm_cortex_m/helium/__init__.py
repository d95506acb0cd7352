"""Integer kernels for Helium, the vector extension of Cortex-M55."""

from __future__ import annotations

from functools import partial

from cgen._backend.kernels.gates.assembly import gate_kernels
from cgen._backend.kernels.kernel import Generator
from cgen._backend.kernels.vector import vector_generators
from cgen._backend.kernels.vector.convolution import long_convolutions

from .gates import HeliumGates
from .long_products import LongDotProducts
from .machine import Helium
from .products import DotProducts
from .softmax import softmax_kernels

GENERATORS: tuple[Generator, ...] = (
    *vector_generators(Helium, DotProducts),
    partial(long_convolutions, Helium, LongDotProducts),
    softmax_kernels,
    partial(gate_kernels, HeliumGates),
)
