"""Constants that a file stores in less room: sparse, or as indices into tables of values."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from cgen._base.dtypes import Array, Shape
from cgen._ir.ops.checks import require

_MISFIT = "its compressed form does not fit its shape"
_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def sparse_positions(sparsity: Any, shape: Shape) -> Array:
    """The flat position in the dense tensor of each value that is stored.

    The tensor is cut into blocks, which gives it further axes. The values are stored along all axes
    in the order of traversal, and each axis lists either all its positions or only some.
    """
    order = [sparsity.TraversalOrder(at) for at in range(sparsity.TraversalOrderLength())]
    blocked = [sparsity.BlockMap(at) for at in range(sparsity.BlockMapLength())]
    rank = len(shape)
    require(sorted(order) == list(range(sparsity.DimMetadataLength())), _MISFIT)
    require(len(order) == rank + len({*blocked} & {*range(rank)}) == rank + len(blocked), _MISFIT)
    levels = {axis: sparsity.DimMetadata(at) for at, axis in enumerate(order)}
    sizes = [*shape, *(levels[rank + at].DenseSize() for at in range(len(blocked)))]
    strides = [math.prod(shape[axis + 1 :]) for axis in (*range(rank), *blocked)]
    for axis, block in zip(blocked, sizes[rank:]):
        require(block > 0 and shape[axis] % block == 0, _MISFIT)
        sizes[axis], strides[axis] = shape[axis] // block, strides[axis] * block
    positions = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.Format() == tflite.DimensionType.DENSE:
            positions = np.add.outer(positions, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        bounds = _index_vector(level.ArraySegmentsType(), level.ArraySegments())
        indices = _index_vector(level.ArrayIndicesType(), level.ArrayIndices())
        require(len(bounds) == len(positions) + 1 and np.all(np.diff(bounds) >= 0), _MISFIT)
        require(bounds[-1] - bounds[0] == len(indices) <= len(positions) * sizes[axis], _MISFIT)
        require(np.all((indices >= 0) & (indices < sizes[axis])), _MISFIT)
        positions = positions.repeat(np.diff(bounds)) + indices * strides[axis]
    return positions


def _index_vector(kind: int, table: Any) -> Array:
    require(kind in _INDEX_VECTORS and table is not None, _MISFIT)
    vector = _INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else (), np.int64)


def looked_up(bits: Array, width: int, tables: Array, shape: Shape, axis: int) -> Array:
    """For indices of `width` bits, the highest first, and one table or one for each channel."""
    count = math.prod(shape)
    require(1 <= width <= 7 and count * width <= 8 * bits.size, _MISFIT)
    digits = np.unpackbits(bits, count=count * width).reshape(count, width)
    indices = (np.packbits(digits, axis=1) >> (8 - width)).reshape(shape)
    require(indices.max(initial=0) < tables.shape[1], _MISFIT)
    if len(tables) == 1:
        return np.asarray(tables[0, indices])
    require(0 <= axis < len(shape) and shape[axis] == len(tables), _MISFIT)
    channels = np.arange(len(tables)).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return np.asarray(tables[channels, indices])


class ValueTable(NamedTuple):
    buffer: int
    index_bits: int


def value_tables(metadata: bytes) -> Iterator[tuple[tuple[int, int], ValueTable]]:
    """What TFLite Micro's COMPRESSION_METADATA says, by the numbers of subgraph and tensor."""
    root = Table(metadata, encode.Get(packer.uoffset, metadata, 0))
    version = root.GetSlot(4, 1, number_types.Uint32Flags)
    require(version <= 1, f"version {version} of compression is not supported")
    for number, subgraph in enumerate(_tables(root, 6)):
        for entry in _tables(subgraph, 4):
            buffer = entry.GetSlot(6, 0, number_types.Uint32Flags)
            table = ValueTable(buffer, entry.GetSlot(8, 0, number_types.Uint8Flags))
            yield (number, entry.GetSlot(4, 0, number_types.Int32Flags)), table


def _tables(table: Table, field: int) -> Iterator[Table]:
    offset = table.Offset(field)
    for at in range(table.VectorLen(offset) if offset else 0):
        yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * at))
