"""Brings a float model to the spelling that the quantizer knows.

Afterwards weights are constants with batch norms folded in, convolutions are 2-D and channels last,
and a step with a constant is an `add` or a `multiply`. The model's own conversions are `qnn` calls.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cgen._ir.ops import image, nn, tensor
from cgen._ir.ops.tflite.resize import ResizeBilinear
from cgen._ir.relay.adt import Match
from cgen._ir.relay.expr import Call, Constant, Expr, Function, GlobalVar, Let, Var, error_at
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import has_open_dimension
from cgen._lowering.interface.ends import Ends
from cgen._lowering.interface.integer_io import with_stated_conversions
from cgen._lowering.passes import algebra, folding, normalizations, scales, windows
from cgen._lowering.passes.building import (
    RESHAPES,
    along_axis,
    altered,
    build,
    call_of,
    dtype_of,
    padding_of,
    rank_of,
    shape_of,
    transposed,
)
from cgen._lowering.passes.layouts import channels_last, sinking
from cgen._lowering.passes.quantized.calls import is_float_tensor, without_lets
from cgen._lowering.passes.quantized.grids import Grid, emit
from cgen._lowering.passes.rewriting import Graph, apply_rules, rule
from cgen._lowering.passes.sharing import share_common

# A score that is lowered by this much gets nothing from a softmax.
_MASKING = -1000.0
# Features are uneven if the factors that normalize them differ by more than this.
_UNEVEN = 4.0
_VIEWS = (tensor.Transpose, *RESHAPES)


def prepared(module: IRModule) -> IRModule:
    """A typed module with flat inputs and outputs, and only the functions that `@main` reaches."""
    module = Ends.of(module).module()

    def reached(node: Expr) -> Sequence[Expr]:
        return [module[node]] if isinstance(node, GlobalVar) else node.children()

    used = set(post_order(module["main"], reached))
    functions = {name: each for name, each in module.functions.items() if each in used}
    result = without_lets(IRModule(functions, module.type_definitions, module.attrs))
    for name, function in result.relay_functions().items():
        body = with_stated_conversions(_with_fixed_shapes(function.body))
        for rules in _SWEEPS:
            body = share_common(apply_rules(body, rules))
        result[name] = with_children(function, [*function.params, body])
    return infer_types(result)


def rebuilt(module: IRModule, change: Callable[[Expr, Expr], Expr]) -> IRModule:
    """`change` gets each node and its copy over changed children, and gives what its users read."""
    result = module.clone()
    new: dict[Expr, Expr] = {}
    for name, function in module.relay_functions().items():
        for node in (each for each in post_order(function) if each not in new):
            children = [new[child] for child in node.children()]
            bound = _bound_variables(node)
            children = [old if old in bound else c for old, c in zip(node.children(), children)]
            new[node] = change(node, with_children(node, children))
        result[name] = new[function]
    return result


def _bound_variables(node: Expr) -> Sequence[Expr]:
    if isinstance(node, Function | Let):
        return node.params if isinstance(node, Function) else [node.var]
    return (
        [each for each in node.children()[1:] if type(each) is Var] if type(node) is Match else []
    )


def _with_fixed_shapes(body: Expr) -> Expr:
    for node in post_order(body):
        if has_open_dimension(node.checked_type):
            cause = f"a tensor of open shape cannot be quantized: {node.checked_type}"
            raise error_at(node, cause, "Write sizes in place of `?`, or give --input-shapes.")
    return body


@rule(Operator)
def fold_floats(call: Call, _: Any, graph: Graph) -> Expr | None:
    """Weights that are stored in fewer bits too, since they are rounded anew."""
    value = graph.value(call) if is_float_tensor(call) else None
    is_fill = value is not None and value.size > 1 and graph.number(call) is not None
    return None if value is None or is_fill else Constant(np.asarray(value, order="C"))


@rule(tensor.Cast)
def bytes_as_steps(call: Call, _: Any, graph: Graph) -> Expr | None:
    """Narrow integers, such as pixels, are already quantized: with a scale of 1."""
    is_narrow = dtype_of(call.args[0]) in ("int8", "uint8", "int16")
    return (
        Grid.of("int8").dequantized(call.args[0]) if is_narrow and is_float_tensor(call) else None
    )


@rule(tensor.Divide, tensor.Subtract, tensor.Negative)
def as_constant_steps(call: Call, op: Any, graph: Graph) -> Expr | None:
    if not is_float_tensor(call):
        return None
    if isinstance(op, tensor.Negative):
        return emit("multiply", call.args[0], -1)
    first, second = call.args
    if isinstance(op, tensor.Subtract):
        return emit("add", emit("negative", second), first) if type(first) is Constant else None
    is_invertible = isinstance(second, Constant) and (abs(second.array) > 1e-30).all()
    return emit("multiply", first, emit("divide", 1, second)) if is_invertible else None


@rule(tensor.Divide)
def divide_by_reciprocal(call: Call, _: Any, graph: Graph) -> Expr | None:
    """A reciprocal is a function of one tensor, and so a table."""
    if not is_float_tensor(call) or graph.number(call.args[0]) is not None:
        return None
    return emit("multiply", call.args[0], emit("divide", 1, call.args[1]))


@rule(nn.Prelu)
def spell_prelu(call: Call, op: nn.Prelu, graph: Graph) -> Expr | None:
    data, slopes = call.args
    sloped = emit("multiply", data, along_axis(slopes, op.axis, rank_of(call)))
    return emit("where", emit("less", data, 0), sloped, data)


@rule(nn.LogSoftmax)
def spell_log_softmax(call: Call, op: nn.LogSoftmax, graph: Graph) -> Expr | None:
    along_row = {"axis": (op.axis,), "keepdims": True}
    below = emit("subtract", call.args[0], emit("max", call.args[0], **along_row))
    total = emit("sum", emit("exp", below), **along_row)
    return emit("subtract", below, emit("log", emit("maximum", total, 1)))


@rule(tensor.Add)
def center_before_scaling(call: Call, _: Any, graph: Graph) -> Expr | None:
    """Keras spells a layer norm as `x * k + (beta - mean * k)`, with `k = rsqrt(...) * gamma`."""
    scaled, shift = call_of(call.args[0], tensor.Multiply), call_of(call.args[1], tensor.Subtract)
    moved = shift and call_of(shift.args[1], tensor.Multiply)
    factor = scaled and call_of(scaled.args[1], tensor.Multiply)
    if not (scaled and shift and moved and factor) or moved.args[1] is not factor:
        return None
    normal = emit("multiply", emit("subtract", scaled.args[0], moved.args[0]), factor.args[0])
    return emit("add", emit("multiply", normal, factor.args[1]), shift.args[0])


@rule(tensor.Variance)
def spell_variance(call: Call, op: tensor.Variance, graph: Graph) -> Expr | None:
    if op.unbiased:
        return None
    centered = emit("subtract", *call.args)
    mean = tensor.Mean(axis=op.axis, keepdims=op.keepdims, exclude=op.exclude)
    return build(mean, emit("multiply", centered, centered))


@rule(image.Resize2D, nn.Upsampling, ResizeBilinear)
def spell_interpolation(call: Call, op: Any, graph: Graph) -> Expr | None:
    """As the ONNX importer does. Resizing single lines of ones gives each axis's weights."""
    is_linear = getattr(op, "method", "linear").endswith("linear")
    crops = getattr(op, "coordinate_transformation_mode", "") == "tf_crop_and_resize"
    if crops or not (is_linear and is_float_tensor(call) and is_float_tensor(call.args[0])):
        return None
    layout, result = getattr(op, "layout", "NHWC"), call.args[0]
    if len(layout) != 4:
        return None
    sizes = dict(zip(layout, shape_of(result)))
    for letter in "HW":
        shape = [1 if each in "NC" else sizes[each] for each in layout]
        axis, places = layout.index(letter), np.indices(shape)[layout.index(letter)]
        first = tuple(slice(None) if each == letter else 0 for each in layout)
        lines = ((places == line).astype(np.float32) for line in range(sizes[letter]))
        matrix = np.stack([op.reference(line)[first] for line in lines], axis=1)
        positions = np.argsort(-matrix, axis=1, kind="stable")[:, :2].astype(np.int32)
        weights = np.take_along_axis(matrix, positions, 1)
        taps = emit("take", result, positions, axis=axis)
        terms = emit("multiply", taps, weights.reshape(*weights.shape, *[1] * (3 - axis)))
        result = emit("sum", terms, axis=(axis + 1,))
    return result


