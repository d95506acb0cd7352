import numpy as np
import pytest

from cgen._ir.ops import tensor as ops
from cgen._ir.relay.expr import const
from tests.support.operators import assert_compute_matches_reference, random

CUBE = random((2, 3, 4), "int16")


def ints(*values, dtype="int32"):
    return np.array(values, dtype)


def test_shapes_and_orders():
    assert_compute_matches_reference(
        [
            (ops.Reshape(newshape=(4, -1)), CUBE),
            (ops.Reshape(newshape=(3, 0), allowzero=True), random((0, 2))),
            (ops.ContribReverseReshape(newshape=(-1, 0)), CUBE),
            (ops.ReshapeLike(lhs_begin=-2, rhs_end=-1), CUBE, random((6, 2, 5))),
            (ops.Squeeze(), random((1, 1))),
            (ops.ExpandDims(axis=-2, num_newaxis=2), CUBE),
            (ops.Transpose(axes=None), CUBE),
            (ops.Transpose(axes=(-1, 0, 1)), random((2, 3, 4), "bool")),
            (ops.Reverse(axis=-2), CUBE),
            (ops.ReverseSequence(seq_axis=1, batch_axis=-1), CUBE, ints(-5, 2, 3, 99)),
            (ops.Repeat(repeats=3, axis=1), CUBE),
            (ops.Tile(reps=(2, 1, 1, 3)), CUBE),
            (ops.Tile(reps=(2,)), random(())),
            (ops.BroadcastTo(shape=(2, 3, 4)), random((3, 1), "float16")),
            (ops.BroadcastToLike(), random(()), random((2, 2))),
            (ops.SlidingWindow(axis=1, window_shape=(3, 2), strides=(1, 2)), CUBE),
            (ops.LayoutTransform(src_layout="CHW", dst_layout="WC2hH3w"), CUBE),
            (ops.LayoutTransform(src_layout="CH4c", dst_layout="HC3c"), CUBE),
        ]
    )


def test_joining_and_cutting():
    parts = tuple(random((2, size), seed=size) for size in (1, 0, 4, 2, 3))
    many = tuple(random(2, "int8", seed=seed) for seed in range(130))
    assert_compute_matches_reference(
        [
            (ops.Concatenate(axis=-1), parts),
            (ops.Concatenate(), many),
            (ops.Stack(axis=-2), (CUBE, ~CUBE, CUBE // 2)),
            (ops.Stack(), (random(()),)),
            (ops.Split(indices_or_sections=2, axis=-1), CUBE),
            (ops.Split(indices_or_sections=(1, 2), axis=1), CUBE),
            (ops.Meshgrid(indexing="xy"), (random(2), random(3), random(()))),
            (ops.SliceLike(axes=(-2,)), CUBE, random((1, 2))),
            (ops.SliceLike(axes=None), CUBE, random((1, 2))),
        ]
    )


BOUNDS = [
    (1, 5, 2),
    (-4, 99, 1),
    (-1, -99, -1),
    (99, 0, -3),
    (3, 3, 1),
    (-99, 6, 2**40),
    (5, -7, -2),
]


def test_slices_mean_what_they_do_in_python():
    row, values = random(7, "int8"), random(4, "int8", seed=1)
    cases = []
    for begin, end, stride in BOUNDS:
        read = ops.StridedSlice(begin=(begin,), end=(end,), strides=(stride,), axes=(-1,))
        assert read.reference(row).tolist() == row.tolist()[begin:end:stride]
        bounds = (ints(bound, dtype="int64") for bound in (begin, end, stride))
        cases += [(read, row), (ops.StridedSet(), row, values, *bounds)]
    by_size = ops.StridedSlice(
        begin=(1, -2), end=(-1, 2), strides=(1,), slice_mode="size", axes=None
    )
    assert np.array_equal(by_size.reference(CUBE), CUBE[1:, -2:])
    partly = (ops.StridedSet(), CUBE, ~CUBE, ints(1), ints(2, -1), ints(0, 1, -2))
    assert_compute_matches_reference([*cases, (by_size, CUBE), partly])


def test_masks():
    matrices = random((2, 3, 4))
    assert_compute_matches_reference(
        [
            (
                ops.OneHot(depth=3, axis=1, dtype="int8"),
                ints([0, -1], [2, 3]),
                random(()),
                random((), seed=1),
            ),
            (
                ops.OneHot(depth=300),
                ints(0, 44, 255, dtype="uint8"),
                random(()),
                random((), seed=1),
            ),
            (
                ops.OneHot(depth=2),
                ints(1, 2**32, 2**64 - 1, dtype="uint64"),
                CUBE[0, 0, 0],
                CUBE[0, 0, 1],
            ),
            (ops.SequenceMask(mask_value=-2.5), CUBE, ints(-1, 1, 9)),
            (ops.SequenceMask(axis=1), matrices, ints(1.5, 3, dtype="float32")),
            *(
                (ops.Trilu(upper=upper), matrices, np.array(k, np.int64))
                for upper, k in [(True, 1), (False, -1), (True, -(2**40)), (False, -(2**40))]
            ),
            (ops.MatrixSetDiag(k1=2, k2=2), matrices, random((2, 2), seed=1)),
            *(
                (
                    ops.MatrixSetDiag(
                        k1=-2, k2=2, super_diag_right_align=right, sub_diag_right_align=not right
                    ),
                    matrices,
                    random((2, 5, 3), seed=1),
                )
                for right in (False, True)
            ),
        ]
    )


def counting(start, stop, step, dtype):
    bounds = {"start": start, "stop": stop, "step": step}
    known = {name: const(value, dtype) for name, value in bounds.items()}
    return (ops.Arange(**known, dtype=dtype), *(bound.array for bound in known.values()))


def test_creation():
    assert_compute_matches_reference(
        [
            (ops.Zeros(shape=(2, 3), dtype="float16"),),
            (ops.Ones(shape=(), dtype="bool"),),
            (ops.ZerosLike(), CUBE),
            (ops.OnesLike(), CUBE),
            (ops.Full(shape=(3,), dtype="int8"), np.array(-7.9, np.float32)),
            (ops.FullLike(), CUBE, np.array(True)),
            (ops.ShapeOf(dtype="int64"), CUBE),
            (ops.ShapeOf(), random(())),
            (ops.NdarraySize(dtype="float32"), CUBE),
            counting(100, -100, -7, "int8"),
            counting(0.25, 3, 0.4, "float32"),
        ]
    )


@pytest.mark.parametrize(
    ("newshape", "expected"),
    [
        ((0, -1), (2, 12)),
        ((-2, 1), (2, 3, 4, 1)),
        ((-3, 0), (6, 4)),
        ((0, 0, -4, -1, 2), (2, 3, 2, 2)),
        ((-4, 1, 2, -1), (1, 2, 12)),
        ((1, 1, 1, -1), (1, 1, 1, 24)),
    ],
)
def test_reshape_codes(newshape, expected):
    assert ops.Reshape(newshape=newshape).reference(CUBE).shape == expected


def test_blocks_of_a_layout_are_padded_with_zeros():
    blocked = ops.LayoutTransform(src_layout="NC", dst_layout="CN2c").reference(ints([1, 2, 3]))
    assert blocked.tolist() == [[[1, 2]], [[3, 0]]]
