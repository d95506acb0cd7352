"""The references of nn.*, image.* and qnn.* on values small enough to work out by hand."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cgen._base.errors import Error
from cgen._ir.ops import image, nn, qnn
from cgen._ir.ops.qnn.arithmetic import multiplier_and_shift, scaled
from cgen._ir.ops.tensor.elementwise import type_of


def row(*values, dtype="float32"):
    """Values as one channel of one sample."""
    return np.array([[values]], dtype)


def quantization(scale, zero_point):
    return np.array(scale, np.float32), np.array(zero_point, np.int32)


def test_convolution_does_not_flip_its_filter():
    result = nn.Conv1D(padding=(1, 0)).reference(row(1, 2, 3), row(1, 10))
    assert_array_equal(result, row(10, 21, 32))


def test_transposed_convolution_is_the_adjoint_of_convolution():
    rng = np.random.default_rng(0)
    motion = {"strides": (2, 3), "padding": (1, 0, 1, 2), "dilation": (2, 1), "groups": 2}
    x, weight = rng.normal(size=(1, 4, 7, 7)), rng.normal(size=(6, 2, 2, 3))
    forward = nn.Conv2D(**motion).reference(x, weight)
    y = rng.normal(size=forward.shape)
    backward = nn.Conv2DTranspose(**motion).reference(y, weight)
    assert_allclose(np.vdot(forward, y), np.vdot(x, backward))


def test_integer_products_stay_exact_past_float64():
    big = np.array([[(1 << 40) + 1, 1]], np.int64)
    result = nn.Dense(units=None).reference(big, np.array([[(1 << 20) + 1, 1]], np.int64))
    assert result.item() == ((1 << 40) + 1) * ((1 << 20) + 1) + 1


def test_integer_average_truncates_towards_zero():
    pool = nn.AvgPool1D(pool_size=(2,), strides=(2,))
    assert_array_equal(pool.reference(row(-3, 0, 3, 0, dtype="int32")), row(-1, 1))


def test_average_counts_declared_padding_but_not_the_overhang():
    pool = nn.AvgPool1D(
        pool_size=(3,), strides=(2,), padding=(1, 0), ceil_mode=True, count_include_pad=True
    )
    assert_allclose(pool.reference(row(3, 6, 9)), row(3, 7.5))


def test_adaptive_regions_overlap():
    assert_allclose(nn.AdaptiveAvgPool1D(output_size=(2,)).reference(row(1, 2, 6)), row(1.5, 4))


def test_every_maximum_pool_starts_from_the_lowest_finite_number():
    data, lowest = row(-np.inf, -np.inf), row(np.finfo(np.float32).min)
    assert_array_equal(nn.MaxPool1D(pool_size=(2,)).reference(data), lowest)
    assert_array_equal(nn.AdaptiveMaxPool1D(output_size=(1,)).reference(data), lowest)


@pytest.mark.parametrize(("mode", "first_row"), [("DCR", (0, 2)), ("CRD", (0, 1)), ("CDR", (0, 1))])
def test_depth_to_space_orders_channels_by_its_mode(mode, first_row):
    spread = nn.DepthToSpace(block_size=2, mode=mode)
    data = np.arange(8).reshape(1, 8, 1, 1)
    assert spread.infer(type_of(data)).shape == (1, 2, 2, 2)
    assert_array_equal(spread.reference(data)[0, 0, 0], first_row)


def test_linear_resize_repeats_the_edge():
    assert_allclose(image.Resize1D(size=(4,)).reference(row(0, 4)), row(0, 1, 3, 4))


@pytest.mark.parametrize(
    ("padding_mode", "expected"),
    [("zeros", (15, 15, 0)), ("border", (15, 30, 30)), ("reflection", (15, 25, 10))],
)
def test_grid_sample_beyond_the_edge(padding_mode, expected):
    grid = np.array([[[[-0.5, 1.5, 3]], [[0, 0, 0]]]], np.float32)
    result = image.GridSample(padding_mode=padding_mode).reference(row(10, 20, 30)[None], grid)
    assert_allclose(result.ravel(), expected)


def test_deformable_convolution_without_offsets_is_convolution():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(2, 4, 5, 5)), rng.normal(size=(6, 2, 2, 3))
    motion = {"padding": (1, 1), "groups": 2}
    result = nn.DeformableConv2D(**motion).reference(x, np.zeros((2, 12, 6, 5)), weight)
    assert_allclose(result, nn.Conv2D(**motion).reference(x, weight))


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (0.0, (0, 0)),
        (0.75, (3 << 29, 0)),
        (1.0, (1 << 30, 1)),
        (-0.75, (-3 << 29, 0)),
        (1 - 2**-40, (1 << 30, 1)),
        (2**-32, (1 << 30, -31)),
        (2**-33, (0, 0)),
    ],
)
def test_multiplier_and_shift(factor, expected):
    assert multiplier_and_shift(factor) == expected


def test_fixed_point_product_rounds_once():
    rng = np.random.default_rng(0)
    values, factors = rng.integers(-(1 << 24), 1 << 24, 200), 2 ** rng.uniform(-30, 6, 200)
    for value, factor, result in zip(values.tolist(), factors, scaled(values, factors)):
        multiplier, shift = multiplier_and_shift(factor)
        assert result == floor(Fraction(value * multiplier, 1 << 31 - shift) + Fraction(1, 2))


@pytest.mark.parametrize(
    ("rounding", "expected"), [("UPWARD", (-1, 0, 1, 2, 127)), ("TONEAREST", (-2, -1, 1, 2, 127))]
)
def test_requantize_on_halves(rounding, expected):
    operator = qnn.QnnRequantize(rounding=rounding, out_dtype="int8")
    data = np.array([-3, -1, 1, 3, 1000], np.int32)
    assert_array_equal(operator.reference(data, *quantization(1, 0), *quantization(2, 0)), expected)


@pytest.mark.parametrize(("scale", "output_scale"), [(1, 0), (-1, 1), (np.nan, 1), (1e20, 1e-20)])
def test_scales_without_a_fixed_point_factor_are_refused(scale, output_scale):
    arguments = np.ones(2, np.int8), *quantization(scale, 0), *quantization(output_scale, 0)
    with pytest.raises(Error, match="scale"):
        qnn.QnnRequantize(out_dtype="int8").reference(*arguments)


def test_quantize_rounds_halves_away_from_zero_and_saturates():
    data = np.array([-2.5, 2.5, 0.49999997, 1e30, -np.inf], np.float32)
    result = qnn.QnnQuantize(out_dtype="int8").reference(data, *quantization(1, 1))
    assert_array_equal(result, (-2, 4, 1, 127, -128))


@pytest.mark.parametrize("function", [qnn.QnnSqrt(), qnn.QnnRsqrt(), qnn.QnnLog()])
def test_a_quantized_function_gives_the_highest_value_where_it_has_none(function):
    below_zero = np.array([-128, 2], np.int8)
    result = function.reference(below_zero, *quantization(0.1, 3), *quantization(0.1, 0))
    assert_array_equal(result, (127, 127))


def test_quantized_padding_adds_nothing():
    ones, (scale, zero) = np.ones((1, 1, 1, 1), np.int8), quantization(1, -2)
    convolve = qnn.QnnConv2D(padding=(0, 1), out_dtype="int32")
    assert_array_equal(convolve.reference(ones, ones, zero, zero, scale, scale).ravel(), (0, 9, 0))


@pytest.mark.parametrize(
    ("zero_points", "expected"), [([1, 2], (-1, -1, -2, -2)), ([1, 2, 3, 4], (-1, -2, -3, -4))]
)
def test_a_depthwise_weight_has_zero_points_by_input_or_by_output_channel(zero_points, expected):
    data, weight = np.ones((1, 2, 1, 1), np.int8), np.zeros((2, 2, 1, 1), np.int8)
    (scale, zero), weight_zero = quantization(1, 0), np.array(zero_points, np.int32)
    convolve = qnn.QnnConv2D(groups=2, channels=4, out_dtype="int32")
    result = convolve.reference(data, weight, zero, weight_zero, scale, scale)
    assert_array_equal(result.ravel(), expected)


def test_padding_far_larger_than_any_tensor_is_refused():
    pool = nn.MaxPool2D(pool_size=(1, 1), strides=(1 << 20,) * 2, padding=(1 << 20,))
    with pytest.raises(Error, match="with its padding"):
        pool.reference(row(1)[None])
