"""Register-tiled kernels in ISO C, for `generic` and for what a core's own kernels leave."""

from cgen._backend.kernels.kernel import Generator
from cgen._backend.kernels.portable.convolution import convolution_kernels
from cgen._backend.kernels.portable.dense import dense_reductions
from cgen._backend.kernels.portable.elementwise import binary_kernels, lookup_kernels
from cgen._backend.kernels.portable.gates import gate_kernels
from cgen._backend.kernels.portable.matmul import matmul_kernels
from cgen._backend.kernels.portable.piecewise import piecewise_kernels
from cgen._backend.kernels.portable.pooling import pool_kernels
from cgen._backend.kernels.portable.soft_float import soft_float_kernels

GENERATORS: tuple[Generator, ...] = (
    convolution_kernels,
    soft_float_kernels,
    dense_reductions,
    pool_kernels,
    lookup_kernels,
    piecewise_kernels,
    binary_kernels,
    matmul_kernels,
    gate_kernels,
)
