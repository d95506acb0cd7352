"""A .tflite file as plain records.

`read_model` touches every byte that the importer will use and checks every index, so a damaged
file fails here and nowhere later.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import tflite

from cgen._base import limits
from cgen._base.dtypes import DTYPES, Array, Shape, integer_range, is_integer, item_bytes
from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget, require_operations
from cgen._frontends.tflite.packed import ValueTable, looked_up, sparse_positions, value_tables
from cgen._ir.ops.checks import require

DAMAGED = "Copy or convert the model again."
ABSENT = -1  # the index of an optional input that is left out

# What the schema has gained since the `tflite` package was generated.
_NEWER_TYPES = {19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
_QUANTIZATION_KINDS = {1: "custom", 2: "blockwise", 3: "multi-axis"}
_EXTERNAL_BUFFER_FIELD = 24
_BUILTIN_CODE_FIELD = 10

# A resource variable's handle, and a list.
_HANDLES = ("resource", "variant")


@dataclass(frozen=True, eq=False)
class TfliteTensor:
    name: str
    shape: Shape
    dtype: str
    data: Array | None
    scales: Array
    zero_points: Array
    quantized_axis: int
    is_variable: bool
    open_axes: tuple[int, ...]

    @property
    def is_quantized(self) -> bool:
        return self.scales.size > 0 and is_integer(self.dtype)

    @property
    def has_scale(self) -> bool:
        """Converters write a scale of 0 for some tensors of plain integers."""
        return self.is_quantized and bool(self.scales.any())

    @property
    def scale(self) -> float:
        """The one scale of an activation. It is exactly a float32."""
        require(self.is_quantized, f"the {self.dtype} tensor {self.name!r} has no scale")
        require(self.scales.size == 1, f"the tensor {self.name!r} has a scale for each channel")
        if self.scales[0] == 0 and self.data is not None and np.all(self.data == self.zero_point):
            # Any scale gives zeros their value. The least leaves the other operand's to decide.
            return float(np.finfo(np.float32).smallest_subnormal)
        require(self.scales[0] > 0, f"the tensor {self.name!r} has a scale of 0")
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        if not self.is_quantized:
            return 0
        zero_point = int(self.zero_points[0])
        lowest, highest = integer_range(self.dtype)
        require(
            lowest <= zero_point <= highest,
            f"the zero point of {self.name!r}, {zero_point}, does not fit {self.dtype}",
        )
        return zero_point

    def is_quantized_like(self, other: TfliteTensor) -> bool:
        return (self.scale, self.zero_point) == (other.scale, other.zero_point)


@dataclass(frozen=True)
class TfliteOperation:
    kind: str
    is_custom: bool
    inputs: tuple[TfliteTensor | None, ...]
    outputs: tuple[TfliteTensor, ...]
    # Options go by the names of the schema's accessors, such as "StrideH".
    options: Mapping[str, Any]
    default_options: Mapping[str, Any]
    custom_options: bytes


@dataclass(frozen=True)
class Subgraph:
    inputs: tuple[TfliteTensor, ...]
    outputs: tuple[TfliteTensor, ...]
    operations: tuple[TfliteOperation, ...]


def read_model(data: bytes, budget: ImportBudget) -> tuple[Subgraph, ...]:
    """The subgraphs of a model. The first is its entry."""
    require(
        data[4:8] == b"TFL3",
        "this is not a TensorFlow Lite model" if data else "the model is empty",
        "A .tflite file has the letters TFL3 in its bytes 4 to 7.",
    )
    try:
        return _ModelReader(data, budget).subgraphs()
    except (struct.error, TypeError, ValueError) as error:
        # The generated accessors check nothing: these are how an offset past the end shows.
        raise Error("the model is truncated or damaged", remedy=DAMAGED) from error


@functools.cache
def enum_names(enum: type) -> Mapping[int, str]:
    """The names of one of the schema's enumerations, by value."""
    return {value: name for name, value in vars(enum).items() if name[0] != "_"}


