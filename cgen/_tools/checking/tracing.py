"""Finds the first layer that computes wrongly on the target.

The same generated code is built again, with layer hooks that copy each layer's inputs and results
into one more output. Each layer is then judged on the inputs that it really got, so one fault is
not blamed on the layers after it. Of a layer in a loop, the last round is kept.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cgen._backend.emit.artifact import Artifact
from cgen._backend.kernels.kernel import WHOLE, Reach, Reduction
from cgen._backend.planner.binding import Binding
from cgen._backend.planner.plan import ARENA, Address, PlacedSegment, Plan
from cgen._base.dtypes import Array, item_bytes
from cgen._base.templates import render
from cgen._ir.relay.signature import Port
from cgen._lowering.layers.program import Layer, Tensor
from cgen._lowering.passes.dataflow import evaluate_dataflow
from cgen._tools.checking.comparison import Difference, difference
from cgen._tools.runner import RunOptions, run

# An item of the batch, and the number of a call.
_Call = tuple[int, int]


@dataclass(frozen=True)
class Culprit:
    number: int
    name: str
    kernel: str
    difference: Difference

    def __str__(self) -> str:
        return f"layer {self.number}, {self.name!r} ({self.kernel}): {self.difference}"


class _Copy(NamedTuple):
    """Bytes to record at one turn of a layer, before it or after it."""

    layer: int
    turn: int
    after: bool
    source: Address
    destination: int
    size: int


def first_wrong_layer(
    artifact: Artifact, samples: Sequence[Sequence[Array]], options: RunOptions
) -> Culprit | None:
    """Judges the last sample. Those before it only bring the state to where it was."""
    assert artifact.plan is not None
    trace = _Trace(artifact.plan)
    samples = samples if artifact.state_bytes else samples[-1:]
    emulated = replace(options, port=None, progress=None, check_alignment=False)
    recorded = run(trace.instrumented(artifact), samples, emulated).outputs[-1][-1]
    for number, binding in enumerate(artifact.plan.bindings):
        if recorded[number] and (found := trace.judge(number, binding.layer, recorded)):
            return Culprit(number, binding.layer.name, binding.kernel.name, found)
    return None


class _Trace:
    """The record begins with a byte for each layer that tells whether it ran."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._size = sum(1 for _ in plan.bindings)
        self._slots: dict[tuple[int, bool, Tensor], int] = {}
        self._turns: list[int] = []
        self._copies: list[_Copy] = []
        self._recorded: dict[int, list[slice]] = defaultdict(list)
        for segment in plan.segments.values():
            for position, member in enumerate(segment.members):
                calls = [call.number for call in segment.calls if call.member == position]
                turns = [(item, call) for item in range(member.batch) for call in calls]
                self._add_layer(segment, member, turns if plan.takes_turns(segment) else [None])

    def _add_layer(
        self, segment: PlacedSegment, member: Binding, calls: Sequence[_Call | None]
    ) -> None:
        """None stands for one turn that makes all the calls."""
        number, kernel = len(self._turns), member.kernel
        self._turns.append(max(len(calls), 1))
        per_item = max(len(calls) // member.batch, 1)
        sides = [(False, t, reach) for t, reach in member.inputs if t in member.layer.inputs]
        sides += [(True, tensor, kernel.output) for tensor in member.layer.outputs]
        for after, tensor, reach in sides:
            if (number, after, tensor) not in self._slots:
                self._slots[number, after, tensor] = self._size
                self._size += tensor.nbytes
            slot = self._slots[number, after, tensor]
            for turn, call in enumerate(calls):
                unfinished = isinstance(kernel, Reduction) and after and (turn + 1) % per_item
                if unfinished:
                    continue
                rows = self._rows(segment, tensor, WHOLE, 1, (0, 0))
                if call is not None:
                    rows = self._rows(segment, tensor, reach, member.batch, call)
                for source, start, size in rows:
                    self._copies.append(_Copy(number, turn, after, source, slot + start, size))
                    self._recorded[slot].append(slice(start, start + size))

    def _rows(
        self, segment: PlacedSegment, tensor: Tensor, reach: Reach, batch: int, call: _Call
    ) -> Iterator[tuple[Address, int, int]]:
        root, size = self._plan.aliases.root(tensor), tensor.nbytes // (batch * reach.rows)
        item, number = call
        rows = (item * reach.rows + row for row in reach.touched(number))
        for row in rows if size and root.constant is None else ():
            address = self._plan.address(tensor).plus(row * size)
            if root in segment.rows:
                address = segment.workspace.plus(segment.rows[root][row])
            elif isinstance(address.region, Tensor):
                address = Address(ARENA, self._plan.port_offsets[address.region] + address.offset)
            yield address, row * size, size

    def instrumented(self, artifact: Artifact) -> Artifact:
        name, outputs = artifact.name, artifact.signature.outputs
        facts = {"name": name, "NAME": name.upper(), "index": len(outputs), "size": self._size + 1}
        facts |= {
            "turns": self._turns,
            "copies": self._copies,
            "progress": self._plan.progress_offset,
        }
        files = dict(artifact.files)
        for suffix in ("h", "c"):
            original = files[f"{name}.{suffix}"]
            template = f"traced.{suffix}.j2"
            files[f"{name}.{suffix}"] = render(
                "cgen._tools.checking", template, original=original, **facts
            )
        record = Port("trace", (self._size + 1,), "uint8")
        signature = replace(artifact.signature, outputs=(*outputs, record))
        return replace(artifact, files=files, signature=signature, external_io=False)

    def judge(self, number: int, layer: Layer, record: Array) -> Difference | None:
        inputs = [self._value(number, False, tensor, record) for tensor in layer.inputs]
        with np.errstate(all="ignore"):
            results = evaluate_dataflow(layer.function, inputs)
        for tensor, expected in zip(layer.outputs, results):
            # A fused layer does not make rows that nothing reads.
            made = np.zeros(tensor.nbytes, bool)
            for part in self._recorded[self._slots[number, True, tensor]]:
                made[part] = True
            made = made[:: item_bytes(tensor.dtype)].reshape(tensor.shape)
            actual = np.where(made, self._value(number, True, tensor, record), expected)
            if found := difference(actual, np.asarray(expected)):
                return found
        return None

    def _value(self, number: int, after: bool, tensor: Tensor, record: Array) -> Array:
        root, offset = self._plan.aliases.of(tensor)
        if root.constant is not None:
            data = memoryview(root.constant.tobytes())
        else:
            data, offset = record.data, self._slots[number, after, tensor]
        flat = np.frombuffer(data[offset : offset + tensor.nbytes], tensor.dtype)
        return flat.reshape(tensor.shape)
