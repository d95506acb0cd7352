"""Steps with the less common operators, which passes and the planner must not take for others."""

import numpy as np

from tests.support.graphs import images
from tests.support.graphs.graph import call, constant, dtype_of, shape_of, step, tuple_of
from tests.support.graphs.tensors import ARRAYS, DTYPES, FLOATS, INTEGERS, NUMBERS, indices


@step("tensor", INTEGERS)
def reinterpret(g, x):
    name = dtype_of(x)
    return call("reinterpret", x, dtype=name[1:] if name.startswith("u") else f"u{name}")


@step("tensor", NUMBERS, ARRAYS)
def like_another(g, x):
    shape, dtype = shape_of(x), dtype_of(x)
    name = g.pick("slice_like", "collapse_sum_like", "broadcast_to_like", "cast_like")
    if name == "slice_like":
        return call(name, x, g.input(tuple(g.int(1, size) for size in shape), dtype), axes=None)
    if name == "collapse_sum_like":
        return call(name, x, g.input(shape[1:], dtype))
    return call(name, x, g.input((2, *shape), g.pick(dtype, "int16")))


@step("tensor", NUMBERS, ARRAYS)
def with_a_made_tensor(g, x):
    shape, dtype = shape_of(x), dtype_of(x)
    bounds = [constant(each, dtype) for each in (0, shape[-1], 1)]
    made = g.pick(
        call(g.pick("zeros_like", "ones_like"), x),
        call("full", g.input((), dtype), shape=shape, dtype=dtype),
        call("full_like", x, g.constant((), dtype)),
        call("arange", *bounds, dtype=dtype, **dict(zip(("start", "stop", "step"), bounds))),
    )
    return call(g.pick("add", "subtract", "maximum"), x, made)


@step("view", DTYPES, range(1, 5), weight=2)
def block(g, x):
    """Read or replace a block whose place the input decides."""
    size = tuple(g.pick(whole, g.int(1, whole)) for whole in shape_of(x))
    begin = indices(g, (len(size),), 5)
    if g.chance(0.4):
        return call("tflite.dynamic_slice", x, begin, size=size)
    own = call("strided_slice", x, begin=(0,) * len(size), end=size, strides=(1,), axes=None)
    return call("tflite.dynamic_update_slice", x, g.pick(own, g.input(size, dtype_of(x))), begin)


@step("view", NUMBERS, range(1, 5))
def shifted(g, x):
    axis = g.axis(x) % len(shape_of(x))
    if g.chance(0.5):
        sizes = [g.int(1, n) if index == axis else n for index, n in enumerate(shape_of(x))]
        return call("nn.fifo_buffer", g.input(tuple(sizes), dtype_of(x)), x, axis=axis)
    return call("nn.dilate", x, strides=g.ints(1, 2, len(shape_of(x))))


@step("tensor", NUMBERS, [2, 3])
def sequences(g, x):
    steps, batch, *_ = shape_of(x)
    name = g.pick("sequence_mask", "reverse_sequence", "sliding_window", "matrix_set_diag")
    if name == "sequence_mask":
        return call(name, x, indices(g, (batch,), steps + 1), mask_value=3.0)
    if name == "reverse_sequence":
        return call(name, x, indices(g, (batch,), steps + 1), seq_axis=0, batch_axis=1)
    if name == "sliding_window":
        return call(name, x, axis=len(shape_of(x)) - 1, window_shape=(2,), strides=g.ints(1, 2, 1))
    *outer, rows, columns = shape_of(x)
    return call(name, x, g.input((*outer, min(rows, columns)), dtype_of(x)))


@step("tensor", ("int32", "int64", *FLOATS), [2])
def einsum(g, x):
    equation = g.pick("ij,kj->ik", "ij,ij->j", "ij,ik->kj")
    return call("einsum", tuple_of([x, g.partner(x, broadcast=False)]), equation=equation)


@step("tensor", ("int8", "int32", "int64"), range(4))
def as_indices(g, x):
    if g.chance(0.5):
        marks = g.constant((), "int16"), g.input((), "int16")
        wrapped = call("floor_mod", x, constant(4, dtype_of(x)))
        return call("one_hot", wrapped, *marks, depth=3, axis=g.pick(0, -1), dtype="int16")
    return call("searchsorted", constant(np.sort(g.array((9,), dtype_of(x))), dtype_of(x)), x)


@step("tensor", FLOATS, ARRAYS)
def variance(g, x):
    axis = (g.axis(x),)
    return call("variance", x, call("mean", x, axis=axis, keepdims=True), axis=axis)


@step("tensor", FLOATS)
def special_functions(g, x):
    name = g.pick("fast_exp", "fast_tanh", "fast_erf", "asin", "acos", "power")
    if name == "power":
        return call(name, x, constant(g.pick(0, 1, 2, 3), dtype_of(x)))
    return call(name, call("clip", x, a_min=-0.9, a_max=0.9))


@step("tensor", NUMBERS, range(2, 5))
def advanced_index(g, x):
    shape = g.ints(1, 3, g.int(1, 2))
    chosen = [indices(g, shape, size) for size in shape_of(x)[: g.int(1, 2)]]
    return call("adv_index", tuple_of([x, *chosen]))


@step("tensor", ["int32"], ARRAYS)
def fixed_point_per_axis(g, x):
    axis = g.axis(x) % len(shape_of(x))
    bounds = (1 << 30, 2**31 - 1), (0, 2), (0, 9)
    vectors = [constant(g.ints(*each, shape_of(x)[axis]), "int32") for each in bounds]
    shifts = {"is_lshift_required": g.chance(0.5), "is_rshift_required": g.chance(0.7)}
    return call("fixed_point_multiply_per_axis", x, *vectors, axes=(axis,), **shifts)


@step("qnn", ("int8", "uint8"), [4])
def plain_integer_convolution(g, x):
    """As TVM's own quantizer writes it: shifts in place of scales."""
    shape, fields = images.convolution_fields(g, x)
    sums = call("nn.conv2d", x, g.constant(shape, dtype_of(x)), out_dtype="int32", **fields)
    shift = int(np.abs(np.array(g.evaluate(sums))).max() // 100).bit_length()
    scaled = g.pick(
        call("right_shift", sums, constant(shift, "int32")),
        call("fixed_point_multiply", sums, multiplier=g.int(1 << 30, 2**31 - 1), shift=-shift),
    )
    return call("cast", call("clip", scaled, a_min=-127.0, a_max=127.0), dtype="int8")
