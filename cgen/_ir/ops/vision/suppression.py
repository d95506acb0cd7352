"""Filtering of detections, given as (batch, row, column). A row that is dropped becomes all -1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.loops.ir_builder import BufferVar, IRBuilder
from cgen._ir.ops.checks import (
    require,
    require_dtype,
    require_float,
    require_integer,
    require_number,
    require_rank,
    require_shape,
)
from cgen._ir.ops.shapes import is_fixed
from cgen._ir.ops.tensor.bounds import clamp, clamp_array
from cgen._ir.ops.tensor.elementwise import widened, working_dtype
from cgen._ir.ops.tensor.reshape import reshaped
from cgen._ir.ops.tensor.sequential import run_loops, variable
from cgen._ir.ops.tensor.sorting import sorting_order, sorting_order_array
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType

DROPPED = -1
CORNERS = 4


def _require_detections(data: TensorType, id_index: int, **columns: int) -> None:
    require_float(data)
    require_rank(data, 3)
    width = data.shape[2]
    for what, column in {"id_index": max(id_index, 0), **columns}.items():
        require(
            column >= 0 and (not is_fixed(width) or column < width),
            f"{what} needs column {column}, but the rows have {width}",
        )


def _require_scalar(value: TensorType, what: str) -> None:
    require_number(value, what)
    require_rank(value, 0, what)


def _front_array(rows: Array, keep: Array) -> Array:
    """The rows to keep, moved to the front of each batch item."""
    result = np.full_like(rows, DROPPED)
    for item, mask in enumerate(keep):
        result[item, : mask.sum()] = rows[item, mask]
    return result


def kept_positions(keep: te.Tensor) -> tuple[te.Tensor, ...]:
    """The positions of the rows to keep, padded with -1, and their number in each batch item."""
    batch, rows = keep.concrete_shape

    def write(builder: IRBuilder, mask: BufferVar, positions: BufferVar, counts: BufferVar) -> None:
        with builder.for_range(0, batch) as item:
            counts[item] = 0
            with builder.for_range(0, rows) as row:
                positions[item, row] = DROPPED
                with builder.if_scope(mask[item, row]):
                    positions[item, counts[item]] = row
                    counts[item] += 1

    results = [TensorType((batch, rows), "int32"), TensorType((batch,), "int32")]
    return run_loops(write, [keep], results)


def _rows_at(rows: te.Tensor, positions: te.Tensor) -> te.Tensor:
    def element(item: tir.PrimExpr, row: tir.PrimExpr, *column: tir.PrimExpr) -> tir.PrimExpr:
        source = positions[item, row]
        dropped = tir.const(DROPPED, rows.dtype)
        return tir.if_then_else(source >= 0, rows[(item, source, *column)], dropped)

    return te.compute(rows.shape, element)


@operator("vision.get_valid_counts", Pattern.OPAQUE)
class GetValidCounts(Operator):
    """How many rows have a class and pass the threshold, those rows, and their old positions.

    The threshold is the second argument. TVM leaves the attribute of that name unset.
    """

    score_threshold: float | None = None
    id_index: int = 0
    score_index: int = 1

    attrs_type_key = "relay.attrs.GetValidCountsAttrs"

    def infer(self, data: TensorType, threshold: TensorType) -> TupleType:
        _require_detections(data, self.id_index, score_index=self.score_index)
        _require_scalar(threshold, "the threshold")
        counts, positions = (TensorType(data.shape[:rank], "int32") for rank in (1, 2))
        return TupleType([counts, data, positions])

    def reference(self, data: Array, threshold: Array) -> tuple[Array, ...]:
        keep = data[..., self.score_index] > threshold
        if self.id_index >= 0:
            keep &= data[..., self.id_index] >= 0
        positions = np.indices(keep.shape, np.int32)[1]
        return keep.sum(1, np.int32), _front_array(data, keep), _front_array(positions, keep)

    def compute(self, data: te.Tensor, threshold: te.Tensor) -> tuple[te.Tensor, ...]:
        def passes(item: tir.PrimExpr, row: tir.PrimExpr) -> tir.PrimExpr:
            has_class = self.id_index < 0 or data[item, row, self.id_index] >= 0
            return tir.all(data[item, row, self.score_index] > threshold[()], has_class)

        positions, counts = kept_positions(te.compute(data.shape[:2], passes))
        return counts, _rows_at(data, positions), positions


def _overlaps_array(box: Array, others: Array) -> Array:
    """The intersection over union of one box with each of several."""
    corners = np.sort(np.vstack([box, others]).reshape(-1, 2, 2), axis=1)
    low, high = corners[:, 0], corners[:, 1]
    with np.errstate(all="ignore"):
        areas = (high - low).prod(1)
        shared = (np.minimum(high[0], high[1:]) - np.maximum(low[0], low[1:])).clip(0).prod(1)
        unions = areas[0] + areas[1:] - shared
        return np.where(unions > 0, shared / unions, 0)


def _overlap(first: Sequence[tir.PrimExpr], second: Sequence[tir.PrimExpr]) -> tir.PrimExpr:
    def shared_side(axis: int) -> tir.PrimExpr:
        low = tir.max(*(tir.min(box[axis], box[axis + 2]) for box in (first, second)))
        high = tir.min(*(tir.max(box[axis], box[axis + 2]) for box in (first, second)))
        return tir.max(high - low, 0)

    def area(box: Sequence[tir.PrimExpr]) -> tir.PrimExpr:
        return tir.abs(box[2] - box[0]) * tir.abs(box[3] - box[1])

    shared = shared_side(0) * shared_side(1)
    union = area(first) + area(second) - shared
    return tir.Select(union > 0, shared / union, 0)


@operator("vision.non_max_suppression", Pattern.OPAQUE)
class NonMaxSuppression(Operator):
    """Sort the valid rows by falling score, and drop each that overlaps a better one of its class.

    With `return_indices` the results are the survivors' `indices` and their number. A threshold
    that is not positive leaves the valid rows as they are.
    """

    force_suppress: bool = False
    top_k: int = -1
    coord_start: int = 2
    score_index: int = 1
    id_index: int = 0
    return_indices: bool = True
    invalid_to_bottom: bool = False

    attrs_type_key = "relay.attrs.NonMaximumSuppressionAttrs"

    def infer(
        self,
        data: TensorType,
        valid_count: TensorType,
        indices: TensorType,
        max_output_size: TensorType,
        iou_threshold: TensorType,
    ) -> TensorType | TupleType:
        for column in (self.coord_start, self.coord_start + CORNERS - 1):
            _require_detections(
                data, self.id_index, score_index=self.score_index, coord_start=column
            )
        require_integer(valid_count, "the valid counts")
        require_shape(valid_count, data.shape[:1], "the valid counts")
        require_integer(max_output_size, "max_output_size")
        _require_scalar(max_output_size, "max_output_size")
        _require_scalar(iou_threshold, "iou_threshold")
        if not self.return_indices:
            return data
        require_dtype(indices, ["int32"], "the indices")
        require_shape(indices, data.shape[:2], "the indices")
        return TupleType([indices, TensorType((data.shape[0], 1), "int32")])

    def reference(
        self, data: Array, valid_count: Array, indices: Array, most: Array, threshold: Array
    ) -> Array | tuple[Array, Array]:
        sources = np.full(data.shape[:2], DROPPED)
        for item, count in enumerate(clamp_array(valid_count, 0, data.shape[1])):
            rows = data[item, :count].astype(working_dtype(data.dtype.name))
            survivors = (
                self._survivors(rows, int(most), threshold) if threshold > 0 else range(count)
            )
            sources[item, : len(survivors)] = survivors
        if self.return_indices:
            chosen = np.take_along_axis(indices, sources, 1)
            keep = (sources >= 0) & (chosen >= 0)
            return _front_array(chosen, keep), keep.sum(1, np.int32, keepdims=True)
        result = np.take_along_axis(data, sources[..., None], 1)
        result[sources < 0] = DROPPED
        return _front_array(result, result[..., 0] >= 0) if self.invalid_to_bottom else result

    def _survivors(self, rows: Array, most: int, threshold: Array) -> Sequence[int]:
        """The rows' positions by falling score, with -1 for those that are suppressed."""
        scores, boxes = rows[:, self.score_index], rows[:, self.coord_start :][:, :CORNERS]
        classes = rows[:, self.id_index] if self.id_index >= 0 else np.zeros(len(rows))
        order = sorting_order_array(scores, 0, False)[: self.top_k if self.top_k > 0 else None]
        survivors, winners = [], np.zeros(len(rows), bool)
        for row in order:
            if winners.sum() == most:
                break
            rivals = winners & (classes >= 0) & (self.force_suppress | (classes == classes[row]))
            beaten = (_overlaps_array(boxes[row], boxes[rivals]) >= threshold).any()
            winners[row] = scores[row] > 0 and not beaten
            survivors.append(DROPPED if scores[row] > 0 and beaten else row)
        return survivors

    def compute(
        self,
        data: te.Tensor,
        valid_count: te.Tensor,
        indices: te.Tensor,
        most: te.Tensor,
        threshold: te.Tensor,
    ) -> te.Tensor | tuple[te.Tensor, te.Tensor]:
        sources = self._sources(data, valid_count, most, threshold)
        result = _rows_at(indices if self.return_indices else data, sources)
        if not (self.return_indices or self.invalid_to_bottom):
            return result
        keep = te.compute(sources.shape, lambda *row: result[(*row, 0)[: result.ndim]] >= 0)
        positions, counts = kept_positions(keep)
        front = _rows_at(result, positions)
        return (
            (front, reshaped(counts, (*counts.concrete_shape, 1))) if self.return_indices else front
        )

    def _candidates(
        self, data: te.Tensor, valid_count: te.Tensor, threshold: te.Tensor
    ) -> te.Tensor:
        """The valid rows' positions in the order in which they are judged, padded with -1."""
        batch, rows = data.concrete_shape[:2]
        best = min(self.top_k, rows) if self.top_k > 0 else rows

        def is_valid(item: tir.PrimExpr, row: tir.PrimExpr) -> tir.PrimExpr:
            return row < clamp(valid_count[item], 0, rows)

        def score(item: tir.PrimExpr, row: tir.PrimExpr) -> tir.PrimExpr:
            given = data[item, row, self.score_index]
            return tir.Select(is_valid(item, row), given, -tir.infinity(data.dtype))

        order = sorting_order(te.compute((batch, rows), score), 1, False, best)

        def candidate(item: tir.PrimExpr, row: tir.PrimExpr) -> tir.PrimExpr:
            ranked = tir.if_then_else(row < best, order[item, row], DROPPED)
            return tir.Select(
                is_valid(item, row), tir.Select(threshold[()] > 0, ranked, row), DROPPED
            )

        return te.compute((batch, rows), candidate)

    def _sources(
        self, data: te.Tensor, valid_count: te.Tensor, most: te.Tensor, threshold: te.Tensor
    ) -> te.Tensor:
        """For each row of the result, the row of the data that it holds, or -1."""
        batch, rows = data.concrete_shape[:2]

        def write(
            builder: IRBuilder,
            table: BufferVar,
            candidates: BufferVar,
            limit: BufferVar,
            overlap: BufferVar,
            sources: BufferVar,
        ) -> None:
            with builder.for_range(0, batch) as item:
                winners = variable(builder, "winners", 0)
                with builder.for_range(0, rows) as rank:
                    row = builder.let("row", candidates[item, rank])
                    is_full = (overlap[()] > 0) & winners[0].equal(clamp(limit[()], -1, rows))
                    sources[item, rank] = tir.Select(is_full, DROPPED, row)
                    is_judged = (overlap[()] > 0) & (sources[item, rank] >= 0)
                    has_score = table[item, row, self.score_index] > 0
                    with builder.if_scope(tir.if_then_else(is_judged, has_score, False)):
                        with builder.for_range(0, rank) as better:
                            rival = builder.let("rival", sources[item, better])
                            beaten = self._suppresses(table, item, rival, row, overlap[()])
                            with builder.if_scope(tir.if_then_else(rival >= 0, beaten, False)):
                                sources[item, rank] = DROPPED
                        winners[0] += (sources[item, rank] >= 0).astype("int32")

        inputs = [data, self._candidates(data, valid_count, threshold), most, threshold]
        return run_loops(write, inputs, [TensorType((batch, rows), "int32")])[0]

    def _suppresses(
        self,
        table: BufferVar,
        item: tir.PrimExpr,
        rival: tir.PrimExpr,
        row: tir.PrimExpr,
        threshold: tir.PrimExpr,
    ) -> tir.PrimExpr:
        columns = range(self.coord_start, self.coord_start + CORNERS)
        boxes = ([widened(table[item, at, column]) for column in columns] for at in (row, rival))
        conditions = [table[item, rival, self.score_index] > 0, _overlap(*boxes) >= threshold]
        if self.id_index >= 0:
            rival_class = table[item, rival, self.id_index]
            conditions.append(rival_class >= 0)
            if not self.force_suppress:
                conditions.append(rival_class.equal(table[item, row, self.id_index]))
        return tir.all(*conditions)
