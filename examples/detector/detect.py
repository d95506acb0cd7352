"""From an image to boxes: trains a tiny detector of rings and crosses, and runs it under QEMU.

    python examples/detector/detect.py [TARGET]

It needs the `onnx` package, and draws its own images.
"""

import sys

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import cgen

SIDE, MARK = 32, 9
PLACES = SIDE - MARK + 1
NAMES = ("ring", "cross")

_Y, _X = np.mgrid[:MARK, :MARK] - MARK // 2
SHAPES = (abs(np.hypot(_Y, _X) - 3.5) < 0.7, abs(_Y) == abs(_X))


def scene(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
    """A noisy image with a mark in each half, and each mark's class, top and left."""
    image, marks = rng.normal(0, 0.2, (SIDE, SIDE)).astype(np.float32), []
    for half in (0, SIDE // 2):
        kind, top, left = map(int, rng.integers((2, PLACES, SIDE // 2 - MARK + 1)))
        image[top : top + MARK, half + left : half + left + MARK] += SHAPES[kind]
        marks.append((kind, top, half + left))
    return image, marks


def train(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One filter and bias for each class, by logistic regression on patches."""
    patches, labels = [], []
    for image, marks in (scene(rng) for _ in range(150)):
        others = [(-1, *rng.integers(PLACES, size=2)) for _ in range(12)]
        for kind, top, left in marks + others:
            patches.append([*image[top : top + MARK, left : left + MARK].ravel(), 1])
            labels.append([kind == each for each in range(len(NAMES))])
    x, y = np.array(patches), np.array(labels)
    weights = np.zeros((x.shape[1], len(NAMES)))
    for _ in range(1500):
        weights -= x.T @ (1 / (1 + np.exp(-x @ weights)) - y) / len(x)
    return weights[:-1].T.reshape(-1, 1, MARK, MARK), weights[-1]


def exported(filters: np.ndarray, biases: np.ndarray) -> ModelProto:
    """Scores for a box at every place, then non-maximum suppression, as a framework exports it."""
    corners = np.indices((PLACES, PLACES)).reshape(2, -1).T
    anchors = np.hstack([corners, corners + MARK])[None]
    floats = {
        "filters": filters,
        "biases": biases,
        "anchors": anchors,
        "iou": [0.1],
        "least": [0.5],
    }
    integers = {"flat": [1, len(NAMES), -1], "most": [3], "one": 1, "two": 2}
    constants = [
        numpy_helper.from_array(np.array(value, dtype), name)
        for dtype, values in (("float32", floats), ("int64", integers))
        for name, value in values.items()
    ]
    node = helper.make_node
    nodes = [
        node("Conv", ["image", "filters", "biases"], ["logits"]),
        node("Sigmoid", ["logits"], ["maps"]),
        node("Reshape", ["maps", "flat"], ["scores"]),
        node("NonMaxSuppression", ["anchors", "scores", "most", "iou", "least"], ["selected"]),
        node("Gather", ["selected", "one"], ["classes"], axis=1),
        node("Gather", ["selected", "two"], ["places"], axis=1),
        node("Gather", ["anchors", "places"], ["boxes"], axis=1),
    ]
    typed = helper.make_tensor_value_info
    image = typed("image", TensorProto.FLOAT, (1, 1, SIDE, SIDE))
    outputs = [typed("boxes", TensorProto.FLOAT, None), typed("classes", TensorProto.INT64, None)]
    return helper.make_model(helper.make_graph(nodes, "detector", [image], outputs, constants))


def main(target: str = "cortex-m4") -> None:
    rng = np.random.default_rng(0)
    module, _ = cgen.relay.frontend.from_onnx(exported(*train(rng)))
    detector = cgen.compile(module, target, name="detector")
    print(detector)
    image, marks = scene(rng)
    print("drawn:", *(f"{NAMES[kind]} at ({top}, {left})" for kind, top, left in sorted(marks)))
    boxes, classes, (count,) = detector.run(image[None, None])
    found = sorted(zip(classes[:count], *boxes[0, :count, :2].astype(int).T))
    print("found:", *(f"{NAMES[kind]} at ({top}, {left})" for kind, top, left in found))


if __name__ == "__main__":
    main(*sys.argv[1:])
