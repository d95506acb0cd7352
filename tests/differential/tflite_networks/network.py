"""A .tflite network under construction, and the registry of the layers that extend it."""

import math

import numpy as np

from tests.frontends.tflite.generated import Draw
from tests.support.oracles import run_tflite_micro
from tests.support.tflite_builder import Model, constant

LAYERS = []
_LARGEST_TENSOR = 4000
# TFLite Micro needs the bounds of a fused activation to fit 32 bits.
_FINEST_SCALE = 2.0**-28


class UnfitError(Exception):
    """The layer does not suit this tensor, so another one is drawn."""


def need(condition):
    if not condition:
        raise UnfitError


def layer(weight=1, ranks=(2, 3, 4), dtypes=("float32", "int8", "int16")):
    """Registers `add(network, x)`, for the tensors on which TFLite Micro can run it."""

    def register(add):
        LAYERS.extend([(add, ranks, dtypes)] * weight)
        return add

    return register


class Network(Draw):
    """`dtype` is that of the newest layer. Float values stay near 1, and scales follow the data."""

    def __init__(self, seed, samples):
        super().__init__("", ("int8", "float32", "int8", "int16", "int8")[seed % 5], seed)
        self.main = Model().main
        self.op = self.main.op
        self.is_extreme = self.dtype != "float32" and self.one_in(3)
        self.sample_count, self.arrays = samples, {}

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def one_in(self, count):
        return self.int(1, count) == 1

    def channels(self):
        return self.pick(1, 2, 3, 4, 4, 7, 8, 8, 16)

    def axis(self, x):
        """An axis, and how the file spells it."""
        axis = self.int(0 if self.one_in(4) else 1, len(x.shape) - 1)
        return axis, axis - self.pick(0, len(x.shape))

    def input(self, tensor):
        self.main.inputs.append(tensor)
        self.arrays[tensor] = [self.values(tensor) for _ in range(self.sample_count)]
        return tensor

    def samples(self):
        return [list(row) for row in zip(*(self.arrays[each] for each in self.main.inputs))]

    def extend(self, x):
        """Add a random layer. One that leaves nearly equal values would hide errors."""
        for attempt in range(1000):
            add, ranks, dtypes = self.pick(*LAYERS)
            if len(x.shape) not in ranks or x.dtype not in dtypes:
                continue
            operations, inputs = len(self.main.operations), len(self.main.inputs)
            try:
                y = add(self, x)
                need(math.prod(y.shape) <= _LARGEST_TENSOR)
                _, counts = np.unique(self._evaluated(y), return_counts=True)
                need(attempt > 40 or counts.max() < 0.8 * counts.sum())
            except UnfitError:
                del self.main.operations[operations:], self.main.inputs[inputs:]
                self.dtype = x.dtype
            else:
                return y
        raise AssertionError("no layer fits")

    def _evaluated(self, x):
        return run_tflite_micro(self.main.returns(x).model.to_bytes(), self.samples())

    def reach(self, x):
        """About the largest real value of a tensor."""
        return 2.0 if x.scale is None else float(np.max(x.scale)) * np.iinfo(x.dtype).max

    def result(self, shape, reach, dtype=None):
        """In an extreme network, some scales do not suit the values and zero points lie far out."""
        if not self.is_extreme:
            return self.tensor(shape, reach, dtype)
        tensor = self.tensor(shape, reach * self.pick(1, 1, 2 ** self.rng.uniform(-7, 5)), dtype)
        if tensor.scale and self.one_in(4):
            tensor = tensor.like(scale=2.0 ** round(math.log2(tensor.scale)))
        if tensor.scale and tensor.scale < _FINEST_SCALE:
            tensor = tensor.like(scale=_FINEST_SCALE)
        if tensor.dtype == "int8" and self.one_in(2):
            tensor = tensor.like(zero_point=self.pick(-128, -128, 0, 127))
        return tensor

    def constant_like(self, tensor):
        fields = {"scale": tensor.scale, "zero_point": tensor.zero_point}
        values = self.values(tensor)
        return constant(values / 3 if tensor.scale is None else values, tensor.dtype, **fields)

    def filters(self, shape, axis, depth):
        """Weights that keep the size of the values that pass through them."""
        weights, gain = self.weights(shape, axis), 2 / math.sqrt(depth)
        if self.dtype == "float32":
            return constant(self.rng.uniform(-gain, gain, shape), "float32")
        steps, scale = np.frombuffer(weights.data, np.int8).reshape(shape), weights.scale * gain
        if self.is_extreme and axis is not None:
            scale = scale * [self.pick(1, 1, 1, 1, 1e-3, 1e-7) for _ in scale]
            is_alive = np.array([not self.one_in(6) for _ in scale])
            steps = np.moveaxis(np.moveaxis(steps, axis, -1) * is_alive, -1, axis)
        return weights.like(data=steps.tobytes(), scale=scale)

    def bias(self, data, weights, count):
        if self.dtype == "float32":
            return super().bias(data, weights, count)
        scale = np.float32(data.scale) * np.float32(weights.scale)
        steps = self.rng.uniform(-0.3, 0.3, count) * self.reach(data) / scale
        dtype = "int32" if self.dtype == "int8" else "int64"
        return constant(steps.clip(-(2**30), 2**30), dtype, scale=scale)

    def fused(self):
        return self.pick(0, self.activation())

    def reshaped(self, x, shape):
        return self.op("RESHAPE", [x, constant(shape)], x.like(shape=tuple(shape)))