class _ModelReader:
    def __init__(self, data: bytes, budget: ImportBudget) -> None:
        self.data = data
        self.budget = budget
        self.root = tflite.Model.GetRootAs(data, 0)
        # Tables can share their contents, so a small file could list far more than it holds.
        self.items_left = min(len(data), limits.NODES)
        self.compressed: dict[tuple[int, int], ValueTable] = {}

    def subgraphs(self) -> tuple[Subgraph, ...]:
        version = self.root.Version()
        require(version == 3, f"the schema version is {version}, not 3", DAMAGED)
        for entry in self.items(self.root.Metadata, self.root.MetadataLength()):
            if entry.Name() == b"COMPRESSION_METADATA":
                listed = value_tables(bytes(self.buffer(entry.Buffer())))
                self.compressed.update(itertools.islice(listed, self.items_left))
        graphs = self.items(self.root.Subgraphs, self.root.SubgraphsLength())
        subgraphs = tuple(itertools.starmap(self.subgraph, enumerate(graphs)))
        require(subgraphs, "the model has no graph", DAMAGED)
        return subgraphs

    def items(self, item: Callable[[int], Any], length: int) -> Iterator[Any]:
        self.items_left -= length
        require(self.items_left >= 0, "the model lists more items than it can hold", DAMAGED)
        return map(item, range(length))

    def subgraph(self, number: int, graph: Any) -> Subgraph:
        require_operations(graph.OperatorsLength())
        tables = self.items(graph.Tensors, graph.TensorsLength())
        tensors = [self.tensor(table, number, index) for index, table in enumerate(tables)]

        def tensor(index: int) -> TfliteTensor:
            require(0 <= index < len(tensors), f"there is no tensor {index}", DAMAGED)
            return tensors[index]

        tables = self.items(graph.Operators, graph.OperatorsLength())
        return Subgraph(
            tuple(map(tensor, self.items(graph.Inputs, graph.InputsLength()))),
            tuple(map(tensor, self.items(graph.Outputs, graph.OutputsLength()))),
            tuple(self.operation(table, tensor) for table in tables),
        )

    def tensor(self, table: Any, subgraph: int, index: int) -> TfliteTensor:
        name = _text(table.Name()) or f"tensor{index}"
        try:
            shape = tuple(self.items(table.Shape, table.ShapeLength()))
            require(len(shape) <= limits.RANK, f"its rank is above the limit of {limits.RANK}")
            require(min(shape, default=0) >= 0, "a dimension is negative", DAMAGED)
            require(math.prod(max(size, 1) for size in shape) <= limits.TENSOR_BYTES, "it is huge")
            stored = _element_type(table.Type())
            quantization = _quantization(table.Quantization())
            compression = self.compressed.get((subgraph, index))
            data = None if stored in _HANDLES else self.values(table, shape, stored, compression)
            dtype = "int8" if stored == "int4" else stored
        except Error as error:
            raise error.at(f"tensor {name!r}") from None
        signature = self.items(table.ShapeSignature, table.ShapeSignatureLength())
        open_axes = tuple(axis for axis, size in enumerate(signature) if size < 0)
        return TfliteTensor(name, shape, dtype, data, *quantization, table.IsVariable(), open_axes)

    def values(
        self, table: Any, shape: Shape, stored: str, compression: ValueTable | None
    ) -> Array | None:
        require(
            not table._tab.GetSlot(_EXTERNAL_BUFFER_FIELD, 0, flatbuffers.number_types.Uint32Flags),
            "its values lie in an external buffer, outside the file",
            "Convert the model with its weights inside the .tflite file.",
        )
        raw, sparsity = self.buffer(table.Buffer()), table.Sparsity()
        require(not raw or stored != "complex64", "complex constants are not supported")
        if sparsity is not None:
            self.budget.count_bytes(8 * math.prod(shape))
            positions = sparse_positions(sparsity, shape)
            values = _array(raw, positions.shape, stored)
            dense = np.zeros(shape, values.dtype)
            dense.flat[positions] = values
            return dense
        if compression:
            self.budget.count_bytes(8 * math.prod(shape))
            scales, _, axis = _quantization(table.Quantization())
            tables = np.frombuffer(self.buffer(compression.buffer), stored)
            tables = tables.reshape(max(scales.size, 1), -1)
            return looked_up(np.asarray(raw, np.uint8), compression.index_bits, tables, shape, axis)
        if raw and stored in ("int4", "bool"):  # the others are views of the file
            self.budget.count_bytes(math.prod(shape))
        return _array(raw, shape, stored) if raw else None

    def buffer(self, index: int) -> memoryview:
        require(index < self.root.BuffersLength(), f"there is no buffer {index}", DAMAGED)
        table = self.root.Buffers(index)
        if table.Offset() > 1:  # the bytes follow the flatbuffer
            require(table.Offset() + table.Size() <= len(self.data), "it is cut short", DAMAGED)
            return memoryview(self.data)[table.Offset() : table.Offset() + table.Size()]
        return memoryview(table.DataAsNumpy() if table.DataLength() else b"")

    def operation(self, table: Any, tensor: Callable[[int], TfliteTensor]) -> TfliteOperation:
        index = table.OpcodeIndex()
        require(index < self.root.OperatorCodesLength(), f"there is no opcode {index}", DAMAGED)
        code = self.root.OperatorCodes(index)
        # The package's own accessor loses a small code that stands only in the newer field.
        newer = code._tab.GetSlot(_BUILTIN_CODE_FIELD, 0, flatbuffers.number_types.Int32Flags)
        number = max(newer, code.DeprecatedBuiltinCode())
        is_custom = number == tflite.BuiltinOperator.CUSTOM
        builtin = enum_names(tflite.BuiltinOperator).get(number, f"builtin operator {number}")
        kind = _text(code.CustomCode()) if is_custom else builtin
        inputs = self.items(table.Inputs, table.InputsLength())
        return TfliteOperation(
            kind,
            is_custom,
            tuple(None if index == ABSENT else tensor(index) for index in inputs),
            tuple(map(tensor, self.items(table.Outputs, table.OutputsLength()))),
            *_options(table, kind),
            table.CustomOptionsAsNumpy().tobytes() if table.CustomOptionsLength() else b"",
        )


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _element_type(code: int) -> str:
    name = {**_NEWER_TYPES, **enum_names(tflite.TensorType)}.get(code, f"number {code}").lower()
    require(
        name in (*DTYPES, "int4", "complex64", *_HANDLES),
        f"the element type {name} is not supported",
        "Convert the model with float32, int16 or int8 tensors; weights may also be int4.",
    )
    return name


