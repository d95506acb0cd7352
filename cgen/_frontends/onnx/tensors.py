"""Element types and stored tensors. External data is read only from the model's own folder."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from cgen._base import limits
from cgen._base.dtypes import DTYPES, Array, Shape
from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import shape_text
from cgen._ir.relay.sizes import check_bytes

DAMAGED = "The file is damaged, or is no valid ONNX model. Export it again."

_TYPE_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}
_RENAMED = {"float": "float32", "double": "float64"}
_WIDENED = {"int4": "int8", "uint4": "uint8", "int2": "int8", "uint2": "uint8"}


@dataclass(frozen=True, eq=False)
class Packed:
    """Stored integers of under 8 bits, each widened to a byte."""

    array: Array


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def dtype_named(code: int) -> str:
    name = _TYPE_NAMES.get(code, str(code))
    dtype = _RENAMED.get(name, name)
    remedy = f"Export the model with these types only: {', '.join(DTYPES)}."
    require(dtype in DTYPES, f"the element type {name} is not supported", remedy)
    return dtype


def onnx_name(dtype: str) -> str:
    return next((name for name, renamed in _RENAMED.items() if renamed == dtype), dtype)


def type_code(dtype: str) -> int:
    return int(TensorProto.DataType.Value(onnx_name(dtype).upper()))


def require_size(shape: Shape, dtype: str) -> None:
    require(len(shape) <= limits.RANK, f"rank {len(shape)} is above the limit of {limits.RANK}")
    require(min(shape, default=0) >= 0, f"the shape {shape_text(shape)} has a negative dimension")
    size = math.prod(filter(None, shape)) * np.dtype(dtype).itemsize
    check_bytes(size, f"a tensor of shape {shape_text(shape)}")


@dataclass(frozen=True)
class TensorReader:
    # Where the model's file is, if it came from one.
    folder: Path | None
    budget: ImportBudget

    def dense(self, tensor: TensorProto) -> Array | Packed:
        widened = _WIDENED.get(_TYPE_NAMES.get(tensor.data_type, ""))
        dtype = widened or dtype_named(tensor.data_type)
        self._count(tuple(tensor.dims), dtype)
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor = TensorProto(
                dims=tensor.dims,
                data_type=tensor.data_type,
                raw_data=_external_bytes(tensor, self.folder),
            )
        try:
            array = numpy_helper.to_array(tensor).astype(dtype, copy=False)
        except ValueError:
            raise Error("its data does not fit its shape", remedy=DAMAGED) from None
        if widened:
            return Packed(array)
        return np.asarray(array.view(np.uint8) != 0) if dtype == "bool" else array

    def sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        if isinstance(values, Packed) or isinstance(indices, Packed):
            raise Error("a sparse tensor of under 8 bits is not supported")
        self._count(tuple(tensor.dims), values.dtype.name)
        whole = np.zeros(tuple(tensor.dims), values.dtype)
        try:
            offsets = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, whole.shape)
            whole.reshape(-1)[offsets] = values
        except (ValueError, IndexError, TypeError):
            raise Error("its indices do not fit its shape", remedy=DAMAGED) from None
        return whole

    def _count(self, shape: Shape, dtype: str) -> None:
        require_size(shape, dtype)
        self.budget.count_bytes(math.prod(shape) * np.dtype(dtype).itemsize)


def _external_bytes(tensor: TensorProto, folder: Path | None) -> bytes:
    entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    if folder is None:
        raise Error(
            f"its data is in the file {location!r}, but the model's folder is not known",
            remedy="Give the model's path, or load it together with its external data.",
        )
    try:
        with _file_within(folder, location).open("rb") as file:
            rest = os.fstat(file.fileno()).st_size - file.seek(int(entries.get("offset", 0)))
            length = int(entries.get("length", rest))
            require(0 <= length <= rest, f"the file {location!r} is too short", DAMAGED)
            check_bytes(length, "its data")
            return file.read(length)
    except (OSError, ValueError) as error:
        raise Error(f"cannot read its data from {location!r}: {error}", remedy=DAMAGED) from None


def _file_within(folder: Path, location: str) -> Path:
    remedy = "Keep the file of weights beside the model, under the name that it was exported with."
    path = Path(os.path.realpath(folder / location))
    is_inside = not Path(location).is_absolute() and path.is_relative_to(folder.resolve())
    require(is_inside, f"its data, {location!r}, lies outside the model's folder", remedy)
    require(path.is_file(), f"its data is in the file {location!r}, which is missing", remedy)
    return path
