"""Whole operators, written as a user would write them, on two cores against numpy."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

import cgen as tvm
from cgen import te, tir

pytestmark = pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])


def random_floats(*shape):
    return np.random.default_rng(len(shape)).uniform(-1.4, 1.4, shape).astype("float32")


def run(target, define, *arrays):
    inputs = [te.placeholder(array.shape) for array in arrays]
    result = define(*inputs)
    out = tvm.nd.empty(result.shape, result.dtype)
    tvm.build(te.create_schedule(result.op), [*inputs, result], target=target)(*arrays, out)
    return out.numpy()


def sampled(data, grid, padding):
    sizes = data.shape[1:]

    def pixel(channel, at):
        if padding == "border":
            return data(channel, *(te.max(te.min(i, n - 1), 0) for i, n in zip(at, sizes)))
        inside = te.all(*(te.all(i >= 0, i < n) for i, n in zip(at, sizes)))
        return te.if_then_else(inside, data(channel, *at), tir.const(0.0, data.dtype))

    def element(channel, point):
        places = [(grid[axis, point] + 1) * (n - 1) / 2 for axis, n in enumerate(sizes)]
        floors = [te.floor(place).astype("int32") for place in places]
        terms = []
        for corner in itertools.product((0, 1), repeat=len(sizes)):
            weights = [p - f if up else 1.0 - (p - f) for p, f, up in zip(places, floors, corner)]
            value = pixel(channel, [f + up for f, up in zip(floors, corner)])
            terms.append(functools.reduce(operator.mul, weights, value))
        return functools.reduce(operator.add, terms)

    return te.compute((data.shape[0], grid.shape[1]), element)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("sizes", [(4, 5), (3, 4, 5)], ids=["bilinear", "trilinear"])
def test_sampling(target, sizes, padding):
    data, grid = random_floats(2, *sizes), random_floats(len(sizes), 20)
    hats = []
    for row, size in zip(grid, sizes):
        place = (row + 1) * (size - 1) / 2
        place = place.clip(0, size - 1) if padding == "border" else place
        hats.append(np.maximum(1 - abs(place[:, None] - np.arange(size)), 0))
    formula = "cyx,py,px->cp" if len(sizes) == 2 else "czyx,pz,py,px->cp"
    result = run(target, functools.partial(sampled, padding=padding), data, grid)
    np.testing.assert_allclose(result, np.einsum(formula, data, *hats), atol=1e-5)


def test_affine_grid(target):
    def define(theta):
        def element(n, row, i, j):
            y, x = (-1.0 + at * tir.const(2 / (size - 1)) for at, size in ((i, 4), (j, 5)))
            return theta[n, row, 0] * x + theta[n, row, 1] * y + theta[n, row, 2]

        return te.compute((theta.shape[0], 2, 4, 5), element, tag="affine_grid")

    theta = random_floats(2, 2, 3)
    points = np.stack([*np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 4)), np.ones((4, 5))])
    expected = np.einsum("nrk,kij->nrij", theta, points)
    np.testing.assert_allclose(run(target, define, theta), expected, atol=1e-5)


def test_dilate(target):
    def define(data):
        def element(i, j):
            on_grid = te.all(tir.indexmod(i, 2).equal(0), tir.indexmod(j, 3).equal(0))
            return te.if_then_else(on_grid, data(tir.indexdiv(i, 2), tir.indexdiv(j, 3)), 0.0)

        return te.compute((7, 13), element)

    data, expected = random_floats(4, 5), np.zeros((7, 13), "float32")
    expected[::2, ::3] = data
    np.testing.assert_array_equal(run(target, define, data), expected)


@pytest.mark.parametrize(("normalized", "kind"), [(True, "vectorize"), (False, "unroll")])
def test_stft(target, normalized, kind):
    length, hop, bins, frames = 8, 3, 5, 4

    def statements(ins, outs):
        builder = tir.ir_builder.create()
        signal, window, out = map(builder.buffer_ptr, (*ins, *outs))
        with builder.for_range(0, outs[0].shape[0] * bins, kind="parallel") as joint:
            batch, row = tir.floordiv(joint, bins), tir.floormod(joint, bins)
            with builder.for_range(0, frames, kind=kind) as frame:
                builder.allocate("int32", (1), name="unused", scope="local")
                for part, wave in enumerate((tir.cos, lambda angle: -tir.sin(angle))):
                    out[batch, row, frame, part] = tir.Cast("float32", 0)
                    with builder.for_range(0, length) as k:
                        sample = window[k] * signal[batch, frame * hop + k]
                        out[batch, row, frame, part] += sample * wave(
                            2 * math.pi * row * k / length
                        )
                    with builder.if_scope(normalized):
                        out[batch, row, frame, part] /= tir.sqrt(tir.const(length, "float32"))
        return builder.get()

    signal, window = random_floats(2, 17), random_floats(length)
    pieces = np.lib.stride_tricks.sliding_window_view(signal, length, axis=1)[:, ::hop] * window
    spectrum = np.fft.rfft(pieces, norm="ortho" if normalized else None).transpose(0, 2, 1)
    result = run(
        target, lambda *ins: te.extern((2, bins, frames, 2), ins, statements), signal, window
    )
    np.testing.assert_allclose(result, np.stack([spectrum.real, spectrum.imag], -1), atol=1e-4)
