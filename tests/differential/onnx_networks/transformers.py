"""Random float transformer blocks, in the several ways that exporters spell them."""

import numpy as np

from tests.differential.onnx_networks.network import Network


def random_transformer(seed, samples):
    """The file's bytes, and samples for it."""
    n = Network(seed, samples)
    length, heads, depth = n.int(1, 13), n.int(1, 3), n.int(2, 9)
    width, n.stored = heads * depth, None
    n.samples = [[each] for each in n.random(samples, n.pick(1, 1, 2), length, width)]
    x = n.given(n.samples[0][0])
    x = _normalized(n, n.Add(x, _attention(n, x, length, heads, depth)), width)
    hidden = _dense(n, x, width, units := n.int(3, 20))
    gated = n.pick(
        lambda: n.Gelu(hidden, approximate=n.pick("none", "tanh")),
        lambda: n.Mul(hidden, n.Sigmoid(hidden)),
        lambda: n.Mul(n.Tanh(hidden), _dense(n, x, width, units)),
    )()
    return n.to_bytes(_normalized(n, n.Add(x, _dense(n, gated, units, width)), width)), n.samples


def _dense(n, x, depth, units):
    weights, bias = n.weights_and_bias((depth, units), 1, depth)
    return n.Add(n.MatMul(x, weights), bias)


def _attention(n, x, length, heads, depth):
    def split(order):
        projected = _dense(n, x, heads * depth, heads * depth)
        return n.Transpose(n.Reshape(projected, [-1, length, heads, depth]), perm=order)

    scores = n.Div(n.MatMul(split([0, 2, 1, 3]), split([0, 2, 3, 1])), depth**0.5)
    causal = np.tri(length, dtype=bool)
    scores = n.pick(
        lambda: scores,
        lambda: n.Where(causal, scores, -np.inf),
        lambda: n.Add(scores, np.where(causal, 0, -1e9)),
    )()
    mixed = n.MatMul(n.Softmax(scores), split([0, 2, 1, 3]))
    return n.Reshape(n.Transpose(mixed, perm=[0, 2, 1, 3]), [-1, length, heads * depth])


def _normalized(n, x, width):
    if n.int(0, 1):
        return n.LayerNormalization(x, n.constant(width), n.constant(width), epsilon=0.05)
    root = n.Sqrt(n.Add(n.ReduceMean(n.Pow(x, 2.0), [-1]), 0.05))
    return n.Mul(n.Div(x, root), n.constant(width))
