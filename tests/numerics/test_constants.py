"""Float constants are reordered only where that changes no more than the rounding."""

import numpy as np
import pytest

from tests.support.numerics import assert_computes
from tests.support.onnx_builder import Builder
from tests.support.rewrites import rewritten

# Adding it leaves no digits after the point.
ROUNDER = 1.5 * 2**23


@pytest.mark.parametrize("target", ["generic", "cortex-m4", "cortex-m55", "rv32imafc"])
def test_a_large_constant_rounds_the_finished_sum(target):
    b = Builder()
    x, image = b.input(2, 24), b.input(1, 4, 5, 5)

    def dense(data=x):
        return b.MatMul(data, b.random(24, 6))

    def rounded(value):
        return b.Sub(b.Add(value, ROUNDER), ROUNDER)

    outputs = [
        rounded(dense()),
        rounded(b.Add(dense(), b.random(6))),
        rounded(b.Conv(image, b.random(4, 1, 3, 3), group=4)),
        b.Mul(rounded(dense()), 0.3),
        dense(rounded(b.Mul(x, 3.0))),
        b.Mul(b.MatMul(rounded(x), b.random(24, 6, scale=1e-8)), 1e8),
    ]
    assert_computes(b, outputs, target=target)


def test_factors_that_cancel_still_overflow():
    b = Builder()
    value = b.MatMul(b.given(np.full((1, 2), 1e4, np.float32)), np.ones((2, 2)))
    for step in [b.Mul] * 3 + [b.Div] * 3:
        value = step(value, 1e12)
    assert_computes(b, [value], [np.inf])


def test_a_factor_does_not_overflow_the_weights():
    b = Builder()
    x, weights = b.given(np.full((1, 2), 1e-30, np.float32)), np.full((2, 2), 1e30)
    outputs = [b.Mul(b.MatMul(x, weights), 1e10), b.MatMul(b.Mul(x, 1e10), weights)]
    assert_computes(b, outputs, [2e10, 2e10])


@pytest.mark.filterwarnings("error")
def test_a_factor_that_overflows_a_weight_scale_is_not_folded():
    b = Builder()
    weights = b.DequantizeLinear(np.array([[0, 1], [0, -1]], np.int8), 1e30)
    assert_computes(b, [b.Mul(b.Mul(weights, 1e30), b.input(2, 2))])


def test_ordinary_biases_still_merge():
    text = "def @main(%x: f32[1, 4], %w: f32[3, 4], %a: f32[3], %b: f32[3]) {"
    assert rewritten(text + "(nn.dense(%x, %w, units=3) + %a) * 2f + %b }") == "nn.dense add"