def _array(raw: memoryview, shape: Shape, stored: str) -> Array:
    count = math.prod(shape)
    needed = (count + 1) // 2 if stored == "int4" else count * item_bytes(stored)
    require(len(raw) >= needed, f"it needs {needed} bytes but has {len(raw)}", DAMAGED)
    if stored == "int4":
        packed = np.frombuffer(raw, np.int8, needed)
        nibbles = np.stack([(packed << 4) >> 4, packed >> 4], axis=1)
        return nibbles.ravel()[:count].reshape(shape)
    if stored == "bool":
        return np.asarray(np.frombuffer(raw, np.uint8, count).reshape(shape) != 0)
    return np.frombuffer(raw, stored, count).reshape(shape)


def _quantization(table: Any) -> tuple[Array, Array, int]:
    if table is not None and (kind := table.DetailsType()):
        raise Error(
            f"its {_QUANTIZATION_KINDS.get(kind, 'kind of')} quantization is not supported",
            remedy="Quantize it with one scale, or one for each output channel.",
        )
    if table is None or not table.ScaleLength():
        return np.zeros(0, np.float32), np.zeros(0, np.int64), 0
    scales = table.ScaleAsNumpy()
    require(np.all(np.isfinite(scales) & (scales >= 0)), "a scale is negative or not finite")
    zero_points = table.ZeroPointAsNumpy() if table.ZeroPointLength() else np.zeros(1, np.int64)
    require(zero_points.size in (1, scales.size), "its scales and zero points differ in number")
    return scales, zero_points, table.QuantizedDimension()


def _options(operation: Any, kind: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """An operation's builtin options, and their defaults."""
    table = operation.BuiltinOptions()
    if table is None or not operation.BuiltinOptionsType():
        return {}, {}
    name = enum_names(tflite.BuiltinOptions).get(operation.BuiltinOptionsType())
    if name is None:
        raise Error(f"the options of {kind} are of an unknown kind", remedy=DAMAGED)
    slots, defaults = _schema_of(name)
    options = getattr(tflite, name)()
    options.Init(table.Bytes, table.Pos)
    values = _fields(options)
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    (vtable_bytes,) = struct.unpack_from("<H", table.Bytes, vtable)
    for slot in range(slots, min(vtable_bytes // 2 - 2, 2 * slots + 8)):
        if table.Offset(4 + 2 * slot):
            values[f"number {slot}"] = "set"  # from a newer schema, so nothing will read it
    return values, defaults


@functools.cache
def _schema_of(name: str) -> tuple[int, Mapping[str, Any]]:
    """The number of fields of an options table, and what an empty one says."""
    builder = flatbuffers.Builder(0)
    importlib.import_module(f"tflite.{name}").Start(builder)
    slots = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    return slots, _fields(getattr(tflite, name).GetRootAs(builder.Output(), 0))


def _fields(options: Any) -> dict[str, Any]:
    fields = {}
    for name, accessor in vars(type(options)).items():
        if not callable(accessor) or name == "Init" or name.endswith(_VECTOR_HELPERS):
            continue
        if hasattr(options, f"{name}AsNumpy"):
            is_empty = not getattr(options, f"{name}Length")()
            fields[name] = () if is_empty else tuple(getattr(options, f"{name}AsNumpy")().tolist())
        else:
            fields[name] = accessor(options)
    return fields


_VECTOR_HELPERS = ("AsNumpy", "Length", "IsNone")
