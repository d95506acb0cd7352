"""Collects the assembly of one routine, and counts what it will execute while doing so."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from cgen._kernels.kernel import ENTRY_PARAMETERS, Cost, Routine


class Built(NamedTuple):
    routine: Routine
    cost: Cost  # of one call


def spelled(value: int) -> str:
    """A 32-bit operand as a reader would write it: a small number with its sign, or else bits."""
    signed = (value + (1 << 31)) % (1 << 32) - (1 << 31)
    return str(signed) if abs(signed) < 1 << 16 else f"{value & 0xFFFFFFFF:#x}"


class Assembly:
    """An instruction set's subclass prices its instructions and adds its loops and prologue."""

    feature: str

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.cost = Cost()
        self.code_bytes = 0
        self.stack_bytes = 0
        self._times = 1.0
        self._labels = 0

    def cycles(self, instruction: str) -> float:
        return 1

    def size(self, instruction: str) -> int:
        return 4

    def __call__(self, *instructions: str) -> None:
        count, cycles = self.cost.instructions, self.cost.cycles
        for instruction in instructions:
            self.lines.append(f"    {instruction}")
            count += self._times
            cycles += self.cycles(instruction) * self._times
            self.code_bytes += self.size(instruction)
        self.cost = Cost(count, cycles)

    def comment(self, text: str) -> None:
        self.lines.append(f"    /* {text} */")

    def stack_grew(self, size: int, saved: Sequence[str] = ()) -> None:
        """Tells debuggers and unwinders how far `sp` fell, and which words now lie at its start."""
        if size:
            self.lines.append(f"    .cfi_adjust_cfa_offset {size}")
        for index, register in enumerate(saved):
            self.saved_at(register, 4 * index)

    def saved_at(self, register: str, offset: int) -> None:
        self.lines.append(f"    .cfi_rel_offset {register}, {offset}")

    def resume_frame(self) -> None:
        """What follows the return is a subroutine, which runs in the routine's frame."""
        self.lines.append(f"    .cfi_def_cfa_offset {self.stack_bytes}")

    def new_label(self) -> int:
        """A numeric label, so that routines cannot clash. Refer to it as `Nf` or `Nb`."""
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        self.lines.append(f"{label}:")

    @contextmanager
    def executed(self, times: float) -> Iterator[None]:
        """What is emitted within runs `times` as often as the code around it."""
        outer = self._times
        self._times *= times
        yield
        self._times = outer

    def built(self, name: str, summary: str, parameters: Sequence[str] = ENTRY_PARAMETERS) -> Built:
        routine = Routine(
            name,
            summary,
            tuple(parameters),
            "\n".join(self.lines),
            self.code_bytes,
            feature=self.feature,
            stack_bytes=self.stack_bytes,
        )
        return Built(routine, self.cost)


class CountingAssembly(Assembly, ABC):
    """For instruction sets whose loops count down in a register or on the stack."""

    @contextmanager
    def loop(self, times: int, counter: str) -> Iterator[None]:
        """Runs the body `times` times, at least once. A single pass leaves `counter` alone."""
        assert times >= 1
        if times == 1:
            yield
            return
        self.constant(counter, times)
        with self._counting_down(times, counter):
            yield

    @contextmanager
    def stack_loop(self, times: int, slot: int, temporary: str) -> Iterator[None]:
        """Like `loop`, counting `slot` bytes above `sp`. The body may use `temporary` too."""
        with self.loop(times, temporary):
            if times > 1:
                self.store_word(temporary, "sp", slot)
            yield
            if times > 1:
                self.load_word(temporary, "sp", slot)

    @abstractmethod
    def _counting_down(self, times: int, counter: str) -> AbstractContextManager[None]:
        """Lowers the counter after the body, and repeats both until it is 0."""

    @abstractmethod
    def constant(self, register: str, value: int) -> None:
        """Sets a register to any 32 bits."""

    @abstractmethod
    def load_word(self, register: str, base: str, offset: int = 0) -> None: ...

    @abstractmethod
    def store_word(self, register: str, base: str, offset: int) -> None: ...
