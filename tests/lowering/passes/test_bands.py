"""Dense layers with banded weights."""

import numpy as np
import pytest

from tests.support.rewrites import parsed, rewritten
from tests.support.running import check_model

LAYER = """
def @main(%x: f32[3,120], %w: f32[30,120], %b: f32[30]) {
  nn.relu(nn.dense(%x, %w, units=30) * 0.5f + %b)
}"""


def banded(width):
    distances = np.arange(120) - 4 * np.arange(30)[:, None]
    return np.where((distances >= 0) & (distances < width), 1 + distances / 7, 0)


def test_narrow_bands_skip_their_zeros():
    assert rewritten(LAYER, w=banded(8)) == "signal.filter_bank add nn.relu"


@pytest.mark.parametrize(
    ("data", "weights", "product"),
    [
        ("5,120", "30,120", "nn.dense(%w, %x, units=None)"),
        ("2,5,120", "1,30,120", "nn.batch_matmul(%w, %x, transpose_b=True)"),
        ("2,5,120", "1,30,120", "nn.batch_matmul(%x, %w, transpose_b=True)"),
    ],
)
def test_the_matrix_may_stand_on_either_side(data, weights, product):
    text = f"def @main(%x: f32[{data}], %w: f32[{weights}]) {{ {product} }}"
    assert "signal.filter_bank" in rewritten(text, w=banded(8))


def test_wide_bands_and_scattered_zeros_stay_dense():
    for weights in (banded(40), np.broadcast_to(np.arange(120) % 17 == 0, (30, 120))):
        assert rewritten(LAYER, w=weights).startswith("nn.dense")


def test_what_is_not_finite_spreads_as_before():
    data = np.ones((3, 120), np.float32)
    data[0, 5], data[1, 119] = np.inf, np.nan
    module = parsed(LAYER.replace("nn.relu", "negative"), w=banded(8))
    ((result,),) = check_model(module, samples=[[data]])[1].outputs
    assert np.isnan(result).sum(axis=1).tolist() == [28, 30, 0]
