"""The one interface between tuned kernels and the planner.

A kernel computes a few rows of its result in each call, and gets a pointer for each row that it
touches. It knows nothing of where rows lie, so working in place, ring buffers, padding rows and
budgets are all the planner's business. Every entry point is declared as

    void entry(const void *const *in, void *const *out, const void *constants, void *scratch)

`in` holds the row pointers of the first operand, then those of the second. A row above or below
the image is a shared row of padding. `constants`, `scratch` and row 0 of a tensor are aligned to
4 bytes, so every row is aligned to `gcd(row bytes, 4)`. A kernel touches no byte outside these.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cgen._base.cores.core import Core, Flash
from cgen._base.cores.operation_prices import price_of
from cgen._base.numbers import ceil_div
from cgen._lowering.custom.prototypes import UserFunction
from cgen._lowering.layers.forms import Form, Image, Window

ENTRY_PARAMETERS = ("const void *const *in", "void *const *out", "const void *constants",
                    "void *scratch")  # fmt: skip

# Row pointers lie on the stack, so one call takes no more than this.
MAX_POINTERS = 48


@dataclass(frozen=True)
class Routine:
    """A function in C or assembly that returns nothing. Equal routines are emitted once.

    The body calls others by their `name`, which the emitter makes unique in the file.
    """

    name: str
    # One line on what it does, for the reader of the generated code.
    summary: str
    parameters: tuple[str, ...]
    # C statements; or the whole of a function in assembly, which refers to no symbol.
    body: str
    code_bytes: int
    callees: tuple[Routine, ...] = ()
    # For assembly, the target's feature that it needs, such as "dsp". Empty for C.
    feature: str = ""
    stack_bytes: int = 0
    # A small C helper that is worth copying into its callers.
    inline: bool = False
    # The bytes of the `static const` tables in the body, and the standard headers that it needs.
    table_bytes: int = 0
    # Products of 64 bits beyond the few that its size and stack allow for, as in an FFT of int32.
    extra_long_products: int = 0
    headers: tuple[str, ...] = ()
    # Declarations of the user's own functions that it calls.
    prototypes: tuple[str, ...] = ()
    # The C functions of custom operators that it calls. Their files go with the model's.
    user_functions: tuple[UserFunction, ...] = ()


@dataclass(frozen=True)
class Reach:
    """Which rows of an operand a call touches: in call `i`, the rows `i * advance + offsets`.

    The operand is cut into `rows` equal parts. These are the image's rows, or with `rows == 1`
    the whole of it, which then cannot pass through a ring.
    """

    rows: int
    advance: int
    offsets: tuple[int, ...]

    def touched(self, call: int) -> list[int]:
        """The rows of one call that lie inside the operand."""
        rows = (call * self.advance + offset for offset in self.offsets)
        return [row for row in rows if 0 <= row < self.rows]


WHOLE = Reach(rows=1, advance=0, offsets=(0,))


def consecutive_rows(image: Image, step: int) -> Reach:
    """`step` rows in each call, each row once. A single row is broadcast to every call."""
    return Reach(image.height, step, tuple(range(step))) if image.height > 1 else WHOLE


def window_rows(source: Image, window: Window, step: int) -> Reach:
    """The rows, top to bottom and each once, that a window reads for `step` rows of its result."""
    stride, dilation, top = window.strides[0], window.dilation[0], window.padding[0]
    offsets = {y * stride + k * dilation - top for y in range(step) for k in range(window.size[0])}
    return Reach(source.height, step * stride, tuple(sorted(offsets)))


@dataclass(frozen=True)
class Cost:
    """The estimated work of a whole layer, or of a part of it."""

    assembly_instructions: float = 0
    assembly_cycles: float = 0
    # What a C compiler makes of the rest can only be counted roughly, and priced by its mean.
    c_instructions: float = 0
    # What C may need a routine for, by the names that `operation_prices` knows, and how often.
    operations: tuple[tuple[str, float], ...] = ()
    # For each routine in assembly: what a call waits for its code from a flash, and the calls.
    fetches: tuple[tuple[Callable[[Flash], float], float], ...] = field(default=(), compare=False)
    # What rare data, such as subnormal numbers, can add. Only the bounds of `--step` count it.
    rare_instructions: float = 0

    @property
    def instructions(self) -> float:
        """Without those of `operations`."""
        return self.assembly_instructions + self.c_instructions

    def cycles(self, core: Core) -> float:
        """With memory that never waits."""
        operations = sum(count * price_of(name, core).cycles for name, count in self.operations)
        return self.assembly_cycles + self.c_instructions * core.timing.c_cycles + operations

    def operation_instructions(self, core: Core) -> float:
        return sum(count * price_of(name, core).instructions for name, count in self.operations)

    def fetch_stalls(self, flash: Flash) -> float:
        return sum(calls * stalls(flash) for stalls, calls in self.fetches)

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.assembly_instructions + other.assembly_instructions,
            self.assembly_cycles + other.assembly_cycles,
            self.c_instructions + other.c_instructions,
            self.operations + other.operations,
            self.fetches + other.fetches,
            self.rare_instructions + other.rare_instructions,
        )

    def __mul__(self, times: float) -> Cost:
        return Cost(
            self.assembly_instructions * times,
            self.assembly_cycles * times,
            self.c_instructions * times,
            tuple((name, count * times) for name, count in self.operations),
            tuple((stalls, calls * times) for stalls, calls in self.fetches),
            self.rare_instructions * times,
        )


class Built(NamedTuple):
    routine: Routine
    cost: Cost  # of one call


class Reuse(NamedTuple):
    """With a data cache of so many bytes, a kernel reads its constants from flash so often."""

    cache_bytes: int
    constant_passes: int


@dataclass(frozen=True, eq=False)
class Kernel:
    """One way to compute one layer. Its calls are independent, and may be made in any order."""

    name: str
    inputs: tuple[Reach, ...]
    output: Reach
    entry: Routine
    cost: Cost
    constants: bytes = b""
    # One line for the reader of the generated C on how the constants are packed.
    constants_layout: str = ""
    # How often the constants are read from flash for the whole layer.
    constant_passes: int = 1
    # Not kept between calls.
    scratch_bytes: int = 0
    scratch_alignment: int = 4
    # Stands in for `entry` in a last call that has fewer rows; the pointers past them are unused.
    last: Routine | None = None
    # How far the output must start before an input, so that the call may overwrite that input as it
    # goes. It holds where the call's rows lie back to back. None if only rows that share no byte
    # are safe. Neither this nor `in_place` speaks of a broadcast operand.
    safe_offset: int | None = None
    # The call is right if the output starts where the input does, whatever `safe_offset` says.
    in_place: bool = False
    # Where it uses each part of its constants several times before it goes on to the next.
    reuse: Reuse | None = None
    # If a call is made in slices, the most instructions of one. `entry` then also takes a pointer
    # to a number that is 0 before the first slice and after the last. The scratch lasts as long.
    slice_instructions: float | None = None

    @property
    def is_sliced(self) -> bool:
        return self.slice_instructions is not None

    @property
    def calls(self) -> int:
        return ceil_div(self.output.rows, len(self.output.offsets))

    @property
    def routines(self) -> tuple[Routine, ...]:
        return (self.entry, self.last) if self.last else (self.entry,)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Kernel):
    """A kernel that folds all rows into one: a global pool, or a dense layer over an image.

    `begin` runs first, then `entry` for the input's rows from top to bottom, then `finish`, which
    alone writes the output and reads no input. The scratch is kept from `begin` to `finish`.
    """

    begin: Routine
    finish: Routine
    # The part of `cost` that those two take.
    ends_cost: Cost

    @property
    def calls(self) -> int:
        return ceil_div(self.inputs[0].rows, len(self.inputs[0].offsets))

    @property
    def routines(self) -> tuple[Routine, ...]:
        return (self.begin, *super().routines, self.finish)


# Offers the kernels worth weighing for a form on a core, or none. A module that a core lists among
# its `kernel_modules` has a tuple `GENERATORS` of these.
Generator = Callable[[Form, Core], Iterable[Kernel]]
