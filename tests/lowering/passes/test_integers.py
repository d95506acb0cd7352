"""Every spelling of quantized arithmetic reaches the `integer.*` layers, bit for bit."""

import numpy as np
import pytest

from cgen import Error
from tests.support.rewrites import operators, optimized, parsed, rewritten

GEOMETRY = 'channels=8, kernel_size=[3, 3], data_layout="NHWC", kernel_layout="HWIO"'
LAYER = "%x: i8[1, 6, 5, 4], %w: i8[3, 3, 4, 8], %b: i32[8]"
FACTORS = np.linspace(1e-4, 3e-4, 8)


@pytest.mark.parametrize("rounding", ["UPWARD", "TONEAREST"])
def test_a_qnn_chain_is_one_layer(rounding):
    text = f"""def @main({LAYER}, %s: f32[8]) {{
        %0 = qnn.conv2d(%x, %w, 7, 0, 1f, 1f, padding=[1, 1], {GEOMETRY}, out_dtype="int32");
        %1 = nn.bias_add(%0, %b, axis=3);
        %2 = qnn.requantize(%1, %s, 5, 0.1f, -9, axis=3, rounding="{rounding}", out_dtype="int8");
        clip(%2, a_min=-9f, a_max=100f) }}"""
    layer = optimized(parsed(text, s=FACTORS))
    assert operators(layer) == "integer.conv2d"
    assert (layer.body.operator.rounding, layer.body.operator.a_max) == (rounding.lower(), 100)


@pytest.mark.parametrize(
    "operands",
    [
        "nn.pad(%x, 83, pad_width=[[0, 0], [1, 2], [1, 1], [0, 0]]), %w",
        'cast(%x, dtype="int16") - 83i16, cast(%w, dtype="int16"), padding=[1, 1]',
    ],
)
def test_an_expanded_chain_is_one_layer(operands):
    text = f"""def @main({LAYER}, %m: i32[8], %l: i32[8], %r: i32[8]) {{
        %0 = nn.conv2d({operands}, {GEOMETRY}, out_dtype="int32") - %b;
        %1 = fixed_point_multiply_per_axis(%0, %m, %l, %r, is_rshift_required=True, axes=[3]);
        cast(clip(-3 + %1, a_min=-128f, a_max=127f), dtype="int8") }}"""
    layer = optimized(parsed(text, m=1500000000, l=0, r=np.arange(8) + 5))
    assert operators(layer) == "integer.conv2d"
    assert layer.body.operator.input_zero_point == 83


def test_a_cast_that_wraps_is_not_a_clamp():
    text = """def @main(%x: i8[2, 8], %w: i8[3, 8]) {
        cast(nn.dense(%x, %w, units=3, out_dtype="int32"), dtype="int8") }"""
    assert rewritten(text) == "integer.dense cast"


def test_an_expanded_sum_is_one_layer():
    text = """def @main(%x: i8[50], %x1: i8[50]) {
        %0 = cast(%x, dtype="int32") - 4;
        %1 = fixed_point_multiply(%0, multiplier=1660533717, shift=0) + -20;
        %2 = fixed_point_multiply(cast(%x1, dtype="int32"), multiplier=1098017566, shift=1) + -20;
        cast(clip(%1 + %2 - -20, a_min=-128f, a_max=127f), dtype="int8") }"""
    assert rewritten(text) == "integer.add"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("add", "integer.add"), ("subtract", "integer.add"), ("mul", "integer.multiply")],
)
def test_binary_operators_take_their_activation(name, expected):
    text = f"""def @main(%x: i8[9, 8], %x1: i8[8]) {{
        nn.relu(qnn.{name}(%x, %x1, 0.1f, 3, 0.07f, -8, 0.4f, 11)) }}"""
    assert rewritten(text) == expected


def test_an_average_needs_no_wide_tensor():
    text = """def @main(%x: i8[1, 6, 6, 4]) {
        %0 = cast(%x, dtype="int32");
        cast(nn.avg_pool2d(%0, pool_size=[3, 3], padding=[1, 1], layout="NHWC"), dtype="int8") }"""
    assert rewritten(text) == "integer.avg_pool2d"


def test_a_float_function_of_one_byte_is_a_table():
    text = """def @main(%x: i8[16, 16]) {
        %0 = reshape(qnn.dequantize(%x, 0.05f, 3, out_dtype="float32"), newshape=[256]);
        %1 = qnn.quantize(%0 * sigmoid(%0), 0.03f, -100, out_dtype="int8");
        qnn.tanh(%1, 0.03f, -100, 0.01f, 0) }"""
    assert rewritten(text) == "integer.lookup reshape"


def test_an_expanded_table_is_one_again():
    text = """def @main(%x: i8[16, 16], %t: i8[256]) {
        take(%t, reinterpret(%x, dtype="uint8"), axis=0, mode="fast") }"""
    assert rewritten(text) == "integer.lookup"


def test_a_factor_out_of_range_is_refused_at_its_place():
    text = """def @main(%x: i8[4]) {
        qnn.requantize(%x, 1e30f, 0, 1f, 0, out_dtype="int8") }"""
    with pytest.raises(Error, match=":2:"):
        optimized(parsed(text))


def test_a_shift_out_of_range_is_refused_at_its_place():
    text = """def @main(%x: u8[1, 4], %w: i8[3, 4], %b: i32[3], %p: i32[3], %s: i32[3]) {
        integer.dense(%x, %w, %b, %p, %s, a_min=-128, a_max=127, out_dtype="int8") }"""
    with pytest.raises(Error, match=r":2:.*a shift must lie"):
        optimized(parsed(text, s=2000))


def test_a_function_of_two_tensors_is_no_table():
    text = """def @main(%x: i8[16], %x1: i8[16]) {
        cast(cast(%x, dtype="float32") * cast(%x1, dtype="float32") * 0.001f, dtype="int8") }"""
    assert "integer.lookup" not in rewritten(text)


def test_only_parts_in_another_scale_are_requantized_to_join():
    text = """def @main(%x: i8[4, 8], %x1: i8[4, 8]) {
        qnn.concatenate((%x, %x1), (0.1f, 0.2f), (3, 5), 0.1f, 3, axis=1) }"""
    assert rewritten(text) == "integer.lookup concatenate"


UNSIGNED = """def @main(%x: u8[1, 16], %w: u8[16, 16]) {{
    %0 = qnn.dense(%x, %w, 120, {0}, 1f, 1f, units=16, out_dtype="int32");
    %1 = qnn.requantize(%0, 0.001f, 0, 1f, 100, out_dtype="uint8");
    %2 = qnn.dense(%1, %w, 100, 128, 1f, 1f, units=16, out_dtype="int32");
    qnn.requantize(%2, 0.001f, 0, 1f, 130, out_dtype="uint8") }}"""


def test_unsigned_layers_run_as_signed_ones():
    expected = "integer.lookup integer.dense integer.dense integer.lookup"
    assert rewritten(UNSIGNED.format(128)) == expected


def test_weights_of_nine_bits_read_their_channels_twice():
    first = optimized(parsed(UNSIGNED.format(140))).body.args[0].args[0]
    assert operators_of(first) == ("integer.dense", "concatenate")
    assert first.args[1].array.dtype == np.int8


def operators_of(call):
    return call.operator.op_name, call.args[0].operator.op_name
