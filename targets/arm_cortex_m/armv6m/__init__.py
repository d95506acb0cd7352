"""The integer kernels for Armv6-M: Cortex-M0, M0+ and M23."""

from functools import partial

from cgen._backend.kernels.scalar import scalar_kernels

from .machine import Armv6Machine

GENERATORS = (partial(scalar_kernels, Armv6Machine),)
