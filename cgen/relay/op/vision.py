"""Builders for the operators of object detectors."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._ir.ops.vision import grids, regions, suppression
from cgen._ir.relay.expr import Call, Expr, TupleWrapper
from cgen.relay.op._arguments import called
from cgen.relay.op._building import Integers, as_expr, call

__all__ = [
    "get_valid_counts",
    "multibox_prior",
    "non_max_suppression",
    "roi_align",
    "roi_pool",
    "yolo_reorg",
]


def multibox_prior(
    data: Expr,
    sizes: Sequence[float] = (1.0,),
    ratios: Sequence[float] = (1.0,),
    steps: Sequence[float] = (-1.0, -1.0),
    offsets: Sequence[float] = (0.5, 0.5),
    clip: bool = False,
) -> Call:
    return called(grids.MultiboxPrior, locals())


def yolo_reorg(data: Expr, stride: int) -> Call:
    return call(grids.YoloReorg, data, stride=stride)


def roi_align(
    data: Expr,
    rois: Expr,
    pooled_size: Integers,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "NCHW",
    mode: str = "avg",
) -> Call:
    return called(regions.RoiAlign, locals())


def roi_pool(
    data: Expr, rois: Expr, pooled_size: Integers, spatial_scale: float, layout: str = "NCHW"
) -> Call:
    return called(regions.RoiPool, locals())


def get_valid_counts(
    data: Expr, score_threshold: Expr | float, id_index: int = 0, score_index: int = 1
) -> TupleWrapper:
    threshold = as_expr(score_threshold, "float32")
    valid = call(
        suppression.GetValidCounts, data, threshold, id_index=id_index, score_index=score_index
    )
    return TupleWrapper(valid, 3)


def non_max_suppression(
    data: Expr,
    valid_count: Expr,
    indices: Expr,
    max_output_size: Expr | int = -1,
    iou_threshold: Expr | float = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Call | TupleWrapper:
    max_output_size = as_expr(max_output_size, "int32")
    iou_threshold = as_expr(iou_threshold, "float32")
    survivors = called(suppression.NonMaxSuppression, locals())
    return TupleWrapper(survivors, 2) if return_indices else survivors
