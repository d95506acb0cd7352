"""The integer.* and tflite.* operators: references against exact arithmetic, and compiled C
against the references."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cgen._base.errors import Error
from cgen._ir.ops import integer, nn
from cgen._ir.ops.integer.arithmetic import ROUNDINGS, rescale, split_factor
from cgen._ir.ops.tflite import fixed_point, resize, sigmoid, slices
from cgen._ir.relay.types import TensorType
from tests.support.operators import assert_compute_matches_reference

INT8 = {"a_min": -128, "a_max": 127, "out_dtype": "int8"}
INT32 = {"a_min": -(2**31), "a_max": 2**31 - 1, "out_dtype": "int32"}


def values(rng, shape, dtype):
    """Random values, with the type's extremes among them."""
    limits = np.iinfo(dtype)
    drawn = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    extremes = rng.choice(np.array([limits.min, limits.max, 0], dtype), shape)
    return np.where(rng.random(shape) < 0.1, extremes, drawn)


def up(value):
    return math.floor(value + Fraction(1, 2))


def away(value):
    return up(value) if value >= 0 else -up(-value)


def exactly(value, multiplier, shift, rounding):
    power = Fraction(2) ** shift
    if rounding == "double":
        return away(up(value * max(power, 1) * Fraction(multiplier, 2**31)) * min(power, 1))
    if rounding == "wide":
        multiplier = min(up(Fraction(multiplier, 2**16)), 32767) << 16
    return (away if rounding == "tonearest" else up)(value * Fraction(multiplier, 2**31) * power)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_roundings_follow_their_definitions(rounding):
    numbers = [*range(-40, 40), -(2**27), 2**27 - 1, 12345678]
    for multiplier in (0, 2**30, 3 << 29, 1234567891, 2**31 - 1):
        for shift in (-31, -9, -2, -1, 0, 1, 3):
            expected = [exactly(number, multiplier, shift, rounding) for number in numbers]
            assert_array_equal(rescale(np.array(numbers), multiplier, shift, rounding), expected)


def test_split_factor():
    assert split_factor(0.75) == (3 << 29, 0)
    assert split_factor(1 - 2**-40) == split_factor(1.0) == (2**30, 1)
    assert split_factor(2.0**-33) == split_factor(0.0) == (0, 0)


@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions_sum_what_the_plain_ones_do(transposed):
    rng = np.random.default_rng(0)
    data, weight = values(rng, (2, 6, 7, 4), "int8"), values(rng, (6, 2, 3, 2), "int8")
    motion = {"strides": (2, 3), "padding": (1, 0, 0, 2), "dilation": (2, 1), "groups": 2}
    centered = (data.astype(np.int32) - 5).transpose(0, 3, 1, 2)
    if transposed:
        by_input = weight.reshape(2, 3, 2, 3, 2).transpose(0, 4, 1, 2, 3).reshape(4, 3, 2, 3)
        plain = nn.Conv2DTranspose(**motion).reference(centered, by_input.astype(np.int32))
    else:
        by_output = weight.transpose(0, 3, 1, 2).astype(np.int32)
        plain = nn.Conv2D(**motion).reference(centered, by_output)
    definition = integer.IntegerConv2DTranspose if transposed else integer.IntegerConv2D
    bias, one = np.arange(6, dtype=np.int32), np.ones(6, np.int32)
    layer = definition(input_zero_point=5, **motion, **INT32)
    result = layer.reference(data, weight, bias, one << 30, one)
    assert_array_equal(result, plain.transpose(0, 2, 3, 1) + bias)


@pytest.mark.parametrize(("division", "expected"), [("nearest", [-2, 1]), ("truncate", [-1, 0])])
def test_average_counts_only_taps_inside_the_image(division, expected):
    pool = integer.IntegerAvgPool2D(
        pool_size=(1, 3), strides=(1, 2), padding=(0, 1, 0, 1), division=division, a_min=-9, a_max=9
    )
    row = np.array([-1, -2, 3], np.int8).reshape(1, 1, 3, 1)
    assert_array_equal(pool.reference(row).ravel(), expected)


def test_softmax_and_sigmoids_are_near_the_real_functions():
    logits = values(np.random.default_rng(0), (5, 30), "int8")
    multiplier, shift = split_factor(0.05 * 2**26)
    softmax = integer.IntegerSoftmax(multiplier=multiplier, shift=shift, out_dtype="int16")
    real = np.exp(0.05 * logits) / np.exp(0.05 * logits).sum(axis=1, keepdims=True)
    assert_allclose(softmax.reference(logits), real * 65536 - 32768, atol=0.6)
    every, factor = np.arange(-32768, 32768).astype(np.int16), {"multiplier": 3, "right_shift": 0}
    assert_allclose(
        sigmoid.TfliteTanh(**factor).reference(every), np.tanh(every / 4096) * 32768, atol=2
    )
    logistic = 32768 / (1 + np.exp(every / -4096))
    assert_allclose(sigmoid.TfliteLogistic(**factor).reference(every), logistic, atol=2)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"rounding": "down"}, "rounding must be"),
        ({"a_max": 128}, "a_max must lie within int8"),
        ({"a_min": 5, "a_max": 4}, "is above a_max"),
        ({"shift": -32}, "a shift must lie"),
        ({"multiplier": -1}, "a multiplier must lie"),
        ({"input_zero_point": 200}, "zero point must lie within int8"),
        ({"out_dtype": "float32"}, "out_dtype must be"),
    ],
)
def test_wrong_attributes_are_refused(attributes, message):
    with pytest.raises(Error, match=message):
        integer.IntegerRequantize(**INT8 | attributes).infer(TensorType((1,), "int8"))


