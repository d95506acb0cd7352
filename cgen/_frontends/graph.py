"""A builder of typed, named Relay calls, for the importers.

Every expression that it returns has its type, and every shape is fixed. A call on constants is
evaluated at once unless that would enlarge them, so the shape arithmetic that converters leave
behind arrives as numbers.
"""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, Shape
from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget
from cgen._ir import ops  # noqa: F401 (registers the operators)
from cgen._ir.ops.checks import require
from cgen._ir.ops.shapes import normalize_axis, replaced, shape_text
from cgen._ir.relay.evaluation import ConstantEvaluator, is_literal
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    Span,
    Tuple,
    TupleGetItem,
    apply,
    layer_span,
)
from cgen._ir.relay.operator import OPERATORS, Operator
from cgen._ir.relay.sizes import check_bytes, total_elements
from cgen._ir.relay.types import TupleType, tensor_leaves

# A result of up to this many elements is always evaluated. It is enough for any shape or padding.
_SMALL = 4 * limits.RANK

Argument = Expr | Array | int | float


def shape_of(value: Expr) -> Shape:
    return value.tensor_type.concrete_shape


def dtype_of(value: Expr) -> str:
    return value.tensor_type.dtype


class GraphBuilder:
    """Builds expressions, and collects the global functions that its loops need."""

    def __init__(self, budget: ImportBudget, always_evaluated: int = _SMALL) -> None:
        self.budget = budget
        self.always_evaluated = always_evaluated
        self.functions: dict[GlobalVar, Function] = {}
        self.span: Span | None = None
        self._evaluator = ConstantEvaluator(budget.evaluation.grants)
        # The calls that depend on constants alone, but were not evaluated at once.
        self._postponed: set[Expr] = set()

    def evaluating(self) -> GraphBuilder:
        """An empty graph that evaluates all that it can, at this one's expense."""
        return GraphBuilder(self.budget, always_evaluated=limits.TENSOR_BYTES)

    @contextlib.contextmanager
    def layer(self, name: str, kind: str) -> Iterator[None]:
        """Give the layer's name to the calls built inside, and to their errors."""
        try:
            with self.spanned(layer_span(name)):
                yield
        except Error as error:
            raise error.at(f"{kind} {name!r}") from None

    @contextlib.contextmanager
    def spanned(self, span: Span | None) -> Iterator[None]:
        outer, self.span = self.span, span
        try:
            yield
        finally:
            self.span = outer

    def call(self, name: str, *args: Argument, **attributes: Any) -> Expr:
        """Call the operator `name`. A Python number takes the type of the first tensor argument."""
        return self.apply(OPERATORS[name](**attributes), *args)

    def apply(self, operator: Operator, *args: Argument, fold: bool = True) -> Expr:
        operands = [_as_expr(arg, args) for arg in args]
        call = apply(operator, *operands, span=self.span)
        self._check_size(call)
        result = None
        if fold and all(map(is_literal, operands)) and not self._enlarges(call):
            values = [self._evaluator.value(operand) for operand in operands]
            result = self._evaluator.compute(call, operator, values)
        if result is None:
            if all(map(self.is_known, operands)):
                self._postponed.add(call)
            return call
        return Tuple(map(Constant, result)) if isinstance(result, tuple) else Constant(result)

    def _enlarges(self, call: Call) -> bool:
        operands = sum(map(total_elements, call.args))
        return total_elements(call) > max(self.always_evaluated, operands)

    def apply_custom(self, operator: Operator, inputs: Sequence[Expr]) -> list[Expr]:
        """The results of an operator that the user has registered."""
        try:
            inspect.signature(operator.infer).bind(*inputs)
        except TypeError as error:
            raise Error(f"its inputs do not fit the registered operator: {error}") from error
        return self.fields(self.apply(operator, *inputs))

    def is_known(self, value: Expr) -> bool:
        """Whether it depends on constants alone."""
        if isinstance(value, Tuple):
            return all(map(self.is_known, value.fields))
        return isinstance(value, Constant) or value in self._postponed

    def evaluate(self, value: Expr) -> Array:
        """The elements of a known tensor."""
        array = self._evaluator.value(value)
        require(
            array is not None,
            "this must be known at compile time, but takes too long to compute",
            "Store its value in the model.",
        )
        return np.asarray(array)

    def _check_size(self, call: Call) -> None:
        self.budget.calls.take()
        for tensor in tensor_leaves(call.checked_type):
            check_bytes(tensor.nbytes, f"a result of shape {shape_text(tensor.shape)}")

    def fields(self, whole: Expr) -> list[Expr]:
        """The parts of a tuple, or a tensor alone."""
        if isinstance(whole, Tuple):
            return list(whole.fields)
        if isinstance(whole.checked_type, TupleType):
            count = len(whole.checked_type.fields)
            return [TupleGetItem(whole, index, self.span) for index in range(count)]
        return [whole]

    # Operators that do nothing are left out.

    def cast(self, value: Expr, dtype: str) -> Expr:
        return value if dtype_of(value) == dtype else self.call("cast", value, dtype=dtype)

    def clip(self, value: Expr, low: float, high: float) -> Expr:
        return self.call("clip", value, a_min=float(low), a_max=float(high))

    def reshape(self, value: Expr, shape: Sequence[int]) -> Expr:
        """To a shape in which one dimension may be -1, and 0 is a size."""
        count = math.prod(shape_of(value))
        known = math.prod(size for size in shape if size != -1)
        resolved = tuple(count // max(known, 1) if size == -1 else size for size in shape)
        require(
            math.prod(resolved) == count and min(resolved, default=0) >= 0,
            f"cannot reshape {shape_text(shape_of(value))} to {shape_text(shape)}",
        )
        if resolved == shape_of(value):
            return value
        return self.call("reshape", value, newshape=resolved, allowzero=0 in resolved)

    def transpose(self, value: Expr, axes: Sequence[int]) -> Expr:
        if list(axes) == list(range(value.tensor_type.rank)):
            return value
        return self.call("transpose", value, axes=tuple(axes))

    def swap_last_axes(self, value: Expr) -> Expr:
        """Transpose each matrix. A vector stays as it is."""
        axes = range(value.tensor_type.rank)
        return self.transpose(value, (*axes[:-2], *reversed(axes[-2:])))

    def broadcast(self, value: Expr, shape: Sequence[int]) -> Expr:
        if tuple(shape) == shape_of(value):
            return value
        return self.call("broadcast_to", value, shape=tuple(shape))

    def concatenate(self, values: Sequence[Expr], axis: int) -> Expr:
        if len(values) == 1:
            return values[0]
        return self.call("concatenate", Tuple(values), axis=axis)

    def pad(self, value: Expr, widths: Sequence[Sequence[int]], fill: Argument = 0) -> Expr:
        """Add `(before, after)` elements on each axis."""
        if not any(before or after for before, after in widths):
            return value
        return self.call("nn.pad", value, fill, pad_width=tuple(map(tuple, widths)))

    def slice(self, value: Expr, ranges: Sequence[range]) -> Expr:
        """The elements at these positions of the leading axes, all of which are in bounds."""
        shape = shape_of(value)
        if all(positions == range(size) for positions, size in zip(ranges, shape)):
            return value
        ranges = [positions or range(0) for positions in ranges]
        return self.call(
            "strided_slice",
            value,
            begin=tuple(positions.start for positions in ranges),
            # Going backwards, only an end below -size reaches element 0.
            end=tuple(r.stop if r.stop >= 0 else -size - 1 for r, size in zip(ranges, shape)),
            strides=tuple(positions.step for positions in ranges),
            axes=None,
        )

    def slice_axis(self, value: Expr, axis: int, positions: range) -> Expr:
        shape = shape_of(value)
        return self.slice(
            value, [*map(range, shape[: normalize_axis(axis, len(shape))]), positions]
        )

    def row(self, value: Expr, number: Expr, axis: int = 0) -> Expr:
        """What one step of a loop takes from a sequence."""
        if shape_of(value)[axis] == 1:
            return self.reshape(value, replaced(shape_of(value), axis))
        return self.call("take", value, number, axis=axis)

    def split(self, value: Expr, sizes: Sequence[int], axis: int) -> list[Expr]:
        """Consecutive slices of these sizes, which cover the axis."""
        shape = shape_of(value)
        axis = normalize_axis(axis, len(shape))
        require(
            sum(sizes) == shape[axis] and min(sizes, default=0) >= 0,
            f"cannot split a dimension of {shape[axis]} into {shape_text(sizes)}",
        )
        start, parts = 0, []
        for size in sizes:
            parts.append(self.slice_axis(value, axis, range(start, start + size)))
            start += size
        return parts


def _as_expr(argument: Argument, siblings: Sequence[Argument]) -> Expr:
    if isinstance(argument, Expr):
        return argument
    if isinstance(argument, np.ndarray):
        return Constant(argument)
    dtypes = [dtype_of(sibling) for sibling in siblings if isinstance(sibling, Expr)]
    # The condition of a `where` says nothing about its values.
    return Constant(np.array(argument, next((d for d in dtypes if d != "bool"), "bool")))
