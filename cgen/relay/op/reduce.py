"""Builders for reductions."""

from __future__ import annotations

from collections.abc import Callable

from cgen._ir.ops import tensor as ops
from cgen._ir.relay.expr import Call, Expr, Tuple, TupleWrapper
from cgen._ir.relay.operator import Operator
from cgen.relay.op._building import Integers, call, named
from cgen.relay.op.tensor import add, exp, log, sqrt, subtract
from cgen.relay.op.transform import reshape_like, squeeze

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "logsumexp",
    "max",
    "mean",
    "mean_std",
    "mean_variance",
    "min",
    "prod",
    "std",
    "sum",
    "variance",
]


def _reduction(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(
        data: Expr, axis: Integers | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Call:
        return call(definition, data, axis=axis, keepdims=keepdims, exclude=exclude)

    return build


def _position(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(
        data: Expr,
        axis: Integers | None = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Call:
        attributes = {"axis": axis, "keepdims": keepdims, "exclude": exclude}
        return call(definition, data, **attributes, select_last_index=select_last_index)

    return build


all = _reduction(ops.All)
any = _reduction(ops.Any)
max = _reduction(ops.Max)
mean = _reduction(ops.Mean)
min = _reduction(ops.Min)
prod = _reduction(ops.Prod)
sum = _reduction(ops.Sum)
argmax = _position(ops.Argmax)
argmin = _position(ops.Argmin)


def variance(
    data: Expr,
    axis: Integers | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
    with_mean: Expr | None = None,
) -> Call:
    centre = mean(data, axis, True, exclude) if with_mean is None else with_mean
    return call(
        ops.Variance, data, centre, axis=axis, keepdims=keepdims, exclude=exclude, unbiased=unbiased
    )


def std(
    data: Expr,
    axis: Integers | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> Call:
    return sqrt(variance(data, axis, keepdims, exclude, unbiased))


def mean_variance(
    data: Expr,
    axis: Integers | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> TupleWrapper:
    centre = mean(data, axis, True, exclude)
    spread = variance(data, axis, keepdims, exclude, unbiased, centre)
    if not keepdims:
        centre = reshape_like(centre, spread) if exclude else squeeze(centre, axis)
    return TupleWrapper(Tuple([centre, spread]), 2)


def mean_std(
    data: Expr, axis: Integers | None = None, keepdims: bool = False, exclude: bool = False
) -> TupleWrapper:
    moments = mean_variance(data, axis, keepdims, exclude).astuple()
    centre, spread = moments.children()
    return TupleWrapper(Tuple([centre, sqrt(spread)]), 2)


def logsumexp(data: Expr, axis: Integers | None = None, keepdims: bool = False) -> Call:
    peak = max(data, axis, True)
    total = add(log(sum(exp(subtract(data, peak)), axis, True)), peak)
    return total if keepdims else squeeze(total, axis)
