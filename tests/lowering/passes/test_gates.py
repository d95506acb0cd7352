"""Taking the gates of a recurrent cell apart."""

import pytest

from tests.support.rewrites import printed_layers, rewritten

LSTM = """
def @main(%x: f32[2,8], %xh: f32[2,4], %xc: f32[2,4], %w: f32[16,8], %u: f32[16,4], %b: f32[16]) {
  %0 = split(nn.dense(%x, %w, units=16) + %b + nn.dense(%xh, %u, units=16), indices_or_sections=4,
             axis=1);
  %1 = sigmoid(%0.0) * %xc + sigmoid(%0.1) * tanh(%0.2);
  (sigmoid(%0.3) * tanh(%1), %1)
}"""


def test_each_state_is_one_layer_after_the_products():
    rewritten(LSTM)
    text = printed_layers(LSTM)
    assert text.count("layer ") == 4
    assert "nn.dense, add\n" in text


def cut(begin, end):
    return f"strided_slice(%0, begin=[{begin}], end=[{end}], strides=[1], axes=[1])"


@pytest.mark.parametrize(
    ("result", "sums"),
    [
        (f"sigmoid({cut(0, 4)}) * {cut(4, 8)}", 2),
        (f"sigmoid({cut(0, 5)}) * {cut(3, 8)}", 1),
        (f"nn.relu({cut(0, 4)}) * {cut(4, 8)}", 1),
        (f"(sigmoid({cut(0, 4)}), tanh({cut(4, 8)}), %0)", 1),
    ],
)
def test_a_sum_is_cut_only_into_gates_that_share_nothing(result, sums):
    text = f"def @main(%x: f32[1,8], %x2: f32[1,8]) {{ %0 = %x + %x2; {result} }}"
    assert rewritten(text).split().count("add") == sums
