"""The float32 kernels for RV32 with the F extension."""

from functools import partial

from cgen._backend.kernels.floating import float_kernels

from .machine import RiscVFpu

GENERATORS = (partial(float_kernels, RiscVFpu),)
