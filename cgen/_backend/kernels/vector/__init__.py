"""Integer kernels for any vector unit, written against `machine.VectorMachine`."""

from __future__ import annotations

from functools import partial

from cgen._backend.kernels.kernel import Generator
from cgen._backend.kernels.vector.convolution import VectorProducts, convolutions
from cgen._backend.kernels.vector.depthwise import depthwise_convolutions
from cgen._backend.kernels.vector.elementwise import binary_kernels, lookups
from cgen._backend.kernels.vector.machine import VectorMachine
from cgen._backend.kernels.vector.matmul import matrix_products
from cgen._backend.kernels.vector.piecewise import piecewise_kernels
from cgen._backend.kernels.vector.pooling import global_pools, window_pools


def vector_generators(
    isa: type[VectorMachine], products: type[VectorProducts]
) -> tuple[Generator, ...]:
    others = (
        depthwise_convolutions,
        binary_kernels,
        lookups,
        piecewise_kernels,
        window_pools,
        global_pools,
        matrix_products,
    )
    return (partial(convolutions, isa, products), *(partial(each, isa) for each in others))
