"""Long float32 sums do not drift, and float16 ones do not overflow on the way."""

import numpy as np
import pytest

from cgen._lowering.passes.dataflow import evaluate_dataflow
from cgen.relay import transform
from tests.support.numerics import assert_computes
from tests.support.onnx_builder import Builder
from tests.support.rewrites import parsed
from tests.support.running import check_model

VALUE = float(np.float32(200.7))


def test_long_reductions_do_not_drift():
    b, count = Builder(), 499 * 601
    image = b.given(np.full((1, 1, 499, 601), VALUE, np.float32))
    row = b.Reshape(image, [1, count])
    cases = {
        b.GlobalAveragePool(image): VALUE,
        b.AveragePool(image, kernel_shape=[499, 600]): VALUE,
        b.ReduceMean(row, [1]): VALUE,
        b.ReduceSum(image): VALUE * count,
        b.ReduceL2(row): VALUE * count**0.5,
        b.MatMul(row, np.ones((count, 1))): VALUE * count,
        b.MatMul(row, b.Transpose(row)): VALUE**2 * count,
        b.Conv(image, np.ones((1, 1, 499, 600))): VALUE * 499 * 600,
        b.CumSum(row, 1): VALUE * np.arange(1, count + 1)[None],
        b.CumSum(row, 1, exclusive=1): VALUE * np.arange(count)[None],
    }
    assert_computes(b, list(cases), cases.values(), rtol=3e-5)


def test_a_long_softmax_does_not_drift():
    b, scores = Builder(), np.full(300_000, -0.1, np.float32)
    scores[0] = 0
    powers = np.exp(scores.astype(float))
    assert_computes(b, [b.Softmax(b.given(scores))], [powers / powers.sum()], rtol=3e-5, atol=0)


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_blocks_take_each_term_once(target):
    b = Builder()
    x = b.given(b.rng.integers(-9, 10, (1, 3, 67, 71)).astype(np.float32))
    outputs = [
        b.ReduceSum(x),
        b.ReduceSum(b.Reshape(x, [67 * 71, 3])),
        b.ReduceSum(b.Reshape(x, [3, -1]), [1]),
        b.GlobalAveragePool(x),
        b.AveragePool(x, kernel_shape=[66, 70], pads=[1, 2, 1, 0]),
    ]
    assert_computes(b, outputs, target=target, rtol=1e-6, atol=1e-7)


def test_float16_steps_do_not_overflow():
    b = Builder()
    data = np.array([[[300, -400, 500, -600]]], np.float16)
    large = np.array([[40_000, 40_000, -40_000, -30_000]], np.float16)
    x, y, one = b.given(data), b.given(large), np.ones(1, np.float16)
    wide = data.astype(float)
    length, standard = np.linalg.norm(wide), (wide - wide.mean()) / wide.std()
    cases = {
        b.ReduceL2(x): length,
        b.ReduceLogSum(b.Abs(y)): np.log(150_000),
        b.GlobalLpPool(x): length,
        b.LpPool(x, kernel_shape=[4]): length,
        b.LpNormalization(x): wide / length,
        b.InstanceNormalization(x, one, 0 * one): standard,
        b.MeanVarianceNormalization(x, axes=[2]): standard,
        b.LayerNormalization(x, one.repeat(4)): standard,
        b.BatchNormalization(x, 200 * one, 0 * one, 400 * one, 100 * one): (wide - 400) * 20,
        b.Mean(y, y): large,
        b.CumSum(y, 1): [[40_000, np.inf, 40_000, 10_000]],
        b.Gemm(y, large, transB=1, alpha=1e-6): 5700,
        b.Conv(x, np.full((1, 1, 4), -400, np.float16), -40_000 * one): 40_000,
    }
    assert_computes(b, list(cases), cases.values(), rtol=2e-3)


def test_a_float16_batch_norm_has_room_for_its_factor():
    text = """def @main(%x: f16[1, 2], %gamma: f16[2], %zero: f16[2], %variance: f16[2]) {
        nn.batch_norm(%x, %gamma, %zero, %zero, %variance).0 }"""
    module = parsed(text, gamma=1000, zero=0, variance=1e-4)
    check_model(module, samples=[[np.array([[0, 0.01]], np.float16)]])


@pytest.mark.parametrize(
    "norm", ["nn.l2_normalize(%x, eps=1f, axis=[1])", "nn.layer_norm(%x, %p, %p)"]
)
def test_spelling_out_a_float16_norm_keeps_its_result(norm):
    module = parsed(f"def @main(%x: f16[1, 2], %p: f16[2]) {{ {norm} }}")
    spelled = transform.InferType()(transform.SimplifyInference()(module))
    x = [np.array([[300, -400]], np.float16)]
    np.testing.assert_allclose(*(evaluate_dataflow(m["main"], x) for m in (spelled, module)), 2e-3)
