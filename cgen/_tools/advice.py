"""What floating point costs a compiled model, and which option or command would save it."""

from __future__ import annotations

import warnings

from cgen._backend.planner.plan import Plan
from cgen._backend.planner.timeline import Timeline
from cgen._base.cores.core import Core
from cgen._base.dtypes import is_float
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.sizes import multiply_accumulates
from cgen._ir.relay.types import has_open_dimension, tensor_leaves
from cgen._lowering.interface.ends import Ends
from cgen._lowering.interface.integer_io import converted_ports
from cgen._lowering.layers.program import Layer, Loop, Program, statements
from cgen._lowering.passes.dataflow import operator_calls

# Emulated, this many multiply-accumulates take about a million instructions.
_HEAVY_MACS = 8192
# How often a loop repeats is not known, so it is taken to do so this often.
_ROUNDS = 16


def warn_of_emulated_floats(program: Program, core: Core) -> None:
    if core.has_fpu:
        return
    loops = (each for each in statements(program.body) if isinstance(each, Loop))
    repeated = {statement for loop in loops for statement in statements(loop.body)}
    layers = (each for each in statements(program.body) if isinstance(each, Layer))
    macs = sum(_float_macs(each) * (_ROUNDS if each in repeated else 1) for each in layers)
    if macs >= _HEAVY_MACS:
        warnings.warn(
            f"{core.name} has no FPU, so the model's float layers are emulated, which is many "
            "times slower than integers. `cgen quantize` turns them into integer layers.",
            stacklevel=3,
        )


def _float_macs(layer: Layer) -> int:
    return sum(
        multiply_accumulates(call)
        for call, _ in operator_calls(layer.function.body)
        if any(is_float(leaf.dtype) for leaf in tensor_leaves(call.checked_type))
    )


def ram_advice(plan: Plan, module: IRModule) -> str:
    """Empty, unless floats that are only converted take much of the RAM at its peak."""
    program, room = plan.program, sum(plan.needed_pools.values())
    ports = (*program.signature.inputs, *program.signature.outputs)
    large = {
        port: plan.aliases.root(tensor)
        for port, tensor in zip(ports, program.inputs + program.outputs)
        if is_float(port.dtype) and 4 * port.nbytes >= room > 0
    }
    if not large or plan.port_offsets or has_open_dimension(module["main"].body.checked_type):
        return ""
    timeline = Timeline(program, plan.aliases)
    peak = max(timeline.time.values(), key=lambda time: _bytes_in_use(plan, time), default=0)
    for port in converted_ports(Ends.of(module)):
        root = large.get(port)
        if root in timeline.first and timeline.first[root] <= peak <= timeline.last[root]:
            return (
                f"A float conversion causes the RAM peak: {port.name!r} takes {port.nbytes:,} "
                "bytes. --integer-io drops it, and --channels-last the transposes of NCHW images."
            )
    return ""


def _bytes_in_use(plan: Plan, time: int) -> int:
    """Blocks may overlap, where a layer writes over its input."""
    spans = sorted(
        (str(pool), offset, offset + block.size)
        for block, (pool, offset) in plan.blocks.items()
        if block.first <= time <= block.last
    )
    total, ends = 0, dict[str, int]()
    for pool, start, end in spans:
        covered = max(start, ends.get(pool, 0))
        ends[pool] = max(covered, end)
        total += ends[pool] - covered
    return total
