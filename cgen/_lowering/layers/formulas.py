"""Describes a layer of float32 arithmetic as one expression of its operands' elements.

Where an operand is read is found by tracing the positions of the result's elements back through
broadcasts and moves. The loops are then the fewest in which every operand moves by fixed steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.loops import tir
from cgen._ir.loops.sums import LONGEST_SUM
from cgen._ir.loops.visit import Interner, variables
from cgen._ir.ops import nn, tensor
from cgen._ir.ops.nn.softmax import ExactSoftmax
from cgen._ir.relay.expr import Call, Constant, Expr, Var
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.forms import FloatFormula, Image, Read
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.layers.row_groups import ARITHMETIC, reduces_rows
from cgen._lowering.layers.splitting import constant_tensor
from cgen._lowering.passes.building import RESHAPES, call_of, operator_of, shape_of, size_of
from cgen._lowering.passes.dataflow import moves_data
from cgen._lowering.passes.normalizations import expand_l2_normalize, expand_layer_norm
from cgen._lowering.passes.rewriting import apply_rules

# The names of the calls that reduce the innermost loop. A peak is a maximum that ignores NaN.
ROW_SUM, ROW_PEAK = "row_sum", "row_peak"

_MOST_TERMS = 256


class _NoFormulaError(Exception):
    """The layer does something that a formula cannot say."""


def formulas(layer: Layer) -> Iterator[tuple[FloatFormula, tuple[Tensor, ...]]]:
    """For the whole layer, and if possible for each row of it. Each comes with its operands."""
    body, result = layer.function.body, layer.outputs[0]
    size = math.prod(result.shape)
    if not isinstance(body, Call) or len(layer.outputs) > 1 or result.dtype != "float32":
        return
    if not 0 < size <= limits.FORMULA_ELEMENTS:
        return
    if call_of(body, nn.LayerNorm, nn.L2Normalize):
        body = apply_rules(body, (expand_layer_norm, expand_l2_normalize))
    tracer = _Tracer(layer)
    try:
        value = Interner()(tracer.term(body, tracer.in_order))
    except _NoFormulaError:
        return
    reads = {name: tracer.reads[name] for name in variables(value)}
    long_axes = [each for each in result.shape if each > 1]
    for height in (1, *long_axes[:-1][:1]) if reads else ():
        if found := _framed(value, reads, size, height, tracer.reduced_length):
            yield found


def _framed(
    value: tir.PrimExpr,
    reads: dict[tir.Var, tuple[Tensor, Array]],
    size: int,
    height: int,
    reduced_length: int | None,
) -> tuple[FloatFormula, tuple[Tensor, ...]] | None:
    """None unless each row of the result reads alike: its own row of an operand, or all of it."""
    width, images, first_rows = size // height, [], []
    for operand, positions in reads.values():
        rows, elements = positions.reshape(height, width), math.prod(operand.shape)
        parts = 1 if (rows == rows[0]).all() else height
        length, rest = divmod(elements, parts)
        starts = np.arange(parts)[:, None] * length
        if rest or rows[0].max() >= length or (rows != starts + rows[0]).any():
            return None
        images.append(Image(parts, 1, length, operand.dtype))
        first_rows.append(rows[0])
    if not (nest := _loops(first_rows, reduced_length)):
        return None
    loops, steps = nest
    placed = [
        (Read(name, image, int(row[0]), own_steps), reads[name][0])
        for name, image, row, own_steps in zip(reads, images, first_rows, steps)
    ]
    result = Image(height, 1, width, "float32")
    # The planner takes an operand of another size than the first for a broadcast one.
    placed.sort(key=lambda each: each[0].image != result)
    ordered, operands = zip(*placed)
    return FloatFormula(ordered, result, loops, value), operands


def _loops(
    positions: Sequence[Array], innermost: int | None
) -> tuple[tuple[int, ...], list[tuple[int, ...]]] | None:
    """The trips of each loop from the innermost on, and each operand's step in each."""
    table, loops, steps = np.array(positions), list[int](), []
    while table.shape[1] > 1:
        moves = np.diff(table)
        breaks = np.flatnonzero((moves != moves[:, :1]).any(axis=0)) + 1
        trips = int(np.gcd.reduce(breaks, initial=table.shape[1]))
        if innermost and not loops:
            trips = 1 if trips % innermost else innermost
        if trips == 1:
            return None
        loops.append(trips)
        steps.append(moves[:, 0].tolist())
        table = table[:, ::trips]
    return (tuple(loops), list(zip(*steps))) if loops else None


