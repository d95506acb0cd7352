"""Selections by data. Each gives positions in a tensor of fixed size, padded with -1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import require_dtype, require_positive, require_rank, require_shape
from cgen._ir.ops.tensor.reshape import reshaped
from cgen._ir.ops.tensor.sequential import each_index, run_loops, variable
from cgen._ir.ops.vision.suppression import CORNERS, DROPPED, kept_positions
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType


@operator("onnx.non_zero", Pattern.OPAQUE)
class NonZero(Operator):
    """The positions of the true elements of a vector, and their number."""

    def infer(self, mask: TensorType) -> TupleType:
        require_dtype(mask, ["bool"], "the mask")
        require_rank(mask, 1, "the mask")
        return TupleType([TensorType(mask.shape, "int32"), TensorType((), "int32")])

    def reference(self, mask: Array) -> tuple[Array, Array]:
        positions = np.full(mask.shape, DROPPED, np.int32)
        positions[: mask.sum()] = np.flatnonzero(mask)
        return positions, np.asarray(mask.sum(), np.int32)

    def compute(self, mask: te.Tensor) -> tuple[te.Tensor, te.Tensor]:
        positions, counts = kept_positions(reshaped(mask, (1, *mask.concrete_shape)))
        return reshaped(positions, mask.concrete_shape), reshaped(counts, ())


@operator("onnx.select_boxes", Pattern.OPAQUE)
class SelectBoxes(Operator):
    """Non-maximum suppression: for each batch item and class, the `most` best boxes, best first.

    A box is its low corner, then its high one. It needs a score above the threshold, or with
    `inclusive` at it, and is dropped if its intersection over union with a better box that was
    selected exceeds the other threshold. Of equal scores the earlier is the better.
    """

    most: int
    inclusive: bool = False

    def infer(
        self,
        boxes: TensorType,
        scores: TensorType,
        iou_threshold: TensorType,
        score_threshold: TensorType,
    ) -> TensorType:
        require_positive(self.most, "most")
        require_rank(scores, 3, "the scores")
        batch, classes, count = scores.shape
        require_shape(boxes, (batch, count, CORNERS), "the boxes")
        for threshold in (iou_threshold, score_threshold):
            require_rank(threshold, 0, "a threshold")
        for operand in (boxes, scores, iou_threshold, score_threshold):
            require_dtype(operand, ["float32"], "each operand")
        return TensorType((batch, classes, self.most), "int32")

    def reference(self, boxes: Array, scores: Array, overlap: Array, least: Array) -> Array:
        result = np.full((*scores.shape[:2], self.most), DROPPED, np.int32)
        for item, class_ in np.ndindex(scores.shape[:2]):
            own = scores[item, class_]
            ranked = np.argsort(-own, kind="stable")
            left = ranked[own[ranked] >= least if self.inclusive else own[ranked] > least]
            for rank in range(self.most):
                if not left.size:
                    break
                result[item, class_, rank] = best = left[0]
                left = left[1:][~_overlap_array(boxes[item, best], boxes[item, left[1:]], overlap)]
        return result

    def compute(
        self, boxes: te.Tensor, scores: te.Tensor, overlap: te.Tensor, least: te.Tensor
    ) -> te.Tensor:
        batch, classes, count = scores.concrete_shape

        def write(builder: IRBuilder, *buffers: BufferVar) -> None:
            boxes, scores, overlap, least, selected = buffers
            # Nothing is sorted: one pass drops the last winner's rivals and finds the next winner.
            is_left = builder.allocate("bool", (count,), "is_left")
            with each_index(builder, (batch, classes)) as row:
                with builder.for_range(0, count) as box:
                    score = scores[(*row, box)]
                    is_left[box] = score >= least[()] if self.inclusive else score > least[()]
                last = variable(builder, "last", DROPPED)
                with builder.for_range(0, self.most) as rank:
                    best = variable(builder, "best", DROPPED)
                    goes_on = rank.equal(0) | (last[0] >= 0)
                    with (
                        builder.if_scope(goes_on),
                        builder.for_range(0, count) as box,
                        builder.if_scope(is_left[box]),
                    ):
                        with builder.if_scope(rank > 0):
                            winner, rival = (
                                [boxes[row[0], at, corner] for corner in range(CORNERS)]
                                for at in (last[0], box)
                            )
                            loses = _overlap(winner, rival, overlap[()])
                            is_left[box] = ~(last[0].equal(box) | loses)
                        is_better = scores[(*row, box)] > scores[(*row, best[0])]
                        with builder.if_scope(
                            is_left[box] & tir.if_then_else(best[0] < 0, True, is_better)
                        ):
                            best[0] = box
                    selected[(*row, rank)] = last[0] = best[0]

        result = TensorType((batch, classes, self.most), "int32")
        return run_loops(write, [boxes, scores, overlap, least], [result])[0]


def _overlap_array(box: Array, others: Array, threshold: Array) -> Array:
    with np.errstate(all="ignore"):
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        shared = sides.prod(1)
        union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
        return np.asarray((sides > 0).all(1) & (shared / union > threshold))


def _overlap(
    first: Sequence[tir.PrimExpr], second: Sequence[tir.PrimExpr], threshold: tir.PrimExpr
) -> tir.PrimExpr:
    height, width = (
        tir.min(first[axis + 2], second[axis + 2]) - tir.max(first[axis], second[axis])
        for axis in range(2)
    )
    one, other = ((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    ratio = height * width / (one + other - height * width)
    return tir.if_then_else(tir.all(height > 0, width > 0), ratio > threshold, False)