@rule(nn.Matmul)
def matmul_as_dense(call: Call, op: nn.Matmul, graph: Graph) -> Expr | None:
    if not is_float_tensor(call) or {*map(rank_of, call.args)} != {2}:
        return None
    data = transposed(call.args[0], (1, 0) if op.transpose_a else (0, 1))
    weights = transposed(call.args[1], (0, 1) if op.transpose_b else (1, 0))
    return build(nn.Dense(units=None), data, weights)


@rule(nn.Conv2D)
def filters_first(call: Call, op: nn.Conv2D, graph: Graph) -> Expr | None:
    weights = graph.value(call.args[1]) if is_float_tensor(call) else None
    if weights is None or (op.kernel_layout, op.channels) == ("OIHW", None):
        return None
    return altered(call, call.args[0], op.filters(weights), kernel_layout="OIHW", channels=None)


@rule(nn.AvgPool2D)
def pad_last_window(call: Call, op: nn.AvgPool2D, graph: Graph) -> Expr | None:
    """A partial last window is one that reaches into padding which does not count."""
    if not op.ceil_mode or (op.count_include_pad and any(op.padding)):
        return None
    padded = altered(call, padding=padding_of(op.window), ceil_mode=False, count_include_pad=False)
    return padded if padded.checked_type == call.checked_type else None


