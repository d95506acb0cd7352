"""Layers that compute on tensors of any rank, and those that keep state."""

import math

import numpy as np
import tflite

from tests.differential.tflite_networks.network import layer, need
from tests.support.tflite_builder import Tensor, constant, options

_NOT_INT16 = ("float32", "int8")


def _is_moderate(n, x):
    """Beyond this, TFLite Micro's exponentials abort or shift by more bits than there are."""
    return 1e-3 < n.reach(x) < 500


@layer(4)
def activation(n, x):
    kinds = ["RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH"]
    kind = n.pick(*kinds, *([] if x.dtype == "int16" else ["HARD_SWISH", "ELU"]))
    fixed = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}
    need(kind in kinds[:3] or _is_moderate(n, x))
    result = n.fixed(x.shape, fixed[kind]) if kind in fixed else n.result(x.shape, n.reach(x))
    need(kind != "HARD_SWISH" or n.reach(x) < 100 * n.reach(result))
    table = options("LeakyRelu", Alpha=n.pick(0.01, 0.2, 1.5)) if kind == "LEAKY_RELU" else None
    return n.op(kind, [x], x.like() if kind == "RELU6" else result, table)


@layer(dtypes=_NOT_INT16)
def prelu(n, x):
    slopes = n.constant_like(n.result(x.shape[-1:], 0.5))
    return n.op("PRELU", [x, slopes], n.result(x.shape, n.reach(x)))


def _binary(n, kind, first, second, activation=0):
    reaches = n.reach(first), n.reach(second)
    reach = {"MUL": math.prod(reaches) / 2, "SQUARED_DIFFERENCE": max(reaches) ** 2}
    shape = np.broadcast_shapes(first.shape, second.shape)
    result = n.result(shape, reach.get(kind, 1.5 * max(reaches)))
    need(1e-12 < n.reach(result) < 1e12)
    has_options = kind != "SQUARED_DIFFERENCE"
    table = options(kind.title(), FusedActivationFunction=activation) if has_options else None
    return n.op(kind, [first, second], result, table)


def _broadcast_operand(n, x):
    shape = [n.pick(size, size, 1) for size in x.shape][n.int(0, len(x.shape)) :]
    return n.result(shape, n.reach(x) * n.pick(1, 1, 0.1))


@layer(6)
def binary(n, x):
    other = n.pick(
        lambda: activation(n, x),
        lambda: _reduced(n, "MEAN", x, range(1, max(len(x.shape) - 1, 2))),
        lambda: n.input(n.result(x.shape, n.reach(x))),
        lambda: n.constant_like(_broadcast_operand(n, x)),
        lambda: n.constant_like(n.result(x.shape[-1:], n.reach(x))),
    )()
    operands = [x, other][:: n.pick(1, -1)]
    return _binary(n, n.pick("ADD", "ADD", "SUB", "MUL", "MUL"), *operands, n.fused())


@layer(2)
def channel_chain(n, x):
    """A batch norm that no convolution took, or PReLU as a maximum."""
    factors = n.constant_like(n.result(x.shape[-1:], 1))
    if n.one_in(2):
        return n.op("MAXIMUM", [x, n.op("MUL", [x, factors], x.like(), options("Mul"))], x.like())
    scaled = _binary(n, "MUL", x, factors)
    addends = n.constant_like(n.result(x.shape[-1:], n.reach(scaled) / 2))
    return _binary(n, n.pick("ADD", "SUB"), scaled, addends, n.fused())


@layer()
def bound(n, x):
    other = n.pick(n.input, n.constant_like)(x.like(shape=_broadcast_operand(n, x).shape or (1,)))
    return n.op(n.pick("MAXIMUM", "MINIMUM"), [x, other][:: n.pick(1, -1)], x.like())


def _reduced(n, kind, x, axes, keep=True):
    shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep).shape
    count = math.prod(x.shape) / math.prod(shape)
    result = n.result(shape, n.reach(x) * (count if kind == "SUM" else 1) ** 0.7)
    result = x.like(shape=shape) if kind == "REDUCE_MAX" or n.one_in(5) else result
    return n.op(kind, [x, constant(list(axes))], result, options("Reducer", KeepDims=keep))


@layer(2, ranks=[3, 4])
def reduction(n, x):
    kind = n.pick("MEAN", "MEAN" if x.dtype == "int16" else "REDUCE_MAX", "SUM")
    axes = dict(n.axis(x) for _ in range(n.int(1, len(x.shape) - 2)))
    return _reduced(n, kind, x, axes.values(), keep=n.one_in(2))


@layer(2)
def layer_norm(n, x):
    """As the converter takes Keras's apart."""
    need(x.shape[-1] > 3 and _is_moderate(n, x))
    mean = _reduced(n, "MEAN", x, [-1])
    variance = _reduced(n, "MEAN", _binary(n, "SQUARED_DIFFERENCE", x, mean), [-1])
    epsilon = constant(0.1, "float32")
    if x.scale:
        epsilon = constant(100, x.dtype, scale=n.reach(variance) / 1000)
    # The activation keeps RSQRT's argument from being negative, on which TFLite Micro fails.
    total = _binary(n, "ADD", variance, epsilon, tflite.ActivationFunctionType.RELU)
    inverse = n.op("RSQRT", [total], n.tensor(total.shape, 4 / math.sqrt(n.reach(total))))
    gamma, beta = (n.constant_like(n.tensor(x.shape[-1:], 1)) for _ in range(2))
    factor = _binary(n, "MUL", inverse, gamma)
    offset = _binary(n, "SUB", beta, _binary(n, "MUL", mean, factor))
    return _binary(n, "ADD", _binary(n, "MUL", x, factor), offset)


