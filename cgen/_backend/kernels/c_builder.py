"""Collects the C of one routine, and estimates what a 32-bit core will execute for it.

The estimates are rough, because the compiler is unknown. They only rank kernels against each other.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Built, Cost, Routine
from cgen._ir.loops.c.syntax import memory_type

_BYTES_PER_INSTRUCTION = 3
_LOOP_INSTRUCTIONS = 3
_CALL_INSTRUCTIONS = 5
_COPIED_BYTE_INSTRUCTIONS = 3


class Overhead(NamedTuple):
    """What a compiler spends on a function's prologue, return and frame."""

    instructions: int
    stack_bytes: int


# Of a function that does arithmetic, and of one that only passes addresses to assembly routines.
_WORKER, CALLER = Overhead(12, 48), Overhead(16, 32)


@dataclass(frozen=True)
class CIndex:
    """A constant plus multiples of variables. `variable("x") * 3 + -2` prints as `3 * x - 2`."""

    start: int = 0
    terms: tuple[tuple[int, str], ...] = ()

    def __add__(self, other: CIndex | int) -> CIndex:
        other = CIndex(other) if isinstance(other, int) else other
        return CIndex(self.start + other.start, self.terms + other.terms)

    def __mul__(self, times: int) -> CIndex:
        terms = tuple((factor * times, name) for factor, name in self.terms if times)
        return CIndex(self.start * times, terms)

    def __str__(self) -> str:
        parts = [name if factor == 1 else f"{factor} * {name}" for factor, name in self.terms]
        if self.start or not parts:
            parts.append(str(self.start))
        return " + ".join(parts).replace("+ -", "- ")


def variable(name: str) -> CIndex:
    return CIndex(terms=((1, name),))


def _plus(offset: CIndex | int) -> str:
    """The offset is summed first, so that no pointer on the way lies outside its array."""
    text = str(offset)
    if text == "0":
        return ""
    return f" + ({text})" if " - " in text else f" + {text}"


@dataclass(frozen=True)
class CAddress:
    """A C pointer, and so many bytes on."""

    pointer: str
    offset: CIndex = CIndex()
    read_only: bool = False

    def __add__(self, amount: CIndex | int) -> CAddress:
        return replace(self, offset=self.offset + amount)

    def __str__(self) -> str:
        if self.offset == CIndex():
            return self.pointer
        return f"({'const ' if self.read_only else ''}char *){self.pointer}{_plus(self.offset)}"


OUT, SCRATCH = CAddress("out[0]"), CAddress("scratch")


class CBuilder:
    def __init__(self, overhead: Overhead = _WORKER) -> None:
        self._overhead = overhead
        self._lines: list[str] = []
        # Each under a name that is unique within this function.
        self._callees: dict[Routine, Routine] = {}
        self._indent = ""
        self._times = 1.0
        self._cost = Cost()
        self._written = 0.0

    def __call__(self, statement: str, instructions: float = 1, *operations: str) -> None:
        """`operations` are those of `Cost`. Each stands for one of the instructions."""
        self._lines.append(self._indent + statement)
        counted = tuple((name, self._times) for name in operations)
        plain = (instructions - len(operations)) * self._times
        self._cost += Cost(c_instructions=plain, operations=counted)
        self._written += instructions

    @contextmanager
    def block(self, header: str = "", times: float = 1) -> Iterator[None]:
        """Braces, whose statements run `times` as often as those around them."""
        outer = self._indent, self._times
        self._times *= times
        self(f"{header} {{".lstrip(), _LOOP_INSTRUCTIONS if header else 0)
        self._indent += "    "
        yield
        self._indent, self._times = outer
        self("}", 0)

    @contextmanager
    def loop(
        self, name: str, stop: int, step: int = 1, start: int = 0, *, scoped: bool = False
    ) -> Iterator[CIndex]:
        """Gives the counter. A single pass is no loop, and has braces only if it is `scoped`."""
        times = len(range(start, stop, step))
        if times == 1:
            with self.block() if scoped else nullcontext():
                yield CIndex(start)
            return
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        with self.block(f"for (int32_t {name} = {start}; {name} < {stop}; {advance})", times):
            yield variable(name)

    def reader(self, name: str, dtype: str, address: str, offset: CIndex | int = 0) -> None:
        """Declares a pointer to constant elements, `offset` elements past an address."""
        self._pointer(name, f"const {memory_type(dtype)} *", address, _plus(offset))

    def writer(self, name: str, dtype: str, address: str, offset: CIndex | int = 0) -> None:
        self._pointer(name, f"{memory_type(dtype)} *", address, _plus(offset))

    def _pointer(self, name: str, kind: str, address: str, moved: str) -> None:
        self(f"{kind}{name} = ({kind}){address}{moved};", 2 if moved else 1)

    def call(self, callee: Built, *arguments: CAddress | CIndex | str) -> None:
        routine = callee.routine
        if routine not in self._callees:
            namesakes = sum(other.name == routine.name for other in self._callees)
            name = f"{routine.name}_{namesakes + 1}" if namesakes else routine.name
            self._callees[routine] = replace(routine, name=name)
        statement = f"{self._callees[routine].name}({', '.join(map(str, arguments))});"
        self(statement, callee.cost.instructions if routine.inline else _CALL_INSTRUCTIONS)
        self._written += len(callee.cost.operations) if routine.inline else 0
        inlined = Cost(operations=callee.cost.operations)
        self._cost += (inlined if routine.inline else callee.cost) * self._times

    def copy(self, target: CAddress, source: CAddress, size: int) -> None:
        self(f"memcpy({target}, {source}, {size});", _CALL_INSTRUCTIONS)
        self._cost += Cost(c_instructions=size * _COPIED_BYTE_INSTRUCTIONS * self._times)

    def built(
        self,
        name: str,
        summary: str,
        parameters: Sequence[str] = ENTRY_PARAMETERS,
        *,
        variables: int = 0,
        inline: bool = False,
    ) -> Built:
        """`variables` counts the words that a core with few registers would keep on the stack."""
        body = "\n".join(self._lines)
        names = (re.split(r"[ *]", parameter)[-1] for parameter in parameters)
        unused = [f"(void){each};\n" for each in names if not re.search(rf"\b{each}\b", body)]
        frame = 0 if inline else self._overhead.instructions
        routine = Routine(
            name,
            summary,
            tuple(parameters),
            "".join(unused) + body,
            0 if inline else round((self._written + frame) * _BYTES_PER_INSTRUCTION),
            tuple(self._callees.values()),
            stack_bytes=0 if inline else self._overhead.stack_bytes + 4 * variables,
            inline=inline,
        )
        return Built(routine, self._cost + Cost(c_instructions=frame))
