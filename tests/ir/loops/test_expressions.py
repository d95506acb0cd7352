import numpy as np
import pytest

import cgen as tvm
from cgen import te, tir


def test_folding_wraps_as_the_type_does():
    assert (tir.const(-(1 << 31), "int32") - 1).value == (1 << 31) - 1
    assert (tir.const(200, "uint8") + tir.const(100, "uint8")).value == 44
    assert tir.floordiv(tir.const(-(1 << 31)), -1).value == -(1 << 31)
    assert (tir.const(0.1) + 0.2).value == np.float32(0.1) + np.float32(0.2)


def test_division_of_negative_numbers():
    divisions = (tir.floordiv, tir.floormod, tir.indexdiv, tir.truncdiv, tir.truncmod)
    assert [divide(-7, 2).value for divide in divisions] == [-4, 1, -4, -3, -1]
    assert tir.floormod(7, -2).value == -1


def test_halves_round_away_or_to_even():
    assert [te.round(x).value for x in (0.5, -2.5, 0.49999997)] == [1, -3, 0]
    assert [te.nearbyint(x).value for x in (0.5, -2.5, 3.5)] == [0, -2, 4]


@pytest.mark.parametrize(
    ("left", "right", "common"),
    [
        ("int8", "int32", "int32"),
        ("uint32", "int32", "uint32"),
        ("uint8", "int16", "int16"),
        ("int64", "float16", "float16"),
        ("float32x4", "int32", "float32x4"),
    ],
)
def test_promotion(left, right, common):
    assert (te.var("a", left) + te.var("b", right)).dtype == common


def test_a_python_float_keeps_its_digits_beside_a_float64():
    assert (te.var("x", "float64") * 0.1).b.value == 0.1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda i, x: i << 2.0, "<< needs integers"),
        (lambda i, x: x >> 1, ">> needs integers"),
        (lambda i, x: x & 1.5, "& needs integers"),
        (lambda i, x: i | x, "needs integers"),
        (lambda i, x: x ^ x, "needs integers"),
        (lambda i, x: ~x, "needs integers"),
        (lambda i, x: i / 2, "ambiguous"),
        (lambda i, x: i // 0, "divided by zero"),
        (lambda i, x: tir.Add(i, x), "mismatched types"),
        (lambda i, x: i < 3 and x, "no truth value"),
        (lambda i, x: te.if_then_else(i, x, x), "must be bool"),
        (lambda i, x: te.exp(i), "needs a float"),
        (lambda i, x: i.astype("int7"), "unknown data type"),
        (lambda i, x: te.placeholder((2, 2))[i, x], "must be an integer"),
        (lambda i, x: te.placeholder((2, 2))[i, i, i], "2 axes"),
        (lambda i, x: te.compute((2,), lambda j: te.placeholder((2, 2))[j] + 1), "2 axes"),
        (lambda i, x: te.compute((2, 2), lambda j: x), "takes 1 indices"),
        (lambda i, x: tir.call_extern("int32", "f(); g"), "not the name of a C function"),
    ],
)
def test_a_wrong_expression_is_refused_when_it_is_built(build, message):
    with pytest.raises(tvm.TVMError, match=message):
        build(te.var("i"), te.var("x", "float32"))


def test_a_reduction_over_mixed_types_is_refused():
    data, k = te.placeholder((4,), "int8"), te.reduce_axis((0, 4))
    widening = te.comm_reducer(lambda x, y: x + y.astype("int32"), lambda t: tir.const(0, t))
    with pytest.raises(tvm.Error, match="its combiner is int32"):
        widening(data[k], axis=k)
    with pytest.raises(tvm.Error, match="its identity is float32"):
        te.comm_reducer(lambda x, y: x + y, lambda _: tir.const(0.0))(data[k], axis=k)
    with pytest.raises(tvm.Error, match="its init is float32"):
        te.sum(data[k], axis=k, init=1.5)


def test_printing():
    i, x = te.var("i"), te.var("x", "float32")
    assert str((i + 1) * 2 - (i - 3) // 4) == "(i + 1) * 2 - (i - 3) // 4"
    assert str(te.all(i < 3, te.any(x > 0.1, i == 2))) == "i < 3 and (x > 0.1 or i == 2)"
    data = te.placeholder((4,), name="A")
    twice = te.compute((4,), lambda i: data[i] * 2, name="B")
    assert str(te.create_prim_func([data, twice])).splitlines() == [
        "def main(A: float32[4], B: float32[4]):",
        "    for i in range(4):",
        "        B[i] = A[i] * 2.0",
    ]


def test_printing_a_deeply_shared_expression_stays_short():
    x = te.var("x")
    for _ in range(200):
        x = x * x + 1
    assert len(str(x)) < 20_000
