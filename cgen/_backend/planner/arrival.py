"""With `--io rows`, input 0 is the result of a layer that the caller computes, a row in each call.

The planner then fuses that layer with those that follow, as it would any other.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from cgen._backend.kernels.c_builder import CALLER, CBuilder
from cgen._backend.kernels.generic import conversion_kernel
from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Cost, Kernel, Reach, Routine
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.bounds import STEP_INSTRUCTIONS
from cgen._backend.planner.slicing import SLICE_PARAMETER
from cgen._backend.planner.timeline import Aliases
from cgen._base import limits
from cgen._base.cores.core import Core
from cgen._base.dtypes import Shape
from cgen._base.errors import Error
from cgen._base.numbers import ceil_div
from cgen._ir.loops.worst_case import BYTE_COPY
from cgen._ir.relay.expr import Function, Var
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.conversions import converts_rows, row_axes, with_conversion_apart
from cgen._lowering.layers.program import Layer, Program, reads, statements, writes

_COPY_INSTRUCTIONS = 100
# All of a turn but the copy.
_TURN_INSTRUCTIONS = 160
# An image with so few entries along its first axis has its channels there.
_MOST_PLANES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrival(Kernel):
    """A row arrives where it belongs, or else in the scratch, from where `entry` copies it."""

    @property
    def is_staged(self) -> bool:
        return self.scratch_bytes > 0

    @property
    def routines(self) -> tuple[Routine, ...]:
        return (self.entry,) if self.is_staged else ()


def with_arrival(program: Program, aliases: Aliases) -> Program:
    """The rows are asked for just before the first statement that needs them."""
    if not program.inputs or not program.inputs[0].nbytes:
        raise Error("--io rows needs an input that is not empty", remedy="Use --io arena.")
    frame = program.inputs[0]
    param = Var(frame.name, TensorType(frame.shape, frame.dtype))
    arrival = Layer(frame.name, Function([param], param), (), (frame,))
    uses = (
        position
        for position, outer in enumerate(program.body)
        for statement in statements((outer,))
        for tensor in reads(statement) + writes(statement)
        if aliases.root(tensor) is aliases.root(frame)
    )
    at = next(uses, len(program.body))
    before, user, after = program.body[:at], program.body[at : at + 1], program.body[at + 1 :]
    # Where the model needs its input whole, only the narrow form of it is then collected.
    if user and isinstance(user[0], Layer) and user[0].inputs == (frame,) and not user[0].form:
        user = tuple(with_conversion_apart(user[0], _row_count(program, aliases)))
    return replace(program, body=(*before, arrival, *user, *after), arrival=arrival)


def streaming_bindings(
    program: Program, aliases: Aliases, alignment: int, step: int | None, core: Core
) -> dict[Layer, list[Binding]]:
    """Those of the arrival, and a kernel by rows for each conversion that follows it."""
    assert program.arrival is not None
    rows = _row_count(program, aliases)
    found = {program.arrival: _arrival_bindings(program.arrival, rows, alignment, step, core)}
    converted = {aliases.root(program.inputs[0])}
    for layer in program.body if 1 < rows <= limits.TUNED_ROWS else ():
        if not isinstance(layer, Layer) or not converted.issuperset(
            map(aliases.root, layer.inputs)
        ):
            continue
        if all(map(aliases.fills_root, layer.inputs)) and _has_rows(layer, rows):
            converted.add(aliases.root(layer.outputs[0]))
            found[layer] = [Binding(core, layer, *conversion_kernel(layer, rows))]
    return found


def _has_rows(layer: Layer, rows: int) -> bool:
    shapes = (source.shape for source in layer.inputs)
    is_cut = all(row_axes(shape, rows) is not None or _is_flat(shape) for shape in shapes)
    return is_cut and converts_rows(layer, rows)


def _is_flat(shape: Shape) -> bool:
    return sum(size > 1 for size in shape) < 2


def _row_count(program: Program, aliases: Aliases) -> int:
    """Rows lie along the first axis that is longer than 1. A flat input has its first layer's."""
    frame = program.inputs[0]
    shapes = [frame.shape]
    for layer in statements(program.body):
        if isinstance(layer, Layer) and aliases.root(frame) in map(aliases.root, layer.inputs):
            shapes += [tensor.shape for tensor in (*layer.inputs, *layer.outputs) if not layer.form]
            shapes += [tensor.shape for tensor in layer.operands[:1]]
    images = (s for s in shapes if math.prod(s) == math.prod(frame.shape) and not _is_flat(s))
    sizes = [size for size in next(images, ()) if size > 1]
    return math.prod(sizes[: 1 + has_planes(frame.shape)])


def has_planes(shape: Shape) -> bool:
    """Whether it looks like an image with its channels first. Each plane then has its own rows."""
    sizes = [size for size in shape if size > 1]
    return len(sizes) == 3 and sizes[0] <= _MOST_PLANES < min(sizes[1:])


def _arrival_bindings(
    layer: Layer, rows: int, alignment: int, step: int | None, core: Core
) -> list[Binding]:
    """Rows that are collected lie back to back, so odd ones need an aligned place to arrive in."""
    at_once = row_bytes = layer.outputs[0].nbytes // rows
    if step is not None:
        room = step - STEP_INSTRUCTIONS - _TURN_INSTRUCTIONS - _COPY_INSTRUCTIONS
        at_once = min(at_once, room // BYTE_COPY)
    code, slices = CBuilder(CALLER), ceil_div(row_bytes, at_once)
    code(f"const int32_t at = *slice * {at_once};", 2)
    code(f"const int32_t left = {row_bytes} - at;")
    code(f"*slice = left > {at_once} ? *slice + 1 : 0;", 4)
    size = f"left < {at_once} ? (size_t)left : {at_once}"
    code(f"memcpy((char *)out[0] + at, (const char *)scratch + at, {size});", 8)
    summary = "Copies the row that has arrived, or the next slice of it, to its place."
    entry, _ = code.built("collect_row", summary, (*ENTRY_PARAMETERS, SLICE_PARAMETER))
    direct = Arrival("rows from the caller", (), Reach(rows, 1, (0,)), entry, Cost())
    staged = replace(
        direct,
        cost=Cost(c_instructions=rows * (row_bytes + slices * _COPY_INSTRUCTIONS)),
        scratch_bytes=row_bytes,
        scratch_alignment=alignment,
        slice_instructions=_COPY_INSTRUCTIONS + at_once * BYTE_COPY,
    )
    is_aligned = rows == 1 or row_bytes % alignment == 0
    return [Binding(core, layer, kernel, ()) for kernel in [direct, staged][: 2 - is_aligned]]
