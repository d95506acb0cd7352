"""The one evaluator of constants, the one meter, and the one count of multiply-accumulates."""

import numpy as np
import pytest

from cgen import Error, relay
from cgen._base.meter import Meter
from cgen._ir.ops import tensor
from cgen._ir.relay.evaluation import ConstantEvaluator
from cgen._ir.relay.sizes import multiply_accumulates, products
from cgen.relay.testing import run_infer_type

ONES = relay.const(np.ones(3, "int32"))


def test_each_call_is_paid_for_once():
    paid = []
    evaluator = ConstantEvaluator(lambda call: paid.append(call) is None)
    twos = ONES + ONES
    fours = twos * twos
    assert [evaluator.value(node).tolist() for node in (fours, twos)] == [[4] * 3, [2] * 3]
    assert paid == [twos, fours]


def test_what_depends_on_a_declined_call_has_no_value():
    parts = relay.split(ONES, 3)
    evaluator = ConstantEvaluator(lambda call: call is not parts.astuple())
    joined = relay.concatenate([ONES, parts[0]], 0)
    for node in (parts[1], joined, relay.Tuple([ONES, joined])):
        assert evaluator.value(node) is None
    assert evaluator.value(-ONES).tolist() == [-1] * 3


def test_errors_are_deferred_only_on_request(monkeypatch):
    def refuse(*_):
        raise Error("refused")

    monkeypatch.setattr(tensor.Add, "reference", refuse)
    assert ConstantEvaluator(defers_errors=True).value(ONES + ONES) is None
    with pytest.raises(Error, match="refused"):
        ConstantEvaluator().value(ONES + ONES)


def test_a_meter_declines_for_free_but_refuses_for_good():
    meter = Meter(10, "too much")
    assert [meter.grants(amount) for amount in (6, 5, 3)] == [True, False, True]
    for amount in (2, 0):
        with pytest.raises(Error, match="too much"):
            meter.take(amount)


def typed(builder, *shapes, **attributes):
    return run_infer_type(builder(*(relay.var("x", shape=each) for each in shapes), **attributes))


def test_a_convolution_is_counted_in_the_layout_of_its_result():
    call = typed(relay.nn.conv2d, (1, 2, 7, 6), (3, 2, 3, 3), out_layout="NHWC")
    assert multiply_accumulates(call) == products(call) == 5 * 4 * 54


def test_a_transposed_convolution_is_counted_with_or_without_its_zeros():
    call = typed(relay.nn.conv2d_transpose, (1, 2, 4, 4), (2, 3, 2, 2), strides=2)
    assert multiply_accumulates(call) == 4 * 4 * 24
    assert relay.analysis.get_total_mac_number(call) == products(call) == 8 * 8 * 24
