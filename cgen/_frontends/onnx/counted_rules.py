"""Operators on counted tensors. Each sees only the valid rows, or is refused.

A rule converts the operator on the padded tensors, with the padding made harmless where rows meet,
and says which axis of the result the count then governs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cgen._base.dtypes import integer_range, is_float
from cgen._base.errors import Error
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.counted import Count, Counted, Sizes
from cgen._frontends.onnx.counted_shapes import convert_sizes, is_count, limited, sizes_among
from cgen._frontends.onnx.halves import converted
from cgen._frontends.onnx.layer import OnnxLayer, Value, as_tensor
from cgen._ir.ops.shapes import normalize_axes, normalize_axis, replaced
from cgen._ir.relay.expr import Expr

Rule = Callable[[OnnxLayer], Sequence[Value]]
_RULES: dict[str, Rule] = dict.fromkeys(("Compress", "NonMaxSuppression", "NonZero"), converted)
# These make a counted tensor of an ordinary one, where a size is the count.
_SIZED = ("ConstantOfShape", "Expand", "Range", "TopK")
_ELEMENTWISE = """
    Abs Acos Add And Asin Atan Cast CastLike Ceil Clip Cos DequantizeLinear Div Equal Erf Exp Floor
    Greater GreaterOrEqual HardSigmoid Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean
    Min Mod Mul Neg Not Or Pow QuantizeLinear Reciprocal Relu Round Sigmoid Sign Sin Sqrt Sub Sum
    Tan Tanh Where Xor
