"""`tflite.dynamic_update_slice` as C that, in place, touches only the block.

A loop that collects a result row by row would otherwise copy all of it in each round.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from cgen._backend.kernels.kernel import Routine
from cgen._base.dtypes import item_bytes
from cgen._ir.ops.tflite.slices import DynamicUpdateSlice
from cgen._ir.relay.expr import Call, Constant, Expr
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.layers.splitting import constant_tensor

_CODE_BYTES = 48
_CODE_BYTES_PER_AXIS = 24
_STACK_BYTES = 48


class BlockUpdate(NamedTuple):
    # It is right for a result that lies at or below the first operand.
    routine: Routine
    operands: tuple[Tensor, ...]


def block_update(layer: Layer) -> BlockUpdate | None:
    """None unless the layer is just that operator, with its data and block apart in RAM."""
    call = layer.function.body
    tensors: dict[Expr, Tensor] = dict(zip(layer.function.params, layer.inputs))
    if not isinstance(call, Call) or not isinstance(call.operator, DynamicUpdateSlice):
        return None
    if isinstance(start := call.args[2], Constant):
        tensors[start] = constant_tensor(start)
    operands = tuple(tensors[arg] for arg in call.args if arg in tensors)
    if len(set(operands)) != len(call.args) or not operands[1].nbytes:
        return None
    data, update, begin = operands
    routine = Routine(
        name="update_block",
        summary="tflite.dynamic_update_slice",
        parameters=("const char *data", "const char *block", "const char *begin", "char *result"),
        body="\n".join(_statements(data, update, begin)),
        code_bytes=_CODE_BYTES + _CODE_BYTES_PER_AXIS * len(data.shape),
        stack_bytes=_STACK_BYTES,
    )
    return BlockUpdate(routine, operands)


def _statements(data: Tensor, update: Tensor, begin: Tensor) -> list[str]:
    partial = [axis for axis, size in enumerate(update.shape) if size < data.shape[axis]]
    if not partial:
        return ["(void)data;", "(void)begin;", f"memcpy(result, block, {data.nbytes});"]
    strides = [
        math.prod(data.shape[axis + 1 :]) * item_bytes(data.dtype)
        for axis in range(partial[-1] + 1)
    ]
    lines = [
        f"{begin.dtype}_t at[{len(data.shape)}];",
        "memcpy(at, begin, sizeof at);",
        "if (result != data) {",
        f"    memmove(result, data, {data.nbytes});",
        "}",
    ]
    for axis in partial:
        most, at = data.shape[axis] - update.shape[axis], f"at[{axis}]"
        lines.append(f"result += ({at} < 0 ? 0 : {at} > {most} ? {most} : {at}) * {strides[axis]};")
    # From the last axis that the block does not fill, its bytes lie together.
    run = update.shape[partial[-1]] * strides[-1]
    looped = [axis for axis in range(partial[-1]) if update.shape[axis] > 1]
    target = " + ".join(["result", *(f"i{axis} * {strides[axis]}" for axis in looped)])
    copy = [f"memcpy({target}, block, {run});", *[f"block += {run};"] * bool(looped)]
    for axis in reversed(looped):
        head = f"for (int32_t i{axis} = 0; i{axis} < {update.shape[axis]}; i{axis}++) {{"
        copy = [head, *(f"    {line}" for line in copy), "}"]
    return lines + copy
