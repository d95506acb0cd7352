"""Reductions: one or several values, combined over axes in row-major order."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from cgen._base.errors import Error
from cgen._ir.loops.datatypes import is_floating
from cgen._ir.loops.expr import (
    Add,
    Binary,
    Max,
    Min,
    Operand,
    PrimExpr,
    Var,
    as_condition,
    as_expr,
    binary,
    const,
)
from cgen._ir.loops.intrinsics import max_value, min_value
from cgen._ir.loops.nodes import IterVar
from cgen._ir.loops.visit import rewrite, substitute


@dataclass(frozen=True, eq=False)
class CommReducer:
    """`result` combines the values so far, `lhs`, with the next ones, `rhs`."""

    name: str
    lhs: tuple[Var, ...]
    rhs: tuple[Var, ...]
    result: tuple[PrimExpr, ...]
    identity_element: tuple[PrimExpr, ...]


class Reduction(PrimExpr):
    """All the values of one reduction. Its axes are operands, so substitution can rename them."""

    def __init__(self, combiner: CommReducer, operands: Sequence[PrimExpr]) -> None:
        super().__init__("void", *operands)
        self.reads = True
        self.combiner = combiner
        count = len(combiner.result)
        self.source = self.operands[:count]
        self.init = self.operands[count : 2 * count]
        self.condition = self.operands[2 * count]
        loops = self.operands[2 * count + 1 :]
        self.axis = tuple(axis for axis in loops[::3] if isinstance(axis, Var))
        self.starts, self.extents = loops[1::3], loops[2::3]

    def label(self) -> Hashable:
        return id(self.combiner)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Reduction(self.combiner, operands)


class Reduce(PrimExpr):
    """One value of a reduction."""

    def __init__(self, reduction: PrimExpr, value_index: int) -> None:
        assert isinstance(reduction, Reduction)
        super().__init__(reduction.source[value_index].dtype, reduction)
        self.reduction = reduction
        self.value_index = value_index
        self.combiner, self.source, self.axis = reduction.combiner, reduction.source, reduction.axis

    def label(self) -> Hashable:
        return self.value_index

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Reduce(operands[0], self.value_index)


def _listed(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


class Reducer:
    """What `comm_reducer` returns. Call it with axes to reduce, or with values to combine them."""

    def __init__(
        self, fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce"
    ) -> None:
        self._combine, self._identity, self._name = fcombine, fidentity, name

    def __call__(
        self, expr: Any, axis: Any, where: Any = None, init: Any = None, *args: Operand
    ) -> Any:
        if isinstance(axis, IterVar | tuple | list) and _are_reduce_axes(_listed(axis)):
            return self._reduce(expr, _listed(axis), where, init)
        if isinstance(axis, tuple | list):
            raise Error(f"{self._name} needs axes that were made by te.reduce_axis")
        for value in (axis, where, init, *args):
            if value is not None:
                expr = self._combine(expr, value)
        return expr

    def _reduce(self, expr: Any, axes: Sequence[IterVar], where: Any, init: Any) -> Any:
        several = isinstance(expr, tuple | list)
        source = tuple(map(as_expr, _listed(expr)))
        combiner = self._combiner(source, several)
        first = combiner.identity_element if init is None else self._typed("init", init, source)
        operands = [*source, *first, as_condition(True if where is None else where)]
        if len(set(axes)) < len(axes):
            raise Error(f"{self._name} got the same axis twice")
        operands = _with_own_axes(operands, set(axes))
        for axis in axes:
            assert axis.dom is not None
            operands += [axis, axis.dom.min, axis.dom.extent]
        reduction = Reduction(combiner, operands)
        values = tuple(Reduce(reduction, index) for index in range(len(source)))
        return values if several else values[0]

    def _combiner(self, source: Sequence[PrimExpr], several: bool) -> CommReducer:
        names = [*inspect.signature(self._combine).parameters, "x", "y"]
        lhs, rhs = (tuple(Var(name, each.dtype) for each in source) for name in names[:2])
        result = self._combine(lhs, rhs) if several else self._combine(lhs[0], rhs[0])
        identity = self._identity(*(each.dtype for each in source))
        return CommReducer(
            self._name,
            lhs,
            rhs,
            self._typed("combiner", result, source),
            self._typed("identity", identity, source),
        )

    def _typed(self, role: str, values: Any, source: Sequence[PrimExpr]) -> tuple[PrimExpr, ...]:
        given = _listed(values)
        if len(given) != len(source):
            raise Error(
                f"{self._name} reduces {len(source)} values, but its {role} has {len(given)}"
            )
        result = []
        for value, wanted in zip(given, source):
            is_literal = isinstance(value, float if is_floating(wanted.dtype) else int)
            typed = (
                const(value, wanted.dtype) if is_literal or type(value) is int else as_expr(value)
            )
            if typed.dtype != wanted.dtype:
                raise Error(
                    f"{self._name} mixes types: it reduces {wanted.dtype}, "
                    f"but its {role} is {typed.dtype}",
                    remedy="Convert one of them with astype.",
                )
            result.append(typed)
        return tuple(result)


def _with_own_axes(roots: Sequence[PrimExpr], taken: set[Var]) -> list[PrimExpr]:
    """An inner reduction over an axis of the outer one gets a copy of that axis."""

    def renamed(node: PrimExpr) -> PrimExpr:
        if isinstance(node, Reduction) and not taken.isdisjoint(node.axis):
            return substitute(node, {axis: copy.copy(axis) for axis in node.axis})
        return node

    done: dict[PrimExpr, PrimExpr] = {}
    return [rewrite(root, renamed, done) for root in roots]


def _are_reduce_axes(axes: Sequence[object]) -> bool:
    return all(isinstance(axis, IterVar) and axis.iter_type == IterVar.CommReduce for axis in axes)


class _Builtin(Reducer):
    """A reducer of one value, by a binary operator."""

    def __init__(self, kind: type[Binary], identity: Callable[[str], PrimExpr], name: str) -> None:
        super().__init__(lambda x, y: binary(kind, x, y), identity, name)

    def __call__(
        self,
        expr: Operand,
        axis: Operand | Sequence[Operand],
        where: Operand | None = None,
        init: Operand | None = None,
        *args: Operand,
    ) -> PrimExpr:
        return as_expr(super().__call__(expr, axis, where, init, *args))


def _lowest(dtype: str) -> PrimExpr:
    return const(-math.inf, dtype) if is_floating(dtype) else min_value(dtype)


def _highest(dtype: str) -> PrimExpr:
    return const(math.inf, dtype) if is_floating(dtype) else max_value(dtype)


comm_reducer = Reducer
sum = _Builtin(Add, lambda dtype: const(0, dtype), "sum")
min = _Builtin(Min, _highest, "min")
max = _Builtin(Max, _lowest, "max")
