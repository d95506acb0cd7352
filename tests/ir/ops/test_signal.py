"""Fourier transforms and filter banks as C, against their references."""

import numpy as np
import pytest

from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.ops.signal.levels import Headroom, Log, Pcan, SquareRoot
from cgen._ir.ops.signal.transforms import Irfft, Rfft
from cgen._ir.ops.tensor.fourier import Dft, Stft
from tests.support.operators import assert_compute_matches_reference, edge_values, random


def test_floats():
    """Each butterfly, a factor without one, and an odd length."""
    cases = [(Rfft(length=n), random((2, n))) for n in (2, 15, 56)]
    assert_compute_matches_reference([*cases, (Irfft(), random((3, 2), "float16"))])


@pytest.mark.soak
def test_floats_of_any_length():
    cases = [(Rfft(length=n), random((2, n))) for n in (1, 2, 9, 22, 120, 514)]
    cases += [(Rfft(length=16), random(11, "float16")), (Rfft(length=8), random(8, "float64"))]
    cases += [(Irfft(), random((2, bins, 2))) for bins in (2, 8, 31)]
    cases += [(Irfft(), random((5, 2), "float16"))]
    cases += [(Dft(inverse=n > 20), random(n), random(n, seed=1)) for n in (1, 14, 60)]
    cases += [
        (Stft(n_fft=12, hop_length=5, win_length=n, onesided=n > 7), random((2, 30)), random(n))
        for n in (7, 12)
    ]
    assert_compute_matches_reference(cases)


@pytest.mark.parametrize("dtype", ["int16", pytest.param("int32", marks=pytest.mark.soak)])
def test_integer_transforms_have_the_same_bits(dtype):
    def loud(*shape):
        extremes = np.where(random(shape) < 0, np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.stack([random(shape, dtype), extremes.astype(dtype)])

    cases = [(Rfft(length=n), loud(count)) for n, count in ((4, 4), (30, 23))]
    assert_compute_matches_reference([*cases, (Irfft(), loud(9, 2))])


def test_levels_at_the_ends_of_their_ranges():
    roots = np.array([0, 1, 2, 255, 2**16 - 1, 2**16, 2**31, 2**32 - 1], np.uint64)
    near_halves = np.stack([roots * roots + roots, roots * roots + roots + 1])
    levels = np.concatenate(
        [edge_values("uint32"), random(32, "uint32") >> np.arange(32, dtype="u4")]
    )
    peaks = ([0, 0], [1], [-16384], [-32768], [900, -32768, 5], [-32768, -7, -9], [-32768, -9, -7])
    assert_compute_matches_reference(
        [
            *((SquareRoot(), each) for each in (near_halves, edge_values("uint64"))),
            (Log(scale=1600, shift=3), levels),
            (Pcan(shift=6), levels[::-1].copy(), levels, random(125, "int16")),
            *((Headroom(), np.array(each, np.int16)) for each in peaks),
        ]
    )


def test_a_filter_bank_spreads_what_is_not_finite_as_its_matrix_does():
    matrix = np.array([[1, 2, 0, 0, 0], [0, 3, 0, -4, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 5]], "f4")
    data = random((12, 5))
    data[np.arange(10), np.arange(10) % 5] = [*[np.inf] * 5, *[np.nan] * 5]
    bank, weights = FilterBank.of_matrix(matrix)
    with np.errstate(invalid="ignore"):
        expected = (data[:, None] * matrix).sum(-1)
    np.testing.assert_allclose(bank.reference(data, weights), expected, 1e-5)
    assert_compute_matches_reference([(bank, data, weights)])
