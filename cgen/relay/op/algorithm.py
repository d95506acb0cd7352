"""Builders for sorting and searching."""

from __future__ import annotations

from cgen._ir.ops import tensor as ops
from cgen._ir.relay.expr import Call, Constant, Expr, TupleWrapper
from cgen.relay.op._building import call

__all__ = ["argsort", "searchsorted", "sort", "topk"]


def sort(data: Expr, axis: int = -1, is_ascend: int = 1) -> Call:
    return call(ops.Sort, data, axis=axis, is_ascend=is_ascend)


def argsort(data: Expr, axis: int = -1, is_ascend: int = 1, dtype: str = "int32") -> Call:
    return call(ops.Argsort, data, axis=axis, is_ascend=is_ascend, dtype=dtype)


def topk(
    data: Expr,
    k: int | Constant = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int32",
) -> Call | TupleWrapper:
    best = call(ops.Topk, data, k=k, axis=axis, ret_type=ret_type, is_ascend=is_ascend, dtype=dtype)
    return TupleWrapper(best, 2) if ret_type == "both" else best


def searchsorted(
    sorted_sequence: Expr, values: Expr, right: bool = False, dtype: str = "int32"
) -> Call:
    return call(ops.Searchsorted, sorted_sequence, values, right=right, dtype=dtype)
