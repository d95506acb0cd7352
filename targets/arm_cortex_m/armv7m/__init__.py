"""The integer kernels for Armv7-M without DSP instructions: Cortex-M3."""

from functools import partial

from cgen._backend.kernels.gates.assembly import gate_kernels
from cgen._backend.kernels.scalar import scalar_kernels

from .gates import ThumbGates
from .machine import Armv7Machine
from .piecewise import piecewise_kernels

GENERATORS = (
    partial(scalar_kernels, Armv7Machine),
    partial(gate_kernels, ThumbGates),
    piecewise_kernels,
)
