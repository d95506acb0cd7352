"""Operators steered by data. Their indices here go far outside the tensors."""

import numpy as np
import pytest

from cgen._ir.ops import tensor as ops
from tests.support.operators import assert_compute_matches_reference, edge_values, random

CUBE = random((3, 5, 4))
INDEX_TYPES = [
    "int8",
    "int64",
    *(pytest.param(t, marks=pytest.mark.soak) for t in ("uint8", "int32", "uint32", "uint64")),
]


def wild_indices(shape, dtype):
    near = random(40, dtype, 0 if dtype.startswith("u") else -6, 6)
    return np.random.default_rng(0).choice(np.concatenate([near, edge_values(dtype)]), shape)


@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_reads_stay_inside(dtype):
    edges = edge_values(dtype)
    takes = [
        ({}, CUBE, edges),
        ({"axis": 0}, random(300), edges),
        ({"axis": -1, "batch_dims": 1}, CUBE, wild_indices((3, 6), dtype)),
        ({"axis": 1}, CUBE, edges[2]),
    ]
    assert_compute_matches_reference(
        [
            *(
                (ops.Take(**attributes, mode=mode), *args)
                for attributes, *args in takes
                for mode in ("clip", "wrap", "fast")
            ),
            (ops.Gather(axis=-2), CUBE, wild_indices((3, 7, 2), dtype)),
            (ops.GatherNd(), CUBE, wild_indices((2, 9), dtype)),
            (ops.GatherNd(), CUBE, wild_indices(3, dtype)),
            (ops.GatherNd(batch_dims=1), CUBE, wild_indices((2, 3, 4), dtype)),
            (ops.AdvIndex(), (CUBE, wild_indices((4, 1), dtype), wild_indices(6, "int32"))),
            (ops.UnravelIndex(), edges, np.array([2, 3, 5], np.int32)),
            (ops.UnravelIndex(), edges[1], np.array([4, 0], np.int32)),
        ]
    )


@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_writes_stay_inside(dtype):
    along = (CUBE, wild_indices((2, 9, 4), dtype), random((2, 9, 4), seed=1))
    slices = (random((5, 4, 2), "int8"), wild_indices((2, 30), dtype), random((30, 2), "int8"))
    merges = ("update", "add", "mul", "min", "max")
    assert_compute_matches_reference(
        [
            *((ops.ScatterElements(axis=-2, reduction=how), *along) for how in (*merges, "mean")),
            *((ops.ScatterNd(mode=how), *slices) for how in merges),
            *(
                (
                    ops.SparseToDense(output_shape=shape),
                    wild_indices(rows, dtype),
                    random(values),
                    random((), "int32"),
                )
                for shape, rows, values in [((4, 5), (30, 2), 30), ((5,), 9, ()), ((5,), (), ())]
            ),
            (ops.InvertPermutation(), wild_indices(9, dtype)),
        ]
    )


def test_sorting_and_searching():
    tied = random((3, 37), "int8", -3, 3)
    special = np.tile(edge_values("float32"), 2)
    cases = [
        (ops.Sort(axis=0), CUBE),
        *((ops.Sort(), random(length)) for length in range(4)),
        (ops.Argsort(dtype="float32"), random(9, "bool")),
        (ops.Topk(k=0, axis=1, ret_type="values"), random((2, 5, 3), "float16")),
        (ops.Topk(k=1, ret_type="indices", dtype="int64"), tied),
    ]
    for flag in (False, True):
        cases += [
            (ops.Argsort(is_ascend=flag), tied),
            (ops.Argsort(is_ascend=flag), special),
            (ops.Topk(k=6, is_ascend=flag), tied),
            (ops.Searchsorted(right=flag), np.sort(special), special.reshape(2, -1)),
            (ops.Searchsorted(right=flag), special, special),
            (
                ops.Searchsorted(right=flag, dtype="int64"),
                np.sort(tied),
                random((3, 9), "int8", -4, 4),
            ),
        ]
    assert_compute_matches_reference(cases)


def test_equal_values_keep_their_order():
    data = np.array([2, 5, 2, 5], np.int32)
    assert ops.Argsort().reference(data).tolist() == [0, 2, 1, 3]
    assert ops.Argsort(is_ascend=False).reference(data).tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("mode", "expected"), [("clip", [10, 30]), ("wrap", [30, 20]), ("fast", [30, 30])]
)
def test_take_modes(mode, expected):
    assert (
        ops.Take(mode=mode).reference(np.array([10, 20, 30]), np.array([-1, 4])).tolist()
        == expected
    )


def test_an_update_outside_the_data_is_dropped():
    indices, updates = np.array([0, -1, 3, 0]), np.array([1, 2, 4, 8])
    result = ops.ScatterElements(reduction="add").reference(np.zeros(3, np.int64), indices, updates)
    assert result.tolist() == [9, 0, 2]
