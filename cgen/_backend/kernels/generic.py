"""The kernel that every layer has: loops made from its operators' tensor expressions."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cgen._backend.kernels.block_update import BlockUpdate, block_update
from cgen._backend.kernels.kernel import WHOLE, Cost, Kernel, Reach, Routine
from cgen._backend.kernels.shifts import Shift, shift_of
from cgen._backend.kernels.word_copies import word_copy
from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.loops import cost, te, tir
from cgen._ir.loops.kernel import LoopKernel, compile_kernel
from cgen._ir.loops.worst_case import Processor
from cgen._ir.ops import integer, nn
from cgen._ir.relay.evaluation import fold_dataflow
from cgen._ir.relay.expr import Call, Constant, Function, Var, error_at
from cgen._ir.relay.operator import Operator, Pattern
from cgen._ir.relay.structural import structural_hash
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType
from cgen._lowering.custom import operators as custom
from cgen._lowering.layers.conversions import row_axes
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.layers.splitting import constant_tensor
from cgen._lowering.passes.dataflow import leaves, moves_data_only, operator_calls
from cgen._lowering.passes.evaluation import KnownValues
from cgen._lowering.passes.pointwise import POINTWISE

_STACK_BYTES = 64
# What a compiler may spill: a pointer and a position for each tensor, and an operator's result.
_TENSOR_STACK_BYTES = 8
_OPERATOR_STACK_BYTES = 4
_LONG_PRODUCT_STACK_BYTES = 24
_USUAL_LONG_PRODUCTS = 8
# Above this size, loops are also offered with none of them split or unrolled.
_SMALL_CODE_BYTES = 400
_OPERATORS_IN_NAME = 3
_SLICED_SLOWDOWN = 1.05


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopsKernel(Kernel):
    """Its entry takes a typed pointer for each operand and result, then any scratch."""

    # `safe_offset`, for each operand.
    safe_offsets: tuple[int | None, ...]
    # How much of each operand it loads in all, and the code of its longest innermost loop.
    loaded_bytes: tuple[float, ...] = ()
    loop_bytes: int = 0
    # None for C that was not made from loops.
    loops: LoopKernel | None = None


# The kernels that were made for earlier layers of a model, by what those layers compute.
KnownKernels = dict[Hashable, tuple[LoopsKernel, ...]]


def loop_kernels(
    layer: Layer, known: KnownKernels | None = None, *, only_loops: bool = False
) -> list[tuple[LoopsKernel, tuple[Tensor, ...]]]:
    """The kernels that can compute a layer, each with its operands."""
    if not only_loops and (update := block_update(layer)):
        return [(_update_kernel(update), update.operands)]
    known = {} if known is None else known
    tables = _table_constants(layer.function)
    types = tuple((tensor.shape, tensor.dtype) for tensor in layer.inputs)
    key = structural_hash([layer.function, tables]), types
    if key not in known:
        known[key] = tuple(_kernels(layer))
    operands = (*layer.inputs, *map(constant_tensor, tables))
    shift = None if only_loops else shift_of(layer)
    shifts = [(_shift_kernel(shift), shift.operands)] if shift else []
    return [*((kernel, operands) for kernel in known[key]), *shifts]


def _kernels(layer: Layer) -> Iterator[LoopsKernel]:
    """For the whole layer, and if possible for one row of it."""
    shapes = [tensor.shape for tensor in layer.inputs]
    fast = _kernel(layer, shapes, rows=1)
    yield fast
    if fast.entry.code_bytes > _SMALL_CODE_BYTES:
        yield _kernel(layer, shapes, rows=1, compact=True)
    if row := _row_shape(layer):
        shape = layer.outputs[0].shape
        shapes = [row if tensor.shape == shape else tensor.shape for tensor in layer.inputs]
        yield _kernel(layer, shapes, rows=next(size for size in shape if size > 1))


def _update_kernel(update: BlockUpdate) -> LoopsKernel:
    copy = ("copy a byte", update.operands[1].nbytes)
    return LoopsKernel(
        name="generic block update",
        inputs=(WHOLE,) * len(update.operands),
        output=WHOLE,
        entry=update.routine,
        cost=Cost(c_instructions=update.routine.code_bytes // 3, operations=(copy,)),
        safe_offsets=(0, None, None),
    )


def _shift_kernel(shift: Shift) -> LoopsKernel:
    return LoopsKernel(
        name="generic shift",
        inputs=(WHOLE, WHOLE),
        output=WHOLE,
        entry=shift.routine,
        cost=Cost(c_instructions=shift.instructions),
        safe_offsets=(0, None),
    )


def _keeps_rows_apart(operator: Operator, axis: int, rank: int) -> bool:
    """Whether it treats all slices along an axis alike, and each on its own."""
    if isinstance(operator, integer.IntegerSoftmax):
        return axis < rank - 1
    if isinstance(operator, nn.Softmax | nn.FastSoftmax | nn.LogSoftmax):
        return axis < operator.axis % rank
    # A pattern alone does not promise that an element's place is irrelevant: `trilu` is ELEMWISE.
    is_plain = operator.pattern <= Pattern.BROADCAST and not operator.constant_arguments
    return is_plain and isinstance(operator, POINTWISE)


def _row_shape(layer: Layer) -> tuple[int, ...] | None:
    """One row of the result, if it depends only on that row of the operands of the same shape."""
    shape = layer.outputs[0].shape
    axis = next((axis for axis, size in enumerate(shape) if size > 1), len(shape))
    operators = [operator for _, operator in operator_calls(layer.function.body)]
    if len(shape) - axis < 2 or len(layer.outputs) > 1 or not operators:
        return None
    if shape[axis] > limits.TUNED_ROWS:
        return None
    if moves_data_only(layer.function):
        return None
    if not all(_keeps_rows_apart(each, axis, len(shape)) for each in operators):
        return None
    row = (1,) * (axis + 1) + shape[axis + 1 :]

    def cut(type_: TensorType) -> TensorType:
        return TensorType(row, type_.dtype) if type_.shape == shape else type_

    def retyped(call: Call, operator: Operator, types: list[Any]) -> Any:
        result = operator.infer(*types)
        if result != cut(call.tensor_type) or result.rank not in (0, len(shape)):
            raise Error("the operator's attributes hold the shape")
        return result

    known: Any = {param: cut(param.tensor_type) for param in layer.function.params}
    try:
        fold_dataflow(layer.function.body, known, lambda node: node.tensor_type, retyped)
    except Error:
        return None
    return row


def _kernel(
    layer: Layer, shapes: list[tuple[int, ...]], rows: int, compact: bool = False
) -> LoopsKernel:
    function = layer.function
    inputs = {
        param: te.placeholder(shape, param.tensor_type.dtype, f"in{index}")
        for index, (param, shape) in enumerate(zip(function.params, shapes))
    }
    tables = _table_placeholders(function)
    placeholders, outputs = word_copy(layer) or (
        [*inputs.values(), *tables.values()],
        tensor_expressions(function, inputs, tables),
    )
    by_rows = Reach(rows, 1, (0,)) if rows > 1 else WHOLE
    reaches = [WHOLE if t.shape == shape else by_rows for t, shape in zip(layer.inputs, shapes)]
    loops = compile_kernel(placeholders, outputs, compact=compact)
    return _from_loops(function, loops, (*reaches, *[WHOLE] * len(tables)), by_rows)


def conversion_kernel(layer: Layer, rows: int) -> tuple[LoopsKernel, tuple[Tensor, ...]]:
    """For a layer that `converts_rows`: the loops of its first row, which serve for each."""
    (source,), function = layer.inputs, layer.function
    width, axes = math.prod(source.shape) // rows, row_axes(source.shape, rows)
    row = te.placeholder((width,) if axes is None else source.shape[axes:], source.dtype, "in0")

    def in_every_row(*indices: tir.Var) -> tir.PrimExpr:
        # A flat tensor has one long axis.
        return row(sum(indices) % width) if axes is None else row(*indices[axes:])

    tables = _table_placeholders(function)
    inputs = {function.params[0]: te.compute(source.shape, in_every_row)}
    (whole,) = tensor_expressions(function, inputs, tables)
    leading = row_axes(layer.outputs[0].shape, rows)
    assert leading is not None
    first_row = te.compute(whole.shape[leading:], lambda *at: whole(*[0] * leading, *at))
    loops, by_rows = compile_kernel([row, *tables.values()], [first_row]), Reach(rows, 1, (0,))
    kernel = _from_loops(function, loops, (by_rows, *[WHOLE] * len(tables)), by_rows)
    return kernel, (source, *map(constant_tensor, tables))


def _table_placeholders(function: Function) -> dict[Constant, te.Tensor]:
    return {
        node: te.placeholder(node.array.shape, node.array.dtype.name, f"in{index}")
        for index, node in enumerate(_table_constants(function), len(function.params))
    }


def _from_loops(
    function: Function, loops: LoopKernel, inputs: tuple[Reach, ...], output: Reach
) -> LoopsKernel:
    work, rows = loops.work, output.rows
    cost = Cost(c_instructions=work.instructions, operations=tuple(work.operations.items()))
    return LoopsKernel(
        name="generic loops",
        inputs=inputs,
        output=output,
        entry=_routine(function, loops),
        cost=cost * rows,
        scratch_bytes=loops.scratch_bytes,
        scratch_alignment=loops.scratch_alignment,
        safe_offsets=loops.safe_offsets,
        loaded_bytes=tuple(rows * work.loaded[f"in{at}"] for at in range(len(inputs))),
        loop_bytes=work.loop_bytes,
        loops=loops,
    )


def sliced_loops(kernel: LoopsKernel, limit: int, processor: Processor) -> LoopsKernel:
    """The same loops, in slices of at most `limit` instructions if they can be cut so finely."""
    assert kernel.loops is not None
    loops, instructions = kernel.loops.sliced(limit, processor)
    return replace(
        kernel,
        name=f"{kernel.name} in slices",
        entry=replace(
            kernel.entry,
            parameters=loops.parameters,
            body=loops.body,
            code_bytes=loops.estimated_code_bytes,
        ),
        cost=kernel.cost * _SLICED_SLOWDOWN,
        scratch_bytes=loops.scratch_bytes,
        scratch_alignment=loops.scratch_alignment,
        slice_instructions=instructions,
    )


def _routine(function: Function, loops: LoopKernel) -> Routine:
    operators = [operator for _, operator in operator_calls(function.body)]
    names = [operator.op_name for operator in operators] or ["copy"]
    stems = dict.fromkeys(name.rpartition(".")[2] for name in names)
    users = {
        each.user_function.symbol: each.user_function
        for each in operators
        if isinstance(each, custom.Operator) and each.user_function
    }
    spills = _TENSOR_STACK_BYTES * len(loops.parameters) + _OPERATOR_STACK_BYTES * len(operators)
    long_products = max(cost.long_products(loops.optimized) - _USUAL_LONG_PRODUCTS, 0)
    return Routine(
        name="_".join([*list(stems)[:_OPERATORS_IN_NAME], "loops"]),
        summary=", ".join(dict.fromkeys(names)),
        parameters=loops.parameters,
        body=loops.body,
        code_bytes=loops.estimated_code_bytes,
        stack_bytes=_STACK_BYTES + spills + _LONG_PRODUCT_STACK_BYTES * long_products,
        extra_long_products=long_products,
        table_bytes=loops.table_bytes,
        headers=tuple(loops.headers),
        prototypes=tuple(text for name, text in loops.prototypes.items() if name not in users),
        user_functions=tuple(users.values()),
    )


def _table_constants(function: Function) -> list[Constant]:
    """The constants that are read at run time and are too large to be written as a literal."""
    read: dict[Any, None] = {}
    for node in post_order(function.body):
        operator = node.operator if isinstance(node, Call) else None
        compile_time = operator.constant_arguments if operator else ()
        read.update({c: None for at, c in enumerate(node.children()) if at not in compile_time})
    return [node for node in read if isinstance(node, Constant) and node.array.size != 1]


def tensor_expressions(
    function: Function, inputs: dict[Var, te.Tensor], tables: dict[Constant, te.Tensor]
) -> list[te.Tensor]:
    def literal(constant: Constant) -> te.Tensor | None:
        array = constant.array
        if array.size != 1:
            return None
        return te.compute(array.shape, lambda *_: tir.const(array.item(), array.dtype.name))

    def compute(call: Call, operator: Operator, args: list[Any]) -> Any:
        for position in operator.constant_arguments:
            args[position] = _known_value(call, position)
        try:
            return operator.compute(*args)
        except Error as error:
            raise error_at(call, error.cause, error.remedy) from None

    known: Any = {**inputs, **tables}
    return leaves(fold_dataflow(function.body, known, literal, compute))


def _known_value(call: Call, position: int) -> Any:
    value = KnownValues().value(call.args[position])
    if value is None:
        raise error_at(
            call,
            f"argument {position + 1} must be known at compile time",
            "Make it a constant, or give it with --params.",
        )
    return value