@layer(dtypes=_NOT_INT16)
def l2_normalization(n, x):
    need(x.scale or x.shape[-1] > 3)  # a short vector of floats may be all rounding error
    return n.op("L2_NORMALIZATION", [x], n.fixed(x.shape, (1 / 128, 0)), options("L2Norm"))


@layer()
def softmax(n, x):
    need(_is_moderate(n, x))
    table = options("Softmax", Beta=n.pick(1.0, 1.0, 0.5))
    return n.op("SOFTMAX", [x], n.fixed(x.shape, (1 / 256, -128)), table)


@layer(2, dtypes=["int8", "int16"])
def requantize(n, x):
    """To the other width, or through floats, which are exact enough to be rounded again."""
    reach, n.dtype = n.reach(x), n.pick("int8", "int8", "int16")
    if n.one_in(3):
        x = n.op("DEQUANTIZE", [x], Tensor(x.shape))
        x = n.op("NEG", [x], x.like()) if n.one_in(2) else x
    return n.op("QUANTIZE", [x], n.result(x.shape, reach))


@layer(4, ranks=[2, 3])
def dense(n, x):
    depth, units = x.shape[-1], n.pick(n.int(2, 12), n.channels())
    weights = n.filters((units, depth), n.pick(0, None), depth)
    inputs = [x, weights, n.pick(None, n.bias(x, weights, units))]
    table = options("FullyConnected", FusedActivationFunction=n.fused(), KeepNumDims=True)
    return n.op("FULLY_CONNECTED", inputs, n.result((*x.shape[:-1], units), n.reach(x)), table)


def _product(n, first, second, adj_x=False, adj_y=False):
    rows, depth = first.shape[-2:][:: -1 if adj_x else 1]
    shape = (*first.shape[:-2], rows, second.shape[-2 if adj_y else -1])
    result = n.result(shape, n.reach(first) * n.reach(second) * math.sqrt(depth) / 2)
    need(1e-12 < n.reach(result) < 1e12)
    table = options("BatchMatMul", AdjX=adj_x, AdjY=adj_y)
    return n.op("BATCH_MATMUL", [first, second], result, table)


@layer(2)
def batch_matmul(n, x):
    adj_x, adj_y = n.one_in(3), n.one_in(2)
    matrix = (x.shape[-2 if adj_x else -1], n.int(1, 8))[:: -1 if adj_y else 1]
    batch = [n.pick(size, 1) for size in x.shape[:-2]]
    other = n.pick(n.input, n.constant_like)(n.tensor((*batch, *matrix), 1))
    return _product(n, x, other, adj_x, adj_y)


@layer(2, ranks=[3])
def attention(n, x):
    need(x.shape[1] <= 16)
    keys = n.op("LEAKY_RELU", [x], n.result(x.shape, n.reach(x)), options("LeakyRelu", Alpha=0.3))
    return _product(n, softmax(n, _product(n, x, keys, adj_y=True)), dense(n, x))


@layer(3, ranks=[3])
def lstm(n, x):
    need(_is_moderate(n, x))
    time_major, units = n.one_in(4), n.int(1, 6)
    state = (x.shape[1 if time_major else 0], units)
    hidden, cell = n.tensor(state, 1, variable=True), Tensor(state, variable=True)
    if x.scale:
        cell = cell.like(dtype="int16", scale=2.0 ** n.int(-15, -10), variable=True)
    depths = [x.shape[2]] * 4 + [units] * 4
    weights = [n.filters((units, depth), None, max(depth, 4)) for depth in depths]
    biases = [n.bias(x, matrix, units) for matrix in weights[:4]]
    inputs = [x, *weights, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    table = options(
        "UnidirectionalSequenceLSTM",
        FusedActivationFunction=tflite.ActivationFunctionType.TANH,
        CellClip=n.pick(0.0, 0.8, 10.0),
        TimeMajor=time_major,
    )
    result = hidden.like(shape=(*x.shape[:2], units))
    return n.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, result, table)


@layer(2, ranks=[2], dtypes=_NOT_INT16)
def svdf(n, x):
    (batch, depth), (units, rank, length) = x.shape, n.shape(3, 4)
    filters, dtype = units * rank, n.pick("int8", "int16") if x.scale else "float32"
    state = n.tensor((batch, filters * length), 2 * n.reach(x), dtype, variable=True)
    times = n.weights((filters, length))
    if dtype == "int16":  # sums must fit 32 bits
        times = constant(n.rng.integers(-999, 999, times.shape), dtype, scale=1e-3)
    inputs = [x, n.filters((filters, depth), None, depth), times, n.bias(state, times, units)]
    table = options("SVDF", Rank=rank, FusedActivationFunction=n.fused())
    return n.op("SVDF", [*inputs, state], n.result((batch, units), 2 * n.reach(x)), table)
