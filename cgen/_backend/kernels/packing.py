"""Lays constants out as one stream of little-endian bytes, in the order that a kernel reads them.

A stream is a series of records, one for each tile of filters. A record is made of fields, such as
the tile's biases, then its weights, then its multipliers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.numbers import round_up


class PackedConstants(NamedTuple):
    data: bytes
    # One line on what lies where, for the reader of the generated C.
    layout: str


NO_CONSTANTS = PackedConstants(b"", "")


def for_each(count: int, noun: str) -> str:
    """How a layout starts: "for each filter", or "for each 4 filters"."""
    return f"for each {noun}" if count == 1 else f"for each {count} {noun}s"


def padded(values: Array, multiple: int, axis: int = 0, fill: int = 0) -> Array:
    """Lengthens an axis to a multiple."""
    widths = [(0, 0)] * values.ndim
    widths[axis] = (0, round_up(values.shape[axis], multiple) - values.shape[axis])
    return np.pad(values, widths, constant_values=fill)


def whole_and_rest(count: int, size: int) -> list[tuple[int, int]]:
    """Cuts `count` items into (tiles, items in each): the whole tiles, then one for the rest."""
    whole, rest = divmod(count, size)
    return [(tiles, items) for tiles, items in ((whole, size), (1, rest)) if tiles * items]


def tiled(values: Array, size: int) -> Array:
    """Cuts the first axis into `[tiles, size, ...]`. Zeros fill the last tile."""
    whole = padded(values, size)
    return whole.reshape(len(whole) // size, size, *values.shape[1:])


def words(values: Array) -> Array:
    """The low 32 bits of each integer."""
    return np.asarray(values, np.int64).astype("<u4")


def records(*fields: Array) -> bytes:
    """The first item of every field, then the second of every field, and so on.

    Each field keeps its own element type, and all have the same length.
    """
    columns = [
        np.ascontiguousarray(field, field.dtype.newbyteorder("<")).view(np.uint8)
        for field in (field.reshape(len(field), field[:1].size) for field in fields)
    ]
    return np.concatenate(columns, axis=1).tobytes()


def aligned(stream: bytes) -> bytes:
    """Pads a stream so that what follows it starts on a word."""
    return stream.ljust(round_up(len(stream), 4), b"\0")
