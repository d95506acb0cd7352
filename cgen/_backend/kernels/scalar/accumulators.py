"""The accumulators of a product loop, and their way over the stack to the epilogue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register
from cgen._base.cores.instructions import Area


class Accumulators:
    """Rows of accumulators, which start anew in each span of a long sum.

    Several rows or spans are saved as `[span][row][word]`, so that one loop finishes all.
    """

    def __init__(self, machine: ScalarMachine, rows: int, words: int, spans: int = 1) -> None:
        self._machine, self._count, self._words, self._spans = machine, rows, words, spans
        self._span_bytes = 4 * rows * words
        self._saved = machine.local(spans * rows * words) if spans * rows > 1 else None
        self._reader: Pointer | None = None
        self.rows: list[list[Register]] = []

    @contextmanager
    def accumulating(self, out: Pointer, stream: Pointer, needed: int) -> Iterator[None]:
        """The body fills `rows` for one span, and advances `stream`.

        `out` is parked unless `needed` registers are free without that.
        """
        machine = self._machine
        if self._saved is None:
            # A single row stays in its registers, so these must not include that of `out`.
            self.rows = [machine.accumulators(self._words)]
            with machine.parked(out, needed), machine.scope():
                yield
            return
        cursor = machine.local() if self._spans > 1 else None
        if cursor:
            with machine.scope():
                machine.move(cursor, machine.pointer_to(self._saved).register)
        with machine.parked(out, needed), machine.loop(self._spans, stream):
            registers = machine.accumulators(self._count * self._words)
            starts = range(0, len(registers), self._words)
            self.rows = [registers[start : start + self._words] for start in starts]
            with machine.scope():
                yield
            if cursor is None:
                machine.spill(registers, self._saved)
            else:
                writer = Pointer(machine.in_register(cursor), area=Area.FRAME)
                machine.spill(registers, writer.at())
                machine.move(cursor, machine.point_at(writer.at(self._span_bytes)))

    def each_row(self, unrolled: bool = False) -> Iterator[None]:
        """A loop over the rows. The body takes each of the row's spans."""
        if self._saved is None:
            yield
            return
        self._reader = self._machine.pointer_to(self._saved)
        for _ in self._machine.steps(self._count, self._reader, self._count if unrolled else 1):
            yield
            self._reader.advance(4 * self._words - self._spans * self._span_bytes)

    def next_span(self) -> Sequence[Place]:
        if self._reader is None:
            return self.rows[0]
        values = self._machine.read_values(self._words, self._reader)
        self._reader.advance(self._span_bytes - 4 * self._words)
        return values

    def all_spans(self) -> AbstractContextManager[None]:
        return self._machine.loop(self._spans, self._reader) if self._reader else nullcontext()

    def later_spans(self) -> AbstractContextManager[None]:
        """A loop over all spans but the first."""
        assert self._reader is not None
        return self._machine.loop(self._spans - 1, self._reader)
