"""What the user asks of a plan."""

from __future__ import annotations

from dataclasses import dataclass

OPTIMIZE = ("speed", "ram", "flash")


@dataclass(frozen=True)
class Goal:
    optimize: str = "speed"
    # Bounds in bytes: on all pools plus the state, and on what the model adds to an image.
    ram: int | None = None
    flash: int | None = None
    # Names and sizes of the memories, fastest first. Empty for one arena of any size.
    pools: tuple[tuple[str, int], ...] = ()
    # Inputs and outputs are the caller's buffers, and inputs are never written.
    external_io: bool = False
    # What the model's files hold besides the plan, such as a self-test.
    other_flash: int = 0
    # Input 0 arrives row by row.
    by_rows: bool = False
    # The most instructions of one call of `NAME_step`, or else its most cycles.
    step: int | None = None
    step_cycles: float | None = None

    @property
    def runs_in_steps(self) -> bool:
        return self.by_rows or (self.step, self.step_cycles) != (None, None)
