"""The last operator of a single-shot detector: it decodes boxes, and keeps the best."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.tflite.custom import custom_options
from cgen._frontends.tflite.layer import TfliteLayer, converts
from cgen._frontends.tflite.model import DAMAGED
from cgen._ir.ops.checks import require, require_positive, require_rank, require_shape
from cgen._ir.relay.expr import Expr


class _Options(NamedTuple):
    """With the values that TensorFlow Lite Micro gives one that is left out."""

    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    num_classes: int = 0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0


class _Winners(NamedTuple):
    """Best first. An anchor of -1 means that there are no more."""

    anchors: Expr
    classes: Expr
    scores: Expr


@converts("TFLite_Detection_PostProcess", dtypes=("float32", "int8", "uint8"))
def _detection(layer: TfliteLayer) -> list[Expr]:
    graph, call, options = layer.graph, layer.call, _options(layer)
    encodings, scores, anchors = (_real(layer, index) for index in range(3))
    for tensor, what in ((encodings, "the box encodings"), (scores, "the class scores")):
        require_rank(tensor.tensor_type, 3, what)
    (batch, count, width), columns = shape_of(encodings), shape_of(scores)[2]
    require(batch == 1 and count > 0 and width >= 4, "it takes one image's boxes of 4 numbers each")
    require_shape(scores.tensor_type, (1, count, columns), "the class scores")
    require_shape(anchors.tensor_type, (count, 4), "the anchors")
    background = columns - options.num_classes
    require(background in (0, 1), f"{columns} scores do not fit {options.num_classes} classes")

    boxes = _decoded(layer, graph.reshape(encodings, (count, width)), anchors, options)
    scores = graph.slice_axis(graph.reshape(scores, (count, -1)), 1, range(background, columns))
    winners = (_by_class if options.use_regular_nms else _by_anchor)(layer, boxes, scores, options)
    is_valid = call("greater_equal", winners.anchors, 0)
    rows, found = _output_rows(layer, options), shape_of(is_valid)[0]

    def output(values: Expr) -> Expr:
        trailing = shape_of(values)[1:]
        kept = call("where", graph.reshape(is_valid, (found, *[1] * len(trailing))), values, 0)
        padded = graph.pad(kept, [(0, rows - found), *[(0, 0)] * len(trailing)])
        return graph.reshape(padded, (1, rows, *trailing))

    return [
        output(call("take", boxes, winners.anchors, axis=0)),
        output(graph.cast(winners.classes, "float32")),
        output(winners.scores),
        graph.cast(call("sum", graph.cast(is_valid, "int32"), axis=(0,), keepdims=True), "float32"),
    ]


def _options(layer: TfliteLayer) -> _Options:
    given, values = custom_options(layer), []
    for name, default in _Options._field_defaults.items():
        value = given.get(name, default)
        is_number = isinstance(value, int | float) and abs(value) < 2**31
        require(is_number, f"its option {name} is {value!r}", DAMAGED)
        values.append(type(default)(value))
    options = _Options(*values)
    limit = "detections_per_class" if options.use_regular_nms else "max_classes_per_detection"
    for name in ("max_detections", "num_classes", limit):
        require_positive(getattr(options, name), name)
    require(0 < options.nms_iou_threshold <= 1, "nms_iou_threshold must be above 0, and at most 1")
    require(all(options[-4:]), "the scale of a coordinate is 0", DAMAGED)
    return options


def _output_rows(layer: TfliteLayer, options: _Options) -> int:
    """Older converters leave the shapes of the outputs open."""
    stored = layer.output.shape
    return max(stored[1] if len(stored) == 3 else 0, options.max_detections)


def _real(layer: TfliteLayer, index: int) -> Expr:
    value, tensor = layer.input(index), layer.tensor(index)
    if dtype_of(value) == "float32":
        return value
    steps = layer.call("subtract", layer.graph.cast(value, "float32"), tensor.zero_point)
    return layer.call("multiply", steps, tensor.scale)


def _decoded(layer: TfliteLayer, encodings: Expr, anchors: Expr, options: _Options) -> Expr:
    """From offsets to an anchor's centre and size, to `ymin, xmin, ymax, xmax`."""
    graph, call = layer.graph, layer.call
    scales = np.array(options[-4:], np.float32)
    scaled = call("divide", graph.slice_axis(encodings, 1, range(4)), scales)
    (shift, growth), (centre, size) = (graph.split(each, (2, 2), 1) for each in (scaled, anchors))
    centre = call("add", call("multiply", shift, size), centre)
    half = call("multiply", call("exp", growth), call("multiply", size, 0.5))
    return graph.concatenate([call("subtract", centre, half), call("add", centre, half)], 1)


def _selected(layer: TfliteLayer, boxes: Expr, scores: Expr, most: int, options: _Options) -> Expr:
    """For scores by class and anchor: the anchors that win, by class and rank."""
    graph, (classes, count) = layer.graph, shape_of(scores)
    operands = graph.reshape(boxes, (1, count, 4)), graph.reshape(scores, (1, classes, count))
    thresholds = options.nms_iou_threshold, options.nms_score_threshold
    most = min(most, options.max_detections, count)
    chosen = layer.call("onnx.select_boxes", *operands, *thresholds, most=most, inclusive=True)
    return graph.reshape(chosen, (classes, most))


def _by_anchor(layer: TfliteLayer, boxes: Expr, scores: Expr, options: _Options) -> _Winners:
    """The fast mode: all anchors compete, each with its best class."""
    graph, call = layer.graph, layer.call
    require(
        min(options.max_classes_per_detection, options.num_classes) == 1,
        "it asks for several classes for each box, which TensorFlow Lite Micro writes out of place",
        "Export the model with max_classes_per_detection=1, or with use_regular_nms.",
    )
    best = graph.reshape(call("max", scores, axis=(1,)), (1, -1))
    anchors = graph.reshape(_selected(layer, boxes, best, options.max_detections, options), (-1,))
    own = call("take", scores, anchors, axis=0)
    return _Winners(anchors, call("argmax", own, axis=(1,)), call("max", own, axis=(1,)))


def _by_class(layer: TfliteLayer, boxes: Expr, scores: Expr, options: _Options) -> _Winners:
    """The regular mode: each class has its own contest, and the best of all winners stay."""
    graph, call = layer.graph, layer.call
    scores = graph.swap_last_axes(scores)
    anchors = _selected(layer, boxes, scores, options.detections_per_class, options)
    own = call("gather", scores, call("maximum", anchors, 0), axis=1)
    ranked = graph.reshape(call("where", call("less", anchors, 0), -math.inf, own), (-1,))
    count = min(options.max_detections, shape_of(ranked)[0])
    best, slots = graph.fields(call("topk", ranked, k=count, is_ascend=False, dtype="int32"))
    winners = call("take", graph.reshape(anchors, (-1,)), slots, axis=0)
    return _Winners(winners, call("divide", slots, shape_of(anchors)[1]), best)
