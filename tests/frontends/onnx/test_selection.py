"""NonMaxSuppression and masks, and what exporters put after them, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import cgen
from cgen._frontends.onnx import import_onnx
from tests.support.onnx_builder import built, imported_outputs, oracle
from tests.support.running import check_model


def scene(b, batch, classes, count):
    """Crowded boxes with corners in either order, and scores with many ties."""
    boxes = b.rng.random((batch, count, 4), np.float32)
    scores = b.rng.integers(0, 16, (batch, classes, count)).astype(np.float32) / 16
    return b.given(boxes), b.given(scores)


def plain(b):
    batch, classes, count, most = b.rng.integers(1, (3, 4, 30, 12))
    threshold = None if b.rng.random() < 0.3 else [b.rng.choice([0.25, 0.75, 2])]
    overlap, centred = [b.rng.choice([0, 0.1, 0.4, 1])], int(b.rng.integers(2))
    operands = *scene(b, batch, classes, count), [most], overlap, threshold
    return b.NonMaxSuppression(*operands, center_point_box=centred)


def gathered(b):
    """As YOLOv7 exports: each column of the selection picks from flat tensors."""
    boxes, scores = scene(b, 2, 1, 20)
    chosen = b.NonMaxSuppression(boxes, scores, [6], [0.3], b.given(np.float32([0.6])))
    item, box = (b.Gather(chosen, column, axis=1) for column in (0, 2))
    flat = b.Add(b.Mul(item, 20), box)
    shape = b.Concat(b.Shape(flat), [4], axis=0)
    corners = b.Reshape(b.Gather(b.Flatten(boxes, axis=2), flat), shape)
    best = b.Gather(b.Reshape(scores, [-1, 1]), flat)
    image = b.Cast(b.Unsqueeze(item, [1]), to=TensorProto.FLOAT)
    return b.Concat(image, b.Mul(corners, b.random(4)), b.Sigmoid(best), axis=1)


def masked_then_padded(b):
    """As Ultralytics exports: a mask, the selection, its first rows, and zeros up to a length."""
    boxes, scores = scene(b, 1, 3, 24)
    boxes, scores = b.Squeeze(boxes, [0]), b.Squeeze(scores, [0])
    best, classes = b.ReduceMax(scores, [0], keepdims=0), b.ArgMax(scores, axis=0, keepdims=0)
    mask = b.Greater(best, b.rng.choice([0.5, 0.9, 2]))
    boxes, best, classes = (
        b.GatherND(each, b.Transpose(b.NonZero(mask))) for each in (boxes, best, classes)
    )
    rows = b.Unsqueeze(b.Gather(b.Shape(classes), 0), [0])
    column = b.Cast(b.Reshape(classes, b.Concat(rows, [1], axis=0)), to=TensorProto.FLOAT)
    wanted = b.Concat(rows, [4], axis=0)
    offsets = b.Expand(column, b.Where(b.Equal(wanted, [-1, -1]), [1, 1], wanted))
    operands = b.Unsqueeze(b.Add(boxes, offsets), [0]), b.Unsqueeze(best, [0, 1])
    chosen = b.NonMaxSuppression(*operands, [2**63 - 1], [0.2])
    keep = b.Slice(b.Squeeze(b.Gather(chosen, [2], axis=1), [1]), [0], [7])
    parts = b.Gather(boxes, keep), b.Reshape(b.Gather(best, keep), [-1, 1]), b.Gather(column, keep)
    found = b.Concat(*parts, axis=-1)
    missing = b.Sub([7], b.Slice(b.Shape(found), [0], [1]))
    return b.Pad(found, b.Concat([0, 0], missing, [0], axis=0))


def reduced(b):
    x = b.input(12, 3)
    rows = b.Compress(x, b.Greater(b.Gather(x, 0, axis=1), -0.5), axis=0)
    kinds = ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd")
    across = [b.node(kind, rows, [0], keepdims=0) for kind in kinds]
    count = b.Slice(b.Shape(rows), [0], [1])
    return [
        *across,
        b.ArgMin(rows, axis=0),
        b.Gather(rows, -1),
        b.Cast(b.Size(rows), to=TensorProto.FLOAT),
        b.Softmax(b.MatMul(rows, b.weights(3, 2))),
        b.Transpose(b.ReduceSum(rows, [1])),
        b.Add(b.Range(0, b.Squeeze(count), 1), b.Cast(b.ConstantOfShape(count), to=7)),
        b.TopK(b.Gather(rows, 1, axis=1), b.Min(count, [4]), outputs=2)[0],
    ]


CASES = [plain, gathered, masked_then_padded, reduced]


@pytest.mark.parametrize("define", CASES)
@pytest.mark.parametrize("seed", range(12))
def test_the_valid_rows_are_those_of_onnx_runtime(define, seed):
    model, sample = built(define, seed)
    outputs, wanted = imported_outputs(model, sample), oracle(model, sample)
    lengths = set()
    for actual, expected in zip(outputs, wanted):
        padded = np.zeros(actual.shape, expected.dtype)
        padded[tuple(map(slice, expected.shape))] = expected
        np.testing.assert_allclose(actual, padded, 1e-5, 1e-6, strict=True)
        lengths |= set(expected.shape)
    assert all(count.item() in lengths for count in outputs[len(wanted) :])


@pytest.mark.parametrize("define", CASES)
@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_compiled_code_selects_the_same(define, target):
    model, sample = built(define, seed=1)
    check_model(import_onnx(model), target, [list(sample.values())])


def test_the_count_follows_the_models_own_outputs():
    model, sample = built(gathered)
    name = model.graph.output[0].name
    ports = [(port.name, port.shape) for port in cgen.compile(import_onnx(model)).outputs]
    assert ports == [(name, (12, 6)), (f"{name}_count", (1,))]
    assert imported_outputs(model, sample)[1] == len(oracle(model, sample)[0])


@pytest.mark.parametrize(
    "use",
    [
        lambda b, rows: b.CumSum(rows, 0),
        lambda b, rows: b.Softmax(rows, axis=0),
        lambda b, rows: b.Slice(rows, [1], [3]),
        lambda b, rows: b.Concat(rows, rows, axis=0),
        lambda b, rows: b.Reshape(rows, [3, -1]),
        lambda b, rows: b.Add(rows, b.random(6, 3)),
        lambda b, rows: b.Add(rows, b.Compress(rows, b.Less(b.input(6), 0.0), axis=0)),
    ],
)
def test_what_would_see_the_padding_is_refused(use):
    model, _ = built(lambda b: use(b, b.Compress(b.input(6, 3), b.Less(b.input(6), 0.0), axis=0)))
    with pytest.raises(cgen.Error, match="length of its input is decided at run time"):
        import_onnx(model)


def test_the_maximum_must_be_a_constant():
    model, _ = built(lambda b: b.NonMaxSuppression(*scene(b, 1, 1, 5), b.given([3])))
    with pytest.raises(cgen.Error, match="maximum number of boxes must be a constant"):
        import_onnx(model)
