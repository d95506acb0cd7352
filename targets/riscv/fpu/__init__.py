"""The float32 kernels for RV32 with the F extension."""

from cgen._backend.kernels.floating import float_generators

from .machine import RiscVFpu

GENERATORS = float_generators(RiscVFpu)
