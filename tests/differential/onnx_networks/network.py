"""An .onnx network under construction, and the registry of the layers that extend it."""

import math

import numpy as np

from tests.support.onnx_builder import Builder
from tests.support.oracles import run_onnx_runtime

_LAYERS = []


def layer(weight=1, magnifies=False):
    """Registers `add(network, x)`, which keeps the rank.

    A layer that `magnifies` a step of error comes first in a quantized network, or not at all.
    """

    def register(add):
        _LAYERS.extend([(add, magnifies)] * weight)
        return add

    return register


class Network(Builder):
    """A tensor is its name. Shapes and ranges are found by running the graph so far."""

    def __init__(self, seed, samples):
        super().__init__(seed)
        self.stored = self.pick(None, None, None, "int8", "int8", "uint8", "uint8", "int16")
        self.rank = self.pick(1, 1, 2, 2, 2, 2, 2, 3)
        image = self.ints(2, 10 if self.rank < 3 else 5, self.rank)
        shape = (samples, self.pick(1, 1, 2), self.channels(), *image)
        if self.stored:
            self.steps = 1 << np.iinfo(self.stored).bits
            values = self.rng.integers(0, self.steps, shape).astype(self.stored)
        else:
            values = self.random(*shape)
        self.samples = [[each] for each in values]

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def channels(self):
        return self.pick(1, 2, 3, 4, 4, 7, 8, 8, 16)

    def axis(self):
        """Any but the batch, counted from either end."""
        return self.int(1, self.rank + 1) - self.pick(0, self.rank + 2)

    def draw_layers(self, count):
        later = [add for add, magnifies in _LAYERS if not (magnifies and self.stored)]
        return [self.pick(*_LAYERS)[0], *(self.pick(*later) for _ in range(count - 1))]

    def zero_point(self):
        offset = int(self.rng.uniform(0.35, 0.62) * self.steps)
        return np.array(np.iinfo(self.stored).min + offset, self.stored)

    def to_bytes(self, output):
        # Before opset 22, shape inference and the kernels disagree about `ceil_mode`.
        return self.model(output, opset=22).SerializeToString()

    def values(self, x):
        return np.array(run_onnx_runtime(self.to_bytes(x), self.samples))[:, 0]

    def shape(self, x):
        return self.values(x).shape[1:]

    def dequantized(self, x, scale, zero_point):
        self.scale = np.float32(scale)
        return self.DequantizeLinear(x, self.scale, zero_point)

    def requantized(self, x):
        """The scale never gets finer than the last one, so that a step off is not magnified."""
        if self.stored is None:
            return x
        scale = max(np.abs(self.values(x)).max() / (0.47 * self.steps), self.scale)
        scale, zero_point = np.float32(scale * self.rng.uniform(1, 1.2)), self.zero_point()
        return self.dequantized(self.QuantizeLinear(x, scale, zero_point), scale, zero_point)

    def constant(self, *shape):
        """Values from -1 to 1, stored as the activations are."""
        values = self.rng.uniform(-1, 1, shape)
        if self.stored is None:
            return values
        scale, zero_point = np.float32(3 / self.steps), self.zero_point()
        stored = np.asarray(values / scale + zero_point).astype(self.stored)
        return self.DequantizeLinear(stored, scale, zero_point)

    def weights_and_bias(self, shape, axis, depth, groups=1):
        """Weights that keep the size of the values that pass through them."""
        filters, gain = shape[axis] * groups, min(1, 2 / math.sqrt(depth))
        if self.stored is None:
            return self.rng.uniform(-gain, gain, shape), self.rng.normal(size=filters)
        each = self.pick((), (filters,), (filters,)) if groups == 1 else ()
        scales = np.float32(self.rng.uniform(0.5, 1, each) * gain / 127)
        dtype, spread = self.pick(("int8", 0), ("int8", 0), ("int8", 9), ("uint8", 9))
        lowest = np.iinfo(dtype).min
        zeros = np.asarray(lowest + 128 + self.rng.integers(-spread, spread + 1, each), dtype)
        weights = (lowest + self.rng.integers(0, 256, shape)).astype(dtype)
        bias = (self.rng.normal(0, self.steps / 12, filters) / scales).astype("int32")
        return (
            self.DequantizeLinear(weights, scales, zeros, axis=axis),
            self.DequantizeLinear(bias, scales * self.scale, np.zeros(each, "int32"), axis=0),
        )
