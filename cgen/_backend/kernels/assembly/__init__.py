"""Assembly as a tree of instructions and loops: building it, and the passes over it."""

from cgen._backend.kernels.assembly.builder import Assembly, CountingAssembly, spelled

__all__ = ["Assembly", "CountingAssembly", "spelled"]
