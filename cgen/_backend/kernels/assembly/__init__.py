"""Assembly as a tree of instructions and loops: building it, and the passes over it."""

from cgen._backend.kernels.assembly.builder import Assembly, Built, CountingAssembly, spelled

__all__ = ["Assembly", "Built", "CountingAssembly", "spelled"]
