"""Seeded random programs over tensors: a few steps, some inside branches and loops, and state."""

import math

import numpy as np

from cgen import Error
from cgen._ir.relay.expr import Call, Constant, Function, If, Let, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType
from tests.support.graphs import images, quantized, rare, rare_images, tensors  # noqa: F401
from tests.support.graphs.graph import (
    MOST_ELEMENTS,
    SAMPLES,
    STEPS,
    Graph,
    Unfit,
    call,
    constant,
    dtype_of,
    need,
    shape_of,
    tuple_of,
    typed,
)

THEMES = {
    "tensor": ("tensor", "view"),
    "float": ("float", "image"),
    "qnn": ("qnn", "image"),
    "integer": ("integer",),
}
_CONVOLUTIONS = {
    "float": images.convolution,
    "qnn": quantized.qnn_convolution,
    "integer": quantized.integer_convolution,
}
_ATTEMPTS = 40


def random_graph(seed, theme):
    """A typed module, and samples for it."""
    g = Graph(seed)
    x = _first_input(g, theme)
    results = []
    for _ in range(g.int(2, 6) if theme == "tensor" else g.int(1, 4)):
        g.visible.append(x)
        if g.chance(0.15):
            results.append(x)
        construct = g.pick(_branch, _loop, _state) if g.chance(0.12) else _grown
        x = construct(g, x, theme)
    return _finished(g, [*results, x][:: g.pick(1, -1)])


def random_hourglass(seed, theme):
    """Likewise, but tall and widest in the middle, so that it pays to run it row by row."""
    g = Graph(seed)
    g.layout = "NHWC" if theme == "integer" or g.chance(0.7) else "NCHW"
    sizes = {"N": 1, "H": g.int(12, 30), "W": g.int(2, 5), "C": g.int(1, 2)}
    x = first = g.input([sizes[letter] for letter in g.layout], _stored_type(g, theme))
    convolution = _CONVOLUTIONS[theme]
    g.filter_counts = (8, 11, 16)
    x = _tried(g, x, [convolution] * _ATTEMPTS, lambda y: _size(y) > 3 * _size(first))
    for _ in range(g.int(1, 3)):
        g.visible.append(x)
        if g.chance(0.3):
            x = _tried(g, x, [convolution, images.pool] * 5, lambda y: _size(y) > _size(first))
        else:
            usable = [step.build for step in STEPS if step.takes(x) and step.theme != "view"]
            builds = (g.pick(*usable) for _ in range(_ATTEMPTS))
            x = _tried(g, x, builds, lambda y, x=x: y.tensor_type == x.tensor_type)
    g.filter_counts = (1, 2, 3)
    return _finished(g, [_tried(g, x, [g.pick(convolution, convolution, images.global_pool)] * 5)])


def random_timeline(seed, theme):
    """A typed module whose layers mostly slide along one axis of input 0, and that axis."""
    g = Graph(seed)
    g.may_round, g.filter_counts = False, (1, 2, 3, 4, 8)
    g.layout = "NHWC" if theme == "integer" or g.chance(0.5) else "NCHW"
    time = g.pick("H", "W")
    sizes = {"N": 1, "H": g.int(1, 4), "W": g.int(1, 4), "C": g.int(1, 4), time: g.int(16, 40)}
    shape, axis = [sizes[letter] for letter in g.layout], g.layout.index(time)
    is_flat = g.chance(0.2)
    x = g.input([1, math.prod(shape)] if is_flat else shape, _stored_type(g, theme))
    x, results = call("reshape", x, newshape=tuple(shape)), []

    def cropped(g, x):
        begin, end = g.int(0, 3), shape_of(x)[axis] - g.int(0, 3)
        part = {"begin": (begin,), "end": (end,), "strides": (g.pick(1, 1, 2),)}
        return call("strided_slice", x, axes=(axis,), **part)

    def residual(g, x):
        """The branch keeps its length, but is delayed against `x` by a random amount."""
        branch = _tried(g, x, [_CONVOLUTIONS[theme]] * 9, lambda y: _fits(y, x))
        lacking = shape_of(x)[axis] - shape_of(branch)[axis]
        before = g.int(0, lacking)
        widths = tuple((before, lacking - before) if at == axis else (0, 0) for at in range(4))
        branch = call("nn.pad", branch, constant(1, dtype_of(x)), pad_width=widths)
        if shape_of(branch) == shape_of(x):
            return call("maximum", x, branch)
        return call("concatenate", tuple_of([x, branch]), axis=g.layout.index("C"))

    def _fits(y, x):
        sizes = zip(g.layout, shape_of(y), shape_of(x))
        same = all(a == b or letter == "C" or (letter == time and a < b) for letter, a, b in sizes)
        return same and dtype_of(y) == dtype_of(x)

    def is_long(y):
        is_image = len(shape_of(y)) == 4 and dtype_of(y) == dtype_of(x)
        return is_image and shape_of(y)[0] == 1 and shape_of(y)[axis] > 3

    for _ in range(g.int(2, 6)):
        g.visible.append(x)
        results += [x] * g.chance(0.05)
        others = [step.build for step in STEPS if step.takes(x) and step.theme in THEMES[theme]]
        usual = [_CONVOLUTIONS[theme]] * 4 + [images.pool, cropped, residual, residual]
        builds = g.pick(usual, usual, usual, others or usual)
        x = _tried(g, x, (g.pick(*builds) for _ in range(_ATTEMPTS)), is_long)
    for _ in range(g.int(0, 2)):
        x = g.pick(_grown, _grown, _grown, _loop)(g, x, g.pick(theme, "tensor"))
    return _finished(g, [*results, x])[0], 1 if is_flat else axis


