"""Steps of quantized networks: `qnn.*` chains as TVM writes them, and `integer.*` layers.

Factors are fitted to the sums that a layer really makes. Then a share of them is pushed to the
extremes, as are zero points and weights.
"""

import math
from dataclasses import replace

import numpy as np

from cgen._base.dtypes import integer_range
from cgen._ir.ops.integer.arithmetic import ROUNDINGS, split_factor
from cgen._ir.relay.expr import Constant, apply
from cgen._lowering.passes.integers.sums import stored_as
from tests.support import layers
from tests.support.graphs import images
from tests.support.graphs.graph import call, constant, dtype_of, shape_of, step, tuple_of

BYTES = ("int8", "uint8")
NARROW = (*BYTES, "int16")


def _zero_point(g, dtype):
    low, high = integer_range(dtype)
    return 0 if dtype == "int16" else g.pick(low, high, 0, *g.ints(low + 40, high - 40, 4))


def _scale(g):
    return g.pick(2.0 ** g.int(-6, -4), *g.rng.uniform(0.01, 0.06, 3))


def _pair(scale, zero_point):
    return constant(scale, "float32"), constant(zero_point, "int32")


def _quantization(g, x, spread=1):
    return _pair(_scale(g) * spread, _zero_point(g, dtype_of(x)))


def _weights(g, shape, dtype, filter_axis):
    """Dense, or only the extremes, or so small that the factor passes 1. Some filters are dead."""
    weights = g.array(shape, dtype, extreme=g.chance(0.15))
    if g.chance(0.15):
        weights = g.rng.integers(-1, 2, shape).clip(integer_range(dtype)[0]).astype(dtype)
    if g.chance(0.2):
        np.moveaxis(weights, filter_axis, 0)[g.rng.random(shape[filter_axis]) < 0.4] = 0
    return Constant(weights)


def _fit(g, sums, axis, dtype):
    """For each channel, a bias that centres the sums and a factor that spreads them out."""
    rows = np.moveaxis(np.array(g.evaluate(sums), float), axis + 1, 0)
    rows = rows.reshape(len(rows), -1)
    deviations = np.maximum(rows.std(1), 1)
    bias = (g.rng.normal(0, deviations / 2) - rows.mean(1)).clip(-(2**30), 2**30).astype("int32")
    factors = np.ptp(integer_range(dtype)) / 5 / deviations * g.rng.uniform(0.5, 1.5, len(rows))
    if g.chance(0.15):
        factors = 2.0 ** np.round(np.log2(factors))
    if g.chance(0.25):
        channel = g.int(0, len(rows) - 1)
        factors[channel] = g.pick(1e-12, 2.0**-32, 2.0**-31, 3e-8, 1, 1.7, 300)
        bias[channel] = g.pick(bias[channel], 2**30, -(2**30), 2**31 - 2**24, 2**24 - 2**31)
    return bias, factors


