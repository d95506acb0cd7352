"""A plan as text, for `cgen print --stage plan` and for the comments of the generated C."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from cgen._backend.emit.artifact import BufferSummary
from cgen._backend.emit.pointers import pool_variable
from cgen._backend.emit.summaries import buffer_summaries
from cgen._backend.emit.text import indented
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.bounds import turn_instructions
from cgen._backend.planner.plan import STATE, Address, PlacedSegment, Plan
from cgen._base.names import c_comment, counted
from cgen._lowering.layers.printing import describe, layer_lines, program_lines, wrapped
from cgen._lowering.layers.program import Layer, Tensor


def plan_text(plan: Plan) -> str:
    numbers = itertools.count()

    def step_lines(layer: Layer) -> list[str]:
        """A chain stands in the place of its first layer."""
        if layer not in plan.segments:
            return []
        segment, lines = plan.segments[layer], []
        for position, binding in enumerate(segment.members):
            head, *facts = bound_layer_lines(plan, segment, position, next(numbers))
            constants = counted(binding.constant_bytes, "byte")
            if plan.step_limit and binding.kernel.routines:
                facts.append(
                    f"at most {math.ceil(turn_instructions(binding)):,} instructions a turn"
                )
            cost = f"{constants} of constants, about {counted(round(_cycles(binding)), 'cycle')}"
            lines += [head, *indented([*facts, cost])]
        return (
            ["chain, whose layers take turns:", *indented(lines)] if segment.members[1:] else lines
        )

    lines = [*program_lines(plan.program, partial(_places, plan, None), step_lines), ""]
    if plan.step_limit:
        lines += [f"No step takes more than {counted(plan.step_limit, 'instruction')}.", ""]
    lines += [*memory_map(plan, buffer_summaries(plan)), ""]
    lines.append(
        f"In all: {counted(plan.ram, 'byte')} of RAM, {plan.constant_bytes:,} of constants, "
        f"about {counted(round(sum(map(_cycles, plan.bindings))), 'cycle')} if each layer runs once"
    )
    return "".join(f"{line}\n" for line in lines)


def bound_layer_lines(plan: Plan, segment: PlacedSegment, position: int, number: int) -> list[str]:
    """What a layer computes, where its tensors lie, and by which kernel."""
    binding = segment.members[position]
    layer, kernel = binding.layer, binding.kernel
    sources, results = (_places(plan, segment, side) for side in (layer.inputs, layer.outputs))
    facts = [kernel.name, counted(binding.batch * kernel.calls, "call")]
    facts += ["from the last row up"] * (segment.upwards and kernel.calls > 1)
    if kernel.scratch_bytes:
        scratch = _place(plan, segment.scratch[position])
        facts.append(f"{counted(kernel.scratch_bytes, 'byte')} of scratch at {scratch}")
    if layer is plan.program.arrival:
        kept = "collected, since the model needs them all" if plan.collects_rows else "never whole"
        rows = counted(kernel.calls, "row")
        arrives = f"{describe(binding.output)} arrives from the caller in {rows}, {kept}"
        return [f'layer {number} "{c_comment(layer.name)}"', *wrapped(arrives), *wrapped(results)]
    return [
        f'layer {number} "{c_comment(layer.name)}"',
        *layer_lines(layer),
        *wrapped(f"{sources or 'flash'} -> {results}"),
        *wrapped(f"kernel: {', '.join(facts)}"),
    ]


def _places(plan: Plan, segment: PlacedSegment | None, tensors: Iterable[Tensor]) -> str:
    return ", ".join(
        f"rows within {_place(plan, segment.workspace)}"
        if segment and plan.aliases.root(tensor) in segment.rows
        else _place(plan, plan.address(tensor))
        for tensor in tensors
    )


def _place(plan: Plan, address: Address) -> str:
    region, offset = address
    if isinstance(region, str):
        return f"{pool_variable(region)} + {offset}"
    for side, ports in (("input", plan.program.inputs), ("output", plan.program.outputs)):
        if region in plan.port_offsets and region in ports:
            return f"{side}{ports.index(region)} + {offset}"
    if region.constant is not None:
        return "flash"
    return "rows" if plan.program.arrival else "nowhere"


def memory_map(plan: Plan, buffers: Sequence[BufferSummary]) -> Iterator[str]:
    """For each pool and the state, its blocks by address, and the layers that they last for."""
    for pool, total in {**plan.pools, STATE: plan.state_bytes}.items():
        if total:
            yield f"{pool_variable(pool)}: {counted(total, 'byte')}"
            yield f"{'offset':>10} {'bytes':>8}  {'layers':<10}  holds"
        for _, offset, first, last, size, name, _ in sorted(b for b in buffers if b.pool == pool):
            layers = f"{first}-{last}" if last > first else str(first)
            yield f"{offset:>10} {size:>8}  {layers:<10}  {c_comment(name)}"


def _cycles(binding: Binding) -> float:
    """Only a part has a flash to wait for. That of a bare core merely guides the choice."""
    return binding.cycles if binding.core.part else binding.zero_wait_cycles
