"""Sums of products, written as in numpy: "bij,jk->bik"."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, is_float
from cgen._base.errors import Error
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import (
    require,
    require_number,
    require_products,
    require_result_rank,
    same_dtype,
    tensor_fields,
)
from cgen._ir.ops.shapes import Dim, Dims, broadcast_shapes, dims_differ
from cgen._ir.ops.tensor.elementwise import broadcast_load, widened
from cgen._ir.ops.tensor.reduction import total_of
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType, TupleType

_TERM = re.compile(r"([a-zA-Z]*)(?:(\.\.\.)([a-zA-Z]*))?")


@dataclass(frozen=True)
class _Contraction:
    """A label for every axis. Those under an ellipsis are numbered from its end: "0", "1", ..."""

    inputs: list[list[str]]
    output: list[str]
    sizes: dict[str, Dim]

    @property
    def shape(self) -> Dims:
        return tuple(self.sizes[label] for label in self.output)


def _labels(term: str, rank: int) -> list[str]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise Error(f"{term!r} in the equation is not letters with at most one '...'")
    before, ellipsis, after = match.groups("")
    unnamed = rank - len(before) - len(after)
    require(unnamed >= 0 if ellipsis else unnamed == 0, f"{term!r} does not fit rank {rank}")
    return [*before, *map(str, reversed(range(unnamed))), *after]


def _parse(equation: str, shapes: Sequence[Dims]) -> _Contraction:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(shapes), f"the equation has {len(terms)} operands, not {len(shapes)}")
    inputs = [_labels(term, len(shape)) for term, shape in zip(terms, shapes)]
    sizes: dict[str, Dim] = {}
    for labels, shape in zip(inputs, shapes):
        for label, dim in zip(labels, shape):
            require(
                not dims_differ(dim, shape[labels.index(label)]),
                f"the axes labelled {label} in one operand differ in size",
            )
            (sizes[label],) = broadcast_shapes([sizes.get(label, 1)], [dim])
    if not arrow:
        right = "..." + "".join(sorted(x for x in sizes if x.isalpha() and left.count(x) == 1))
    unnamed = sum(label.isdigit() for label in sizes)
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    require(
        len(set(output)) == len(output) and set(output) <= set(sizes),
        f"each label of the result {right!r} must appear once there, and in an operand",
    )
    return _Contraction(inputs, output, sizes)


@operator("einsum", Pattern.OUT_ELEMWISE_FUSABLE)
class Einsum(Operator):
    equation: str

    def infer(self, operands: TupleType) -> TensorType:
        fields = tensor_fields(operands)
        require(len(fields) <= limits.RANK, f"there are more than {limits.RANK} operands")
        require_number(fields[0], "the operands")
        shape = _parse(self.equation, [field.shape for field in fields]).shape
        require_result_rank(len(shape))
        return TensorType(shape, same_dtype(*fields))

    def reference(self, operands: tuple[Array, ...]) -> Array:
        sizes = _parse(self.equation, [operand.shape for operand in operands]).sizes
        require_products(math.prod(sizes.values()))
        dtype = operands[0].dtype
        wide = [x.astype(np.float64) if is_float(dtype.name) else x for x in operands]
        return np.array(np.einsum(self.equation.replace(" ", ""), *wide), dtype)

    def compute(self, operands: tuple[te.Tensor, ...]) -> te.Tensor:
        contraction = _parse(self.equation, [operand.concrete_shape for operand in operands])
        summed = {
            label: te.reduce_axis((0, size))
            for label, size in contraction.sizes.items()
            if label not in contraction.output
        }

        def element(*index: tir.PrimExpr) -> tir.PrimExpr:
            at = {**dict(zip(contraction.output, index)), **summed}
            factors = (
                widened(broadcast_load(operand, [at[label] for label in labels]))
                for operand, labels in zip(operands, contraction.inputs)
            )
            total = total_of(reduce(mul, factors), list(summed.values()), te.sum)
            return total.astype(operands[0].dtype)

        return te.compute(contraction.shape, element)