"""


def convert_counted(layer: OnnxLayer) -> list[Value]:
    """The results of a layer that has counted tensors or sizes among its inputs."""
    if not _counted(layer) and not (layer.kind in _SIZED and _is_sized(layer)):
        return convert_sizes(layer)
    _require(layer.kind in _RULES, "this operator cannot follow that")
    return list(_RULES[layer.kind](layer))


def _is_sized(layer: OnnxLayer) -> bool:
    return isinstance(layer.value(layer.kind != "ConstantOfShape"), Sizes)


def _require(condition: object, what: str = "this use of it is not supported") -> None:
    if not condition:
        raise Error(
            f"the length of its input is decided at run time, and {what}",
            remedy="Do this step in your own code, on the valid rows. docs/detection.md lists what "
            "may follow a selection.",
        )


def _rule(*kinds: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _counted(layer: OnnxLayer) -> dict[int, Counted]:
    return {at: value for at, value in enumerate(layer.values) if isinstance(value, Counted)}


def _data(layer: OnnxLayer) -> Counted:
    """The first input, which must be the only counted one."""
    _require(list(_counted(layer)) == [0])
    return _counted(layer)[0]


def _padded(layer: OnnxLayer, replacements: Mapping[int, Expr] | None = None) -> OnnxLayer:
    """The layer as if every row were valid. Sizes that no rule has replaced are computed."""
    sizes = {at: each.computed(layer.graph) for at, each in sizes_among(layer).items()}
    tensors = {at: each.padded for at, each in _counted(layer).items()}
    return layer.with_inputs({**sizes, **tensors, **(replacements or {})})


def _results(padded: OnnxLayer, axis: int, count: Count) -> list[Value]:
    return [Counted(as_tensor(result), axis, count) for result in converted(padded)]


def _shared(layer: OnnxLayer) -> tuple[int, Count]:
    """The one counted axis of all counted inputs, from the back, and its count."""
    found = {(x.axis - len(shape_of(x.padded)), x.count) for x in _counted(layer).values()}
    _require(len(found) == 1, "its inputs may differ in it")
    return found.pop()


@_rule(*_ELEMENTWISE.split())
def _elementwise(layer: OnnxLayer) -> list[Value]:
    padded, (axis, count) = _padded(layer), _shared(layer)
    shapes = {at: shape_of(each) for at, each in enumerate(padded.values) if isinstance(each, Expr)}
    fixed = (shape for at, shape in shapes.items() if at not in _counted(layer))
    _require(all(len(shape) < -axis or shape[axis] == 1 for shape in fixed))
    return _results(padded, max(map(len, shapes.values())) + axis, count)


@_rule("Concat")
def _concat(layer: OnnxLayer) -> list[Value]:
    padded, (axis, count) = _padded(layer), _shared(layer)
    axis += len(shape_of(padded.input(0)))
    _require(len(_counted(layer)) == len(layer.values) and padded.axis() != axis)
    return _results(padded, axis, count)


@_rule("Split", "Softmax", "LogSoftmax")
def _along_another_axis(layer: OnnxLayer) -> list[Value]:
    data, padded = _data(layer), _padded(layer)
    # Before opset 13, a softmax covers all axes from its own.
    covers_rest = layer.kind != "Split" and layer.version < 13
    _require(data.axis < padded.axis() if covers_rest else data.axis != padded.axis())
    return _results(padded, data.axis, data.count)


@_rule("MatMul")
def _matmul(layer: OnnxLayer) -> list[Value]:
    data, padded = _data(layer), _padded(layer)
    _require(data.axis < len(shape_of(data.padded)) - 1 and len(shape_of(padded.input(1))) == 2)
    return _results(padded, data.axis, data.count)


@_rule("Transpose")
def _transpose(layer: OnnxLayer) -> list[Value]:
    data, padded = _data(layer), _padded(layer)
    (result,) = converted(padded)
    order = layer.attribute("perm", range(len(shape_of(data.padded)))[::-1])
    return [Counted(as_tensor(result), list(order).index(data.axis), data.count)]


@_rule("Squeeze", "Unsqueeze")
def _change_rank(layer: OnnxLayer) -> list[Value]:
    data, padded = _data(layer), _padded(layer)
    rank, axes = len(shape_of(data.padded)), padded.listed("axes", 1) or ()
    if layer.kind == "Unsqueeze":
        new = normalize_axes(axes, rank + len(axes))
        kept = [axis for axis in range(rank + len(axes)) if axis not in new]
        return _results(padded, kept[data.axis], data.count)
    # Without axes, the rank would depend on whether there is exactly one row.
    dropped = normalize_axes(axes, rank)
    _require(axes and data.axis not in dropped)
    return _results(padded, data.axis - sum(axis < data.axis for axis in dropped), data.count)


@_rule("Reshape", "Flatten")
def _reshape(layer: OnnxLayer) -> list[Value]:
    data, wanted = _data(layer), layer.value(1)
    if isinstance(wanted, Sizes):
        _require(wanted.count == data.count)
        padded, varying = _padded(layer, {1: wanted.at(data.count.most)}), [_count_axis(wanted)]
    elif layer.kind == "Flatten":
        padded = _padded(layer)
        varying = [int(data.axis >= len(shape_of(data.padded)[: layer.attribute("axis")]))]
    else:
        padded = _padded(layer)
        sizes = padded.ints(1, "shape")
        copies = sizes[data.axis : data.axis + 1] == (0,)
        varying = [data.axis] if copies else [at for at, size in enumerate(sizes) if size == -1]
    (result,) = map(as_tensor, converted(padded))
    before, after = shape_of(data.padded), shape_of(result)
    _require(varying and after[varying[0]] == data.count.most)
    _require(math.prod(after[: varying[0]]) == math.prod(before[: data.axis]))
    return [Counted(result, varying[0], data.count)]


def _count_axis(shape: Sizes) -> int:
    """The one entry of a shape that varies, which must be the count."""
    (varying,) = np.nonzero(shape.slopes.ravel())
    _require(len(varying) == 1 and shape.at_zero.ravel()[varying] == 0 and shape.slopes.sum() == 1)
    return int(varying[0])


@_rule("Expand", "ConstantOfShape")
def _broadcast(layer: OnnxLayer) -> list[Value]:
    position = len(layer.values) - 1
    wanted = layer.value(position)
    if not isinstance(wanted, Sizes):
        data, padded = _data(layer), _padded(layer)
        sizes, axis = padded.ints(1, "shape"), data.axis - len(shape_of(data.padded))
        _require(len(sizes) < -axis or sizes[axis] == 1)
        return _results(padded, max(len(sizes) + axis, data.axis), data.count)
    axis = _count_axis(wanted) - wanted.at_zero.size
    padded = _padded(layer, {position: wanted.at(wanted.count.most)})
    if _counted(layer):
        _require(_shared(layer) == (axis, wanted.count))
    elif position:
        given = shape_of(padded.input(0))
        _require(len(given) < -axis or given[axis] == 1)
    (result,) = map(as_tensor, converted(padded))
    return [Counted(result, len(shape_of(result)) + axis, wanted.count)]


@_rule("Range")
def _range(layer: OnnxLayer) -> list[Value]:
    count = sizes_among(layer)[1]
    _require(is_count(count) and (layer.number(0, "start"), layer.number(2, "delta")) == (0, 1))
    return _results(_padded(layer, {1: count.at(count.count.most)}), 0, count.count)


@_rule("Shape", "Size")
def _measure(layer: OnnxLayer) -> list[Value]:
    shape = _data(layer).shape
    if layer.kind == "Size":
        zero, one = (np.asarray(each.prod()) for each in (shape.at_zero, shape.at_one))
    else:
        chosen = slice(layer.attribute("start"), layer.attribute("end"))
        zero, one = shape.at_zero[chosen], shape.at_one[chosen]
    return [shape.count.sizes(zero, one)]


@_rule("Slice")
def _slice(layer: OnnxLayer) -> list[Value]:
    data, padded = _data(layer), _padded(layer)
    starts, ends = padded.listed("starts", 1) or (), padded.listed("ends", 2) or ()
    axes = padded.listed("axes", 3) or range(len(starts))
    steps = padded.listed("steps", 4) or (1,) * len(starts)
    count, rank = data.count, len(shape_of(data.padded))
    for axis, start, end, step in zip(normalize_axes(axes, rank), starts, ends, steps):
        if axis == data.axis:
            _require((start, step) == (0, 1) and end > 0, "only its first rows can be sliced")
            count = limited(layer, count, end)
    return _results(padded, data.axis, count)


@_rule("Pad")
def _pad(layer: OnnxLayer) -> list[Value]:
    """Fills up to a fixed length: the pad after the counted axis is that length less the count."""
    data, pads, graph = _data(layer), layer.value(1), layer.graph
    rank = len(shape_of(data.padded))
    _require(isinstance(pads, Sizes) and pads.count == data.count and not layer.has_input(3))
    assert isinstance(pads, Sizes)
    fills_up = np.array_equal(pads.slopes, -np.eye(2 * rank, dtype=int)[rank + data.axis])
    _require(fills_up and pads.at_zero[data.axis] >= 0 and layer.attribute("mode") == "constant")
    fill = graph.reshape(layer.input(2), ()) if layer.has_input(2) else 0
    return converted(_padded(layer, {0: data.filled(graph, fill), 1: pads.at(data.count.most)}))


def _from_front(layer: OnnxLayer, indices: Expr, sizes: Expr) -> Expr:
    """A negative index counts back from the last valid row."""
    call = layer.call
    wrapped = call("add", indices, layer.graph.cast(sizes, dtype_of(indices)))
    return call("where", call("less", indices, 0), wrapped, indices)


@_rule("Gather")
def _gather(layer: OnnxLayer) -> list[Value]:
    padded, counted = _padded(layer), _counted(layer)
    axis, data, indices = padded.axis(), counted.get(0), counted.get(1)
    if data and data.axis != axis:
        _require(not indices)
        added = len(shape_of(padded.input(1))) - 1
        return _results(padded, data.axis + added * (axis < data.axis), data.count)
    if data:
        padded = padded.with_inputs({1: _from_front(layer, padded.input(1), data.count.value)})
    return _results(padded, axis + indices.axis, indices.count) if indices else converted(padded)


@_rule("GatherND")
def _gather_nd(layer: OnnxLayer) -> list[Value]:
    padded, counted = _padded(layer), _counted(layer)
    data, indices, shape = counted.get(0), counted.get(1), shape_of(padded.input(1))
    _require(shape and not layer.attribute("batch_dims", 0))
    _require(not indices or indices.axis < len(shape) - 1)
    if data:
        _require(data.axis < shape[-1] <= len(shape_of(data.padded)))
        sizes = layer.graph.slice_axis(data.shape.computed(layer.graph), 0, range(shape[-1]))
        padded = padded.with_inputs({1: _from_front(layer, padded.input(1), sizes)})
    return _results(padded, indices.axis, indices.count) if indices else converted(padded)


def _losing(layer: OnnxLayer, data: Counted, to_largest: bool) -> Expr:
    """With padding that beats no valid row."""
    dtype = dtype_of(data.padded)
    _require(dtype != "bool")
    bounds = (-math.inf, math.inf) if is_float(dtype) else integer_range(dtype)
    return data.filled(layer.graph, bounds[not to_largest])


@_rule("ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def _reduce(layer: OnnxLayer) -> list[Value]:
    data, padded, kind = _data(layer), _padded(layer), layer.kind
    shape = shape_of(data.padded)
    listed = (padded.axis(),) if kind.startswith("Arg") else padded.listed("axes", 1)
    axes = normalize_axes(listed or range(len(shape)), len(shape))
    if not listed and layer.flag("noop_with_empty_axes"):
        axes = ()
    if data.axis not in axes:
        dropped = 0 if layer.flag("keepdims") else sum(axis < data.axis for axis in axes)
        return _results(padded, data.axis - dropped, data.count)
    if kind.endswith(("Max", "Min")):
        _require(not layer.flag("select_last_index"))
        return converted(_padded(layer, {0: _losing(layer, data, kind.endswith("Max"))}))
    filled = data.filled(layer.graph, int(kind == "ReduceProd"))
    if kind != "ReduceMean":
        return converted(_padded(layer, {0: filled}))
    total = layer.call("sum", filled, axis=axes, keepdims=layer.flag("keepdims"))
    others = math.prod(replaced(shape, data.axis, 1)[axis] for axis in axes)
    terms = layer.call("maximum", layer.call("multiply", data.count.value, others), 1)
    return [layer.call("divide", total, layer.graph.cast(terms, dtype_of(total)))]


@_rule("TopK")
def _top_k(layer: OnnxLayer) -> list[Value]:
    data, k, inputs = _counted(layer).get(0), layer.value(1), {}
    axis = normalize_axis(layer.attribute("axis"), len(shape_of(_padded(layer).input(0))))
    if data and data.axis != axis:
        return _results(_padded(layer), data.axis, data.count)
    if data:
        inputs[0] = _losing(layer, data, bool(layer.attribute("largest", 1)))
    if not isinstance(k, Sizes):
        return converted(_padded(layer, inputs))
    _require(is_count(k))
    return _results(_padded(layer, {**inputs, 1: k.at(k.count.most)}), axis, k.count)
