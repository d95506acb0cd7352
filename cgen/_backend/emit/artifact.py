"""Generated C together with all that a caller needs to know about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cgen._backend.planner.estimate import Estimate
from cgen._backend.planner.plan import Plan
from cgen._base.cores.core import Core, RunError
from cgen._ir.relay.signature import Signature

# Below this many multiply-accumulates, generic loops cost too little to mention.
_HEAVY_MACS = 2048


@dataclass(frozen=True)
class LayerSummary:
    """One layer as compiled. Its position is the number that the layer hooks receive."""

    name: str
    operators: tuple[str, ...]
    output_shape: tuple[int, ...]
    kernel: str
    macs: int
    # Of a whole inference, with all its rounds.
    estimated_instructions: int
    constant_bytes: int
    # Why no tuned kernel took the layer. Empty if one did.
    why_generic: str = ""
    # Then `macs` are those of one round.
    in_loop: bool = False
    estimated_cycles: int = 0

    @property
    def fallback_reason(self) -> str:
        """`why_generic`, if the layer is heavy enough to mention without a profile."""
        return self.why_generic if self.macs >= _HEAVY_MACS else ""

    def per_mac(self, instructions: int) -> float | None:
        """For the instructions of a whole run. A loop's rounds may depend on the data."""
        return round(instructions / self.macs, 3) if self.macs and not self.in_loop else None


class BufferSummary(NamedTuple):
    """A block of a pool or of the state, in use from its first layer to its last."""

    pool: str
    offset: int
    first_layer: int
    last_layer: int
    size: int
    name: str
    # Scratch and the rows between fused layers, as opposed to a tensor.
    is_workspace: bool = False


@dataclass(frozen=True)
class Artifact:
    name: str
    target: Core
    # File name -> text. All files lie in one folder, and `<name>.h` is the interface.
    files: Mapping[str, str]
    signature: Signature
    # Context field -> bytes. The first is "arena"; `state` is not a pool.
    pools: Mapping[str, int]
    state_bytes: int
    alignment: int
    constant_bytes: int
    estimated_code_bytes: int
    layers: tuple[LayerSummary, ...]
    buffers: tuple[BufferSummary, ...]
    external_io: bool = False
    # The target's groups of instructions that the assembly uses.
    features: frozenset[str] = frozenset()
    # What a run may return instead of starting.
    errors: tuple[RunError, ...] = ()
    # The header's bound. None for C that the planner did not make.
    stack_bound: int | None = None
    has_self_test: bool = False
    # The files from which the C of custom operators was read.
    custom_sources: tuple[Path, ...] = ()
    # None for C that the planner did not make.
    plan: Plan | None = None
    estimate: Estimate | None = None

    @property
    def runs_in_steps(self) -> bool:
        return self.plan is not None and self.plan.runs_in_steps

    @property
    def step_limit(self) -> int | None:
        return self.plan.step_limit if self.plan else None

    @property
    def input_rows(self) -> int | None:
        """With `--io rows`, how many rows input 0 arrives in."""
        return self.plan.input_rows if self.plan else None