def rounded_layers(rng, rounding):
    """Pairs of an operator and its arguments."""
    dtype = "int16" if rounding == "wide" else "uint8"
    output = {"output_zero_point": -3, "rounding": rounding, **INT32}
    factor = {"multiplier": 1234567891, "shift": -3, **output}

    def filters(*shape):
        bias = values(rng, shape[0], "int16").astype("int64" if rounding == "wide" else "int32")
        factors = rng.integers(2**30, 2**31, shape[0]), rng.integers(-12, 2, shape[0])
        return values(rng, shape, "int8"), bias, *(f.astype(np.int32) for f in factors)

    image, weighted = values(rng, (2, 5, 6, 4), dtype), {"input_zero_point": 7, **output}
    geometries = {"double": [((1, 1), 1), ((1, 2), 4)], "wide": [((2, 1), 2)]}
    for dilation, groups in geometries.get(rounding, ()):
        motion = {
            "strides": (2, 3),
            "padding": (1, 0, 2, 1),
            "dilation": dilation,
            "groups": groups,
        }
        arguments = [image, *filters(8, 3, 2, 4 // groups)]
        yield integer.IntegerConv2D(**motion, **weighted), arguments
        yield integer.IntegerConv2DTranspose(output_padding=(1, 3), **motion, **weighted), arguments
    yield integer.IntegerDense(**weighted), [values(rng, (2, 2, 600), dtype), *filters(5, 600)]
    pair = {"input_zero_points": (7, -9), **factor}
    matrices = [values(rng, (2, 3, 9), dtype), values(rng, (1, 4, 9), "int16")]
    yield integer.IntegerBatchMatmul(**pair), matrices
    operands = [image, values(rng, (6, 1), "int8")]
    scaled = {"left_shift": 12, "input_multipliers": (2**30, 1876543210), "input_shifts": (1, -2)}
    yield integer.IntegerAdd(subtract=True, **scaled, **pair), operands
    yield integer.IntegerMultiply(**pair), operands
    for keepdims in (False, True):
        yield integer.IntegerSum(axis=(-1, 1), keepdims=keepdims, **weighted | factor), [image]
    wide = values(rng, 200, "int32") >> rng.integers(0, 31, 200, np.int32)
    for multiplier in (2**30, 2**31 - 1):
        for shift in (-31, -1, 0, 1, 5):
            yield integer.IntegerRequantize(multiplier=multiplier, shift=shift, **output), [wide]


def other_layers(rng):
    image, words = values(rng, (2, 5, 6, 3), "int8"), values(rng, 300, "int32")
    yield integer.IntegerLookup(), [image, values(rng, 256, "int16")]
    for division, padding in (("nearest", (1, 0, 2, 1)), ("truncate", (0, 0, 0, 0))):
        window = {"pool_size": (3, 2), "strides": (2, 1), "padding": padding}
        yield integer.IntegerAvgPool2D(division=division, a_min=-50, a_max=90, **window), [image]
    for shift, shape, dtype in ((20, (3, 9), "int8"), (26, (40,), "int16"), (1, (5000,), "uint8")):
        softmax = integer.IntegerSoftmax(multiplier=1500000000, shift=shift, out_dtype=dtype)
        yield softmax, [values(rng, shape, "int8")]
    for definition in (sigmoid.TfliteLogistic, sigmoid.TfliteTanh):
        yield definition(multiplier=21000, right_shift=12), [values(rng, 500, "int16")]
    long_sum = integer.IntegerSum(axis=(0,), input_zero_point=32767, **INT32)
    yield long_sum, [np.full(70000, 32760, np.int16)]
    shifts = rng.integers(-40, 40, 300, np.int32)
    yield fixed_point.TfliteRescale(), [words, values(rng, (2, 1), "int32"), shifts]
    yield fixed_point.LeadingZeros(), [words >> (shifts & 31)]
    yield fixed_point.Reciprocal(), [words]
    for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        yield resize.ResizeBilinear(size=(8, 4), **mode), [image]
    for begin in (np.array([1, 2, 0, 1], np.int32), np.array([-4, 2**40, 3, 9])):
        yield slices.DynamicSlice(size=(1, 2, 6, 2)), [image, begin]
        yield slices.DynamicUpdateSlice(), [image, values(rng, (1, 2, 6, 2), "int8"), begin]


@pytest.mark.parametrize("group", [*ROUNDINGS, "others"])
def test_compiled_code_equals_the_reference(group):
    rng = np.random.default_rng(0)
    layers = other_layers(rng) if group == "others" else rounded_layers(rng, group)
    assert_compute_matches_reference([(layer, *arguments) for layer, arguments in layers])
