"""What reports and benchmarks tell about a plan."""

from __future__ import annotations

import bisect

from cgen._backend.emit.artifact import BufferSummary, LayerSummary
from cgen._backend.kernels.generic import LoopsKernel
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.estimate import Effort, Estimate
from cgen._backend.planner.plan import ARENA, PROGRESS_BYTES, STATE, Plan
from cgen._backend.planner.timeline import Timeline
from cgen._base.cores.core import Core
from cgen._ir.relay.sizes import multiply_accumulates
from cgen._lowering.layers.framings import framings
from cgen._lowering.layers.printing import describe
from cgen._lowering.layers.program import Layer, Loop, statements
from cgen._lowering.passes.dataflow import moves_data_only, operator_calls


def layer_summaries(plan: Plan, target: Core, estimate: Estimate) -> tuple[LayerSummary, ...]:
    loops = (each for each in statements(plan.program.body) if isinstance(each, Loop))
    repeated = {statement for loop in loops for statement in statements(loop.body)}
    is_limited = plan.step_limit is not None
    return tuple(
        _layer_summary(
            each, target, each.layer in repeated, is_limited, estimate.layers[each.layer]
        )
        for each in plan.bindings
    )


def _layer_summary(
    binding: Binding, target: Core, in_loop: bool, is_limited: bool, effort: Effort
) -> LayerSummary:
    layer = binding.layer
    calls = list(operator_calls(layer.function.body))
    macs = sum(multiply_accumulates(call) for call, _ in calls)
    is_generic = isinstance(binding.kernel, LoopsKernel)
    return LayerSummary(
        name=layer.name,
        operators=tuple(operator.op_name for _, operator in calls),
        output_shape=binding.output.shape,
        kernel=binding.kernel.name,
        macs=macs,
        estimated_instructions=round(effort.instructions),
        estimated_cycles=round(effort.cycles),
        constant_bytes=binding.constant_bytes,
        why_generic=_why_generic(layer, macs, target, is_limited) if is_generic else "",
        in_loop=in_loop,
    )


def _why_generic(layer: Layer, macs: int, target: Core, is_limited: bool) -> str:
    way = next(framings(layer), None)
    if way is None and not macs:
        if moves_data_only(layer.function):
            return "it only moves data, which the layers next to it cannot read or write in place"
        names = dict.fromkeys(op.op_name for _, op in operator_calls(layer.function.body))
        return f"no tuned kernel computes {', '.join(names)} to {layer.outputs[0].dtype}"
    if way is None:
        return (
            "tuned kernels need an integer or float32 layer, channels last, with constant weights, "
            "of a size within docs/limits.md"
        )
    lacking = (
        f"no tuned kernel for {target.name} takes this shape with {way.form.source.dtype} input"
    )
    return f"{lacking} in so short a --step" if is_limited else lacking


def buffer_summaries(plan: Plan) -> tuple[BufferSummary, ...]:
    timeline = Timeline(plan.program, plan.aliases)
    times = [timeline.time[binding.layer] for binding in plan.bindings]
    end, found = max(len(times) - 1, 0), []
    for block, (pool, offset) in plan.blocks.items():
        first = min(bisect.bisect_left(times, block.first), end)
        last = max(first, bisect.bisect_right(times, block.last) - 1)
        place = str(pool), offset, first, last, block.size
        found.append(BufferSummary(*place, block.name, block.is_workspace))
    for tensor, offset in plan.port_offsets.items():
        found.append(BufferSummary(ARENA, offset, 0, end, tensor.nbytes, tensor.name))
    if plan.progress_offset is not None:
        place = ARENA, plan.progress_offset, 0, end, PROGRESS_BYTES
        found.append(BufferSummary(*place, "the progress of the run", is_workspace=True))
    for tensor in plan.program.state:
        offset = plan.address(tensor).offset
        found.append(BufferSummary(STATE, offset, 0, end, tensor.nbytes, describe(tensor)))
    return tuple(buffer for buffer in found if buffer.size)
