"""The float32 kernels for Helium."""

from functools import partial

from cgen._backend.kernels.floating import float_kernels

from .machine import HeliumFloat

GENERATORS = (partial(float_kernels, HeliumFloat),)
