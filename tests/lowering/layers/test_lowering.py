"""Layers that look like what a kernel or a view does, but are not; and the limit on constants."""

import numpy as np
import pytest

import cgen
from cgen._base import limits
from cgen._base.cores.core import find_target
from cgen._lowering.layers.lowering import lower
from tests.support.rewrites import parsed
from tests.support.running import check_model


def test_the_zeros_that_fill_a_block_are_no_view_of_the_input():
    text = """def @main(%x: f32[1, 3, 1, 1]) {
        %0 = layout_transform(sort(%x), src_layout="NCHW", dst_layout="NCHW4c");
        sort(strided_slice(%0, begin=[3], end=[4], strides=[1], axes=[4])) }"""
    check_model(parsed(text))


def test_an_addend_that_wraps_the_sum_is_no_zero_point_for_a_kernel():
    text = """def @main(%x: i8[3, 40], %x1: i8[3, 40]) {
        %0 = cast(%x, dtype="int32") + cast(%x1, dtype="int32") + 2147483600;
        cast(clip(%0, a_min=-100f, a_max=100f), dtype="int8") }"""
    check_model(parsed(text), "cortex-m4")


def test_a_pool_of_minus_infinity_is_finite():
    text = 'def @main(%x: f32[1, 4, 4, 2]) { nn.max_pool2d(%x, pool_size=[2, 2], layout="NHWC") }'
    check_model(parsed(text), samples=[[np.full((1, 4, 4, 2), -np.inf, "float32")]])


@pytest.mark.parametrize(
    "step",
    [
        "nn.dense(%y, %w, units=32) * %k",
        "%y + %w * %k",
        "if (sum(%y) > 0f) { %y + %w * %k } else { %y }",
    ],
)
def test_constants_that_grow_out_of_shared_ones_are_refused_at_their_place(step, monkeypatch):
    monkeypatch.setattr(limits, "CONSTANT_BYTES", 14_000)

    def model(count):
        calls = "".join(f"let %x = %step(%x, {k + 2}f); " for k in range(count))
        return parsed(f"""def @main(%x: f32[32, 32], %w: f32[32, 32]) {{
            let %step = fn (%y: f32[32, 32], %k: float32) {{ tanh({step}) }};
            {calls} %x }}""")

    cgen.compile(model(3))
    with pytest.raises(cgen.Error, match=r":2:.*constants are above the limit"):
        cgen.compile(model(4))


def test_shared_weights_are_stored_once_but_their_uses_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "CONSTANT_BYTES", 14_000)
    monkeypatch.setattr(limits, "WEIGHT_USE_BYTES", 35_000)

    def model(count):
        layers = "let %x = tanh(nn.dense(%x, %w, units=32)); " * count
        return parsed(f"def @main(%x: f32[1, 32], %w: f32[32, 32]) {{ {layers} %x }}")

    cgen.compile(model(8))
    with pytest.raises(cgen.Error, match="once for each layer that uses them"):
        cgen.compile(model(9))


@pytest.mark.parametrize(("axis", "count"), [(1, 1), (0, 5)])
def test_a_normalization_along_the_last_axis_is_one_layer(axis, count):
    module = parsed(f"""def @main(%x: f32[6, 8], %gain: f32[8]) {{
        %0 = %x - mean(%x, axis=[{axis}], keepdims=True);
        %1 = sum(%0 * %0, axis=[{axis}], keepdims=True);
        %0 * rsqrt(%1 + 0.1f) * %gain }}""")
    assert len(lower(module, find_target("generic")).body) == count
