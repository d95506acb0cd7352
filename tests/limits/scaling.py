"""Measures how compile time and memory grow with a model: `python -m tests.limits.scaling`."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.frontends.tflite.generated import SAME
from tests.support.tflite_builder import Model, Tensor, constant, options

# The filters and the stride of each block of MobileNet v1, at a quarter of its width.
BLOCKS = [
    (16, 1),
    (32, 2),
    (32, 1),
    (64, 2),
    (64, 1),
    (128, 2),
    *[(128, 1)] * 5,
    (256, 2),
    (256, 1),
]
# How often each block is repeated, and by how much it is widened.
MODELS = {
    "As vww": (1, 1),
    "Ten times the weights": (1, 3.25),
    "Ten times the layers": (10, 1),
    "A thousand layers": (39, 1),
}
RELU = 1


def convolution(graph, rng, x, filters, taps, stride, depthwise=False):
    channels, size = x.shape[3], -(-x.shape[1] // stride)
    shape = (1, taps, taps, filters) if depthwise else (filters, taps, taps, channels)
    scales = (rng.uniform(0.5, 1.5, filters) / 70 / (np.prod(shape) / filters) ** 0.5).astype("f4")
    weights = constant(rng.integers(-127, 128, shape), "int8", scale=scales, axis=3 * depthwise)
    bias = constant(rng.integers(-999, 999, filters), scale=scales * x.scale)
    fields = {"Padding": SAME, "StrideW": stride, "StrideH": stride}
    fields |= {"FusedActivationFunction": RELU, "DilationWFactor": 1, "DilationHFactor": 1}
    inputs, result = [x, weights, bias], Tensor((1, size, size, filters), "int8", 0.02, -128)
    if depthwise:
        table = options("DepthwiseConv2D", DepthMultiplier=1, **fields)
        return graph.op("DEPTHWISE_CONV_2D", inputs, result, table)
    return graph.op("CONV_2D", inputs, result, options("Conv2D", **fields))


def mobilenet(repeats, width):
    rng, graph = np.random.default_rng(0), Model().main
    x = graph.input((1, 96, 96, 3), "int8", scale=1 / 128, zero_point=0)
    x = convolution(graph, rng, x, int(8 * width), 3, 2)
    for filters, stride in BLOCKS:
        for step in [stride, *[1] * (repeats - 1)]:
            x = convolution(graph, rng, x, x.shape[3], 3, step, depthwise=True)
            x = convolution(graph, rng, x, int(filters * width), 1, 1)
    return graph.returns(x)


def resources_to_compile(path):
    words = ["compile", path, "--target", "cortex-m4", "-o", path.parent]
    child = subprocess.Popen([sys.executable, "-m", "cgen", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage


def main():
    for name, sizes in MODELS.items():
        graph = mobilenet(*sizes)
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            megabytes = path.write_bytes(graph.model.to_bytes()) / 1e6
            usage = resources_to_compile(path)
        seconds, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
        layers = len(graph.operations)
        print(f"| {name} | {layers:,} | {megabytes:.1f} MB | {seconds:.1f} s | {memory:.0f} MB |")


if __name__ == "__main__":
    main()
