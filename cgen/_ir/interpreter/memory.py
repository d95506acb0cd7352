"""Counts the bytes of the computed tensors that are still alive, and holds them to the limit."""

from __future__ import annotations

import gc

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.interpreter.values import TensorValue


class MemoryMeter:
    def __init__(self) -> None:
        self.held = 0

    def hold(self, array: Array) -> TensorValue:
        """The array as a value, which counts until nothing refers to it any more."""
        self.require_room(array.nbytes)
        return _HeldTensor(array, self)

    def require_room(self, size: int) -> None:
        if self.held + size > limits.RAM_BYTES:
            gc.collect()  # A finished call's frame lingers if it holds a closure over itself.
        if self.held + size > limits.RAM_BYTES:
            raise Error(
                f"the interpreter holds more than the limit of {limits.RAM_BYTES >> 20} MiB",
                remedy="Check that any recursion ends, or use a smaller input.",
            )


class _HeldTensor(TensorValue):
    def __init__(self, array: Array, memory: MemoryMeter) -> None:
        self.array = array
        self._memory = memory
        memory.held += array.nbytes

    def __del__(self) -> None:
        self._memory.held -= self.array.nbytes
