"""Applies an operator's type rule, shielding the rule from arguments that it need not consider."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cgen._base import limits
from cgen._base.dtypes import DTYPES
from cgen._base.errors import Error
from cgen._ir.relay.attributes import per_operator
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.types import (
    AnyDim,
    TensorType,
    TupleType,
    Type,
    has_open_dimension,
    map_dimensions,
    tensor_leaves,
    walk_type,
)

_KIND_NAMES = {TensorType: "a tensor", TupleType: "a tuple of tensors"}
_Result = TypeVar("_Result")


@per_operator
def _parameters(definition: type[Operator]) -> list[tuple[inspect.Parameter, Any]]:
    hints = typing.get_type_hints(definition.infer)
    parameters = list(inspect.signature(definition.infer).parameters.values())[1:]
    return [(p, hints.get(p.name)) for p in parameters if p.kind is not p.VAR_KEYWORD]


@per_operator
def _arity(definition: type[Operator]) -> tuple[int, int]:
    parameters = [parameter for parameter, _ in _parameters(definition)]
    named = [p for p in parameters if p.kind is not p.VAR_POSITIONAL]
    least = sum(p.default is p.empty for p in named)
    return least, len(named) if named == parameters else limits.NODES


def check_arity(operator: Operator, count: int) -> None:
    least, most = _arity(type(operator))
    if not least <= count <= most:
        wanted = least if count < least else most
        raise Error(f"it takes {wanted} argument{'s' * (wanted != 1)}, not {count}")


def _check_kinds(operator: Operator, args: Sequence[Type | None]) -> None:
    parameters = _parameters(type(operator))
    for index, arg in enumerate(args):
        kind = parameters[min(index, len(parameters) - 1)][1]
        if arg is None or kind is type(arg) is TensorType:
            continue
        is_data = all(isinstance(part, TensorType | TupleType) for part in walk_type(arg))
        if not is_data or (kind in _KIND_NAMES and not isinstance(arg, kind)):
            wanted = _KIND_NAMES.get(kind, "made of tensors")
            raise Error(f"argument {index + 1} must be {wanted}, not {arg}")


def result_type(operator: Operator, args: Sequence[Type]) -> Type:
    result = _show_symbols(_apply(operator, operator.infer, args))
    for tensor in tensor_leaves(result):
        supported(tensor)
    return result


def deduced_types(operator: Operator, args: Sequence[Type | None]) -> list[Type | None]:
    """The types of unknown arguments, where they follow from the known ones."""
    return [arg and _show_symbols(arg) for arg in _apply(operator, operator.deduce, args)]


def supported(tensor: TensorType) -> TensorType:
    if tensor.dtype not in DTYPES:
        remedy = f"Use one of {', '.join(DTYPES)}."
        raise Error(f"the element type {tensor.dtype} is not supported", remedy=remedy)
    if tensor.rank > limits.RANK:
        raise Error(f"the rank {tensor.rank} is above the limit of {limits.RANK}")
    for dimension in tensor.shape:
        if isinstance(dimension, int) and not 0 <= dimension < 2**63:
            raise Error(f"a dimension of {dimension} is negative or too large")
    return tensor


def _apply(
    operator: Operator, rule: Callable[..., _Result], args: Sequence[Type | None]
) -> _Result:
    _check_kinds(operator, args)
    any_open = any(arg is not None and has_open_dimension(arg) for arg in args)
    if any_open:
        args = [arg and map_dimensions(arg, _hide_symbol) for arg in args]
    try:
        return rule(*args)
    except TypeError as error:
        if not any_open:
            raise
        remedy = "Fix the open dimensions of the inputs, for example with --input-shapes."
        raise Error("it needs a dimension that is open", remedy=remedy) from error


def _hide_symbol(dimension: Any) -> AnyDim:
    return dimension if isinstance(dimension, AnyDim) else AnyDim(dimension)


def _show_symbols(type_: Type) -> Type:
    if not has_open_dimension(type_):
        return type_
    return map_dimensions(type_, lambda open_: open_ if open_.symbol is None else open_.symbol)
