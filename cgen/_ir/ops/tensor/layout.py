"""Changes of layout, such as "NCHW" to "NHWC" or to "NCHW4c".

A capital letter is an axis. A number and a small letter are a block of that axis: the capital
then counts blocks, and the last block is padded with zeros.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.numbers import ceil_div
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_rank, require_result_rank
from cgen._ir.ops.shapes import Dim, Dims, derived_dim, dims_differ
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

_AXIS = "[A-Z]|[1-9][0-9]{0,8}[a-z]"


@dataclass(frozen=True)
class _Layout:
    letters: str
    # The block size of each whole axis, in alphabetical order. It is 1 for an axis without blocks.
    blocks: dict[str, int]

    def whole_sizes(self, shape: Dims) -> dict[str, Dim]:
        dims = dict(zip(self.letters, shape))
        return {axis: dims[axis] * block for axis, block in self.blocks.items()}

    def shape(self, whole_sizes: dict[str, Dim]) -> Dims:
        dims: dict[str, Dim] = {}
        for axis, block in self.blocks.items():
            size = whole_sizes[axis]
            dims[axis] = size if block == 1 else derived_dim(ceil_div, size, block)
            dims[axis.lower()] = block
        return tuple(dims[letter] for letter in self.letters)

    def whole_order(self) -> list[int]:
        """The permutation that sorts the axes by letter, each block right after its axis."""
        return sorted(
            range(len(self.letters)), key=lambda i: (self.letters[i].upper(), self.letters[i])
        )


def _parse(text: str) -> _Layout:
    axes = re.findall(_AXIS, text)
    letters = "".join(axis[-1] for axis in axes)
    require(
        "".join(axes) == text
        and len(set(letters)) == len(letters)
        and set(letters.upper()) <= set(letters),
        f"{text!r} is not a layout",
        'Write one such as "NHWC" or "NCHW4c".',
    )
    sizes = {axis[-1].upper(): int(axis[:-1]) for axis in axes if axis[-1].islower()}
    return _Layout(letters, {axis: sizes.get(axis, 1) for axis in sorted(set(letters.upper()))})


@operator("layout_transform", Pattern.INJECTIVE)
class LayoutTransform(Operator):
    src_layout: str
    dst_layout: str

    def infer(self, data: TensorType) -> TensorType:
        source, target = _parse(self.src_layout), _parse(self.dst_layout)
        require(
            source.blocks.keys() == target.blocks.keys(),
            f"the layouts {self.src_layout} and {self.dst_layout} have different axes",
        )
        require_rank(data, len(source.letters), f"data of layout {self.src_layout}")
        require_result_rank(len(target.letters))
        for letter, dim in zip(source.letters, data.shape):
            require(
                letter.isupper() or not dims_differ(dim, source.blocks[letter.upper()]),
                f"axis {letter} of {self.src_layout} cannot have size {dim}",
            )
        return TensorType(target.shape(source.whole_sizes(data.shape)), data.dtype)

    def reference(self, data: Array) -> Array:
        source, target = _parse(self.src_layout), _parse(self.dst_layout)
        sizes = source.whole_sizes(data.shape)
        whole = data.transpose(source.whole_order()).reshape(tuple(sizes.values()))
        result = np.zeros(target.shape(sizes), data.dtype)
        padded = np.zeros(tuple(target.whole_sizes(result.shape).values()), data.dtype)
        padded[tuple(map(slice, whole.shape))] = whole
        blocked = result.transpose(target.whole_order())
        blocked[...] = padded.reshape(blocked.shape)
        return result

    def compute(self, data: te.Tensor) -> te.Tensor:
        source, target = _parse(self.src_layout), _parse(self.dst_layout)
        sizes = source.whole_sizes(data.concrete_shape)

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            written = dict(zip(target.letters, index))
            read, inside = {}, []
            for axis, block in target.blocks.items():
                position = written[axis] * block + written.get(axis.lower(), 0)
                read[axis] = position // source.blocks[axis]
                read[axis.lower()] = position % source.blocks[axis]
                if sizes[axis] % block:
                    inside.append(position < sizes[axis])
            value = data[tuple(read[letter] for letter in source.letters)]
            if not inside:
                return value
            return tir.if_then_else(tir.all(*inside), value, tir.const(0, data.dtype))

        return te.compute(target.shape(sizes), element)
