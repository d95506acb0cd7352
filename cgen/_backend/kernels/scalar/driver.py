"""Collects the thin C function that takes a kernel's assembly routines along a row."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cgen._backend.kernels.assembly import Built
from cgen._backend.kernels.kernel import (
    ENTRY_PARAMETERS,
    Cost,
    Kernel,
    Routine,
    consecutive_rows,
    window_rows,
)
from cgen._base.numbers import ceil_div
from cgen._lowering.layers.forms import Convolution

# Instructions that a C compiler spends, at about three bytes each.
_FRAME = 16
_CALL = 5
_ITERATION = 3
_COPIED_BYTE = 3

_FRAME_BYTES = 32


@dataclass(frozen=True)
class Index:
    """A constant plus multiples of loop variables, which prints as C."""

    start: int = 0
    terms: tuple[tuple[int, str], ...] = ()

    def __add__(self, other: Index | int) -> Index:
        other = Index(other) if isinstance(other, int) else other
        return Index(self.start + other.start, self.terms + other.terms)

    def __mul__(self, times: int) -> Index:
        terms = tuple((factor * times, name) for factor, name in self.terms)
        return Index(self.start * times, terms)

    def __str__(self) -> str:
        parts = [name if factor == 1 else f"{factor} * {name}" for factor, name in self.terms]
        if self.start or not parts:
            parts.append(str(self.start))
        return " + ".join(parts).replace("+ -", "- ")


@dataclass(frozen=True)
class Address:
    """A C pointer, and so many bytes on."""

    pointer: str
    offset: Index = Index()
    read_only: bool = False

    def __add__(self, amount: Index | int) -> Address:
        return replace(self, offset=self.offset + amount)

    def __str__(self) -> str:
        if self.offset == Index():
            return self.pointer
        # The offset is summed first, so that no pointer on the way lies outside the array.
        offset = f"({self.offset})" if " - " in str(self.offset) else self.offset
        return f"({'const ' if self.read_only else ''}char *){self.pointer} + {offset}"


OUT = Address("out[0]")
SCRATCH = Address("scratch")


class Driver:
    def __init__(self) -> None:
        self.cost = Cost()
        self._lines: list[str] = []
        self._callees: dict[Routine, Routine] = {}
        self._code_bytes = 0
        self._indent = ""
        self._times = 1
        self._spend(_FRAME)

    def _spend(self, instructions: int) -> None:
        self.cost += Cost(c_instructions=instructions * self._times)
        self._code_bytes += 3 * instructions

    @contextmanager
    def loop(self, variable: str, times: int) -> Iterator[Index]:
        if times == 1:
            yield Index()
            return
        outer = self._indent, self._times
        header = f"for (int {variable} = 0; {variable} < {times}; ++{variable}) {{"
        self._lines.append(self._indent + header)
        self._indent, self._times = self._indent + "    ", self._times * times
        self._spend(_ITERATION)
        yield Index(terms=((1, variable),))
        self._indent, self._times = outer
        self._lines.append(self._indent + "}")

    def call(self, built: Built, *arguments: Address | Index | str) -> None:
        routine = built.routine
        if routine not in self._callees:
            namesakes = sum(other.name == routine.name for other in self._callees)
            name = f"{routine.name}_{namesakes + 1}" if namesakes else routine.name
            self._callees[routine] = replace(routine, name=name)
        listed = ", ".join(map(str, arguments))
        self._lines.append(f"{self._indent}{self._callees[routine].name}({listed});")
        self._spend(_CALL)
        self.cost += built.cost * self._times

    def copy(self, target: Address, source: Address, size: int) -> None:
        self._lines.append(f"{self._indent}memcpy({target}, {source}, {size});")
        self._spend(_CALL)
        self.cost += Cost(c_instructions=size * _COPIED_BYTE * self._times)

    def routine(self, name: str, summary: str) -> Routine:
        body = "\n".join(self._lines)
        if "scratch" not in body:
            body = f"(void)scratch;\n{body}"
        callees = tuple(self._callees.values())
        return Routine(
            name,
            summary,
            ENTRY_PARAMETERS,
            body,
            self._code_bytes,
            callees,
            stack_bytes=_FRAME_BYTES,
        )


def row_kernel(
    conv: Convolution, driver: Driver, name: str, summary: str, constants: bytes, tile_pixels: int
) -> Kernel:
    """The kernel whose driver computes one row, reading the constants once for each tile."""
    return Kernel(
        name,
        (window_rows(conv.source, conv.window, 1),),
        consecutive_rows(conv.result, 1),
        driver.routine(name, summary),
        driver.cost * conv.result.height,
        constants,
        constant_passes=conv.result.height * ceil_div(conv.result.width, tile_pixels),
    )
