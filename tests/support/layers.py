"""Random quantized layers, as typed Relay calls.

Each takes a numpy generator and its input: an expression, or a shape for a new variable. Factors
are chosen so that results spread over the output's range. Any operator field or constant
(`weights`, `bias`, `multiplier`, `shift`) can be given in place of the random one.
"""

import math

import numpy as np

from cgen._base.dtypes import integer_range
from cgen._ir.ops import integer, nn, tensor
from cgen._ir.ops.integer.arithmetic import split_factor
from cgen._ir.ops.tflite.sigmoid import TfliteLogistic, TfliteTanh
from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.expr import Constant, Expr, Function, Tuple, Var, apply
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.types import TensorType


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def operand(source, dtype="int8", name="x"):
    return source if isinstance(source, Expr) else Var(name, TensorType(source, dtype))


def module_of(*results):
    body = results[0] if len(results) == 1 else Tuple(results)
    return infer_types(IRModule.from_expr(Function(free_vars(body), body)))


def same_padding(sizes, size, strides=(1, 1), dilation=(1, 1)):
    totals = [
        max((-(-length // stride) - 1) * stride + (taps - 1) * step + 1 - length, 0)
        for length, taps, stride, step in zip(sizes, size, strides, dilation)
    ]
    return (*(total // 2 for total in totals), *(total - total // 2 for total in totals))


def _zero_point(rng, dtype):
    return 0 if dtype == "int16" else int(rng.integers(*integer_range(dtype), endpoint=True))


def _output(rng, dtype, relu):
    low, high = integer_range(dtype)
    zero_point = low if relu and dtype != "int16" else _zero_point(rng, dtype) // 2
    low = zero_point if relu else low
    return {"output_zero_point": zero_point, "a_min": low, "a_max": high, "out_dtype": dtype}


def _factor(real):
    return dict(zip(("multiplier", "shift"), split_factor(real)))


def _weighted(rng, kind, x, shape, relu, fields):
    dtype, filters, depth = x.tensor_type.dtype, shape[0], math.prod(shape[1:])
    is_uniform = isinstance(x, Var) or isinstance(getattr(x, "operator", 0), integer.IntegerLookup)
    weights = rng.normal(0, 45, shape).clip(-127, 127).astype("int8")
    weights = fields.pop("weights", weights)
    reals = rng.uniform(0.5, 2, filters) / ((100 if is_uniform else 45) * math.sqrt(depth))
    multiplier, shift = np.array([split_factor(real) for real in reals], "int32").T
    bias = rng.integers(-4000, 4000, filters).astype("int64" if dtype == "int16" else "int32")
    # Sums are centred, so that results vary instead of saturating.
    zero_point = getattr(getattr(x, "operator", None), "output_zero_point", _zero_point(rng, dtype))
    zero_point = fields.get("input_zero_point", zero_point)
    typical = sum(integer_range(dtype)) // 2 if is_uniform else zero_point
    bias += weights.reshape(filters, -1).sum(1, dtype=bias.dtype) * (zero_point - typical)
    given = {"bias": bias, "multiplier": multiplier, "shift": shift}
    vectors = [
        np.broadcast_to(fields.pop(name, default), filters).astype(default.dtype)
        for name, default in given.items()
    ]
    defaults = {
        "input_zero_point": zero_point,
        "rounding": "wide" if dtype == "int16" else "double",
        **_output(rng, dtype, relu),
    }
    return apply(kind(**{**defaults, **fields}), x, *map(Constant, [weights, *vectors]))


def conv2d(rng, source, filters, size=(1, 1), padding="same", relu=True, dtype="int8", **fields):
    """`padding` is "same", or (top, left, bottom, right)."""
    x = operand(source, dtype)
    _, height, width, channels = x.tensor_type.shape
    if padding == "same":
        steps = (fields.get(name, (1, 1)) for name in ("strides", "dilation"))
        padding = same_padding((height, width), size, *steps)
    shape = (filters, *size, channels // fields.get("groups", 1))
    return _weighted(rng, integer.IntegerConv2D, x, shape, relu, {"padding": padding, **fields})


def depthwise(rng, source, size=(3, 3), depth_multiplier=1, dtype="int8", **fields):
    x = operand(source, dtype)
    channels = x.tensor_type.shape[3]
    return conv2d(rng, x, channels * depth_multiplier, size, groups=channels, **fields)


def dense(rng, source, filters, relu=True, dtype="int8", **fields):
    x = operand(source, dtype)
    return _weighted(rng, integer.IntegerDense, x, (filters, x.tensor_type.shape[-1]), relu, fields)


def _binary(rng, kind, first, second, relu, dtype, fields):
    a = operand(first, dtype, "a")
    b = operand(a.tensor_type.shape if second is None else second, a.tensor_type.dtype, "b")
    dtype = a.tensor_type.dtype
    zero_points = (_zero_point(rng, dtype), _zero_point(rng, dtype))
    return apply(
        kind(**{"input_zero_points": zero_points, **_output(rng, dtype, relu), **fields}), a, b
    )


def add(rng, first, second=None, relu=False, dtype="int8", **fields):
    """With factors as TFLite derives them."""
    left_shift = 15 if operand(first, dtype).tensor_type.dtype == "int16" else 20
    scales = rng.uniform(0.2, 1, 2)
    multipliers, shifts = zip(*(split_factor(scale / (2 * scales.max())) for scale in scales))
    factors = {"left_shift": left_shift, "input_multipliers": multipliers, "input_shifts": shifts}
    factors |= _factor(2 * scales.max() / (2**left_shift * rng.uniform(0.7, 1.5)))
    return _binary(rng, integer.IntegerAdd, first, second, relu, dtype, {**factors, **fields})


def multiply(rng, first, second=None, relu=False, dtype="int8", **fields):
    factor = _factor(rng.uniform(0.3, 1) / integer_range(dtype)[1])
    return _binary(rng, integer.IntegerMultiply, first, second, relu, dtype, {**factor, **fields})


def batch_matmul(rng, first, second, dtype="int8", **fields):
    factor = _factor(rng.uniform(0.5, 2) / (150 * math.sqrt(first[-1])))
    return _binary(
        rng, integer.IntegerBatchMatmul, first, second, False, dtype, {**factor, **fields}
    )


def lookup(rng, source, dtype="int8"):
    table = Constant(rng.integers(-128, 128, 256).astype("int8"))
    return apply(integer.IntegerLookup(), operand(source, dtype), table)


def average_pool(source, size, dtype="int8", **fields):
    x = operand(source, dtype)
    clamp = dict(zip(("a_min", "a_max"), integer_range(x.tensor_type.dtype)))
    return apply(integer.IntegerAvgPool2D(pool_size=size, **{**clamp, **fields}), x)


def max_pool(source, size, dtype="int8", **fields):
    return apply(nn.MaxPool2D(pool_size=size, layout="NHWC", **fields), operand(source, dtype))


def mean(rng, source, dtype="int8", **fields):
    """Over height and width."""
    x = operand(source, dtype)
    _, height, width, _ = x.tensor_type.shape
    dtype = x.tensor_type.dtype
    defaults = {"input_zero_point": _zero_point(rng, dtype), **_output(rng, dtype, relu=False)}
    defaults |= _factor(rng.uniform(0.5, 1.5) / (height * width))
    return apply(integer.IntegerSum(axis=(1, 2), **{**defaults, **fields}), x)


def sigmoid(rng, x, is_tanh=False):
    """Of int16, with the factor of TFLite's LSTM or with any other."""
    any_factor = int(rng.integers(1 << 14, 1 << 15)), int(rng.integers(11, 15))
    multiplier, right_shift = pick(rng, (3, 0), (6, 0), any_factor, any_factor)
    kind = TfliteTanh if is_tanh else TfliteLogistic
    return apply(kind(multiplier=multiplier, right_shift=right_shift), x)


def cell(rng, first, second, state):
    """The next state of an LSTM or a GRU, from two products of three gates each, in int16."""
    units = state.tensor_type.shape[-1]
    rounding = pick(rng, "double", "upward", "wide")

    def columns(x, gate):
        run = {"begin": (gate * units,), "end": ((gate + 1) * units,)}
        return apply(tensor.StridedSlice(**run, strides=(1,), axes=(-1,)), x)

    def plus(a, b, **fields):
        plain = {"left_shift": 0, **_factor(1), "input_shifts": (1, 1)}
        plain["input_multipliers"] = (1 << 30, 1 << 30)
        return add(rng, a, b, **pick(rng, plain, {}), rounding=rounding, **fields)

    def times(a, b):
        factor = pick(rng, {}, _factor(2.0 ** -int(rng.integers(14, 18))))
        return multiply(rng, a, b, dtype="int16", rounding=rounding, **factor)

    def gate(number, is_tanh=False):
        return sigmoid(rng, plus(columns(first, number), columns(second, number)), is_tanh)

    if pick(rng, "LSTM", "GRU") == "LSTM":
        bound = pick(rng, 32767, int(rng.integers(100, 30000)))
        added = times(gate(1), gate(2, is_tanh=True))
        return plus(times(gate(0), state), added, a_min=-bound, a_max=bound)
    new = sigmoid(rng, plus(columns(first, 2), times(gate(1), columns(second, 2))), is_tanh=True)
    return plus(new, times(gate(0), plus(state, new, subtract=True)))
