"""TVM's binary forms of an array and of a `.params` file. Both are little-endian."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import DTYPES, Array, item_bytes
from cgen._base.errors import Error

_ARRAY_MAGIC = 0xDD5E40F096B4A13F
_PARAMS_MAGIC = 0xF7E58D4F05049CB7
# Magic, reserved, device type and id, rank, then the type's code, bits and lanes.
_ARRAY_HEADER = "<QQiiiBBH"
_CPU = 1


def _type_code(dtype: str) -> tuple[int, int, int]:
    if dtype == "bool":
        return 1, 1, 1
    return "iuf".index(dtype[0]), 8 * item_bytes(dtype), 1


_DTYPE_OF_CODE = {_type_code(dtype): dtype for dtype in DTYPES}


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)

    def take(self, count: int) -> memoryview:
        if count > len(self._rest):
            raise Error("the data ends too early", remedy="It is cut short or damaged.")
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def count(self) -> int:
        return self.unpack("<Q")[0]

    def name(self) -> str:
        try:
            return str(self.take(self.count()), "utf-8")
        except UnicodeDecodeError:
            raise Error("a parameter's name is not UTF-8") from None

    def array(self) -> Array:
        magic, _, _, _, rank, code, bits, lanes = self.unpack(_ARRAY_HEADER)
        if magic != _ARRAY_MAGIC or not 0 <= rank <= limits.RANK:
            raise Error("an array has a damaged header")
        dtype = _DTYPE_OF_CODE.get((code, bits, lanes))
        if dtype is None:
            raise Error(f"an array has an unsupported type: code {code}, {lanes} x {bits} bits")
        shape = self.unpack(f"<{rank}q")
        size = self.count()
        if min(shape, default=0) < 0 or size != math.prod(shape) * item_bytes(dtype):
            raise Error(f"an array of {dtype} and shape {shape} cannot have {size} bytes")
        if math.prod(filter(None, shape)) * item_bytes(dtype) > limits.TENSOR_BYTES:
            raise Error(f"an array of shape {shape} is above the limit on a tensor's size")
        stored = np.dtype("uint8" if dtype == "bool" else dtype).newbyteorder("<")
        return np.frombuffer(self.take(size), stored).astype(dtype).reshape(shape)


def decode_array(data: bytes) -> Array:
    return _Reader(data).array()


def encode_array(array: Array) -> bytes:
    if array.dtype.name not in DTYPES:
        raise Error(f"an array of {array.dtype.name} cannot be stored")
    code = _type_code(array.dtype.name)
    header = struct.pack(_ARRAY_HEADER, _ARRAY_MAGIC, 0, _CPU, 0, array.ndim, *code)
    sizes = struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes)
    return header + sizes + array.astype(array.dtype.newbyteorder("<")).tobytes()


def decode_params(data: bytes) -> dict[str, Array]:
    """The arrays of a `.params` file, by name."""
    reader = _Reader(data)
    if len(data) < 16 or reader.unpack("<QQ")[0] != _PARAMS_MAGIC:
        raise Error("this is not a .params file", remedy="Write one with `save_param_dict`.")
    count = reader.count()
    if count > limits.NODES:
        raise Error(f"{count} parameters are above the limit of {limits.NODES}")
    names = [reader.name() for _ in range(count)]
    if reader.count() != count or len(set(names)) != count:
        raise Error("the parameters' names do not pair with their arrays")
    return {name: reader.array() for name in names}


def encode_params(params: Mapping[str, Any]) -> bytes:
    count = struct.pack("<Q", len(params))
    names = [struct.pack("<Q", len(name)) + name for name in map(str.encode, params)]
    arrays = [encode_array(np.asarray(value)) for value in params.values()]
    return b"".join([struct.pack("<QQ", _PARAMS_MAGIC, 0), count, *names, count, *arrays])
