import numpy as np

from cgen._ir.ops.vision.grids import MultiboxPrior, YoloReorg
from cgen._ir.ops.vision.regions import RoiAlign, RoiPool
from cgen._ir.ops.vision.suppression import GetValidCounts, NonMaxSuppression
from tests.support.operators import assert_compute_matches_reference, random


def detections(batch, rows):
    classes = random((batch, rows, 1), "int8", -1, 2)
    scores = random((batch, rows, 1), "int8", -1, 8, seed=1) / 8
    return np.concatenate([classes, scores, random((batch, rows, 4))], -1).astype(np.float32)


def suppression(data, counts, most=-1, threshold=0.2, **attributes):
    indices = random(data.shape[:2], "int32", -1, data.shape[1] - 1)
    limits = (np.array(most, np.int32), np.array(threshold, np.float32))
    return (NonMaxSuppression(**attributes), data, np.array(counts, np.int32), indices, *limits)


def test_filters():
    data, counts = detections(4, 24), [24, 13, -2, 99]
    assert_compute_matches_reference(
        [
            (GetValidCounts(), data, np.array(0.5, np.float32)),
            (GetValidCounts(id_index=-1, score_index=2), data, np.array(0, np.float32)),
            suppression(data, counts),
            suppression(data, counts, most=3, return_indices=False),
            suppression(data, counts, most=2, threshold=0, return_indices=False),
            suppression(data, counts, top_k=15, return_indices=False, invalid_to_bottom=True),
            suppression(data, counts, force_suppress=True, return_indices=False),
            suppression(data[..., 1:], counts, id_index=-1, score_index=0, coord_start=1),
        ]
    )


def test_wild_numbers_lead_no_access_outside():
    data = detections(2, 12)
    data[0, :5, 1] = data[1, 3:8, 0] = [np.nan, np.inf, -np.inf, 3e38, -3e38]
    rois = np.array([[np.inf, -np.inf, np.nan, np.inf, 3e38], [0, np.inf, 1, -np.inf, 2]], "f")
    bins = {"pooled_size": (2, 3), "spatial_scale": 1.0}
    assert_compute_matches_reference(
        [
            (GetValidCounts(), data, np.array(0, np.float32)),
            suppression(data, [9, 2**31 - 1], return_indices=False),
            *((pool(**bins), random((2, 1, 4, 5)), rois) for pool in (RoiPool, RoiAlign)),
        ]
    )


def test_an_overlapping_box_of_the_same_class_is_dropped():
    rows = [[0, 0.5, 0, 0, 2, 2], [0, 0.75, 0, 0, 2, 3], [1, 0.25, 0, 0, 2, 2]]
    operator, *args = suppression(np.array([rows], np.float32), [3], return_indices=False)
    assert operator.reference(*args).tolist() == [[rows[1], [-1] * 6, rows[2]]]


def test_a_nan_reaches_only_the_bins_that_sample_it():
    image, region = random((1, 1, 8, 8)), np.array([[0, 0, 0, 7, 7]], "float32")
    image[0, 0, 0, 0] = np.nan
    align = RoiAlign(pooled_size=(2, 2), spatial_scale=1.0)
    assert np.isnan(align.reference(image, region)).ravel().tolist() == [True, False, False, False]
    assert_compute_matches_reference([(align, image, region)])


def test_regions_and_grids():
    maps = random((2, 8, 6, 8))
    rois = np.array(
        [
            [0, 1, 2, 9.5, 11],
            [1, -7, -3, 4, 40],
            [9, 5, 5, 2, 2],
            [-4, 50, 50, 60, 60],
            [np.nan, np.nan, 0, 3, 3],
        ],
        np.float32,
    )
    bins = {"pooled_size": (2, 3), "spatial_scale": 0.5}
    boundless = np.array([[0, -1e30, 0, 1e30, 3]], np.float32)
    assert_compute_matches_reference(
        [
            (RoiPool(**bins), maps, np.concatenate([rois, boundless])),
            (RoiPool(**bins, layout="NHWC"), maps.astype(np.float16), rois.astype(np.float16)),
            (RoiAlign(**bins), maps, np.concatenate([rois, boundless])),
            (RoiAlign(**bins, sample_ratio=2, layout="NHWC", mode="max"), maps, rois),
            (MultiboxPrior(sizes=(0.5, 0.1), ratios=(1.0, 2.0, 0.3), clip=True), maps),
            (MultiboxPrior(steps=(0.1, -1.0), offsets=(0.0, 0.25)), maps.astype(np.float64)),
            (YoloReorg(stride=2), random((2, 8, 6, 4), "int8")),
        ]
    )