def _size(x):
    return math.prod(shape_of(x))


def _stored_type(g, theme):
    return "float32" if theme == "float" else g.pick("int8", "int8", *quantized.NARROW)


def _first_input(g, theme):
    if theme == "tensor":
        dtype = g.pick(*tensors.DTYPES, "int8", "int32", "int32", "float32", "float32")
        return g.input(g.ints(1, 6, g.pick(0, 1, 2, 2, 3, 3, 4)), dtype)
    g.layout = "NHWC" if theme == "integer" else g.layout
    sizes = {"N": g.pick(1, 1, 1, 1, 2), "H": g.int(1, 10), "W": g.int(1, 10)}
    sizes["C"] = images.filter_count(g)
    shape = [sizes[letter] for letter in g.layout][g.pick(0, 0, 0, 0, 0, 0, 1, 2) :]
    return g.input(shape, _stored_type(g, theme))


def _grown(g, x, theme, is_wanted=None):
    """`x` after one more step, or unchanged if none suits it."""
    usable = [step for step in STEPS if step.takes(x)]
    preferred = [step for step in usable if step.theme in THEMES[theme]]
    views = [step for step in usable if step.theme == "view"]
    steps = g.pick(*[preferred] * 6, views, usable) or usable
    choices = [steps] * (_ATTEMPTS // 2) + [usable] * (_ATTEMPTS // 2)
    return _tried(g, x, (g.pick(*choice).build for choice in choices), is_wanted)


def _tried(g, x, builds, is_wanted=None):
    """The first result that is usable and wanted, or else `x`."""
    for build in builds:
        layout = g.layout
        try:
            y = build(g, x)
            need(0 < _size(y) <= MOST_ELEMENTS and len(shape_of(y)) <= 5)
            need(is_wanted is None or is_wanted(y))
            need(g.is_varied(y) or g.chance(0.03))
            return y
        except (Unfit, Error):
            g.layout = layout
    return x


def _body(g, x, theme):
    """One or two steps that keep the type. What they make is not visible outside."""
    visible, type_ = list(g.visible), x.tensor_type
    for _ in range(g.int(1, 2)):
        g.visible.append(x)
        x = _grown(g, x, theme, lambda y: y.tensor_type == type_)
    g.visible = visible
    return x


def _branch(g, x, theme):
    arms = [_body(g, x, theme), x if g.chance(0.3) else _body(g, x, theme)][:: g.pick(1, -1)]
    condition = g.input((), "bool")
    g.values[condition] = [np.array(each) for each in g.rng.permutation(SAMPLES) > 0]
    node = typed(If(condition, *arms), x.tensor_type)
    taken = [arms[0] if each else arms[1] for each in g.values[condition]]
    g.values[node] = [g.values[arm][sample] for sample, arm in enumerate(taken)]
    if any(arm in g.shadows for arm in arms):
        g.shadows[node] = [g.shadows.get(arm, g.values[arm])[n] for n, arm in enumerate(taken)]
    return node


def _loop(g, x, theme):
    """Two tensors are carried. One lags a round behind, so the order of assignments matters."""
    if x in g.shadows:
        return _grown(g, x, theme)
    g.may_round = False
    count = Var("count", TensorType((), "int32"))
    current, previous = Var("current", x.tensor_type), Var("previous", x.tensor_type)
    g.values[current] = g.values[previous] = g.values[x]
    g.visible.append(previous)
    following = _body(g, current, theme)
    g.visible.pop()
    loop, one = Var(f"loop{len(g.visible)}"), constant(1, "int32")
    again = Call(loop, [call("subtract", count, one), following, current])
    body = If(call("less", count, one), g.pick(current, current, previous), again)
    rounds = call("floor_mod", g.pick(g.constant, g.input)((), "int32"), constant(4, "int32"))
    function = Function([count, current, previous], body, x.tensor_type)
    start = Call(loop, [call("add", rounds, constant(g.int(0, 1), "int32")), x, x])
    node = typed(Let(loop, function, start), x.tensor_type)
    g.values[node] = g.values[following]
    return node


def _state(g, x, theme):
    if x in g.shadows:
        return _grown(g, x, theme)
    g.may_round = False
    state = Var(f"state{len(g.states)}", x.tensor_type)
    initial = g.array(shape_of(x), dtype_of(x)) if g.chance(0.6) else np.zeros_like(g.values[x][0])
    g.values[state] = [initial, *g.values[x][:-1]]
    mixed = call("logical_xor" if dtype_of(x) == "bool" else "maximum", x, state)
    if dtype_of(x) in tensors.INTEGERS:
        mixed = call("subtract", x, state)
    g.evaluate(mixed)
    following = g.pick(x, mixed, _body(g, mixed, theme))
    g.states.append((state, Constant(initial), following))
    return g.pick(mixed, mixed, state)


def _finished(g, results):
    variables, initial, following = zip(*g.states) if g.states else ((), (), ())
    fields = [*results, *following]
    body = fields[0] if len(fields) == 1 else tuple_of(fields)
    used = set(post_order(body))
    inputs = [each for each in g.inputs if each in used or each is g.inputs[0]]
    attributes = {"initial_state": list(initial)} if initial else {}
    main = Function([*inputs, *variables], body, attrs=attributes)
    samples = [[g.values[each][sample] for each in inputs] for sample in range(SAMPLES)]
    return infer_types(IRModule.from_expr(main)), samples
