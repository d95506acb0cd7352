"""The float32 kernels for the FPU of Cortex-M4, M7 and M33."""

from functools import partial

from cgen._backend.kernels.floating import float_kernels

from .machine import ThumbFpu

GENERATORS = (partial(float_kernels, ThumbFpu),)
