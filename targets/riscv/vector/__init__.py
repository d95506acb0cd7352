"""Integer kernels for RISC-V vectors: Zve32x, with any VLEN from 128."""

from __future__ import annotations

from functools import partial

from cgen._backend.kernels.gates.assembly import gate_kernels
from cgen._backend.kernels.vector import vector_generators

from .gates import VectorGates
from .machine import Vectors
from .products import OuterProducts

GENERATORS = (*vector_generators(Vectors, OuterProducts), partial(gate_kernels, VectorGates))
