"""What a model shows to firmware: its inputs, outputs and state.

All of it is kept in `@main`, so it survives printing. The function attributes are:

- `output_tensor_names`: one name for each output, tuples flattened depth first.
- `input_scales`, `input_zero_points`, `output_scales`, `output_zero_points`: one number for each
  tensor. A scale of 0 means that the tensor is not quantized. Without them, `qnn` operators tell.
- `input_sample_rates`: for each input, the hertz of the sound that it takes, or 0.
- `initial_state`: n constants. The last n parameters are then the state before a run, and the
  last n tensors of the result are the state after it.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral, Real
from typing import Any

from cgen._base import limits
from cgen._base.dtypes import Array, Shape
from cgen._ir.relay.expr import Constant, Function, Var, error_at
from cgen._ir.relay.scales import Quantization, Scales, qnn_scales
from cgen._ir.relay.sizes import check_node_size, total_bytes
from cgen._ir.relay.types import (
    IncompleteType,
    TensorType,
    TupleType,
    Type,
    has_open_dimension,
    tensor_leaves,
    walk_type,
)

_INPUT_ATTRIBUTES = ("input_scales", "input_zero_points", "input_sample_rates")


@dataclass(frozen=True)
class Port:
    """One input or output tensor. A stored `q` means `scale * (q - zero_point)`."""

    name: str
    shape: Shape
    dtype: str
    scale: float | None = None
    zero_point: int = 0
    sample_rate: float | None = None

    @property
    def nbytes(self) -> int:
        return TensorType(self.shape, self.dtype).nbytes


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    initial_state: tuple[Array, ...] = ()


def signature_of(main: Function, results: Sequence[TensorType] | None = None) -> Signature:
    """Read the signature of a typed function whose inputs have fixed shapes.

    `results` are the types that evaluating it gave. They settle the outputs' open dimensions.
    """
    inputs, state = input_ports(main), initial_state(main)
    declared = list(tensor_leaves(main.body.checked_type))
    types = (declared if results is None else results)[: len(declared) - len(state)]
    if any(map(has_open_dimension, types)):
        cause = f"the result has an open dimension: {main.body.checked_type}"
        raise error_at(main, cause, "Write sizes in place of `?` in the annotations.")
    names = _listed(main, "output_tensor_names", str, [])
    if len(names) != len(types):
        names = ["output"] if len(types) == 1 else [f"output{i}" for i in range(len(types))]
    return Signature(inputs, _ports(main, "output", list(zip(names, types))), state)


def input_ports(main: Function) -> tuple[Port, ...]:
    check_interface(main)
    _check_sizes(main)
    inputs = []
    for param in main.params[: len(main.params) - len(initial_state(main))]:
        if has_open_dimension(param.checked_type):
            raise error_at(
                param,
                f"the input {param.name_hint} has an open dimension: {param.checked_type}",
                f'Give its shape, as in --input-shapes "{param.name_hint}:[1,3,32,32]".',
            )
        for index, leaf in enumerate(tensor_leaves(param.checked_type)):
            suffix = "" if leaf is param.checked_type else f"_{index}"
            inputs.append((param.name_hint + suffix, leaf))
    return _ports(main, "input", inputs)


def _check_sizes(main: Function) -> None:
    for side, nodes in (("inputs", main.params), ("outputs", [main.body])):
        for node in nodes:
            check_node_size(node)
        whole = TupleType(node.checked_type for node in nodes)
        if sum(1 for _ in tensor_leaves(whole)) > limits.TYPE_PARTS:
            cause = f"the model has more {side} than the limit of {limits.TYPE_PARTS:,}"
            raise error_at(main, cause, "Join them into fewer tensors.")
        if total_bytes(whole) > limits.RAM_BYTES:
            cause = f"the {side} together are above the limit of {limits.RAM_BYTES >> 20} MiB"
            raise error_at(main, cause, "Use a smaller model.")


def initial_state(main: Function) -> tuple[Array, ...]:
    return tuple(constant.array for constant in _listed(main, "initial_state", Constant, []))


def without_inputs(main: Function, bound: Container[Var]) -> Function:
    """The function with its attributes made ready for these parameters to become constants."""
    count = max(len(main.params) - len(initial_state(main)), 0)
    for param in main.params[count:]:
        if param in bound:
            cause = f"the parameter {param.name_hint} is state, so it cannot be made a constant"
            raise error_at(param, cause, "Leave it out: initial_state gives its first value.")
    is_kept = [param not in bound for param in main.params[:count] for _ in _tensors_of(param)]
    for name in _INPUT_ATTRIBUTES:
        numbers = _listed(main, name, Real, [])
        if name in main.attrs and len(numbers) == len(is_kept):
            main = main.with_attr(name, list(compress(numbers, is_kept)))
    return main


def _tensors_of(param: Var) -> list[Type]:
    """One without an annotation counts as a tensor."""
    parts = walk_type(param.type_annotation or IncompleteType())
    return [part for part in parts if not isinstance(part, TupleType)]


def without_signature(main: Function) -> Function:
    """The plain function: its state is passed and returned like any other tensor."""
    for name in ("initial_state", *_INPUT_ATTRIBUTES, "output_scales", "output_zero_points"):
        main = main.without_attr(name)
    return main


def check_interface(main: Function) -> None:
    """A model takes and gives only tensors, and its state has one type throughout."""
    for node in (*main.params, main.body):
        if not all(isinstance(t, TensorType | TupleType) for t in walk_type(node.checked_type)):
            cause = f"a model takes and gives tensors and tuples of them, not {node.checked_type}"
            raise error_at(node, cause)
    state = [TensorType(array.shape, array.dtype.name) for array in initial_state(main)]
    before = [param.checked_type for param in main.params][-len(state) :]
    after = list(tensor_leaves(main.body.checked_type))[-len(state) :]
    if state and not state == before == after:
        cause = "initial_state must have the types of the last parameters and of the last results"
        raise error_at(main, cause)


def check_results(main: Function, results: Sequence[TensorType]) -> None:
    """Hold the tensors that `main` gave to its type, which an open dimension can have hidden."""
    for declared, actual in zip(tensor_leaves(main.body.checked_type), results, strict=True):
        if not declared.admits(actual.shape, actual.dtype):
            raise error_at(
                main,
                f"a result is a {actual}, but the annotations make it a {declared}",
                "Correct the annotation that fixes the size of an open dimension.",
            )


def _listed(main: Function, name: str, kind: type, default: Sequence[Any]) -> Sequence[Any]:
    items = main.attrs.get(name, default)
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise error_at(main, f"the attribute {name} must be a list of {kind.__name__} values")
    return items


def _implied(main: Function, side: str) -> list[Quantization]:
    """For each tensor of a side, the state included, what holds unless an attribute says more."""
    is_stated = f"{side}_scales" in main.attrs or f"{side}_zero_points" in main.attrs
    scales = Scales([], {}) if is_stated else qnn_scales(main)
    if side == "input":
        return [scales.of_input(node) for param in main.params for node in scales.fields(param)]
    return list(map(scales.of_output, scales.fields(main.body)))


def _ports(
    main: Function, side: str, tensors: Sequence[tuple[str, TensorType]]
) -> tuple[Port, ...]:
    implied = _implied(main, side)[: len(tensors)]
    scales = _listed(main, f"{side}_scales", Real, [scale for scale, _ in implied])
    zero_points = _listed(main, f"{side}_zero_points", Integral, [zero for _, zero in implied])
    if not len(scales) == len(zero_points) == len(tensors):
        raise error_at(
            main,
            f"{side}_scales and {side}_zero_points need {len(tensors)} numbers each",
            f"Give one for each {side} tensor, or leave both attributes out.",
        )
    if not all(map(math.isfinite, scales)):
        raise error_at(main, f"{side}_scales must be finite")
    if not all(-(2**63) < zero_point < 2**63 for zero_point in zero_points):
        raise error_at(main, f"{side}_zero_points must fit 64 bits")
    rates = _listed(main, f"{side}_sample_rates", Real, [0] * len(tensors))
    if len(rates) != len(tensors):
        raise error_at(main, f"{side}_sample_rates needs {len(tensors)} numbers")
    return tuple(
        Port(name, type_.concrete_shape, type_.dtype, float(scale) or None, int(zero), rate or None)
        for (name, type_), scale, zero, rate in zip(tensors, scales, zero_points, rates)
    )
