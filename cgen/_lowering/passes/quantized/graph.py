"""Tracks the float tensors that integers hold exactly, and computes others in them on request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._ir.ops import qnn, tensor
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.building import MOVES, altered, call_of, dtype_of, operator_of, size_of
from cgen._lowering.passes.integers.tables import Table, derived_table, every_value
from cgen._lowering.passes.quantized.grids import (
    SIGN_OFFSETS,
    Affine,
    Grid,
    QuantizedTensor,
    conversion_grid,
    emit,
    rounded_steps,
)
from cgen._lowering.passes.quantized.picking import picked_operands, picking_from
from cgen._lowering.passes.quantized.words import KNOTS, interpolated
from cgen._lowering.passes.rewriting import Graph

# Requests recurse, so they pass through at most this many float operators.
_DEEPEST = 48
_IDENTITY = Affine()


class GridRequest(NamedTuple):
    """Asks for a tensor, with an affine function applied to it, as integers on a grid."""

    grid: Grid
    affine: Affine = _IDENTITY


# Takes a float call, its operator, the request for it, and the graph. None declines.
Store = Callable[[Any, Any, GridRequest, "QuantizedGraph"], Expr | None]


class StoreRule(NamedTuple):
    store: Store
    kinds: tuple[type, ...]
    takes_affine: bool


def stores(*kinds: type, takes_affine: bool = False) -> Callable[[Store], StoreRule]:
    """Makes a rule. Unless it `takes_affine`, it only gets requests for the call's own result."""
    return lambda store: StoreRule(store, kinds, takes_affine)


