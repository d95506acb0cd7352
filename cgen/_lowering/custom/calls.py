"""Checks a call against the prototype of a user's C function, and makes it a tensor expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.dtypes import Shape, c_type, integer_range, is_float
from cgen._base.errors import Error
from cgen._ir.loops import te, tir
from cgen._ir.loops.nodes import Buffer
from cgen._ir.relay.types import TensorType
from cgen._lowering.custom.prototypes import NUMBER_TYPES, PrototypeParameter, UserFunction


@dataclass(frozen=True, eq=False)
class CTensor:
    """Stands for a pointer to a tensor's elements, which lie in row-major order."""

    shape: Shape
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def call_function(
    function: UserFunction,
    inputs: Sequence[te.Tensor],
    results: Sequence[TensorType],
    arguments_for: Callable[..., Any],
) -> list[te.Tensor]:
    sources = [CTensor(each.concrete_shape, each.dtype) for each in inputs]
    targets = [CTensor(each.concrete_shape, each.dtype) for each in results]
    arguments = arguments_for(*sources, *targets)
    _check_call(function, arguments, targets)

    def body(ins: list[Buffer], outs: list[Buffer]) -> Any:
        pointers = {tensor: buffer.access_ptr("r") for tensor, buffer in zip(sources, ins)}
        pointers.update({tensor: buffer.access_ptr("w") for tensor, buffer in zip(targets, outs)})
        values = [
            pointers[argument] if parameter.is_pointer else _number(argument, parameter)
            for argument, parameter in zip(arguments, function.parameters)
        ]
        return tir.call_extern("void", function.symbol, *values)

    shapes, dtypes = [each.shape for each in targets], [each.dtype for each in targets]
    outputs = te.extern(shapes, inputs, body, function.name, dtypes)
    return outputs if isinstance(outputs, list) else [outputs]


def _number(argument: Any, parameter: PrototypeParameter) -> Any:
    dtype = NUMBER_TYPES[parameter.base]
    return tir.const(float(argument) if is_float(dtype) else int(argument), dtype)


def _check_call(function: UserFunction, arguments: Any, results: Sequence[CTensor]) -> None:
    name = f"{function.name} ({function.place})"
    if not isinstance(arguments, tuple | list):
        raise Error(f"c_arguments must give a tuple, not a {type(arguments).__name__}")
    if len(arguments) != len(function.parameters):
        listed = ", ".join(map(str, function.parameters))
        raise Error(
            f"{name} has {len(function.parameters)} parameters, and the call has {len(arguments)}",
            remedy=f"Let c_arguments give one for each of: {listed}.",
        )
    for position, (argument, parameter) in enumerate(zip(arguments, function.parameters), 1):
        if isinstance(argument, CTensor):
            mismatch = _tensor_mismatch(argument, argument in results, parameter)
        else:
            mismatch = _number_mismatch(argument, parameter)
        if mismatch:
            raise Error(f"parameter {position} of {name} is `{parameter}`, but {mismatch}")
    for position, result in enumerate(results, 1):
        if not any(argument is result for argument in arguments):
            raise Error(f"{name} is not given result {position}", remedy="Add it in c_arguments.")


def _tensor_mismatch(tensor: CTensor, is_result: bool, parameter: PrototypeParameter) -> str:
    wanted = f"{'const ' * (not is_result)}{c_type(tensor.dtype)} *"
    fits = parameter.base in ("void", c_type(tensor.dtype)) and parameter.is_const != is_result
    if parameter.is_pointer and fits:
        return ""
    role = "a result" if is_result else "an input"
    return f"it gets {role} of {tensor.dtype}, which needs `{wanted}`"


def _number_mismatch(argument: Any, parameter: PrototypeParameter) -> str:
    if not isinstance(argument, int | float | np.integer | np.floating | np.bool_):
        return f"it gets a {type(argument).__name__}, and only tensors and numbers can be passed"
    if parameter.is_pointer:
        return f"it gets the number {argument}"
    dtype = NUMBER_TYPES[parameter.base]
    if is_float(dtype):
        fits = not float(np.finfo(dtype).max) < abs(float(argument)) < math.inf
    else:
        low, high = integer_range(dtype)
        fits = not isinstance(argument, float | np.floating) and low <= int(argument) <= high
    return "" if fits else f"it gets {argument}, which that type cannot hold"
