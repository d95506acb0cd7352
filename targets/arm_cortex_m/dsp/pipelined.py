"""The inner loop for a core that starts a load or an unpacking beside each multiplication.

A load of several registers would have the core to itself. So words are loaded singly, each as soon
as its register has been read for the last time, which is a step or so before it is needed:

    sxtb16 T, W   | smlad s0, X0, W        smlad s3, X0, T | ldr X0
                    smlad s1, X1, W        smlad s4, X1, T | ldr X1
    smlad s2, X2, W | ldr W                smlad s5, X2, T | ldr X2

The last step stands after the loop, so nothing is read past the end.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._base.cores.core import Core

from ..thumb import REGISTERS, Thumb, pairs_loads
from .im2col import WIDEN
from .patch import Lanes
from .products import INPUTS, STREAM, DspProducts, Start, WeightStorage

# The furthest that a 16-bit load reaches.
_NARROW_OFFSET = 124
_LOAD_BYTES = 2.25
_MAX_WEIGHT_REGISTERS = 4


class _Word(NamedTuple):
    register: str
    pointer: str
    position: int


class _Operation(NamedTuple):
    text: str
    reads: tuple[_Word, ...]


def products_for(core: Core) -> type[DspProducts]:
    return PipelinedProducts if pairs_loads(core) else DspProducts


@dataclass(frozen=True)
class PipelinedProducts(DspProducts):
    def mark_loop_end(self, asm: Thumb) -> None:
        """A register is left over to count in."""

    def emit(self, asm: Thumb, start: Start) -> None:
        if start == "bias":
            asm.load_words(self.sums[-len(self.sums) // self.pixels :], STREAM)
        _Pipeline(asm, self).emit(start)

    def rounds(self) -> list[list[Lanes]]:
        """The steps after which the use of the registers repeats. Only the first may differ."""
        steps = self.steps()
        # A single pixel takes turns between two registers.
        size = 2 if self.pixels == 1 else 1
        return [steps[max(0, stop - size) : stop] for stop in range(len(steps), 0, -size)][::-1]

    def loop(self, rounds: Sequence[Sequence[Lanes]]) -> tuple[int, int]:
        """The rounds in the loop's body, and its passes. At least one stands on either side."""
        uses = sum(len(lanes.uses) for lanes in rounds[-1])
        loads = sum(len(lanes.columns) for lanes in rounds[-1])
        loads += uses * self.pairs * self.weights.words
        operations = uses * (self.pairs * (2 * self.pixels + self.weights.unpacking) + self.direct)
        room = max(3, int(self.code_bytes / (4 * operations + _LOAD_BYTES * loads)))
        if len(rounds) <= room:
            return 0, 0
        inner = len(rounds) - 2
        fitting = [body for body in range(1, room - 1) if 2 + body + inner % body <= room]
        # Leaving the loop is mispredicted, but a pass costs only a cycle or two.
        body = min(fitting, key=lambda body: inner // body + (body + inner % body) / 2)
        return body, inner // body


class _Pipeline:
    def __init__(self, asm: Thumb, products: PipelinedProducts) -> None:
        self._asm, self._products = asm, products
        *free, self._counter = REGISTERS[2 : -len(products.sums)]
        self._unpacked = free.pop() if products.weights.unpacking else ""
        self._widened = free.pop() if products.direct else ""
        inputs = 1 if products.direct else max(2, products.pixels)
        self._inputs, self._weights = free[:inputs], free[inputs:][:_MAX_WEIGHT_REGISTERS]
        self._pointers = {register: Pointer(register) for register in (INPUTS, STREAM)}
        # The registers that hold their first word of the round to come.
        self._loaded: set[str] = set()

    def emit(self, start: Start) -> None:
        asm, rounds = self._asm, self._products.rounds()
        body, passes = self._products.loop(rounds)
        # All passes of the loop look alike from where the pointers then stand.
        kept = rounds[: len(rounds) - body * max(0, passes - 1)]
        listed = [list(self._operations(kept[0], start))]
        listed += [list(self._operations(steps, "sums")) for steps in kept[1:]]
        followed = list(zip(listed, [*listed[1:], []]))
        head = len(kept) - 1 - body
        if passes:
            asm.constant(self._counter, passes)
            self._block(followed[:head])
            with asm.repeat(passes):
                self._block(followed[head:-1])
                asm(f"subs {self._counter}, {self._counter}, #1")
        for operations, following in followed[-1 if passes else 0 :]:
            self._round(operations, following)
        for pointer in self._pointers.values():
            pointer.seek(pointer.position, asm.add)

    def _block(self, rounds: Sequence[tuple[list[_Operation], list[_Operation]]]) -> None:
        """Leaves each pointer a round behind the next round's words, as the loop needs it."""
        *earlier, (last, following) = rounds
        for operations, after in earlier:
            self._round(operations, after)
        self._trail(following)
        self._round(last, following)
        self._trail(following)

    def _trail(self, operations: list[_Operation]) -> None:
        for register, pointer in self._pointers.items():
            positions = [word.position for word in _words(operations) if word.pointer == register]
            pointer.seek(min(positions) - 4 * len(positions), self._asm.add)

    def _round(self, operations: list[_Operation], following: list[_Operation]) -> None:
        waiting: dict[str, deque[_Word]] = defaultdict(deque)
        for word in _words(operations + following):
            waiting[word.register].append(word)
        for register, words in waiting.items():
            if register not in self._loaded:
                self._load(words[0])
        last_reads = {word: index for index, each in enumerate(operations) for word in each.reads}
        for index, operation in enumerate(operations):
            self._asm(operation.text)
            for word in operation.reads:
                if last_reads[word] == index:
                    waiting[word.register].popleft()
                    if waiting[word.register]:
                        self._load(waiting[word.register][0])
        self._loaded = {register for register, words in waiting.items() if words}

    def _load(self, word: _Word) -> None:
        pointer = self._pointers[word.pointer]
        if word.position - pointer.held > _NARROW_OFFSET:
            pointer.seek(word.position, self._asm.add)
        self._asm.load("ldr", word.register, word.pointer, word.position - pointer.held)

    def _operations(self, steps: Sequence[Lanes], start: Start) -> Iterator[_Operation]:
        inputs, weights = (
            self._next_words(self._inputs, INPUTS),
            self._next_words(self._weights, STREAM),
        )
        for index, lanes in enumerate(steps):
            if not self._products.direct:
                words = [next(inputs) for _ in lanes.columns]
                uses = [[words[lane] for lane in use] for use in lanes.uses]
            else:
                words, uses = words if index else [next(inputs)], [[]]
                widen = WIDEN[self._products.patch.source.dtype]
                text = f"{widen} {self._widened}, {words[0].register}{', ror #8' * index}"
                yield _Operation(text, (words[0],))
            for use in uses:
                for pair in range(self._products.pairs):
                    yield from self._pair(pair, use, weights, start)
                start = "sums"

    def _next_words(self, registers: Sequence[str], pointer: str) -> Iterator[_Word]:
        for register in cycle(registers):
            self._pointers[pointer].advance(4)
            yield _Word(register, pointer, self._pointers[pointer].position - 4)

    def _pair(
        self, pair: int, inputs: Sequence[_Word], weights: Iterator[_Word], start: Start
    ) -> Iterator[_Operation]:
        products, unpacked = self._products, self._unpacked
        values = [word.register for word in inputs] or [self._widened]

        def multiply(index: int, word: _Word | None) -> Iterator[_Operation]:
            texts = products.multiplications(
                index, values, word.register if word else unpacked, start
            )
            for pixel, text in enumerate(texts):
                yield _Operation(text, (*inputs[pixel : pixel + 1], *([word] if word else [])))

        word = next(weights)
        if products.weights is WeightStorage.HALFWORDS:
            yield from multiply(2 * pair, word)
            yield from multiply(2 * pair + 1, next(weights))
            return
        even_bytes = _Operation(f"sxtb16 {unpacked}, {word.register}", (word,))
        if products.packed:
            yield even_bytes
            yield from multiply(2 * pair + 1, word)
        else:
            yield _Operation(f"sxtb16 {unpacked}, {word.register}, ror #8", (word,))
            yield from multiply(2 * pair + 1, None)
            yield even_bytes
        yield from multiply(2 * pair, None)


def _words(operations: Sequence[_Operation]) -> list[_Word]:
    """In the order in which they are first read."""
    return list(dict.fromkeys(word for operation in operations for word in operation.reads))
