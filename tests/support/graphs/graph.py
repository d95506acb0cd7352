"""A random program under construction, with the values of every node on a few samples.

The values let a step choose its scales, and let the graph refuse a step that would hide errors or
raise a false alarm. A float that C may round differently has a *shadow*: the same value computed
with noise at each rounding. Nothing discontinuous reads such a float, and its shadow must stay well
within the tolerance.
"""

import math
from dataclasses import dataclass

import numpy as np

from cgen._ir.relay.expr import Constant, Tuple, TupleGetItem, Var, apply
from cgen._ir.relay.operator import OPERATORS
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType, TupleType
from cgen._lowering.tolerance import allowance

SAMPLES = 3
MOST_ELEMENTS = 2500
STEPS = []

_NOISE = {"float16": 2e-4, "float32": 1e-6, "float64": 2e-15}
_DISCONTINUOUS = {
    *("floor", "ceil", "trunc", "round", "sign", "onnx.round"),
    *("floor_divide", "trunc_divide", "mod", "floor_mod", "trunc_mod"),
}
# Operators whose floats are the same in any correct implementation.
_EXACT = {
    *("floor", "ceil", "trunc", "round", "sign", "onnx.round", "abs", "negative", "clip", "cast"),
    *("maximum", "minimum", "max", "min", "where", "sort", "topk", "copy", "qnn.dequantize"),
    *("reshape", "squeeze", "expand_dims", "transpose", "reverse", "strided_slice", "split"),
    *("concatenate", "stack", "tile", "repeat", "broadcast_to", "take", "gather", "gather_nd"),
    *("tflite.dynamic_slice", "tflite.dynamic_update_slice", "nn.fifo_buffer", "trilu"),
    *("nn.relu", "nn.pad", "nn.mirror_pad", "nn.batch_flatten", "nn.max_pool2d", "nn.max_pool1d"),
}


class Unfit(Exception):
    """The step does not suit its operand, so another is drawn."""


def need(condition):
    if not condition:
        raise Unfit


@dataclass(frozen=True)
class Step:
    build: object
    theme: str
    dtypes: tuple
    ranks: tuple

    def takes(self, x):
        return dtype_of(x) in self.dtypes and len(shape_of(x)) in self.ranks


def step(theme, dtypes, ranks=range(6), weight=1):
    """Register `build(graph, x)`, which gives a typed expression over `x`."""

    def register(build):
        STEPS.extend([Step(build, theme, tuple(dtypes), tuple(ranks))] * weight)
        return build

    return register


def shape_of(x):
    return x.tensor_type.concrete_shape


def dtype_of(x):
    return x.tensor_type.dtype


def typed(node, type_):
    node.known_type = type_
    return node


def constant(value, dtype):
    return Constant(np.array(value, dtype))


def tuple_of(fields):
    return typed(Tuple(fields), TupleType([field.checked_type for field in fields]))


def field_of(node, index):
    return typed(TupleGetItem(node, index), node.checked_type.fields[index])


def call(name, *args, **attributes):
    return apply(OPERATORS[name](**attributes), *args)


