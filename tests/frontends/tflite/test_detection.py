"""TFLite_Detection_PostProcess against TensorFlow Lite Micro."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import cgen
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from tests.support.oracles import run_tflite_micro
from tests.support.running import check_model
from tests.support.tflite_builder import Tensor, constant, single


def detector(seed, quantized=False, **changes):
    """The model and a sample, whose scores have many ties."""
    rng = np.random.default_rng(seed)
    count, classes, rows, per_class = map(int, rng.integers((8, 1, 1, 1), (60, 5, 9, 5)))
    options = {
        "max_detections": rows,
        "max_classes_per_detection": 1,
        "detections_per_class": per_class,
        "use_regular_nms": bool(seed % 2),
        "nms_score_threshold": float(rng.choice([0, 0.5, 0.875, 2])),
        "nms_iou_threshold": float(rng.choice([0.05, 0.3, 1])),
        "num_classes": classes,
        **{f"{name}_scale": 10.0 if name in "yx" else 5.0 for name in "yxhw"},
        **changes,
    }
    shapes = (1, count, int(rng.choice([4, 6]))), (1, count, classes + int(rng.integers(2)))
    sample = [rng.integers(-40, 40, shapes[0]), rng.integers(0, 16, shapes[1])]
    if quantized:
        inputs = [Tensor(shape, "int8", scale=1 / 16, zero_point=3) for shape in shapes]
        sample = [(steps + 3).astype(np.int8) for steps in sample]
    else:
        inputs = [Tensor(shape) for shape in shapes]
        sample = [(steps / 16).astype(np.float32) for steps in sample]
    anchors = constant(rng.uniform(0.2, 0.8, (count, 4)), "float32")
    outputs = [Tensor(shape) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,))]
    encoded = bytes(flexbuffers.Dumps(options))
    model = single("TFLite_Detection_PostProcess", [*inputs, anchors], outputs, encoded)
    return model.to_bytes(), sample


@pytest.mark.parametrize("seed", range(40))
def test_both_modes_match_tensorflow_lite_micro(seed):
    data, sample = detector(seed)
    *wanted, count = run_tflite_micro(data, [sample], outputs=4)[0]
    *actual, found = run_model(import_tflite(data), [sample])[0]
    assert found == count
    for ours, theirs in zip(actual, wanted, strict=True):
        # Its fast mode leaves the other rows as they were.
        theirs[:, int(count[0]) :] = 0
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("seed", [2, 3])
def test_quantized_inputs_mean_their_real_values(seed):
    real, steps = (detector(seed, quantized) for quantized in (False, True))
    results = [run_model(import_tflite(data), [sample])[0] for data, sample in (real, steps)]
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("seed", [4, 5])
@pytest.mark.parametrize("target", ["cortex-m55", "rv32imc"])
def test_compiled_code_detects_the_same(seed, target):
    data, sample = detector(seed, nms_score_threshold=0.5)
    check_model(import_tflite(data), target, [sample])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"max_classes_per_detection": 2, "num_classes": 2}, "several classes|do not fit"),
        ({"num_classes": 9}, "do not fit 9 classes"),
        ({"nms_iou_threshold": 0.0}, "nms_iou_threshold"),
        ({"max_detections": "ten"}, "max_detections is 'ten'"),
    ],
)
def test_wrong_options_are_refused(changes, cause):
    with pytest.raises(cgen.Error, match=cause):
        import_tflite(detector(0, **changes)[0])
