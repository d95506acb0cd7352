"""Operators on the grid of a detector's feature map."""

from __future__ import annotations

import math

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    fixed_shape,
    require,
    require_elements,
    require_float,
    require_positive,
    require_rank,
)
from cgen._ir.ops.shapes import Dims, ravel_index, unravel_index
from cgen._ir.ops.tensor.elementwise import working_dtype
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


@operator("vision.multibox_prior", Pattern.OPAQUE)
class MultiboxPrior(Operator):
    """Anchor boxes (x1, y1, x2, y2) around each cell of an NCHW map, whose values do not matter.

    There is a square for each size, and a box of the first size for each ratio but the first.
    `steps` and `offsets` are (y, x); a step that is not positive means one cell.
    """

    sizes: tuple[float, ...] = (1.0,)
    ratios: tuple[float, ...] = (1.0,)
    steps: tuple[float, ...] = (-1.0, -1.0)
    offsets: tuple[float, ...] = (0.5, 0.5)
    clip: bool = False

    def _anchors(self) -> list[tuple[float, float]]:
        """The size and the ratio of each box of a cell."""
        return [(size, 1) for size in self.sizes] + [(self.sizes[0], r) for r in self.ratios[1:]]

    def _steps(self, grid: Dims) -> list[float]:
        return [step if step > 0 else 1 / cells for step, cells in zip(self.steps, grid)]

    def infer(self, data: TensorType) -> TensorType:
        require_float(data)
        require_rank(data, 4)
        require_elements(data.shape[2] * data.shape[3], "the map")
        require(self.sizes and self.ratios, "sizes and ratios need at least one number each")
        require(min(self.ratios) > 0, "ratios must be positive")
        require(len(self.steps) == len(self.offsets) == 2, "steps and offsets need 2 numbers each")
        return TensorType((1, data.shape[2] * data.shape[3] * len(self._anchors()), 4), data.dtype)

    def reference(self, data: Array) -> Array:
        height, width = data.shape[2:]
        cells = np.indices((height, width)).reshape(2, -1).T
        centres = ((cells + self.offsets) * self._steps((height, width)))[:, None, ::-1]
        sizes, ratios = np.transpose(self._anchors())
        extents = np.stack([np.sqrt(ratios) * height / width, ratios**-0.5], 1) * sizes[:, None]
        boxes = np.concatenate([centres - extents / 2, centres + extents / 2], -1)
        return (boxes.clip(0, 1) if self.clip else boxes).reshape(1, -1, 4).astype(data.dtype)

    def compute(self, data: te.Tensor) -> te.Tensor:
        height, width = data.concrete_shape[2:]
        wide = working_dtype(data.dtype)
        corners = []
        for size, ratio in self._anchors():
            right, down = size * height / width * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2
            corners.append([-right, -down, right, down])
        table = te.constant(np.array(corners, wide), "corners")

        def element(_: tir.PrimExpr, box: tir.PrimExpr, corner: tir.PrimExpr) -> tir.PrimExpr:
            *cell, anchor = unravel_index(box, (height, width, len(corners)))
            y, x = (
                (position.astype(wide) + offset) * step
                for position, offset, step in zip(cell, self.offsets, self._steps((height, width)))
            )
            value = tir.Select((corner % 2).equal(0), x, y) + table[anchor, corner]
            return (tir.max(tir.min(value, 1), 0) if self.clip else value).astype(data.dtype)

        return te.compute((1, height * width * len(corners), 4), element)


@operator("vision.yolo_reorg", Pattern.INJECTIVE)
class YoloReorg(Operator):
    """Darknet's reorganisation of an NCHW map into a smaller one with more channels.

    It is not a space-to-depth: the data is read as if it had fewer channels and a larger map.
    """

    stride: int = 1

    def _shape(self, shape: Dims) -> Dims:
        batch, channels, height, width = shape
        return batch, channels * self.stride**2, height // self.stride, width // self.stride

    def _blocked(self, shape: Dims) -> Dims:
        batch, channels, height, width = shape
        return batch, channels // self.stride**2, height, self.stride, width, self.stride

    def infer(self, data: TensorType) -> TensorType:
        require_rank(data, 4)
        require_positive(self.stride, "stride")
        require(self.stride**2 <= limits.TENSOR_BYTES, f"stride {self.stride} fits no tensor")
        channels, height, width = fixed_shape(TensorType(data.shape[1:]), "each map")
        require(
            channels % self.stride**2 == height % self.stride == width % self.stride == 0,
            f"stride {self.stride} must divide height and width, and its square the channels",
        )
        return TensorType(self._shape(data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        blocks = data.reshape(self._blocked(data.shape))
        return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(self._shape(data.shape))

    def compute(self, data: te.Tensor) -> te.Tensor:
        shape, blocked = self._shape(data.concrete_shape), self._blocked(data.concrete_shape)
        batch, groups, height, stride, width, _ = blocked

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            order = (batch, stride, stride, groups, height, width)
            item, dy, dx, group, y, x = unravel_index(ravel_index(index, shape), order)
            offset = ravel_index((item, group, y, dy, x, dx), blocked)
            return data[unravel_index(offset, data.concrete_shape)]

        return te.compute(shape, element)
