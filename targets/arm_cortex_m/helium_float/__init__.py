"""The float32 kernels for Helium."""

from cgen._backend.kernels.floating import float_generators

from .formulas import formula_kernels
from .machine import HeliumFloat

GENERATORS = (*float_generators(HeliumFloat), formula_kernels)
