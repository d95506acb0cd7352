"""Each output reads the pixels that the source framework reads, and no others."""

from itertools import product

import numpy as np
import pytest

from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from tests.support import tflite_builder as tflite
from tests.support.numerics import assert_computes
from tests.support.onnx_builder import Builder, assert_matches_oracle
from tests.support.oracles import run_tflite_micro

TRANSFORMS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
MODES = [{"nearest_mode": each} for each in ROUNDINGS] + [{"mode": "linear"}, {"mode": "cubic"}]
SIZES = [(20, 6), (14, 3), (6, 20), (2, 7), (26, 22), (10, 1), (1, 3), (28, 12), (18, 33), (7, 21)]


def spoiled(builder, *shape):
    """An input with one NaN and one infinity."""
    array = builder.random(*shape)
    array.flat[[array.size // 3, array.size - 2]] = np.nan, np.inf
    return builder.given(array)


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_what_is_not_finite_stays_in_its_window_of_a_transposed_convolution(target):
    b = Builder()
    x, outputs = spoiled(b, 2, 2, 4, 5), []
    for kernel, strides, pads in [
        ((3, 3), (2, 2), (1, 1, 0, 0)),
        ((5, 4), (3, 2), (4, 0, 1, 2)),
        ((1, 2), (2, 3), (0, 0, 0, 0)),
        ((2, 3), (1, 2), (0, 2, 0, 2)),
    ]:
        weights = b.random(2, 3, *kernel)
        outputs.append(b.ConvTranspose(x, weights, b.random(3), strides=strides, pads=pads))
    assert_computes(b, outputs, target=target)


def test_what_is_not_finite_stays_in_its_pixel_of_col2im():
    b = Builder()
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    assert_computes(b, [b.Col2Im(spoiled(b, 1, 12, 12), [5, 5], [3, 2], **window)])


def test_a_nan_stays_within_the_filter_of_an_antialiased_resize():
    b, image = Builder(), np.ones((1, 1, 1, 20), np.float32)
    image[..., 9] = np.nan
    x = b.given(image)
    assert_computes(b, [b.Resize(x, None, None, [1, 1, 1, 9], mode="linear", antialias=1)])


@pytest.mark.parametrize(("transform", "mode"), list(product(TRANSFORMS, MODES)), ids=str)
def test_an_onnx_resize_reads_where_onnx_runtime_does(transform, mode):
    b, outputs = Builder(), []
    attributes = {"coordinate_transformation_mode": transform, **mode}
    roi = [0, 0, 0, 0.1, 1, 1, 1, 0.9] if "crop" in transform else None
    for old, new in SIZES:
        x = b.input(1, 1, 1, old)
        outputs.append(b.Resize(x, roi, None, [1, 1, 1, new], **attributes))
        if not roi and int((new + 0.4) / old * old) != old:
            outputs.append(b.Resize(x, roi, [1, 1, 1, (new + 0.4) / old], **attributes))
    assert_matches_oracle(b.model(outputs), b.sample, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("flags", [{}, {"AlignCorners": True}, {"HalfPixelCenters": True}], ids=str)
@pytest.mark.parametrize("kind", ["RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"])
def test_a_tflite_resize_reads_where_tflite_micro_does(kind, flags, dtype):
    rng, table = np.random.default_rng(0), tflite.options(kind.title().replace("_", ""), **flags)
    for old, new in SIZES:
        data = tflite.Tensor((1, old, new, 1), dtype, scale=1.0 if dtype == "int8" else None)
        operands, result = [data, tflite.constant([new, old])], data.like(shape=(1, new, old, 1))
        model = tflite.single(kind, operands, result, table).to_bytes()
        samples = [[rng.integers(-128, 128, data.shape).astype(dtype)]]
        actual = run_model(import_tflite(model), samples)
        np.testing.assert_allclose(actual, run_tflite_micro(model, samples), atol=1e-3)
