"""Batch norms and constant scales and shifts move into the weights and the bias."""

import numpy as np
import pytest

from cgen._base.cores.core import find_target
from cgen._lowering.passes.dataflow import evaluate_dataflow
from cgen._lowering.passes.pipeline import optimize
from tests.support.rewrites import parsed, rewritten

MAIN = "def @main(%x: f32[1, 6, 6, 4], %w: f32[4, 4, 3, 3], %a: f32[4], %b: f32[4], %p: f32[4])"
CONV = 'nn.conv2d({}, %w, data_layout="NHWC")'
PADDED = 'nn.conv2d({}, %w, data_layout="NHWC", padding=[1, 1])'
NORM = "nn.batch_norm({}, %a, %b, %a, %p, axis=3).0"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (NORM.format(f"nn.bias_add({CONV.format('%x')}, %b, axis=3)"), "nn.conv2d add"),
        (f"nn.relu({CONV.format('%x')} + %b) * %p", "nn.conv2d add nn.relu"),
        (f"nn.relu({CONV.format('%x')}) * negative(%p)", "nn.conv2d nn.relu multiply"),
        (f"nn.dropout({CONV.format('%x')}).0 / 3f", "nn.conv2d"),
        (CONV.format(NORM.format("%x")) + " + %b", "nn.conv2d add"),
        (PADDED.format("%x * %a"), "nn.conv2d"),
        (PADDED.format("%x + %a"), "add nn.conv2d"),
        (PADDED.format("nn.relu(%x * %p + %b)"), "add nn.relu nn.conv2d"),
        (f"%0 = {CONV.format('%x')}; (%0 * %a, %0)", "nn.conv2d multiply"),
    ],
)
def test_scales_and_shifts_around_a_convolution(body, expected):
    assert rewritten(f"{MAIN} {{ {body} }}") == expected


def test_weights_that_are_inputs_are_not_scaled():
    text = (
        "def @main(%x: f32[1, 8], %x1: f32[5, 8], %a: f32[5]) { nn.dense(%x, %x1, units=5) * %a }"
    )
    assert rewritten(text) == "nn.dense multiply"


@pytest.mark.parametrize(
    "body",
    [
        "nn.dense((%x - %mean) * 0.3f, %w, units=8)",
        "nn.batch_norm(%x, %a, %a, %mean, %p).0",
        "nn.dense(nn.batch_norm(%x, %a, %a, %mean, %p).0, %w, units=8)",
    ],
)
def test_a_large_mean_is_subtracted_before_the_data_is_scaled(body):
    head = "def @main(%x: f32[1, 16], %w: f32[8, 16], %a: f32[16], %mean: f32[16], %p: f32[16])"
    module = parsed(f"{head} {{ {body} }}", mean=101325)
    pressures = np.random.default_rng(0).normal(101325, 3, (1, 16)).astype("float32")
    functions = module["main"], optimize(module["main"], find_target("generic"))
    expected, actual = (evaluate_dataflow(function, [pressures]) for function in functions)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_batch_norm_with_a_dead_channel_still_folds():
    text = f"{MAIN} {{ {NORM.format(CONV.format('%x'))} }}"
    assert rewritten(text, p=[0, 1, 1, 1], a=1) == "nn.conv2d add"


def test_a_bias_is_not_divided_by_a_vanishing_scale():
    text = f"{MAIN} {{ {PADDED.format('nn.relu(%x * %p + %b)')} }}"
    assert rewritten(text, p=[1, 1e-40, 1, 1], b=0.5) == "multiply add nn.relu nn.conv2d"
