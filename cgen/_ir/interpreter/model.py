"""Runs a module as firmware sees it: flat lists of tensors, and state that lasts between runs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.interpreter.arguments import checked_arguments
from cgen._ir.interpreter.operators import OperatorRunner
from cgen._ir.interpreter.session import Session
from cgen._ir.interpreter.values import TensorValue, TupleValue, Value, arrays_in
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import dtype_name
from cgen._ir.relay.signature import check_interface, check_results, initial_state
from cgen._ir.relay.types import TensorType, TupleType, Type, tensor_leaves


def run_model(
    module: IRModule, samples: Iterable[Sequence[Array]], seconds: float = math.inf
) -> list[list[Array]]:
    """The outputs of `@main` for each sample in turn, starting from the initial state.

    Each sample may take `seconds` of processor time.
    """
    return list(each_result(infer_types(module), samples, seconds))


def each_result(
    module: IRModule,
    samples: Iterable[Sequence[Array]],
    seconds: float = math.inf,
    operators: OperatorRunner | None = None,
) -> Iterator[list[Array]]:
    """The same for a typed module, and one sample at a time."""
    main = module["main"]
    check_interface(main)
    machine = Session(module, operators)
    state = list(initial_state(main))
    types = [param.checked_type for param in main.params]
    count = sum(1 for type_ in types for _ in tensor_leaves(type_)) - len(state)
    for sample in samples:
        if len(sample) != count:
            raise Error(f"the model takes {count} input(s), not {len(sample)}")
        arrays = iter([*sample, *state])
        args = checked_arguments(module, main, [gather(type_, arrays) for type_ in types])
        results = [array.copy() for array in arrays_in(machine.call("main", args, seconds))]
        check_results(main, [TensorType(array.shape, dtype_name(array)) for array in results])
        split = len(results) - len(state)
        yield results[:split]
        state = results[split:]


def gather(type_: Type, arrays: Iterator[Array]) -> Value:
    """The next tensors, as a value of this type."""
    if isinstance(type_, TupleType):
        return TupleValue(*(gather(field, arrays) for field in type_.fields))
    return TensorValue(next(arrays))
