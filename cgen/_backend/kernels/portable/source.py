"""Collects the C of one routine, and estimates what a 32-bit core will execute for it.

The estimates only rank portable kernels against each other: the compiler and the core are unknown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cgen._backend.kernels.kernel import ENTRY_PARAMETERS, Cost, Routine
from cgen._base.dtypes import item_bytes
from cgen._ir.loops.c.syntax import memory_type
from cgen._lowering.layers.forms import Image

_BYTES_PER_INSTRUCTION = 3
_FRAME_INSTRUCTIONS = 12
_LOOP_INSTRUCTIONS = 3
_CALL_INSTRUCTIONS = 5
_FRAME_BYTES = 48

_LANES = (4, 3, 2, 1)


@dataclass(frozen=True)
class Function:
    """A routine, and the instructions of one call."""

    routine: Routine
    instructions: float

    def cost(self, calls: int = 1) -> Cost:
        return Cost(c_instructions=self.instructions * calls)


class Source:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._callees: dict[Routine, None] = {}
        self._indent = ""
        self._times = 1.0
        self._executed = 0.0
        self._written = 0.0

    def __call__(self, statement: str, instructions: float = 1) -> None:
        self._lines.append(self._indent + statement)
        self._executed += instructions * self._times
        self._written += instructions

    @contextmanager
    def block(self, header: str, times: float = 1) -> Iterator[None]:
        """Braces, whose statements run `times` as often as those around them."""
        outer = self._indent, self._times
        self._times *= times
        self(f"{header} {{".lstrip(), _LOOP_INSTRUCTIONS if header else 0)
        self._indent += "    "
        yield
        self._indent, self._times = outer
        self("}", 0)

    @contextmanager
    def loop(self, variable: str, stop: int, step: int = 1, start: int = 0) -> Iterator[None]:
        advance = f"++{variable}" if step == 1 else f"{variable} += {step}"
        header = f"for (int32_t {variable} = {start}; {variable} < {stop}; {advance})"
        with self.block(header, len(range(start, stop, step))):
            yield

    def reader(self, name: str, dtype: str, address: str, offset: str = "0") -> None:
        """Declares a pointer to constant elements, `offset` elements past an address."""
        self._pointer(name, f"const {memory_type(dtype)} *", address, offset)

    def writer(self, name: str, dtype: str, address: str, offset: str = "0") -> None:
        self._pointer(name, f"{memory_type(dtype)} *", address, offset)

    def _pointer(self, name: str, kind: str, address: str, offset: str) -> None:
        # The offset is summed first, so that no pointer on the way lies outside its array.
        offset = f"({offset})" if " - " in offset else offset
        moved = "" if offset == "0" else f" + {offset}"
        self(f"{kind}{name} = ({kind}){address}{moved};", 2 if moved else 1)

    def call(self, callee: Function, *arguments: str) -> None:
        routine = callee.routine
        self._callees[routine] = None
        statement = f"{routine.name}({', '.join(arguments)});"
        self(statement, callee.instructions if routine.inline else _CALL_INSTRUCTIONS)
        if not routine.inline:
            self._executed += callee.instructions * self._times

    def function(
        self,
        name: str,
        summary: str,
        parameters: Sequence[str] = ENTRY_PARAMETERS,
        *,
        variables: int = 0,
        inline: bool = False,
    ) -> Function:
        """`variables` counts the words that a core with few registers would keep on the stack."""
        body = "\n".join(self._lines)
        names = (re.split(r"[ *]", parameter)[-1] for parameter in parameters)
        unused = [f"(void){each};\n" for each in names if not re.search(rf"\b{each}\b", body)]
        frame = 0 if inline else _FRAME_INSTRUCTIONS
        routine = Routine(
            name,
            summary,
            tuple(parameters),
            "".join(unused) + body,
            0 if inline else round((self._written + frame) * _BYTES_PER_INSTRUCTION),
            tuple(self._callees),
            stack_bytes=0 if inline else _FRAME_BYTES + 4 * variables,
            inline=inline,
        )
        return Function(routine, self._executed + frame)


def index(constant: int = 0, **factors: int) -> str:
    """The C for a constant plus multiples of variables: `index(-2, x=3)` is `3 * x - 2`."""
    terms = [
        name if factor == 1 else f"{factor} * {name}" for name, factor in factors.items() if factor
    ]
    if constant or not terms:
        terms.append(str(constant))
    return " + ".join(terms).replace("+ -", "- ")


def lanes_for(channels: int) -> int:
    """How many channels to take in each pass, so that none is left over."""
    return next(lanes for lanes in _LANES if channels % lanes == 0)


def elementwise_safe_offset(result: Image, *operands: Image) -> int:
    """The `safe_offset` of a row whose elements each come from the same element of the operands."""
    narrowest = min(item_bytes(operand.dtype) for operand in operands)
    return max(item_bytes(result.dtype) - narrowest, 0) * result.width * result.channels
