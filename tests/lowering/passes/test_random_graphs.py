"""Random graphs in many spellings keep their results through all passes."""

import numpy as np
import pytest

from cgen import relay
from cgen._ir.relay.inference import infer_in_place
from tests.support import layers
from tests.support.networks import random_network
from tests.support.rewrites import optimized, random_array
from tests.support.running import check_model
from tests.support.seeds import seeds


class Graphs:
    """Draws steps that take a tensor of rank 3 or 4 to another of the same type and rank."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick("float32", "float32", "int8", "int8", "uint8")
        self.layout = self.pick("NCHW", "NHWC", *(("NCW", "NWC") if self.is_float else ()))
        self.axis, self.rank = self.layout.index("C"), len(self.layout)
        self.spatial = [axis for axis, letter in enumerate(self.layout) if letter in "HW"]
        self.earlier = []

    @property
    def is_float(self):
        return self.dtype == "float32"

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, *choices, count=None):
        return tuple(self.pick(*choices) for _ in range(count or self.rank - 2))

    def constant(self, shape, dtype=None):
        return relay.const(random_array(self.rng, shape, dtype or self.dtype))

    def quantization(self):
        zero_point = self.pick(0, 3, 127, 255 if self.dtype == "uint8" else -128)
        return relay.const(self.pick(0.02, 0.05, 0.3)), relay.const(zero_point)

    def graph(self):
        shape = [self.pick(1, 1, 2), *self.sizes(1, 3, 4, 6, 7, count=self.rank - 1)]
        x = relay.var("x", shape=shape, dtype=self.dtype)
        steps = [self.convolve] * 3 + [self.pool, self.pad, self.join, self.skip, self.clamp]
        steps += [self.crop, self.swap, self.gate, self.unary, self.normalize, self.upsample]
        for _ in range(self.rng.integers(2, 9)):
            self.earlier.append(x)
            x = self.pick(*steps)(x, infer_in_place(x).concrete_shape)
        last = self.pick(self.classify, self.reduce, self.clamp)
        results = [last(x, infer_in_place(x).concrete_shape)]
        return layers.module_of(*results, *self.pick([], [], [self.pick(*self.earlier)]))

    def requantized(self, sums, channels, axis):
        sums = relay.nn.bias_add(sums, self.constant((channels,), "int32"), axis)
        scales = self.rng.choice([1e-9, 5e-5, 1e-4, 2e-4], channels).astype("float32")
        rounding = self.pick("UPWARD", "TONEAREST")
        return relay.qnn.op.requantize(
            sums,
            relay.const(scales),
            relay.const(self.pick(0, 0, 70)),
            *self.quantization(),
            axis=axis,
            rounding=rounding,
            out_dtype=self.dtype,
        )

    def product_parameters(self):
        weight_zero = self.pick(128, 128, 151) if self.dtype == "uint8" else self.pick(0, 0, 0, 9)
        return self.quantization()[1], relay.const(weight_zero), relay.const(1.0), relay.const(1.0)

    def convolve(self, x, shape):
        channels, kernel = shape[self.axis], self.sizes(1, 2, 3)
        groups = self.pick(1, 1, channels)
        filters = self.pick(1, 3, 8, channels) if groups == 1 else groups * self.pick(1, 1, 2)
        padded = any(shape[axis] < taps for axis, taps in zip(self.spatial, kernel))
        attributes = {
            "strides": self.sizes(1, 1, 2),
            "padding": self.sizes(1, 2, count=2 * len(kernel)) if padded else self.sizes(0, 0, 1),
            "groups": groups,
            "channels": filters,
            "kernel_size": kernel,
            "data_layout": self.layout,
        }
        weights = self.constant((filters, channels // groups, *kernel))
        if self.is_float:
            convolve = relay.nn.conv2d if self.rank == 4 else relay.nn.conv1d
            return convolve(x, weights, **attributes)
        sums = relay.qnn.op.conv2d(x, weights, *self.product_parameters(), **attributes)
        return self.requantized(sums, filters, self.axis)

    def upsample(self, x, shape):
        kernel, strides = self.sizes(1, 2, 3, 4), self.sizes(1, 2, 3)
        attributes = {
            "strides": strides,
            "padding": tuple(self.pick(0, (taps - 1) // 2) for taps in kernel * 2),
            "output_padding": tuple(self.pick(0, stride - 1) for stride in strides),
            "channels": 3,
            "kernel_size": kernel,
            "data_layout": self.layout,
        }
        weights = self.constant((shape[self.axis], 3, *kernel))
        if self.is_float:
            spread = relay.nn.conv2d_transpose if self.rank == 4 else relay.nn.conv1d_transpose
            return spread(x, weights, **attributes)
        parameters = self.product_parameters()
        sums = relay.qnn.op.conv2d_transpose(x, weights, *parameters, **attributes)
        return self.requantized(sums, 3, self.axis)

    def pool(self, x, shape):
        kind = self.pick("max", "avg")
        size = tuple(min(self.pick(2, 3), shape[axis]) for axis in self.spatial)
        attributes = {"strides": self.sizes(1, 2), "padding": self.sizes(0, 1)}
        attributes["ceil_mode"] = self.pick(False, False, True)
        if kind == "avg":
            attributes["count_include_pad"] = self.pick(False, False, True)
        pool = getattr(relay.nn, f"{kind}_pool{self.rank - 2}d")
        wide = x if self.is_float or kind == "max" else x.astype("int32")
        return pool(wide, size, layout=self.layout, **attributes).astype(self.dtype)

    def pad(self, x, shape):
        widths = [self.sizes(0, 1, count=2) if a in self.spatial else (0, 0) for a in range(4)]
        value = self.pick(0, 0, 3, 127 if self.dtype == "uint8" else -128)
        return relay.nn.pad(x, widths[: self.rank], value)

    def twin(self, x, shape):
        alike = [each for each in self.earlier if each.checked_type.concrete_shape == shape]
        return self.pick(*alike, self.unary(x, shape))

    def join(self, x, shape):
        parts, axis = [self.twin(x, shape), x], self.pick(self.axis, -1, 2)
        if self.is_float or self.pick(True, False):
            return relay.concatenate(parts, axis)
        scales, zero_points = zip(self.quantization(), self.quantization())
        return relay.qnn.op.concatenate(parts, scales, zero_points, *self.quantization(), axis)

    def combine(self, first, second):
        if self.is_float:
            return self.pick(relay.add, relay.subtract, relay.maximum)(first, second)
        numbers = [number for _ in range(3) for number in self.quantization()]
        op = relay.qnn.op
        return self.pick(op.add, op.add, op.subtract, op.mul)(first, second, *numbers)

    def skip(self, x, shape):
        return self.combine(*self.pick(list, reversed)([x, self.twin(x, shape)]))

    def gate(self, x, shape):
        return self.combine(x, relay.max(x, self.spatial, keepdims=True))

    def clamp(self, x, shape):
        bound = relay.const(self.pick(1, 100), self.dtype)
        return self.pick(relay.nn.relu(x), relay.clip(x, 0, 60), relay.minimum(x, bound))

    def crop(self, x, shape):
        axis = self.pick(self.axis, *self.spatial)
        if shape[axis] % 2 == 0 and self.pick(True, False):
            return relay.split(x, 2, axis)[1]
        return relay.strided_slice(x, [shape[axis] // 3], [shape[axis]], [1], axes=[axis])

    def swap(self, x, shape):
        return relay.transpose(x, (0, *map(int, self.rng.permutation(range(1, self.rank)))))

    def unary(self, x, shape):
        if self.is_float:
            return self.pick(relay.tanh(x), relay.nn.softmax(x, self.axis))
        real = relay.qnn.op.dequantize(x, *self.quantization())
        function = self.pick(relay.tanh(real), real * relay.sigmoid(real), real)
        return relay.qnn.op.quantize(function, *self.quantization(), out_dtype=self.dtype)

    def normalize(self, x, shape):
        axis = self.pick(self.axis, self.axis, 2)
        vectors = [self.constant((shape[axis],)) for _ in range(4)]
        if not self.is_float or self.pick(True, False, False):
            return relay.nn.bias_add(x, vectors[0], axis)
        normal = relay.nn.batch_norm(x, *vectors[:3], relay.abs(vectors[3]), axis)[0]
        return self.pick(normal, normal, x / relay.const(3.0), x * relay.const(-2.0))

    def classify(self, x, shape):
        flat, weights = relay.nn.batch_flatten(x), self.constant((5, int(np.prod(shape[1:]))))
        if self.is_float:
            return self.pick(
                relay.nn.dense(flat, weights), relay.nn.matmul(flat, weights, None, "", False, True)
            )
        return self.requantized(
            relay.qnn.op.dense(flat, weights, *self.product_parameters(), 5), 5, 1
        )

    def reduce(self, x, shape):
        wide = x if self.is_float else x.astype("int32")
        axes = self.pick(self.spatial, [self.axis], [0, 2])
        reduced = self.pick(relay.mean, relay.sum)(wide, axes, keepdims=self.pick(True, False))
        if self.rank == 4 and self.pick(True, False):
            return relay.nn.global_avg_pool2d(wide, self.layout)
        return reduced


@pytest.mark.parametrize("seed", seeds(200, 1000))
def test_relay_graphs_keep_their_results(seed):
    optimized(Graphs(seed).graph(), "cortex-m4")


@pytest.mark.parametrize("seed", seeds(6, 100))
def test_relay_graphs_run_right(seed):
    check_model(Graphs(seed).graph(), "cortex-m4")


@pytest.mark.parametrize("seed", seeds(30, 300))
def test_integer_networks_keep_their_results(seed):
    optimized(random_network(seed), "cortex-m4")