class Graph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.layout = self.pick("NHWC", "NCHW")
        self.filter_counts = (1, 2, 3, 4, 4, 5, 8, 8, 12, 17)
        self.inputs = []
        # (variable, initial value, next value)
        self.states = []
        # The tensors that a step may read.
        self.visible = []
        # Off where the known values are only those of a first round, so that shadows prove nothing.
        self.may_round = True
        self.values = {}
        self.shadows = {}

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, count):
        return tuple(self.int(low, high) for _ in range(count))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return bool(self.rng.random() < share)

    def axis(self, x):
        rank = len(shape_of(x))
        return self.int(-rank, rank - 1)

    def array(self, shape, dtype, extreme=False):
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.startswith("float"):
            values = self.rng.normal(0, 1.5, shape)
            # Halves make ties, in comparisons and in rounding.
            return np.asarray(np.round(values * 2) / 2 if extreme else values, dtype)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if extreme:
            return np.asarray(self.rng.choice(np.array([low, high, low, high, 0, 1], dtype), shape))
        if high > 1 << 16 and self.chance(0.7):
            low, high = max(low, -300), 300
        return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def input(self, shape, dtype):
        variable = Var(f"x{len(self.inputs)}", TensorType(shape, dtype))
        self.inputs.append(variable)
        self.values[variable] = [self.array(shape, dtype, n == 1) for n in range(SAMPLES)]
        return variable

    def constant(self, shape, dtype):
        return Constant(self.array(shape, dtype, extreme=self.chance(0.1)))

    def partner(self, x, broadcast=True):
        """A second operand for `x`: an earlier tensor, a constant or a new input."""
        alike = [y for y in self.visible if y is not x and y.tensor_type == x.tensor_type]
        if alike and self.chance(0.6):
            return self.pick(*alike)
        shape = shape_of(x)
        if broadcast and self.chance(0.5):
            shape = tuple(self.pick(1, size) for size in shape)[self.int(0, len(shape)) :]
        return self.pick(self.constant, self.input)(shape, dtype_of(x))

    def evaluate(self, expr):
        """Its value on each sample. Raises `Unfit` if it cannot be compared safely."""
        for node in post_order(expr, self._unknown_operands):
            if node not in self.values:
                with np.errstate(all="ignore"):
                    self._evaluate(node)
        return self.values[expr]

    def is_varied(self, x):
        values = np.ravel(self.evaluate(x))
        _, counts = np.unique(values, return_counts=True)
        enough = 2 if dtype_of(x) == "bool" else min(3, values.size // 2)
        return len(counts) >= enough and counts.max(initial=0) <= 0.85 * values.size

    def _unknown_operands(self, node):
        return () if node in self.values else _operands(node)

    def _evaluate(self, node):
        is_tensor = isinstance(node.checked_type, TensorType)
        need(not is_tensor or math.prod(shape_of(node)) <= 8 * MOST_ELEMENTS)
        operands = _operands(node)
        values = _results(node, [self.values[each] for each in operands])
        shadows = None
        if any(each in self.shadows for each in operands):
            noisy = [self.shadows.get(each, self.values[each]) for each in operands]
            shadows = _results(node, noisy)
        if operator := getattr(node, "operator", None):
            are_floats = all(array.dtype.kind == "f" for array in _leaves(values[0]))
            need(not shadows or (are_floats and operator.op_name not in _DISCONTINUOUS))
            if are_floats and operator.op_name not in _EXACT:
                need(self.may_round)
                shadows = self._with_noise(shadows or values, operands)
        if shadows:
            need(all(map(_is_stable, _leaves(tuple(values)), _leaves(tuple(shadows)))))
            self.shadows[node] = shadows
        self.values[node] = values

    def _with_noise(self, values, operands):
        def noisy(value, sample):
            if isinstance(value, tuple):
                return tuple(noisy(field, sample) for field in value)
            arrays = _leaves((value, *(self.values[each][sample] for each in operands)))
            size = max(float(np.abs(a).max(initial=0)) for a in arrays if a.dtype.kind == "f")
            signs = self.rng.integers(0, 2, value.shape) * 2 - 1
            return np.asarray(value + signs * size * _NOISE[value.dtype.name], value.dtype)

        return [noisy(value, sample) for sample, value in enumerate(values)]


def _operands(node):
    return node.args if getattr(node, "operator", None) else node.children()


def _results(node, operands):
    if isinstance(node, Constant):
        return [node.array] * SAMPLES
    samples = [tuple(values[sample] for values in operands) for sample in range(SAMPLES)]
    if isinstance(node, Tuple):
        return samples
    if isinstance(node, TupleGetItem):
        return [fields[node.index] for (fields,) in samples]
    results = [node.operator.reference(*arguments) for arguments in samples]
    if isinstance(node.checked_type, TupleType):
        return [tuple(map(np.asarray, fields)) for fields in results]
    return list(map(np.asarray, results))


def _leaves(value):
    return [a for field in value for a in _leaves(field)] if isinstance(value, tuple) else [value]


def _is_stable(value, shadow):
    if value.dtype.kind != "f":  # Indices, in one tuple with rounded floats.
        return True
    error = np.abs(value.astype(np.float64) - shadow)
    return np.all(np.abs(value) < 1e4) and np.all(error <= allowance(value) / 4)
