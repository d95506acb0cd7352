"""The cheap formulas for int8 addition, against the interpreter on every pair of values."""

import numpy as np
import pytest

from cgen._backend.kernels.elementwise import add_tables, linear_add
from cgen._lowering.layers.framings import framings
from cgen._lowering.passes.dataflow import evaluate_dataflow
from tests.support.kernels import layer_of
from tests.support.layers import add

SHAPE = (1, 1, 256, 256)


def form_of(call):
    return next(framings(layer_of(call))).form


@pytest.mark.parametrize("seed", range(8))
def test_one_rounding_gives_the_result_of_three(seed):
    call = add(np.random.default_rng(seed), SHAPE, relu=seed % 2 == 1, subtract=seed % 3 == 0)
    form = form_of(call)
    a, b = (values.reshape(SHAPE) for values in np.mgrid[-128:128, -128:128])
    (expected,) = evaluate_dataflow(layer_of(call).function, [a.astype("int8"), b.astype("int8")])
    line = linear_add(form)
    sums = (a * line.first + b * line.second + line.offset).astype("int32")
    actual = np.clip(sums >> line.shift, form.output.low, form.output.high)
    np.testing.assert_array_equal(actual, expected)


def test_no_line_is_offered_where_each_operand_is_rounded_to_a_whole_step():
    call = add(np.random.default_rng(0), SHAPE, left_shift=0, multiplier=1 << 30, shift=1)
    assert add_tables(form_of(call)) is not None
    assert linear_add(form_of(call)) is None


def test_wider_operands_have_no_tables():
    assert add_tables(form_of(add(np.random.default_rng(0), SHAPE, dtype="int16"))) is None
