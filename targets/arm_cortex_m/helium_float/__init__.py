"""The float32 kernels for Helium."""

from cgen._backend.kernels.floating import float_generators

from .formulas import formula_kernels
from .machine import HeliumFloat
from .quantize import quantize_kernels

GENERATORS = (*float_generators(HeliumFloat), formula_kernels, quantize_kernels)
