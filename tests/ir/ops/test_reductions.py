import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._ir.ops import tensor as ops
from tests.support.operators import assert_compute_matches_reference, random

AXES = [
    {},
    {"axis": (1,), "keepdims": True},
    {"axis": (-1, 0)},
    {"axis": (1,), "exclude": True},
    {"axis": (0, 1, 2), "exclude": True},
]
AWKWARD = np.array([[1, np.nan, 3, np.nan], [-np.inf] * 4, [2, 7, 7, -1], [np.inf] * 4], np.float32)


@pytest.mark.parametrize(
    "dtype",
    ["int8", "float16", *(pytest.param(t, marks=pytest.mark.soak) for t in ("uint64", "float64"))],
)
def test_each_choice_of_axes(dtype):
    data = random((3, 4, 2), dtype)
    reductions = [ops.Sum, ops.Prod, ops.Max, ops.Min, ops.Mean, ops.Argmax, ops.Argmin]
    assert_compute_matches_reference([(each(**axes), data) for each in reductions for axes in AXES])


def test_special_values_and_ties():
    assert_compute_matches_reference(
        [
            *((each(axis=(1,)), AWKWARD) for each in (ops.Max, ops.Min)),
            *(
                (each(axis=(1,), select_last_index=last), data)
                for each in (ops.Argmax, ops.Argmin)
                for last in (False, True)
                for data in (AWKWARD, random((5, 4), "bool"))
            ),
            *((each(axis=(0,)), random((2, 9), "bool")) for each in (ops.All, ops.Any, ops.Max)),
            (ops.Sum(axis=(0,)), random((2, 9), "bool")),
            (ops.Sum(axis=(0,)), random((0, 3))),
            (ops.Mean(), random(())),
            (ops.Variance(axis=(1,), unbiased=True), random((3, 5)), random((3, 1))),
            (ops.Variance(keepdims=True), random((3, 5), "float16"), random((1, 1), "float16")),
            (ops.CollapseSumLike(), random((2, 3, 4), "int16"), random((3, 1), "int16")),
            (ops.CollapseSumTo(shape=(3,)), random((1, 3)), np.array([3], np.int32)),
        ]
    )


def test_scans():
    assert_compute_matches_reference(
        [
            (scan(**attributes), data)
            for scan in (ops.Cumsum, ops.Cumprod)
            for attributes, data in [
                ({}, random((2, 3), "int8")),
                ({"axis": -2, "exclusive": True}, random((2, 4, 3))),
                ({"axis": 0, "dtype": "int64"}, random(6, "bool")),
                ({"exclusive": True}, random(())),
            ]
        ]
    )


def test_einsum():
    equations = {
        "ij,jk": [(2, 3), (3, 4)],
        "...ij, ...jk -> k...i": [(5, 1, 2, 3), (2, 3, 4)],
        "ii->i": [(3, 3)],
        "ba": [(2, 3)],
        "i,i,j->": [(4,), (1,), (2,)],
        ",aB": [(), (2, 3)],
    }
    assert_compute_matches_reference(
        [
            (ops.Einsum(equation=equation), tuple(random(shape, dtype) for shape in shapes))
            for equation, shapes in equations.items()
            for dtype in ("float32", "int8")
        ]
    )


def test_fourier_transforms():
    frames = {"n_fft": 8, "hop_length": 3}
    assert_compute_matches_reference(
        [
            (ops.Dft(), random((2, 7)), random((2, 7), seed=1)),
            (ops.Dft(inverse=True), random(12, "float64"), random(12, "float64", seed=1)),
            (ops.Stft(**frames, win_length=8), random((2, 21)), random(8, "int32", 0, 3)),
            (
                ops.Stft(**frames, win_length=5, normalized=True, onesided=False),
                random(8),
                random(6),
            ),
        ]
    )


def test_ties_go_to_the_first_or_the_last():
    data = np.array([3, 9, 1, 9, 1], np.int8)
    assert [int(each().reference(data)) for each in (ops.Argmax, ops.Argmin)] == [1, 2]
    assert int(ops.Argmax(select_last_index=True).reference(data)) == 3


def test_the_sum_of_truth_values_is_whether_any_is_true():
    data = np.array([[True, True], [False, True], [False, False]])
    assert ops.Sum(axis=(1,)).reference(data).tolist() == [True, True, False]


def test_an_einsum_of_endless_work_is_not_begun():
    with pytest.raises(Error, match="products"):
        ops.Einsum(equation="a,b,c,d,e->").reference((random(1000),) * 5)


def test_an_integer_mean_wraps_and_truncates():
    data = np.array([[-3, -4], [100, 100]], np.int8)
    assert ops.Mean(axis=(1,)).reference(data).tolist() == [-3, -28]
