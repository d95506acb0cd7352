"""TVM's array, as a thin cover over a numpy array in the host's memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import DTYPES, Array, Shape

_NAMES = {np.dtype(name): name for name in DTYPES}


def dtype_name(array: Array) -> str:
    """numpy works the name out anew each time, which shows in a long program."""
    return _NAMES.get(array.dtype) or array.dtype.name


def native_array(data: Any) -> Array:
    """The data as an array in the host's byte order, which is all that a data type's name means."""
    array = np.asarray(data)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


@dataclass(frozen=True, repr=False)
class Device:
    """The host's processor, which is the only device."""

    device_id: int = 0
    exist = True

    def __repr__(self) -> str:
        return f"cpu({self.device_id})"


class NDArray:
    """`np.asarray` of it shares its memory; `numpy()` copies."""

    device = Device()

    def __init__(self, data: Any) -> None:
        self.array = native_array(data)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def dtype(self) -> str:
        return dtype_name(self.array)

    @property
    def data(self) -> NDArray:
        return self

    def numpy(self) -> Array:
        return self.array.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> NDArray:
        source = np.asarray(source_array, dtype=self.array.dtype)
        if source.shape != self.shape:
            raise ValueError(f"an array of shape {source.shape} cannot fill one of {self.shape}")
        self.array[...] = source
        return self

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value

    def copyto(self, target: NDArray | Device) -> NDArray:
        return target.copyfrom(self) if isinstance(target, NDArray) else NDArray(self.numpy())

    def same_as(self, other: object) -> bool:
        return isinstance(other, NDArray) and other.array is self.array

    def __eq__(self, other: object) -> bool:
        """As in TVM, by identity of the memory."""
        return self.same_as(other) if isinstance(other, NDArray) else NotImplemented

    def __hash__(self) -> int:
        return id(self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<NDArray shape={self.shape}, {self.device}>\n{self.array!r}"

    def __str__(self) -> str:
        return str(self.array)
