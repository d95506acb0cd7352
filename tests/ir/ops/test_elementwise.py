import numpy as np
import pytest

from cgen._base.dtypes import DTYPES, FLOATS, INTEGERS
from cgen._ir.ops import tensor as ops
from cgen._ir.ops.tensor.elementwise import BinaryOperator, UnaryOperator
from cgen._ir.relay.operator import OPERATORS
from tests.support.operators import assert_compute_matches_reference, edge_values, random

I32 = np.iinfo(np.int32)
QUICK = ("bool", "int8", "int32", "uint64", "float32")
EVERY_DTYPE = [
    pytest.param(dtype, marks=() if dtype in QUICK else pytest.mark.soak) for dtype in DTYPES
]


def plain_operators(family, dtype):
    return [
        definition()
        for definition in OPERATORS.values()
        if issubclass(definition, family)
        and not definition.defaults()
        and dtype in definition.dtypes
    ]


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_every_function_on_the_edges_of_its_type(dtype):
    values = edge_values(dtype)
    cases = [(operator, values) for operator in plain_operators(UnaryOperator, dtype)]
    cases += [
        (operator, values[:, None], values) for operator in plain_operators(BinaryOperator, dtype)
    ]
    assert_compute_matches_reference(cases)


@pytest.mark.parametrize("source", EVERY_DTYPE)
def test_casts_to_every_type(source):
    values = edge_values(source)
    assert_compute_matches_reference([(ops.Cast(dtype=dtype), values) for dtype in DTYPES])


def test_attributes_and_broadcasting():
    words = np.concatenate([edge_values("int32"), random(20, "int32")])
    factors = [(1518500250, -3), (1 << 30, 1), (I32.max, 0), (-5, 32), (I32.max, -31), (7, -90)]
    multipliers = random((2, 3), "int32")
    shifts = np.array([[0, 5, 31], [40, -1, 2]], np.int32)
    assert_compute_matches_reference(
        [
            *((ops.FixedPointMultiply(multiplier=m, shift=s), words) for m, s in factors),
            *(
                (
                    ops.FixedPointMultiplyPerAxis(is_lshift_required=left, axes=(-1, 0)),
                    random((3, 4, 2), "int32", -999, 999),
                    multipliers,
                    shifts % 7,
                    shifts,
                )
                for left in (False, True)
            ),
            *(
                (ops.Clip(a_min=low, a_max=high), edge_values(dtype))
                for dtype in ("uint8", "int64", "float16")
                for low, high in [(-2.5, 1e30), (3, 1), (-np.inf, 100)]
            ),
            (ops.Add(), random((2, 1, 3), "int16"), random((4, 1), "int16")),
            (ops.Subtract(), random(()), random(())),
            (ops.Multiply(), random((0, 3)), random(3)),
            (ops.Divide(), random(5, "float16"), random((), "float16")),
            (ops.Where(), edge_values("float32"), random((2, 1), "int8"), random((), "int8")),
            (ops.CastLike(), random(4), random(1, "int16")),
            (ops.Reinterpret(dtype="int16"), random(5, "float16")),
            (ops.Reinterpret(dtype="float64"), random(5, "uint64")),
        ]
    )


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (ops.Divide(), [-3, -3, 3, 0, I32.min]),
        (ops.Mod(), [-1, 1, -1, 0, 0]),
        (ops.FloorDivide(), [-4, -4, 3, 0, I32.min]),
        (ops.FloorMod(), [1, -1, -1, 0, 0]),
    ],
)
def test_integer_division(operator, expected):
    dividends = np.array([-7, 7, -7, 5, I32.min], np.int32)
    divisors = np.array([2, -2, -2, 0, -1], np.int32)
    assert operator.reference(dividends, divisors).tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_halves_round_away_from_zero(dtype):
    almost = np.nextafter(np.array(0.5, dtype), np.array(0, dtype))
    values = np.array([-2.5, -0.5, almost, 0.5, 1.5, 2.5], dtype)
    assert ops.Round().reference(values).tolist() == [-3, -1, 0, 1, 2, 3]


def test_fixed_point_halves_round_upward():
    halve = ops.FixedPointMultiply(multiplier=1 << 30, shift=0)
    assert halve.reference(np.array([-3, -1, 1, 3], np.int32)).tolist() == [-1, 0, 1, 2]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_long_shift_moves_every_bit_out(dtype):
    values = edge_values(dtype)
    width = np.array(8 * values.itemsize, dtype)
    assert not ops.LeftShift().reference(values, width).any()
    assert ops.RightShift().reference(values, width).tolist() == [-(x < 0) for x in values.tolist()]