class _Tracer:
    """`at` holds, for each element of the layer's result, the position in a node that it needs."""

    def __init__(self, layer: Layer) -> None:
        self.reads: dict[tir.Var, tuple[Tensor, Array]] = {}
        self.reduced_length: int | None = None
        self._shape = layer.outputs[0].shape
        self._inputs = dict(zip(layer.function.params, layer.inputs))
        self._positions: dict[bytes, Array] = {}
        self._terms: dict[tuple[Expr, int], tir.PrimExpr] = {}
        self.in_order = self._shared(np.arange(math.prod(self._shape)))

    def _shared(self, at: Array) -> Array:
        """Equal positions are one object."""
        at = at.astype(np.int32)
        return self._positions.setdefault(at.tobytes(), at)

    def term(self, node: Expr, at: Array) -> tir.PrimExpr:
        type_, key = node.checked_type, (node, id(at))
        if not isinstance(type_, TensorType) or type_.dtype not in ("float32", "bool"):
            raise _NoFormulaError
        if len(self._terms) > _MOST_TERMS or size_of(node) > limits.FORMULA_ELEMENTS:
            raise _NoFormulaError
        if key not in self._terms:
            is_call = isinstance(node, Call)
            self._terms[key] = self._result(node, at) if is_call else self._read(node, at)
        return self._terms[key]

    def _read(self, node: Expr, at: Array) -> tir.PrimExpr:
        if isinstance(node, Constant):
            if node.array.size == 1:
                return tir.const(node.array.item(), node.array.dtype.name)
            operand = constant_tensor(node)
        elif isinstance(node, Var):
            operand = self._inputs[node]
        else:
            raise _NoFormulaError
        name = tir.Var(f"in{len(self.reads)}", operand.dtype)
        self.reads[name] = operand, at
        return name

    def _result(self, call: Any, at: Array) -> tir.PrimExpr:
        op = operator_of(call)
        if isinstance(op, RESHAPES):
            return self.term(call.args[0], at)
        if reduces_rows(call):
            return self._reduced(call, op, at)
        if op and moves_data(call) and isinstance(call.args[0].checked_type, TensorType):
            moved = op.reference(self._numbered(call.args[0]))
            return self.term(call.args[0], self._shared(moved.ravel()[at]))
        if not isinstance(op, ARITHMETIC):
            raise _NoFormulaError
        return _arithmetic(op, *(self._broadcast(arg, call, at) for arg in call.args))

    def _numbered(self, node: Expr) -> Array:
        if size_of(node) > limits.FORMULA_ELEMENTS:
            raise _NoFormulaError
        return np.arange(size_of(node), dtype=np.int32).reshape(shape_of(node))

    def _broadcast(self, node: Expr, user: Expr, at: Array) -> tir.PrimExpr:
        if size_of(node) != size_of(user):
            at = self._shared(np.broadcast_to(self._numbered(node), shape_of(user)).ravel()[at])
        return self.term(node, at)

    def _reduced(self, call: Call, op: Any, at: Array) -> tir.PrimExpr:
        data, length = call.args[0], shape_of(call.args[0])[-1]
        own_row = self.in_order if isinstance(op, ExactSoftmax) else self.in_order // max(length, 1)
        if shape_of(data) != self._shape or not 1 < length <= LONGEST_SUM or (at != own_row).any():
            raise _NoFormulaError
        self.reduced_length, x = length, self.term(data, self.in_order)
        if isinstance(op, ExactSoftmax):
            powers = tir.exp(x - _call(ROW_PEAK, x))
            return powers * (1 / _call(ROW_SUM, powers))
        if isinstance(op, tensor.Variance):
            centered = x - self._broadcast(call.args[1], data, self.in_order)
            return _call(ROW_SUM, centered * centered) / (length - op.unbiased)
        return _call(ROW_SUM, x) / (length if isinstance(op, tensor.Mean) else 1)


def _call(name: str, x: tir.PrimExpr) -> tir.PrimExpr:
    if isinstance(x, tir.Constant):
        raise _NoFormulaError
    return tir.Call("float32", name, [x])


def _arithmetic(op: Any, x: tir.PrimExpr, *others: tir.PrimExpr) -> tir.PrimExpr:
    if isinstance(op, tensor.Where):
        return tir.if_then_else(x.astype("bool"), *others)
    if x.dtype != "float32":
        raise _NoFormulaError
    if isinstance(op, nn.Relu):
        return tir.max(x, 0.0)
    if isinstance(op, nn.LeakyRelu):
        return tir.Select(x > 0, x, x * op.alpha)
    # A sigmoid stays whole, since its division has a known range.
    return _call("sigmoid", x) if isinstance(op, tensor.Sigmoid) else op.on_elements(x, *others)
