"""Replacing a block of a tensor."""

import pytest

from tests.support.rewrites import parsed
from tests.support.running import check_model


@pytest.mark.parametrize("begin", [(1, 2, 0), (-3, 9, 1)])
def test_a_block_at_a_known_place_is_all_that_is_copied(begin):
    text = """def @main(%x: f32[3,5,4], %x2: f32[2,2,3], %begin: i32[3]) {
        tflite.dynamic_update_slice(%x, %x2, %begin) }"""
    compiled, _ = check_model(parsed(text, begin=begin))
    assert [layer.kernel for layer in compiled._artifact.layers] == ["generic block update"]
