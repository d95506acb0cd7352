"""Takes the gates of a recurrent cell apart, so that they fuse with the arithmetic after them.

A cell adds two products for all its gates at once, and then cuts the sum into a run of columns for
each. Cutting the products instead leaves no tensor between them and the cell's next state.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from cgen._ir.ops import integer, tensor
from cgen._ir.ops.tflite.sigmoid import TfliteLogistic, TfliteTanh
from cgen._ir.relay.expr import Call, Constant, Expr, TupleGetItem
from cgen._ir.relay.traversal import post_order, substituted, users_of, with_children
from cgen._ir.relay.types import TensorType, TupleType
from cgen._lowering.passes.building import altered, build, call_of, operator_of, shape_of, size_of

INTEGER_SIGMOIDS = (TfliteLogistic, TfliteTanh)
_SIGMOIDS = (tensor.Sigmoid, tensor.Tanh, *INTEGER_SIGMOIDS)

_Users = Mapping[Expr, Sequence[Expr]]


def columns_of(node: Expr) -> range | None:
    """What the node takes of each row, if it is a slice of just that from rows of a matrix."""
    call = call_of(node, tensor.StridedSlice)
    if call is None or not _is_matrix(call.args[0]):
        return None
    shape = shape_of(call.args[0])
    parts = zip(shape, operator_of(call).slices(len(shape)))
    *rows, columns = (range(size)[part] for size, part in parts)
    keeps_rows = rows == [range(size) for size in shape[:-1]]
    return columns if keeps_rows and columns and columns.step == 1 else None


def _is_matrix(node: Expr) -> bool:
    type_ = node.checked_type
    if not isinstance(type_, TensorType) or type_.rank == 0:
        return False
    return size_of(node) > 0 and (type_.rank == 2 or size_of(node) == shape_of(node)[-1])


def separate_gates(body: Expr) -> Expr:
    if not any(call_of(node, *_SIGMOIDS) for node in post_order(body)):
        return body
    body = substituted(body, _splits_as_slices(users_of(body)))
    order = post_order(body)
    separated = _separated(order, users_of(body))
    rebuilt: dict[Expr, Expr] = {}
    parts: dict[tuple[Expr, range], Expr] = {}

    def part(node: Expr, run: range) -> Expr:
        if node in separated:
            return parts[node, run]
        if (own := columns_of(node)) and node.children()[0] not in separated:
            return _slice(rebuilt[node.children()[0]], own[run.start : run.stop], node)
        return _slice(rebuilt[node], run, node)

    for node in order:
        if isinstance(node, Call) and node in separated:
            for run in separated[node]:
                parts[node, run] = altered(node, *(part(arg, run) for arg in node.args))
        elif (own := columns_of(node)) and node.children()[0] in separated:
            rebuilt[node] = parts[node.children()[0], own]
        else:
            rebuilt[node] = with_children(node, [rebuilt[child] for child in node.children()])
    return rebuilt[body]


def _slice(node: Expr, run: range, origin: Expr) -> Call:
    axes = (len(shape_of(node)) - 1,)
    cut = tensor.StridedSlice(begin=(run.start,), end=(run.stop,), strides=(1,), axes=axes)
    call = build(cut, node)
    call.span = origin.span
    return call


def _feeds_sigmoid(node: Expr, users: _Users) -> bool:
    return any(call_of(user, *_SIGMOIDS) for user in users.get(node, ()))


def _splits_as_slices(users: _Users) -> dict[Expr, Expr]:
    slices: dict[Expr, Expr] = {}
    for node, readers in users.items():
        split = call_of(node, tensor.Split)
        items = [each for each in readers if isinstance(each, TupleGetItem)]
        if not split or len(items) < len(readers) or not _is_matrix(whole := split.args[0]):
            continue
        assert isinstance(split.checked_type, TupleType)
        widths = [f.concrete_shape[-1] for f in split.checked_type.fields if type(f) is TensorType]
        has_gates = call_of(whole, *_SIGMOIDS) or any(_feeds_sigmoid(i, users) for i in items)
        if has_gates and all(widths) and sum(widths) == shape_of(whole)[-1] > widths[0]:
            for item in items:
                start = sum(widths[: item.index])
                slices[item] = _slice(whole, range(start, start + widths[item.index]), split)
    return slices


def _separated(order: Sequence[Expr], users: _Users) -> dict[Expr, set[range]]:
    """The sigmoids, and the sums before some, that are read only in runs that do not overlap."""
    separated: dict[Expr, set[range]] = {}
    for node in reversed(order):
        if not call_of(node, *_SIGMOIDS) and not _is_plain_sum(node):
            continue
        readers = users.get(node, ())
        taken = [{own} if (own := columns_of(each)) else separated.get(each) for each in readers]
        runs = {run for each in taken for run in each or ()}
        ordered = sorted(runs, key=lambda run: run.start)
        is_cut = runs and all(taken) and all(a.stop <= b.start for a, b in pairwise(ordered))
        has_gates = call_of(node, *_SIGMOIDS) or any(
            each in separated or _feeds_sigmoid(each, users) for each in readers
        )
        if is_cut and has_gates:
            separated[node] = runs
    return separated


def _is_plain_sum(node: Expr) -> bool:
    """A constant is better added by the product before it."""
    call = call_of(node, tensor.Add, integer.IntegerAdd)
    return call is not None and all(
        shape_of(arg) == shape_of(call) and not isinstance(arg, Constant) for arg in call.args
    )
