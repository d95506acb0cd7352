"""A finished plan: the kernel of every layer, the order of its calls, and every address."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cgen._backend.kernels.kernel import Reach, Routine
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.bounds import STEP_INSTRUCTIONS, turn_instructions
from cgen._backend.planner.packing import Lifetime
from cgen._backend.planner.schedule import KernelCall
from cgen._backend.planner.timeline import Aliases
from cgen._base.numbers import round_up
from cgen._lowering.layers.program import (
    Assign,
    Layer,
    Program,
    Statement,
    Tensor,
    reads,
    statements,
)

ARENA = "arena"
STATE = "state"
# About the code of a loop that fills a tensor with a pattern.
_FILLING_LOOP_BYTES = 32
# Where a run in steps stands: its phase, turn, slice and row.
PROGRESS_BYTES = 16


class Address(NamedTuple):
    # A pool's name, or STATE; or a tensor that has memory of its own: in flash, or the caller's.
    region: str | Tensor
    offset: int

    def plus(self, offset: int) -> Address:
        return Address(self.region, self.offset + offset)


@dataclass(frozen=True, eq=False)
class PlacedSegment:
    """A segment with its addresses."""

    members: tuple[Binding, ...]
    calls: tuple[KernelCall, ...]
    upwards: bool
    scratch: tuple[Address, ...]
    # For each root that exists only row by row, the offset of each row from `workspace`.
    rows: Mapping[Tensor, tuple[int, ...]]
    workspace: Address


@dataclass(frozen=True, eq=False)
class Plan:
    program: Program
    aliases: Aliases
    alignment: int
    # Keyed by their first layer.
    segments: Mapping[Layer, PlacedSegment]
    roots: Mapping[Tensor, Address]
    pools: Mapping[str, int]
    state_bytes: int
    blocks: Mapping[Lifetime, Address]
    # With the caller's own buffers as inputs and outputs: where `NAME_run` keeps them instead,
    # and how much of the arena lies below those.
    port_offsets: Mapping[Tensor, int]
    arena_without_ports: int
    # For a run in steps: where in the arena it keeps its progress, and the limit of `--step`.
    progress_offset: int | None = None
    step_limit: int | None = None

    @property
    def runs_in_steps(self) -> bool:
        return self.progress_offset is not None

    def is_phase(self, statement: Statement) -> bool:
        """The later layers of a chain belong to the phase of its first."""
        return not isinstance(statement, Layer) or statement in self.segments

    def takes_turns(self, segment: PlacedSegment) -> bool:
        """Whether the function of each layer makes one call or slice, and not all of them."""
        binding = segment.members[0]
        if len(segment.members) > 1 or binding.kernel.is_sliced:
            return True
        if self.step_limit is None:
            return False
        whole = turn_instructions(binding) * binding.batch * binding.kernel.calls
        return STEP_INSTRUCTIONS + whole > self.step_limit

    @property
    def input_rows(self) -> int | None:
        """How many rows input 0 arrives in, if it does."""
        arrival = self.program.arrival
        return self.segments[arrival].members[0].kernel.calls if arrival else None

    @property
    def collects_rows(self) -> bool:
        """Whether the input is ever whole, as it arrives or after its conversion."""
        if self.program.arrival is None:
            return False
        members = self.segments[self.program.arrival].members
        only_converts = all(not each.layer.form for each in members)
        frame, last = self.program.inputs[0], members[-1].output
        is_whole = only_converts and math.prod(last.shape) >= math.prod(frame.shape)
        return self.aliases.root(frame) in self.roots or (
            is_whole and last not in self.program.outputs
        )

    def address(self, tensor: Tensor) -> Address:
        root, offset = self.aliases.of(tensor)
        return self.roots.get(root, Address(root, 0)).plus(offset)

    def fill_byte(self, copy: Assign) -> int | None:
        """If the copy is of a constant that repeats one byte, that byte. It needs no flash."""
        constant = self.aliases.root(copy.sources[0]).constant
        data = b"" if constant is None else constant.tobytes()
        return data[0] if data and data.count(data[0]) == len(data) else None

    @cached_property
    def initial_patterns(self) -> list[bytes]:
        """For each tensor of state, the bytes that its initial value repeats, or all of them."""
        patterns = []
        for data in (value.tobytes() for value in self.program.signature.initial_state):
            period = (data + data).find(data, 1)
            pays = period == 1 or len(data) - period > _FILLING_LOOP_BYTES
            patterns.append((data[:period] if pays else data) or bytes(1))
        return patterns

    @property
    def bindings(self) -> Iterator[Binding]:
        return (member for segment in self.segments.values() for member in segment.members)

    @property
    def needed_pools(self) -> dict[str, int]:
        """What budgets bound. Inputs and outputs in the caller's own buffers are no part of it."""
        return {**self.pools, ARENA: self.arena_without_ports}

    @property
    def ram(self) -> int:
        return sum(self.needed_pools.values()) + self.state_bytes

    @property
    def cycles(self) -> float:
        return sum(binding.cycles for binding in self.bindings)

    @cached_property
    def running_code_bytes(self) -> int:
        return sum(binding.running_code_bytes for binding in self.bindings)

    @cached_property
    def routines(self) -> tuple[Routine, ...]:
        return tuple(dict.fromkeys(r for binding in self.bindings for r in binding.routines))

    @cached_property
    def padding_rows(self) -> dict[bytes, int]:
        """For each padding element, the bytes of the longest row that is made of it."""
        lengths: dict[bytes, int] = {}
        for binding in self.bindings:
            for operand, reach in binding.inputs:
                if binding.padding and leaves_image(reach, binding.kernel.calls):
                    length = round_up(binding.row_bytes(operand, reach), 4)
                    lengths[binding.padding] = max(length, lengths.get(binding.padding, 0))
        return lengths

    @cached_property
    def constant_bytes(self) -> int:
        """Weights, initial state and tables, with equal ones stored once."""
        tensors = [operand for binding in self.bindings for operand in binding.operands]
        for statement in statements(self.program.body):
            if not isinstance(statement, Assign) or self.fill_byte(statement) is None:
                tensors += reads(statement)
        arrays = [root.constant for root in map(self.aliases.root, tensors)]
        blobs = {array.tobytes() for array in arrays if array is not None}
        blobs.update(pattern for pattern in self.initial_patterns if len(pattern) > 1)
        blobs.update(binding.kernel.constants for binding in self.bindings)
        tables = sum(self.padding_rows.values())
        tables += sum(routine.table_bytes for routine in self.routines)
        for segment in self.segments.values():
            if len(segment.members) > 1:
                numbers = number_bytes([call.number for call in segment.calls]) * self.runs_in_steps
                tables += len(segment.calls) * (1 + numbers)
            tables += sum(len(rows) * offset_bytes(rows) for rows in segment.rows.values())
        return tables + sum(round_up(len(blob), 4) for blob in blobs)


def leaves_image(reach: Reach, calls: int) -> bool:
    """Whether some call gets a pointer for a row above or below the operand."""
    return min(reach.offsets) < 0 or (calls - 1) * reach.advance + max(reach.offsets) >= reach.rows


def number_bytes(calls: Sequence[int]) -> int:
    return 1 if max(calls) < 1 << 8 else offset_bytes(calls)


def offset_bytes(offsets: Sequence[int]) -> int:
    return 2 if max(offsets) < 1 << 16 else 4
