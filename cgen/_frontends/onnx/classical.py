"""The scalers, encoders, linear models and support vector machines of ai.onnx.ml."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.model import ML
from cgen._frontends.onnx.normalization import divided_unless_zero
from cgen._frontends.onnx.tensors import DAMAGED, Packed
from cgen._ir.ops.checks import require, require_broadcast, require_min_rank, require_rank
from cgen._ir.relay.expr import Constant, Expr

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def numbers(layer: OnnxLayer, *names: str, dtype: Any = None) -> Array:
    """The first of these lists or tensors that the node has, flattened. Else it is empty."""
    found = [layer.attribute(name) for name in names if name in layer.attributes]
    require(not any(isinstance(each, Packed) for each in found), "it has a wrong type", DAMAGED)
    return np.array(found[0] if found else (), dtype).ravel()


def require_no_strings(layer: OnnxLayer) -> None:
    require(
        not any(name.endswith("strings") for name in layer.attributes),
        "strings are not supported",
        "Encode labels and categories as integers before training.",
    )


def rows_of(layer: OnnxLayer, dtype: str = "float32") -> Expr:
    """The first input as [samples, features]."""
    data = layer.input(0)
    require_rank(data.tensor_type, (1, 2))
    return layer.graph.cast(layer.graph.reshape(data, (1, *shape_of(data))[-2:]), dtype)


def transformed(layer: OnnxLayer, scores: Expr, transform: str | None = None) -> Expr:
    call, transform = layer.call, transform or layer.choice("post_transform", TRANSFORMS)
    require(transform != "PROBIT", "the transform PROBIT is not supported")
    if transform == "SOFTMAX_ZERO":
        scores = call("where", call("greater", call("abs", scores), 1e-7), scores, -math.inf)
    if transform.startswith("SOFTMAX"):
        return call("nn.softmax", scores, axis=1)
    return call("sigmoid", scores) if transform == "LOGISTIC" else scores


def class_labels(layer: OnnxLayer) -> Array:
    require_no_strings(layer)
    labels = numbers(layer, "classlabels_ints", "classlabels_int64s", dtype=np.int64)
    require(labels.size, "it has no class labels", DAMAGED)
    return labels


def best_label(layer: OnnxLayer, scores: Expr) -> Expr:
    labels = class_labels(layer)
    require(len(labels) == shape_of(scores)[1], "it needs a score for each class", DAMAGED)
    return layer.call("take", labels, layer.call("argmax", scores, axis=(1,)), axis=0)


def _per_feature(layer: OnnxLayer, *names: str, dtype: str) -> Array:
    values = numbers(layer, *names, dtype=dtype)
    require_broadcast(values.shape, shape_of(layer.input(0)))
    return values


@converts(ML + "Scaler")
def _scaler(layer: OnnxLayer) -> Expr:
    offset, scale = (_per_feature(layer, name, dtype="float32") for name in ("offset", "scale"))
    centered = layer.call("subtract", layer.graph.cast(layer.input(0), "float32"), offset)
    return layer.call("multiply", centered, scale)


@converts(ML + "Binarizer")
def _binarizer(layer: OnnxLayer) -> Expr:
    graph, data = layer.graph, layer.input(0)
    real = data if is_float(dtype_of(data)) else graph.cast(data, "float32")
    return graph.cast(layer.call("greater", real, layer.attribute("threshold")), dtype_of(data))


def _equals(layer: OnnxLayer, data: Expr, keys: Array) -> Expr:
    """NaN equals NaN here."""
    is_equal = layer.call("equal", data, keys)
    if not np.isnan(keys).any():
        return is_equal
    is_nan = layer.call("logical_and", layer.call("isnan", data), np.asarray(np.isnan(keys)))
    return layer.call("logical_or", is_equal, is_nan)


@converts(ML + "Imputer")
def _imputer(layer: OnnxLayer) -> Expr:
    data, dtype = layer.input(0), dtype_of(layer.input(0))
    kind = "float" if is_float(dtype) else "int64"
    missing = np.array(layer.attribute(f"replaced_value_{kind}")).astype(dtype)
    fills = _per_feature(layer, f"imputed_value_{kind}s", dtype=dtype if kind == "float" else kind)
    return layer.call("where", _equals(layer, data, missing), fills.astype(dtype), data)


@converts(ML + "Normalizer")
def _normalizer(layer: OnnxLayer) -> Expr:
    rows, kind = rows_of(layer), layer.choice("norm", ("MAX", "L1", "L2"))
    norm = layer.emit(f"Reduce{kind.title()}", rows, Constant(np.array([1], np.int64)))
    return layer.graph.reshape(divided_unless_zero(layer, rows, norm), shape_of(layer.input(0)))


@converts(ML + "ArrayFeatureExtractor")
def _array_feature_extractor(layer: OnnxLayer) -> Expr:
    graph, data = layer.graph, layer.input(0)
    require_min_rank(data.tensor_type, 1)
    rows = data if shape_of(data)[1:] else graph.reshape(data, (1, -1))
    return layer.emit("Gather", rows, graph.reshape(layer.input(1), (-1,)), axis=-1)


@converts(ML + "FeatureVectorizer")
def _feature_vectorizer(layer: OnnxLayer) -> Expr:
    graph, widths, parts = layer.graph, layer.attribute("inputdimensions", ()), []
    require(len(widths) == len(layer.values), "it needs a width for each input", DAMAGED)
    for data, width in zip(layer.inputs(), widths):
        shape = shape_of(data)
        rows = graph.cast(graph.reshape(data, (shape[0] if shape[1:] else 1, -1)), "float32")
        pads = np.array([0, 0, 0, max(width, 0) - shape_of(rows)[1]], np.int64)
        parts.append(layer.emit("Pad", rows, Constant(pads)))
    return graph.concatenate(parts, 1)


def _matches(layer: OnnxLayer, data: Expr, keys: Array) -> Expr:
    """On a new last axis, which of the keys each element equals."""
    column = layer.graph.reshape(data, (*shape_of(data), 1))
    return _equals(layer, column, keys.astype(dtype_of(data)))


@converts(ML + "OneHotEncoder")
def _one_hot_encoder(layer: OnnxLayer) -> Expr:
    require_no_strings(layer)
    layer.flag("zeros")  # without it an unknown category is an error, which C cannot raise
    data = layer.graph.cast(layer.input(0), "int64")
    return layer.graph.cast(_matches(layer, data, numbers(layer, "cats_int64s")), "float32")


@converts(ML + "LabelEncoder")
def _label_encoder(layer: OnnxLayer) -> Expr:
    require_no_strings(layer)
    call, is_real = layer.call, "values_floats" in layer.attributes
    keys = numbers(layer, "keys_tensor", "keys_int64s", "keys_floats")
    values = numbers(layer, "values_tensor", "values_int64s", "values_floats")
    require(0 < len(keys) == len(values), "it needs a value for each key", DAMAGED)
    values = values.astype(np.float32) if is_real else values
    default = numbers(layer, "default_tensor").tolist() or [
        layer.attribute("default_float" if values.dtype.kind == "f" else "default_int64")
    ]
    layer.ignore("default_float", "default_int64", "default_string")
    # The last of equal keys counts, and position 0 is the default's.
    ranks = np.arange(1, len(keys) + 1, dtype=np.int32)
    matched = call("where", _matches(layer, layer.input(0), keys), ranks, ranks * 0)
    found = call("max", matched, axis=(-1,))
    return call("take", np.concatenate([np.array(default[:1]).astype(values.dtype), values]), found)


@converts(ML + "ZipMap")
def _zip_map(layer: OnnxLayer) -> Expr:
    """C has no maps, so the scores stay a tensor, in the order of the labels."""
    layer.ignore("classlabels_int64s", "classlabels_strings")
    return layer.input(0)


def _matrix(layer: OnnxLayer, name: str, rows: int) -> Array:
    values = numbers(layer, name, dtype=np.float32)
    require(
        0 < rows <= values.size and values.size % rows == 0, f"{name} has a wrong length", DAMAGED
    )
    return values.reshape(rows, -1)


def _affine(layer: OnnxLayer, data: Expr, weights: Array, bias: Array) -> Expr:
    product = layer.call("nn.dense", data, weights, units=len(weights))
    return layer.call("nn.bias_add", product, bias, axis=1) if bias.size else product


def _linear(layer: OnnxLayer, count: int) -> Expr:
    bias = numbers(layer, "intercepts", dtype=np.float32)
    return _affine(layer, rows_of(layer), _matrix(layer, "coefficients", count), bias)


@converts(ML + "LinearRegressor")
def _linear_regressor(layer: OnnxLayer) -> Expr:
    return transformed(layer, _linear(layer, layer.attribute("targets")))


@converts(ML + "LinearClassifier")
def _linear_classifier(layer: OnnxLayer) -> list[Expr]:
    layer.ignore("multi_class")  # tells how it was trained
    scores = _linear(layer, len(class_labels(layer)))
    return [best_label(layer, scores), transformed(layer, scores)]


def _kernel(layer: OnnxLayer, vectors: Array) -> Expr:
    """Of each sample and each vector."""
    call, rows = layer.call, rows_of(layer)
    kind = layer.choice("kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID"))
    gamma, offset, degree = (*layer.attribute("kernel_params", ()), 0.0, 0.0, 0.0)[:3]
    if kind == "RBF":
        gaps = call("subtract", call("expand_dims", rows, axis=1), vectors)
        distances = call("sum", call("multiply", gaps, gaps), axis=(2,))
        return call("exp", call("multiply", distances, -gamma))
    products = call("nn.dense", rows, vectors, units=len(vectors))
    moved = call("add", call("multiply", products, gamma), offset)
    if kind == "POLY":
        return layer.emit("Pow", moved, Constant(np.float32(degree)))
    return call("tanh", moved) if kind == "SIGMOID" else products


@converts(ML + "SVMRegressor")
def _svm_regressor(layer: OnnxLayer) -> Expr:
    count, call = layer.attribute("n_supports"), layer.call
    layer.ignore("kernel_type", "kernel_params", "support_vectors")
    data = _kernel(layer, _matrix(layer, "support_vectors", count)) if count else rows_of(layer)
    rho = numbers(layer, "rho", dtype=np.float32)
    score = _affine(layer, data, _matrix(layer, "coefficients", 1), rho)
    if layer.flag("one_class"):
        inlier = np.ones(1, np.float32)
        return call("where", call("greater", score, 0), inlier, -inlier)
    return transformed(layer, score)


@converts(ML + "SVMClassifier")
def _svm_classifier(layer: OnnxLayer) -> list[Expr]:
    """Each pair of classes has a score, which is a vote for one of the two."""
    call, classes = layer.call, len(class_labels(layer))
    is_calibrated = numbers(layer, "prob_a").size or numbers(layer, "prob_b").size
    require(
        not is_calibrated, "its probabilities are not supported", "Train with probability=False."
    )
    counts = numbers(layer, "vectors_per_class", dtype=np.int64)
    fits = 2 <= classes == len(counts) <= 64 and counts.min() >= 0
    require(fits, "it needs the support vectors of 2 to 64 classes")
    kernel = _kernel(layer, _matrix(layer, "support_vectors", sum(counts.tolist())))
    owners = np.repeat(np.arange(classes), counts)
    coefficients = _matrix(layer, "coefficients", classes - 1)
    require(coefficients.shape[1] == len(owners), "coefficients has a wrong length", DAMAGED)
    pairs = list(itertools.combinations(range(classes), 2))
    weights = [
        coefficients[j - 1] * (owners == i) + coefficients[i] * (owners == j) for i, j in pairs
    ]
    scores = _affine(layer, kernel, np.array(weights), numbers(layer, "rho", dtype=np.float32))
    first, second = np.eye(classes, dtype=np.int32)[np.array(pairs).T]
    wins = call("expand_dims", call("greater", scores, 0), axis=2)
    label = best_label(layer, call("sum", call("where", wins, first, second), axis=(1,)))
    if classes == 2:
        scores = layer.graph.concatenate([call("negative", scores), scores], 1)
    return [label, transformed(layer, scores)]
