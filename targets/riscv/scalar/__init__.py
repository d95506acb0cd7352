"""The integer kernels for RV32IM."""

from functools import partial

from cgen._backend.kernels.scalar import scalar_kernels

from .machine import Rv32Machine

GENERATORS = (partial(scalar_kernels, Rv32Machine),)
