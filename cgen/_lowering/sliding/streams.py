"""Finds the tensors that slide with a window, and which of their rows later windows meet again."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from cgen._base.dtypes import Array
from cgen._ir.ops import tensor
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.expr import Call, Expr, Tuple
from cgen._ir.relay.sizes import Allowance, products
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.building import RESHAPES, call_of, shape_of, size_of
from cgen._lowering.passes.evaluation import KnownValues
from cgen._lowering.passes.pointwise import pointwise_operands
from cgen._lowering.sliding.rules import RowRule, rule_of

# Choosing among streams takes quadratic time. Layers after this many are computed whole.
_MOST_STREAMS = 512
_VIEWS = (*RESHAPES, tensor.StridedSlice, tensor.StopFusion)
# To load, finish and store one element, where a multiply-accumulate takes 1.
_ELEMENT_COST = 6


@dataclass(eq=False)
class Stream:
    node: Expr
    axis: int
    # None for the window itself.
    rule: RowRule | None
    sources: tuple[Stream, ...]
    # The rows that it slides for each entry that the window does.
    rate: Fraction
    # It slides by whole rows, as do all streams before it, if the hop is a multiple of this.
    period: int
    # The rows that no padding has touched. While a row slides within them, it stays the same.
    steady: range
    # Its value for the window's initial state.
    initial: Array
    # An operator that does not slide reads it, or it is a result.
    is_needed_whole: bool = False
    may_be_kept: bool = True

    def __post_init__(self) -> None:
        self.length = shape_of(self.node)[self.axis]
        self.row_bytes = self.node.tensor_type.nbytes // self.length
        self.is_view = call_of(self.node, *_VIEWS) is not None
        self.has_weights = self.rule is not None and bool(products(self.rule.call))
        work = products(self.rule.call) + _ELEMENT_COST * size_of(self.node) if self.rule else 0
        self.row_cost = 0 if self.is_view else work / self.length


def find_streams(results: Sequence[Expr], window: Expr, axis: int, initial: Array) -> list[Stream]:
    """Each stands after its sources, so the window is the first."""
    whole = range(shape_of(window)[axis])
    streams = {window: Stream(window, axis, None, (), Fraction(1), 1, whole, initial)}
    known = KnownValues()
    values = ConstantEvaluator(Allowance().grants, defers_errors=True, given={window: initial})
    users: dict[Expr, list[Expr]] = defaultdict(list)
    for node in post_order(Tuple(results), lambda node: () if node is window else node.children()):
        for operand in _operands(node) if node is not window else ():
            users[operand].append(node)
        is_new = isinstance(node, Call) and node is not window and len(streams) < _MOST_STREAMS
        if is_new and (stream := _stream(node, streams, known, values)):
            streams[node] = stream
    for node, stream in streams.items():
        readers = [user for user in users[node] if not isinstance(user, Tuple)]
        stream.is_needed_whole = node in results or not all(user in streams for user in readers)
        is_inner = len(readers) == 1 and _finishes(streams.get(readers[0]), stream)
        stream.may_be_kept = not (stream.is_view or is_inner)
    return list(streams.values())


def _operands(node: Expr) -> list[Expr]:
    """With the fields of tuples in their place."""
    parts = post_order(Tuple(node.children()), lambda n: n.fields if isinstance(n, Tuple) else ())
    return [part for part in parts if not isinstance(part, Tuple)]


def _stream(
    node: Expr, streams: dict[Expr, Stream], known: KnownValues, values: ConstantEvaluator
) -> Stream | None:
    operands = [each for each in _operands(node) if known.stored_bytes(each) is None]
    if not operands or not all(each in streams for each in operands):
        return None
    if not isinstance(node, Call) or not isinstance(node.checked_type, TensorType):
        return None
    rule = rule_of(node, {each: streams[each].axis for each in operands}) if size_of(node) else None
    sources = tuple(streams[each] for each in rule.operands) if rule else ()
    if rule is None or len({each.rate for each in sources}) != 1:
        return None
    rate = sources[0].rate * rule.rate
    period = math.lcm(rate.denominator, *(each.period for each in sources))
    shared = range(max(s.steady.start for s in sources), min(s.steady.stop for s in sources))
    steady = rule.within(shared) if shared else range(0)
    initial = values.value(node)
    if initial is None:
        return None
    return Stream(node, rule.axis, rule, sources, rate, period, steady, initial)


def _finishes(user: Stream | None, stream: Stream) -> bool:
    """Whether it is a bias, an activation or the like, which runs in one layer with the stream."""
    if user is None or len(user.sources) > 1 or not pointwise_operands(user.node):
        return False
    return user.row_bytes <= stream.row_bytes