class QuantizedGraph(Graph):
    def __init__(self, rules: Sequence[StoreRule], approximate: bool) -> None:
        super().__init__()
        self._rules = rules
        self._approximate = approximate
        # The float and unsigned tensors whose values signed integers hold exactly.
        self.quantized: dict[Expr, QuantizedTensor] = {}
        # Of an int16 source, a table has the values at the knots.
        self._tables: dict[Expr, Table] = {}
        self._signed_copies: dict[Expr, Expr] = {}
        self._answers: dict[tuple[Expr, Grid], Expr | None] = {}
        self._seen: set[Expr] = set()
        # The nodes that are being replaced, outermost first.
        self._open: list[Expr] = []

    def replacement(self, node: Expr) -> Expr | None:
        """For a node whose operands are final."""
        self._seen.add(node)
        self._open = [node]
        result = self._quantization(node) if call_of(node, qnn.QnnQuantize) else self._track(node)
        return result and self._adopt(result)

    def store(self, node: Expr, grid: Grid, affine: Affine = _IDENTITY) -> Expr | None:
        """`affine(node)` on the grid, if integers alone can compute it to within a step."""
        if affine.is_identity and (node, grid) in self._answers:
            return self._answers[node, grid]
        if len(self._open) > _DEEPEST or not size_of(node):
            return None
        self._open.append(self._adopt(node))
        result = self._stored_directly(node, grid) if affine.is_identity else None
        for rule in self._rules if dtype_of(node) == "float32" else ():
            if call_of(node, *rule.kinds) and (rule.takes_affine or affine.is_identity):
                result = result or rule.store(
                    node, operator_of(node), GridRequest(grid, affine), self
                )
        if affine.is_identity:
            result = result or self._interpolated(node, grid) or self._stored_by_picking(node, grid)
            self._answers[node, grid] = result
        result = result and self._adopt(result)
        self._open.pop()
        return result

    def _adopt(self, root: Expr) -> Expr:
        """Track the nodes that a rule has built, and name them after the layer they stand for."""
        for node in post_order(root, lambda n: () if n in self._seen else n.children()):
            if node not in self._seen:
                self._seen.add(node)
                if isinstance(node, Call):
                    node.span = node.span or self._open[-1].span
                    self._track(node)
        return root

    def _quantization(self, call: Expr) -> Expr | None:
        data, grid = call.children()[0], conversion_grid(call, self)
        if grid is None:
            return None
        stored = self.store(data, replace(grid, is_approximate=self._approximate))
        if stored is None:
            zero_point = Constant(np.array(grid.zero_point, grid.dtype))
            stored = rounded_steps(emit, emit("divide", data, grid.scale), zero_point)
        return self._with_dtype(stored, dtype_of(call))

    def _signed(self, node: Expr) -> Expr:
        if (dtype := dtype_of(node)) in SIGN_OFFSETS and node not in self._signed_copies:
            unsigned = QuantizedTensor(node, Grid.of(dtype, 1, SIGN_OFFSETS[dtype]))
            self._signed_copies[node] = self._adopt(unsigned.requantized(Grid.of(dtype[1:])))
        return self._signed_copies.get(node, node)

    def _with_dtype(self, signed: Expr, dtype: str) -> Expr:
        """Undoes `_signed`. Between two layers nothing uses the result, so it costs nothing."""
        if dtype not in SIGN_OFFSETS:
            return signed
        copy = QuantizedTensor(signed, Grid.of(dtype[1:], 1, -SIGN_OFFSETS[dtype]))
        node = copy.requantized(Grid.of(dtype))
        self.quantized[node], self._signed_copies[node] = copy, signed
        return node

    def _track(self, node: Expr) -> Expr | None:
        """Note what is known of the node's values. Gives an exact replacement, if there is one."""
        if dequantize := call_of(node, qnn.QnnDequantize):
            return self._track_dequantization(dequantize)
        if any(child in self._tables for child in node.children()):
            self._track_table(node)
        # As a table, a choice needs no floats for its condition.
        is_tabulated = call_of(node, tensor.Where) and node in self._tables
        picked = [] if is_tabulated else picked_operands(node)
        if picked and (grid := self._shared_grid(picked)):
            stored = {each: self._exactly_on(each, grid) or each for each in picked}
            result = self._adopt(picking_from(node, stored))
            if result.checked_type == node.checked_type:  # Positions, as of `argmax`.
                return result
            if isinstance(node.checked_type, TensorType) and dtype_of(node) in SIGN_OFFSETS:
                return self._with_dtype(result, dtype_of(node))
            self._declare(node, QuantizedTensor(result, grid))
        return self._sign_test(node) if call_of(node, tensor.Less) else None

    def _sign_test(self, node: Expr) -> Expr | None:
        """`x < 0`, as in PRelu, on the integers."""
        data, bound = self.quantized.get(node.children()[0]), self._scalar(node.children()[1])
        if not data or not isinstance(bound, Constant) or bound.array.any():
            return None
        zero_points = np.full(bound.array.shape, data.grid.zero_point, data.grid.dtype)
        result = emit("less", data.stored, zero_points)
        if node in self._tables:
            self._tables[result] = self._tables[node]
        return result

    def _track_dequantization(self, call: Call) -> Expr | None:
        data, grid = call.args[0], conversion_grid(call, self)
        if grid is None or dtype_of(call) != "float32":
            return None
        signed, real = self._signed(data), None
        if self.stored_bytes(data) is None:
            # Spelled out, for the float layers that may remain to merge with their own arithmetic.
            steps = emit("subtract", emit("cast", signed, dtype="float32"), grid.zero_point)
            real = emit("multiply", steps, grid.scale)
        self._declare(real or call, QuantizedTensor(signed, grid))
        return real

    def _declare(self, node: Expr, value: QuantizedTensor) -> None:
        self.quantized[node] = value
        is_tensor = isinstance(node.checked_type, TensorType)
        is_byte = value.grid.dtype == "int8"
        if is_tensor and (is_byte or self._approximate) and self.stored_bytes(node) is None:
            entries = every_value("int8") if is_byte else KNOTS
            self._tables[node] = Table(value.stored, value.grid.dequantize(entries))

    def _track_table(self, node: Expr) -> None:
        args = node.children()
        if not isinstance(node, Call) or not isinstance(node.checked_type, TensorType):
            return
        if call_of(node, *MOVES) and (table := self._tables.get(args[0])):
            self._tables[node] = table._replace(source=self._adopt(altered(node, table.source)))
        elif table := derived_table(with_children(node, [*map(self._scalar, args)]), self._tables):
            self._tables[node] = table

    def _scalar(self, node: Expr) -> Expr:
        """As a constant, if it is one known number."""
        is_single = isinstance(node.checked_type, TensorType) and size_of(node) == 1
        value: Array | None = self.value(node) if is_single else None
        return node if value is None else Constant(value)

    def _shared_grid(self, nodes: Sequence[Expr]) -> Grid | None:
        """The grid on which all of them lie exactly, as data and a padding of zeros do."""
        first = next(filter(None, map(self.quantized.get, nodes)), None)
        is_shared = first and all(self._exactly_on(each, first.grid) for each in nodes)
        return first.grid if first and is_shared else None

    def _exactly_on(self, node: Expr, grid: Grid) -> Expr | None:
        if (known := self.quantized.get(node)) and known.grid == grid:
            return known.stored
        value = self.value(node)
        return grid.constant(value) if value is not None and grid.holds(value) else None

    def _stored_directly(self, node: Expr, grid: Grid) -> Expr | None:
        known = self.quantized.get(node)
        if (value := self.value(node)) is not None:
            return grid.constant(value)
        if known and known.grid == grid:
            return known.stored
        if table := self._float_table(node, "int8"):
            return emit("integer.lookup", table.source, grid.quantize(table.values))
        return known and known.requantized(grid)

    def _interpolated(self, node: Expr, grid: Grid) -> Expr | None:
        table = self._float_table(node, "int16")
        return table and interpolated(emit, grid.quantize(table.values), table.source)

    def _float_table(self, node: Expr, source_dtype: str) -> Table | None:
        table = self._tables.get(node)
        fits = table and is_float(dtype_of(node)) and dtype_of(table.source) == source_dtype
        return table if fits else None

    def _stored_by_picking(self, node: Expr, grid: Grid) -> Expr | None:
        picked = picked_operands(node) if isinstance(node, Call) else []
        stored = {each: found for each in picked if (found := self.store(each, grid))}
        return picking_from(node, stored) if picked and stored.keys() == set(picked) else None
