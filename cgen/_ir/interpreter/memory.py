"""Counts the bytes of the computed tensors that are still alive, and holds them to the limit."""

from __future__ import annotations

import gc

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._base.meter import Meter
from cgen._ir.interpreter.values import TensorValue


class LiveTensors:
    def __init__(self) -> None:
        self._bytes = Meter(limits.RAM_BYTES)

    def hold(self, array: Array) -> TensorValue:
        """The array as a value, which counts until nothing refers to it any more."""
        self.require_room(array.nbytes)
        return _HeldTensor(array, self._bytes)

    def require_room(self, size: int) -> None:
        if size > self._bytes.left:
            gc.collect()  # A finished call's frame lingers if it holds a closure over itself.
        if size > self._bytes.left:
            raise Error(
                f"the interpreter holds more than the limit of {limits.RAM_BYTES >> 20} MiB",
                remedy="Check that any recursion ends, or use a smaller input.",
            )


class _HeldTensor(TensorValue):
    def __init__(self, array: Array, meter: Meter) -> None:
        self.array = array
        self._meter = meter
        meter.take(array.nbytes)

    def __del__(self) -> None:
        self._meter.give(self.array.nbytes)
