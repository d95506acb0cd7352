"""Collects the code of one routine, from instructions that are written as text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial

from cgen._backend.kernels.assembly.code import (
    Code,
    Comment,
    Label,
    Loop,
    Region,
    basic_blocks,
    code_bytes,
)
from cgen._backend.kernels.assembly.listing import listing
from cgen._backend.kernels.assembly.scheduling import scheduled
from cgen._backend.kernels.assembly.stalls import fetch_stalls
from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Built, Cost, Routine
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area, in_area


def spelled(value: int) -> str:
    """A 32-bit operand as a reader would write it: a small number with its sign, or else bits."""
    signed = (value + (1 << 31)) % (1 << 32) - (1 << 31)
    return str(signed) if abs(signed) < 1 << 16 else f"{value & 0xFFFFFFFF:#x}"


class Assembly:
    """An instruction set's subclass adds its constants, its loops and its prologue."""

    def __init__(self, core: Core, feature: str) -> None:
        """`feature` is the most demanding group of instructions that the routine uses."""
        assert core.instruction_set is not None
        self.core = core
        self._feature = feature
        self._instruction_set = core.instruction_set
        # Where the next instruction goes: the routine's own list, or one that is nested in it.
        self._code: Code = []
        self._labels = 0
        self._areas: dict[str, Area] = {}

    def __call__(self, *instructions: str) -> None:
        for instruction in map(self._instruction_set.decode, instructions):
            area = instruction.access and self._areas.get(instruction.access.base)
            self._code.append(in_area(instruction, area) if area else instruction)

    @contextmanager
    def pointing(self, areas: Mapping[str, Area]) -> Iterator[None]:
        """Promises what the accesses within touch through these base registers.

        The scheduler can then move loads and stores past each other.
        """
        outer, self._areas = self._areas, {**self._areas, **areas}
        yield
        self._areas = outer

    def comment(self, text: str) -> None:
        self._code.append(Comment(text))

    def new_label(self) -> int:
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        self._code.append(Label(label))

    @contextmanager
    def writing(self, part: Loop | Region) -> Iterator[None]:
        """What is emitted within goes to the end of that part."""
        outer, self._code = self._code, part.body
        yield
        self._code = outer

    def gap(self, times: float = 1) -> Region:
        """A place here for code that is known only later."""
        self._code.append(region := Region(times))
        return region

    def executed(self, times: float) -> AbstractContextManager[None]:
        """What is emitted within runs `times` as often as the code around it."""
        return self.writing(self.gap(times))

    @contextmanager
    def looping(self, trips: float) -> Iterator[int]:
        """Gives the label at the top. The body ends by branching to it."""
        self._code.append(loop := Loop(Label(self.new_label()), trips))
        with self.writing(loop):
            yield loop.label.number

    @property
    def loop_bytes(self) -> int:
        """The size so far of the loop that is being written."""
        return code_bytes(self._code)

    def enclose(self, frame: AbstractContextManager[None]) -> None:
        """Puts all the code so far between a prologue and a return."""
        body, self._code = self._code, []
        with frame:
            self._code += body

    def built(self, name: str, summary: str, parameters: Sequence[str] = ENTRY_PARAMETERS) -> Built:
        code = scheduled(self._code, self._instruction_set, self.core.timing)
        text, stack_bytes = listing(code, self._instruction_set)
        routine = Routine(
            name,
            summary,
            tuple(parameters),
            text,
            code_bytes(code),
            feature=self._feature,
            stack_bytes=stack_bytes,
        )
        blocks = list(basic_blocks(code))
        executed = sum(len(block.instructions) * block.runs for block in blocks)
        fetches = ((cache(partial(fetch_stalls, code)), 1),)
        return Built(routine, Cost(executed, self.core.timing.cycles(blocks), fetches=fetches))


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

    def advance_slot(self, slot: int, amount: int, temporary: str) -> None:
        """Adds a constant to the word that is `slot` bytes above `sp`."""
        if amount:
            self.load_word(temporary, "sp", slot)
            self.add(temporary, temporary, amount)
            self.store_word(temporary, "sp", slot)

    @abstractmethod
    def add(self, result: str, source: str, amount: int) -> None: ...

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
