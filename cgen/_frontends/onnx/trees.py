"""Tree ensembles. All trees descend together, one level in each step of a loop over tables."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._frontends.control_flow import counted_loop
from cgen._frontends.graph import dtype_of, shape_of
from cgen._frontends.onnx.classical import (
    TRANSFORMS,
    best_label,
    class_labels,
    numbers,
    rows_of,
    transformed,
)
from cgen._frontends.onnx.layer import OnnxLayer, converts
from cgen._frontends.onnx.model import ML
from cgen._frontends.onnx.tensors import DAMAGED, require_size
from cgen._ir.ops.checks import require
from cgen._ir.relay.expr import Constant, Expr

# In the order of their numbers in TreeEnsemble.
_TESTS = {
    "BRANCH_LEQ": "less_equal",
    "BRANCH_LT": "less",
    "BRANCH_GTE": "greater_equal",
    "BRANCH_GT": "greater",
    "BRANCH_EQ": "equal",
    "BRANCH_NEQ": "not_equal",
}
_AGGREGATES = {"AVERAGE": "mean", "SUM": "sum", "MIN": "min", "MAX": "max"}
_DEEPEST = 1000


@dataclass(frozen=True)
class _Forest:
    """A node is the number of a branch, or `-1 - n` for leaf `n`."""

    roots: Array
    # For each branch:
    tests: Array
    features: Array
    thresholds: Array
    missing_is_true: Array
    children: Array  # [branches, 2]: if the test fails, and if it holds
    # For each leaf and target:
    weights: Array
    has_weight: Array

    def depth(self) -> int:
        nodes = np.concatenate([self.roots, self.children.ravel()])
        is_valid = np.all((-len(self.weights) <= nodes) & (nodes < len(self.children)))
        require(is_valid and self.roots.size, "a tree leads to a node that is missing", DAMAGED)
        level, depth = self.roots, 0
        while np.any(level >= 0):
            level, depth = np.unique(self.children[level[level >= 0]]), depth + 1
            require(depth <= _DEEPEST, f"a tree has a cycle or over {_DEEPEST} levels")
        return depth


def _columns(layer: OnnxLayer, *names: str) -> list[Array]:
    """Lists of one length."""
    columns = [numbers(layer, name, f"{name}_as_tensor") for name in names]
    require(len(set(map(len, columns))) == 1, f"{', '.join(names)} differ in length", DAMAGED)
    return columns


def _missing_is_true(layer: OnnxLayer, count: int) -> Array:
    layer.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    flags = numbers(layer, "nodes_missing_value_tracks_true", dtype=bool)
    require(len(flags) in (0, count), "it needs a flag for missing values in each node", DAMAGED)
    return flags if flags.size else np.zeros(count, bool)


def _leaf_tables(
    layer: OnnxLayer, leaves: Array, targets: Array, weights: Array, shape: tuple[int, int]
) -> list[Array]:
    require_size(shape, "float64")
    layer.budget.count_bytes(32 * math.prod(shape))  # with the copies that the scores need
    require(np.all((targets >= 0) & (targets < shape[1])), "a leaf has a wrong target", DAMAGED)
    table, is_set = np.zeros(shape), np.zeros(shape, bool)
    places = leaves.astype(np.int64), targets.astype(np.int64)
    np.add.at(table, places, weights)
    is_set[places] = True
    return [table, is_set]


def _listed_forest(layer: OnnxLayer, prefix: str, target_count: int) -> _Forest:
    """From the older operators' lists, in which a node is named by its tree and its number."""
    names = ("treeids", "nodeids", "modes", "featureids", "values", "falsenodeids", "truenodeids")
    trees, ids, modes, features, values, *children = _columns(layer, *(f"nodes_{n}" for n in names))
    require(modes.size and set(modes) <= {"LEAF", *_TESTS}, "a node has an unknown mode", DAMAGED)
    is_branch = modes != "LEAF"
    codes = np.where(is_branch, is_branch.cumsum() - 1, -(~is_branch).cumsum())
    nodes = dict(zip(zip(trees.tolist(), ids.tolist()), codes.tolist()))

    def found(trees: Array, ids: Array) -> Array:
        keys = list(zip(trees.tolist(), ids.tolist()))
        require(all(key in nodes for key in keys), "a node that it names is missing", DAMAGED)
        return np.array([nodes[key] for key in keys], np.int64)

    leaf_names = (f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights"))
    leaf_trees, leaf_ids, targets, weights = _columns(layer, *leaf_names)
    leaves = -1 - found(leaf_trees, leaf_ids)
    require(np.all(leaves >= 0), "a branch has a weight", DAMAGED)
    return _Forest(
        codes[np.sort(np.unique(trees, return_index=True)[1])],
        np.array([list(_TESTS).index(mode) for mode in modes[is_branch]]),
        features[is_branch],
        values[is_branch],
        _missing_is_true(layer, len(modes))[is_branch],
        np.stack([found(trees[is_branch], side[is_branch]) for side in children], axis=1),
        *_leaf_tables(layer, leaves, targets, weights, (int((~is_branch).sum()), target_count)),
    )


def _narrow(table: Array) -> Array:
    return table.astype(np.int16 if abs(table).max(initial=0) < 2**15 else np.int32)


def _descend(layer: OnnxLayer, forest: _Forest, rows: Expr, nodes: Expr) -> Expr:
    """One level down, for nodes [samples, trees]. A leaf stays."""
    graph, call = layer.graph, layer.call

    def of_node(table: Array) -> Expr:
        return call("take", table, nodes, axis=0, mode="clip")

    values = call("gather", rows, graph.cast(of_node(_narrow(forest.features)), "int32"), axis=1)
    thresholds = of_node(forest.thresholds.astype(dtype_of(rows)))
    first, *others = np.unique(forest.tests).tolist()
    tests = list(_TESTS.values())
    holds = call(tests[first], values, thresholds)
    for test in others:
        holds = call(
            "where", of_node(forest.tests == test), call(tests[test], values, thresholds), holds
        )
    if forest.missing_is_true.any():
        is_missing = call("logical_and", call("isnan", values), of_node(forest.missing_is_true))
        holds = call("logical_or", holds, is_missing)
    if_false, if_true = (graph.cast(of_node(_narrow(side)), "int32") for side in forest.children.T)
    return call("where", call("less", nodes, 0), nodes, call("where", holds, if_true, if_false))


def _scores(layer: OnnxLayer, forest: _Forest, aggregate: str) -> Expr:
    graph, call, depth = layer.graph, layer.call, forest.depth()
    rows = rows_of(layer, "float64" if dtype_of(layer.input(0)) == "float64" else "float32")
    samples, width = shape_of(rows)
    fits = np.all((forest.features >= 0) & (forest.features < width))
    require(fits, f"a node tests a feature beyond the {width} of the data")
    nodes = graph.broadcast(Constant(forest.roots.astype(np.int32)), (samples, len(forest.roots)))

    def step(_: Expr, state: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
        return [_descend(layer, forest, rows, state[0])], []

    (nodes,), _ = counted_loop(graph, depth, [nodes], step) if depth else ([nodes], [])
    name = _AGGREGATES[aggregate]
    # A leaf without a weight for some target takes no part in its minimum or maximum.
    absent = {"min": np.inf, "max": -np.inf}.get(name, 0)
    weights = np.where(forest.has_weight, forest.weights, absent).astype(dtype_of(rows))
    leaves = call("subtract", -1, nodes)
    if 2 * forest.has_weight.sum(1).max() < weights.shape[1]:
        scores = _scattered(layer, weights, forest.has_weight, leaves, name, absent)
    else:
        scores = call(name, call("take", weights, leaves, axis=0), axis=(1,))
    return call("where", call("isinf", scores), 0, scores) if absent else scores


def _scattered(
    layer: OnnxLayer, weights: Array, has_weight: Array, leaves: Expr, name: str, absent: float
) -> Expr:
    """Where a leaf scores only a few targets, as in boosting, it stores only those."""
    graph, call, (samples, trees) = layer.graph, layer.call, shape_of(leaves)
    targets = np.argsort(~has_weight, axis=1, kind="stable")[:, : max(has_weight.sum(1).max(), 1)]
    tables = _narrow(targets), np.take_along_axis(weights, targets, 1)
    chosen = (graph.reshape(call("take", each, leaves, axis=0), (samples, -1)) for each in tables)
    start = graph.broadcast(Constant(np.array(absent, weights.dtype)), (samples, weights.shape[1]))
    reduction = name if absent else "add"
    scores = call("scatter_elements", start, *chosen, axis=1, reduction=reduction)
    return call("divide", scores, trees) if name == "mean" else scores


def _based(layer: OnnxLayer, scores: Expr) -> Expr:
    base = numbers(layer, "base_values", "base_values_as_tensor", dtype=dtype_of(scores))
    require(len(base) in (0, shape_of(scores)[1]), "it needs a base value for each score", DAMAGED)
    return layer.graph.cast(layer.call("add", scores, base) if base.size else scores, "float32")


@converts(ML + "TreeEnsembleRegressor")
def _regressor(layer: OnnxLayer) -> Expr:
    forest = _listed_forest(layer, "target", layer.attribute("n_targets", 1))
    scores = _scores(layer, forest, layer.choice("aggregate_function", _AGGREGATES))
    return transformed(layer, _based(layer, scores))


@converts(ML + "TreeEnsembleClassifier")
def _classifier(layer: OnnxLayer) -> list[Expr]:
    graph, call, classes = layer.graph, layer.call, len(class_labels(layer))
    forest = _listed_forest(layer, "class", classes)
    scored = np.flatnonzero(forest.has_weight.any(axis=0))
    if classes != 2 or len(scored) != 1:
        scores = _based(layer, _scores(layer, forest, "SUM"))
        return [best_label(layer, scores), transformed(layer, scores)]
    # Two classes share one score: the second's probability, or with negative weights its margin.
    tables = {"weights": forest.weights[:, scored], "has_weight": forest.has_weight[:, scored]}
    score = _based(layer, _scores(layer, dataclasses.replace(forest, **tables), "SUM"))
    transform = layer.choice("post_transform", ("NONE", "LOGISTIC"))
    is_probability = transform == "NONE" and np.all(forest.weights >= 0)
    scores = graph.concatenate([call("subtract", int(is_probability), score), score], 1)
    return [best_label(layer, scores), transformed(layer, scores)]


@converts(ML + "TreeEnsemble")
def _ensemble(layer: OnnxLayer) -> Expr:
    link_names = ("falsenodeids", "truenodeids", "falseleafs", "trueleafs")
    names = (f"nodes_{name}" for name in ("modes", "featureids", "splits", *link_names))
    tests, features, splits, *links = _columns(layer, *names)
    is_known = tests.dtype.kind in "iu" and np.all((tests >= 0) & (tests < len(_TESTS)))
    require(is_known, "tests for membership in a set are not supported")
    require(is_float(splits.dtype.name), "its splits must be floats", DAMAGED)
    ids, is_leaf = np.stack(links[:2], axis=1), np.stack(links[2:], axis=1)
    targets, weights = _columns(layer, "leaf_targetids", "leaf_weights")
    shape = len(weights), layer.attribute("n_targets", 1)
    forest = _Forest(
        numbers(layer, "tree_roots", dtype=np.int64),
        tests,
        features,
        splits,
        _missing_is_true(layer, len(tests)),
        np.where(is_leaf, -1 - ids, ids).astype(np.int64),
        *_leaf_tables(layer, np.arange(len(weights)), targets, weights, shape),
    )
    aggregate = list(_AGGREGATES)[layer.choice("aggregate_function", range(len(_AGGREGATES)))]
    transform = TRANSFORMS[layer.choice("post_transform", range(len(TRANSFORMS)))]
    scores = transformed(layer, _scores(layer, forest, aggregate), transform)
    return layer.graph.cast(scores, dtype_of(layer.input(0)))
