"""Slices, concatenations and picked rows of narrow elements, as copies of whole words.

Such a layer's result is some lines that each consist of the same few pieces of the inputs. They
are found from where each element comes, so it does not matter how the layer is spelled.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from cgen._base.dtypes import Array, item_bytes
from cgen._ir.loops import te, tir
from cgen._ir.ops.tensor import Take
from cgen._lowering.layers.positions import is_traceable, trace_positions
from cgen._lowering.layers.program import Layer
from cgen._lowering.passes.building import call_of, operator_of

_WORD_BYTES = 4
_MOST_PIECES = 16


class _Piece(NamedTuple):
    """Within a line, the words before `stop` are `source[line * stride + word + shift]`."""

    stop: int
    source: int
    stride: int
    shift: int


def word_copy(layer: Layer) -> tuple[list[te.Tensor], list[te.Tensor]] | None:
    """The layer's inputs and result as tensors of words, if it moves only whole aligned ones."""
    result = layer.outputs[0]
    per_word = _WORD_BYTES // item_bytes(result.dtype)
    whole = all(t.nbytes and t.nbytes % _WORD_BYTES == 0 for t in (result, *layer.inputs))
    if per_word < 2 or not whole or len(layer.outputs) > 1:
        return None
    if not is_traceable(layer):
        return _taken_rows(layer, per_word)
    starts, (positions,) = trace_positions(layer)
    words = positions[::per_word] // per_word
    if (positions.reshape(-1, per_word) != words[:, None] * per_word + np.arange(per_word)).any():
        return None
    first_words = np.array(starts) // per_word
    for lines in (math.prod(result.shape[:axis]) for axis in range(len(result.shape))):
        if len(words) % lines == 0 and (pieces := _pieces(words.reshape(lines, -1), first_words)):
            inputs = [te.placeholder((t.nbytes // _WORD_BYTES,), "uint32") for t in layer.inputs]
            return inputs, [_gathered(inputs, pieces, (lines, len(words) // lines))]
    return None


def _taken_rows(layer: Layer, per_word: int) -> tuple[list[te.Tensor], list[te.Tensor]] | None:
    """Rows that the data picks, as each step of a recurrent layer does."""
    call = call_of(layer.function.body, Take)
    if call is None or call.args != tuple(layer.function.params):
        return None
    (data, indices), take = layer.inputs, operator_of(call)
    *rows, columns = data.shape
    if take.axis is None or take.axis % len(data.shape) == len(rows) or columns % per_word:
        return None
    words = te.placeholder((*rows, columns // per_word), "uint32", "in0")
    positions = te.placeholder(indices.shape, indices.dtype, "in1")
    return [words, positions], [take.compute(words, positions)]


def _pieces(lines: Array, first_words: Array) -> list[_Piece]:
    """None at all, unless they are few and each moves evenly from line to line."""
    sources = np.searchsorted(first_words, lines, side="right") - 1
    strides = lines[min(1, len(lines) - 1)] - lines[0]
    even = (lines == lines[0] + np.arange(len(lines))[:, None] * strides).all()
    breaks = (np.diff(lines[0]) != 1) | (np.diff(sources[0]) != 0) | (np.diff(strides) != 0)
    if breaks.sum() >= _MOST_PIECES or not even or (sources != sources[0]).any():
        return []
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), lines.shape[1]]
    shifts = lines[0] - first_words[sources[0]] - np.arange(lines.shape[1])
    return [
        _Piece(stop, int(sources[0, start]), int(strides[start]), int(shifts[start]))
        for start, stop in itertools.pairwise(edges)
    ]


def _gathered(inputs: list[te.Tensor], pieces: list[_Piece], shape: tuple[int, int]) -> te.Tensor:
    def element(line: tir.Var, word: tir.Var) -> tir.PrimExpr:
        *earlier, value = (inputs[p.source](line * p.stride + word + p.shift) for p in pieces)
        for piece, load in reversed(list(zip(pieces, earlier))):
            value = te.if_then_else(word < piece.stop, load, value)
        return value

    return te.compute(shape, element, "words")
