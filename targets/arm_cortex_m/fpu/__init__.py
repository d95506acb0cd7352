"""The float32 kernels for the FPU of Cortex-M4, M7 and M33."""

from cgen._backend.kernels.floating import float_generators

from .machine import ThumbFpu

GENERATORS = float_generators(ThumbFpu)