@rule(*algebra.CLAMPS)
def clamp_before_pool(call: Call, _: Any, graph: Graph) -> Expr | None:
    """There the layer before takes it up, and spends no steps on what is cut off."""
    pool = graph.private(call.args[0], nn.MaxPool2D, tensor.Max)
    return pool and altered(pool, altered(call, pool.args[0]))


def _past_views(node: Expr, graph: Graph) -> tuple[Expr, Callable[[Expr], Expr]]:
    """What the node is a private view of, and a function that takes the same view of another."""
    views = []
    while view := graph.private(node, *_VIEWS):
        views.append(view)
        node = view.args[0]

    def viewed(other: Expr) -> Expr:
        for view in reversed(views):
            other = altered(view, other)
        return other

    return node, viewed


@rule(nn.BatchMatmul)
def scale_after_product(call: Call, _: Any, graph: Graph) -> Expr | None:
    """Attention scales its queries, which on the product's multiplier costs nothing."""
    for position, operand in enumerate(call.args):
        source, viewed = _past_views(operand, graph)
        scaled = graph.private(source, tensor.Multiply) if is_float_tensor(call) else None
        factor = scaled and graph.number(scaled.args[1])
        if scaled and factor and factor > 0 and scaled.args[0].checked_type == scaled.checked_type:
            args = list(call.args)
            args[position] = viewed(scaled.args[0])
            return emit("multiply", altered(call, *args), factor)
    return None


def evens_out_input(node: Expr) -> bool:
    """Whether it is an input, with steps that bring features of very different sizes to one."""
    spread = 1.0
    while step := call_of(node, tensor.Add, tensor.Multiply, *_VIEWS):
        node, *others = step.args
        if not all(isinstance(each, Constant) for each in others):
            return False
        if call_of(step, tensor.Multiply) and isinstance(factors := others[0], Constant):
            spread *= abs(factors.array).max() / abs(factors.array).min()
    return isinstance(node, Var) and spread > _UNEVEN


@rule(nn.Conv2D, nn.Dense)
def steps_into_layer(call: Call, op: Any, graph: Graph) -> Expr | None:
    """Raw features that are that uneven cannot share a grid of 8 bits, so their steps stay."""
    rules = () if evens_out_input(call.args[0]) else scales.FORWARD
    return next(filter(None, (each.rewrite(call, op, graph) for each in rules)), None)


@rule(nn.Softmax)
def mask_by_choice(call: Call, _: Any, graph: Graph) -> Expr | None:
    """No grid holds both the scores and a mask of minus infinity, but a chosen one saturates."""
    source, viewed = _past_views(call.args[0], graph)
    total = graph.private(source, tensor.Add) if is_float_tensor(call) else None
    mask = graph.value(total.args[1]) if total else None
    if not total or mask is None or not (is_masked := np.asarray(mask <= _MASKING)).any():
        return None
    scores, rest = total.args[0], np.where(is_masked, 0, mask)
    scores = emit("add", scores, rest) if rest.any() else scores
    return altered(call, viewed(emit("where", is_masked, np.array(mask.min()), scores)))


_CLEANING = (fold_floats, *folding.RULES, *algebra.RULES, as_constant_steps)
_LAYERS = (
    *_CLEANING,
    bytes_as_steps,
    spell_prelu,
    spell_log_softmax,
    *sinking.RULES,
    *channels_last.RULES,
    matmul_as_dense,
    *windows.RULES,
    *scales.BACKWARD,
    clamp_before_pool,
    pad_last_window,
)
_SWEEPS = (
    (center_before_scaling,),
    (*_CLEANING, *normalizations.STORED_STATISTICS, *normalizations.RULES, spell_variance),
    _LAYERS,
    (*_LAYERS, steps_into_layer),
    (spell_interpolation,),
    (*_CLEANING, filters_first, scale_after_product, mask_by_choice, divide_by_reciprocal),
)