def _clipped(g, x):
    low, high = integer_range(dtype_of(x))
    return call("clip", x, a_min=float(g.int(low, low // 2 + high // 2)), a_max=float(high))


def _qnn_layer(g, name, x, shape, filter_axis, **fields):
    dtype = "int8" if g.chance(0.7) else "uint8"
    weights = _weights(g, shape, dtype, filter_axis)
    zero_point = _zero_point(g, dtype_of(x))
    if len(shape_of(x)) == 4 and g.chance(0.2):
        x = images.padded(g, x, g.pick(zero_point, zero_point, 0))
    weight_zero = 0 if dtype == "int8" and g.chance(0.8) else _zero_point(g, dtype)
    zero_points = constant(zero_point, "int32"), constant(weight_zero, "int32")
    scales = constant(0.5, "float32"), constant(0.25, "float32")
    sums = call(name, x, weights, *zero_points, *scales, out_dtype="int32", **fields)
    axis, dtype = images.channel_axis(g, sums), dtype_of(x) if g.chance(0.8) else g.pick(*NARROW)
    bias, factors = _fit(g, sums, axis, dtype)
    if g.chance(0.8):
        sums = call("nn.bias_add", sums, Constant(bias), axis=axis)
    factors = factors if g.chance(0.6) else np.median(factors)
    quantization = (*_pair(factors / 8, 0), *_pair(1 / 8, _zero_point(g, dtype)))
    rounding = g.pick("UPWARD", "TONEAREST", "None")
    y = call("qnn.requantize", sums, *quantization, axis=axis, rounding=rounding, out_dtype=dtype)
    return _clipped(g, y) if g.chance(0.4) else y


@step("qnn", NARROW, [4], weight=7)
def qnn_convolution(g, x):
    shape, fields = images.convolution_fields(g, x)
    return _qnn_layer(g, "qnn.conv2d", x, shape, fields["kernel_layout"].index("O"), **fields)


@step("qnn", BYTES, [4])
def qnn_transposed_convolution(g, x):
    shape, fields = images.transposed_fields(g, x)
    return _qnn_layer(g, "qnn.conv2d_transpose", x, shape, 1, **fields)


@step("qnn", NARROW, [2, 3, 4], weight=2)
def qnn_dense(g, x):
    x, filters = call("nn.batch_flatten", x), images.filter_count(g)
    return _qnn_layer(g, "qnn.dense", x, (filters, shape_of(x)[1]), 0, units=filters)


@step("qnn", NARROW, weight=3)
def qnn_binary(g, x):
    name, spread = g.pick("qnn.add", "qnn.add", "qnn.subtract", "qnn.mul"), g.pick(1, 1, 1e-4, 30)
    quantization = (*_quantization(g, x), *_quantization(g, x, spread))
    y = call(name, x, g.partner(x), *quantization, *_quantization(g, x, 2 * max(spread, 1)))
    return _clipped(g, y) if g.chance(0.3) else y


@step("qnn", BYTES, weight=2)
def qnn_unary(g, x):
    name = g.pick("abs", "erf", "exp", "hardswish", "sigmoid", "tanh", "leaky_relu", "softmax")
    return call(f"qnn.{name}", x, *_quantization(g, x), *_quantization(g, x, 0.5))


@step("qnn", (*NARROW, "int32"), weight=2)
def qnn_requantize(g, x):
    dtype = g.pick(*BYTES, *NARROW, "int32")
    ratio = np.ptp(np.array(g.evaluate(x), float)) / (60000 if dtype == "int16" else 250)
    before = _quantization(g, x)
    after = _pair(before[0].array * g.pick(1, max(ratio, 1e-3)), _zero_point(g, dtype))
    fields = {"rounding": g.pick("UPWARD", "TONEAREST"), "out_dtype": dtype}
    return call("qnn.requantize", x, *before, *after, **fields)


@step("qnn", BYTES, range(1, 5))
def qnn_concatenate(g, x):
    pairs = [_quantization(g, x) for _ in range(3)]
    scales, zero_points = map(tuple_of, zip(*pairs[:2]))
    parts = tuple_of([x, g.partner(x, broadcast=False)])
    return call("qnn.concatenate", parts, scales, zero_points, *g.pick(*pairs), axis=g.axis(x))


@step("qnn", BYTES, [4])
def qnn_average(g, x):
    (size, fields), before = images.window(g, dilated=False), _quantization(g, x)
    fields |= {"pool_size": size, "layout": g.layout, "count_include_pad": g.chance(0.3)}
    return call("qnn.avg_pool2d", x, *before, *g.pick(before, _quantization(g, x)), **fields)


@step("qnn", NARROW)
def dequantize(g, x):
    spread = 1 / 256 if dtype_of(x) == "int16" else 1
    return call("qnn.dequantize", x, *_quantization(g, x, spread), out_dtype="float32")


@step("qnn", ["float32"], weight=4)
def quantize(g, x):
    dtype = g.pick(*BYTES)
    return call("qnn.quantize", x, *_pair(_scale(g), _zero_point(g, dtype)), out_dtype=dtype)


def _stored(g, x):
    """The attributes that say how an integer layer stores its results."""
    dtype = dtype_of(x) if g.chance(0.9) else g.pick(*NARROW)
    (low, high), zero_point = integer_range(dtype), _zero_point(g, dtype)
    a_min = g.pick(low, low, zero_point, g.int(low, zero_point))
    a_max = g.pick(high, high, g.int(zero_point, high))
    rounding = g.pick("wide" if dtype_of(x) == "int16" else "double", g.pick(*ROUNDINGS))
    fields = {"a_min": a_min, "a_max": a_max, "out_dtype": dtype, "rounding": rounding}
    return {"output_zero_point": zero_point, **fields}


def _integer_layer(g, name, x, shape, **fields):
    weights, stored = _weights(g, shape, "int8", 0), _stored(g, x)
    fields["input_zero_point"] = _zero_point(g, dtype_of(x))
    plain = {"a_min": -(2**31), "a_max": 2**31 - 1, "out_dtype": "int32"}
    unit = [constant([each] * shape[0], "int32") for each in (0, *split_factor(1))]
    sums = call(name, x, weights, *unit, **plain, **fields)
    bias, factors = _fit(g, sums, len(shape_of(sums)) - 1, stored["out_dtype"])
    if g.chance(0.2):
        factors[:] = np.median(factors)
    multipliers, shifts = np.array([split_factor(factor) for factor in factors], "int32").T
    bias = bias.astype("int64" if stored["rounding"] == "wide" else "int32")
    return call(name, x, weights, *map(Constant, (bias, multipliers, shifts)), **stored, **fields)


@step("integer", NARROW, [4], weight=8)
def integer_convolution(g, x):
    channels, (size, fields) = shape_of(x)[3], images.window(g)
    groups = g.pick(1, 1, 1, channels, channels, 2 - channels % 2)
    filters = images.filter_count(g) if groups == 1 else groups * g.pick(1, 1, 1, 2, 3)
    name = "integer.conv2d_transpose" if g.chance(0.1) else "integer.conv2d"
    return _integer_layer(g, name, x, (filters, *size, channels // groups), groups=groups, **fields)


@step("integer", NARROW, [2, 3, 4], weight=2)
def integer_dense(g, x):
    x = call("reshape", x, newshape=(g.pick(1, shape_of(x)[0]), -1))
    return _integer_layer(g, "integer.dense", x, (images.filter_count(g), shape_of(x)[1]))


def _factor(real):
    return dict(zip(("multiplier", "shift"), split_factor(real)))


@step("integer", NARROW, weight=3)
def integer_binary(g, x):
    if g.chance(0.3):
        return layers.multiply(g.rng, x, g.partner(x), **_stored(g, x))
    y = layers.add(g.rng, x, g.partner(x), subtract=g.chance(0.2), **_stored(g, x))
    if g.chance(0.2):
        shifts = (y.operator.input_shifts[0], g.int(-31, -3))
        return apply(replace(y.operator, input_shifts=shifts), *y.args)
    return y


@step("integer", NARROW, [2, 3, 4])
def integer_cell(g, x):
    rows, units = call("reshape", x, newshape=(g.pick(1, shape_of(x)[0]), -1)), g.int(1, 9)
    wide = {**stored_as("int16"), **({} if dtype_of(x) == "int16" else {"shift": -2})}
    products = (layers.dense(g.rng, rows, count * units, False, **wide) for count in (3, 3, 1))
    return layers.cell(g.rng, *products)


@step("integer", NARROW, [4], weight=2)
def integer_average(g, x):
    size, fields = images.window(g, dilated=False)
    if g.chance(0.2):
        size, fields = shape_of(x)[1:3], {}
    return layers.average_pool(x, size, division=g.pick("nearest", "nearest", "truncate"), **fields)


@step("integer", NARROW, [2, 3, 4])
def integer_sum(g, x):
    shape = shape_of(x)
    axes = (1, 2) if len(shape) == 4 and g.chance(0.7) else (g.axis(x) % len(shape),)
    fields = _factor(g.rng.uniform(0.5, 2) / math.prod(shape[axis] for axis in axes))
    fields |= {"input_zero_point": _zero_point(g, dtype_of(x)), "keepdims": g.chance(0.5)}
    return call("integer.sum", x, axis=axes, **fields, **_stored(g, x))


@step("integer", NARROW)
def integer_requantize(g, x):
    fields = _factor(g.pick(1, 0.5, g.rng.uniform(0.2, 3))) | _stored(g, x)
    return call("integer.requantize", x, input_zero_point=_zero_point(g, dtype_of(x)), **fields)


@step("integer", ["int8"], range(2, 5))
def channel_chain(g, x):
    factors, addends = (g.constant(shape_of(x)[-1:], "int8") for _ in range(2))
    if g.chance(0.5):
        return layers.add(g.rng, layers.multiply(g.rng, x, factors), addends, g.chance(0.5))
    zero_point = _zero_point(g, "int8")
    same = {"input_zero_points": (zero_point, 0), "output_zero_point": zero_point}
    return call("maximum", x, layers.multiply(g.rng, x, factors, **same))


@step("integer", BYTES, weight=2)
def lookup(g, x):
    return call("integer.lookup", x, g.constant((256,), g.pick(dtype_of(x), g.pick(*NARROW))))


@step("integer", BYTES, range(1, 5))
def integer_softmax(g, x):
    return call("integer.softmax", x, out_dtype=dtype_of(x), **_factor(_scale(g) * 2**26))


@step("integer", NARROW, [3, 4])
def integer_matmul(g, x):
    x = call("reshape", x, newshape=(-1, *shape_of(x)[-2:]))
    batch, _, depth = shape_of(x)
    other = g.pick(g.constant, g.input)((g.pick(1, batch), g.int(1, 7), depth), dtype_of(x))
    fields = _factor(1 / (integer_range(dtype_of(x))[1] * math.sqrt(depth))) | _stored(g, x)
    zero_points = _zero_point(g, dtype_of(x)), _zero_point(g, dtype_of(x))
    return call("integer.batch_matmul", x, other, input_zero_points=zero_points, **fields)
