"""Layers that compute on tensors of any rank, and those that loop."""

import math

import numpy as np

from tests.differential.onnx_networks.network import layer
from tests.support.onnx_builder import typed


@layer(4)
def activation(n, x):
    kinds = "Relu LeakyRelu Sigmoid Tanh HardSwish HardSigmoid Elu Celu Gelu Mish Softplus Softsign"
    return n.node(n.pick(*kinds.split(), "Abs", "Neg", "Sin"), x)


@layer()
def prelu(n, x):
    return n.PRelu(x, n.constant(n.shape(x)[1], *[1] * n.rank))


@layer()
def scale_and_shift(n, x):
    shape = (n.shape(x)[1], *[1] * n.rank)
    return n.Add(n.requantized(n.Mul(x, n.constant(*shape))), n.constant(*shape))


@layer(4)
def residual(n, x):
    kind = n.pick("Add", "Add", "Sub", "Mul", "Max", "Min")
    source = n.pick(x, x, n.requantized(n.GlobalAveragePool(x)))
    other = n.requantized(n.node("Sigmoid" if kind == "Mul" else "Tanh", source))
    return n.node(kind, *[x, other][:: n.pick(1, -1)])


@layer(3)
def with_a_constant(n, x):
    shape = [n.pick(size, 1) for size in n.shape(x)][n.int(0, n.rank + 2) :]
    kind = n.pick("Add", "Sub", "Mul", "Max")
    return n.node(kind, *[x, n.constant(*shape)][:: n.pick(1, -1)])


@layer(2)
def reduction(n, x):
    axes = {axis % (n.rank + 2): axis for axis in (n.axis(), n.axis())}
    return n.pick(n.ReduceMean, n.ReduceMean, n.ReduceMax, n.ReduceMin)(x, list(axes.values()))


@layer(2, magnifies=True)
def total(n, x):
    axis = n.axis()
    if n.int(0, 2) == 0:
        return n.CumSum(x, axis, exclusive=n.int(0, 1), reverse=n.int(0, 1))
    kind = n.pick("ReduceSum", "ReduceSum", "ReduceL1", "ReduceL2", "ReduceLogSumExp")
    return n.node(kind, x, [axis])


@layer(4, magnifies=True)
def normalization(n, x):
    shape, kind = n.shape(x), n.pick("Batch", "Instance", "Layer", "Group")
    fields = {"Group": {"num_groups": math.gcd(shape[1], 2)}, "Layer": {"axis": n.axis()}}
    each = shape[fields["Layer"]["axis"] :] if kind == "Layer" else shape[1:2]
    operands = [n.constant(*each), n.constant(*each)]
    if kind == "Batch":
        operands += list(n.rng.uniform(0.5, 1.5, (2, *each)))
    return n.node(f"{kind}Normalization", x, *operands, epsilon=0.05, **fields.get(kind, {}))


@layer(2, magnifies=True)
def softmax(n, x):
    return n.pick(n.Softmax, n.Softmax, n.LogSoftmax)(x, axis=n.axis())


@layer(2)
def matmul(n, x):
    depth = n.shape(x)[-1]
    return n.MatMul(x, n.weights_and_bias((depth, n.int(1, 9)), 1, depth)[0])


@layer(magnifies=True)
def similarity(n, x):
    order = [*range(n.rank), n.rank + 1, n.rank]
    return n.MatMul(x, n.Transpose(x, perm=order))


def dense(n, x):
    depth, units, is_transposed = math.prod(n.shape(x)[1:]), n.int(2, 12), n.int(0, 1)
    shape = (units, depth) if is_transposed else (depth, units)
    parameters = n.weights_and_bias(shape, 1 - is_transposed, depth)
    factors = n.pick({}, {}, {"alpha": 0.5, "beta": -1.5})
    return n.Gemm(n.Flatten(x), *parameters, transB=is_transposed, **factors)


@layer(3, magnifies=True)
def recurrent(n, x):
    """Over the last axis, with the channels as features."""
    (kind, gates), units = n.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), n.int(1, 4)
    direction, ways = n.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    rows = x if n.rank == 1 else n.ReduceMean(x, [*range(2, n.rank + 1)], keepdims=0)
    steps = n.Transpose(rows, perm=[2, 0, 1])
    batch, channels, *_, length = n.shape(x)
    weights = [n.random(ways, gates * units, depth, scale=0.4) for depth in (channels, units)]
    bias, first = n.random(ways, 2 * gates * units), n.random(ways, batch, units, scale=0.5)
    operands = *weights, n.pick(bias, None), None, n.pick(first, None)
    fields = {"linear_before_reset": n.int(0, 1)} if kind == "GRU" else {}
    y = n.node(kind, steps, *operands, hidden_size=units, direction=direction, **fields)
    shape = [batch, ways * units, *[1] * (n.rank - 1), length]
    return n.Reshape(n.Transpose(y, perm=[2, 1, 3, 0]), shape)


@layer(magnifies=True)
def scan(n, x):
    """A moving average along an axis."""
    axis, shape = n.int(1, n.rank + 1), n.shape(x)
    item = np.zeros(shape[:axis] + shape[axis + 1 :], "float32")
    body = n.inner()
    state = body.Add(body.Mul(body.given(item), 0.5), body.given(item))
    fields = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    fields |= {"scan_input_directions": [n.int(0, 1)], "scan_output_directions": [n.int(0, 1)]}
    graph = body.graph([state, body.Identity(state)])
    graph.output[1].CopyFrom(typed(graph.output[1].name, "float32", item.shape))
    return n.Scan(item, x, body=graph, num_scan_inputs=1, outputs=2, **fields)[1]


@layer()
def branch(n, x):
    """On the sign of the model's first input element, which no rounding has touched."""
    first = n.Gather(n.Reshape(n.Cast(n.inputs[0].name, to=1), [-1]), 0)
    inner = n.inner(), n.inner()
    graphs = [each.graph(each.node(n.pick("Relu", "Tanh", "Neg", "Abs"), x)) for each in inner]
    middle = 127.0 if n.stored == "uint8" else 0.0
    return n.If(n.Greater(first, middle), then_branch=graphs[0], else_branch=graphs[1])
