"""The inner loop of a convolution: a tile of pixels times pairs of filters, all in registers.

A word of weights holds one step of two filters: the first in its even bytes, the second in its odd
bytes. Where the weights are *packed*, each halfword is the number `256 * second + first`. SMLAD on
the word as it is then sums `256 * second + first`, and on its even bytes it sums `first`. One
SXTB16 serves both filters, and their difference is the second's sum, raised by 8 bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from cgen._base.numbers import ceil_div

from ..thumb import REGISTERS, Thumb
from . import frame
from .im2col import WIDEN
from .patch import Lanes, Pairing, Patch

INPUTS, STREAM = "r0", "r1"
_LOOP_INSTRUCTIONS = 3

# What the first products of a block are added to.
Start = Literal["bias", "zero", "sums"]


class WeightStorage(Enum):
    """How a step of two filters is stored: in how many words, and the SXTB16s that it takes."""

    PACKED = (1, 1)
    BYTES = (1, 2)
    HALFWORDS = (2, 0)

    def __init__(self, words: int, unpacking: int) -> None:
        self.words, self.unpacking = words, unpacking


@dataclass(frozen=True)
class DspProducts:
    patch: Patch
    pixels: int
    pairs: int
    weights: WeightStorage
    # Reads one pixel's bytes from the source itself, and widens them on the way.
    direct: bool
    # What the unrolled loop may take.
    code_bytes: int
    # The sums of a single pixel take two registers each, and are saturated to one at the end.
    long_sums: bool = False
    # The steps that must stand before the loop.
    least_head: int = 1

    @property
    def packed(self) -> bool:
        return self.weights is WeightStorage.PACKED

    @property
    def sums(self) -> Sequence[str]:
        """Pixel by pixel, so that one load fetches the biases into the last pixel's."""
        return REGISTERS[-2 * self.pairs * self.pixels * (1 + self.long_sums) :]

    def accumulators(self, filter_index: int) -> Sequence[str]:
        """One for each pixel. Of a long sum, its low word; the next register holds the high."""
        words = 1 + self.long_sums
        return self.sums[words * filter_index :: words * 2 * self.pairs]

    def mark_loop_end(self, asm: Thumb) -> None:
        """Comes before `emit` whenever `INPUTS` starts somewhere new."""
        if self._blocks()[2]:
            asm.add("r2", INPUTS, self.input_bytes)
            asm(f"str r2, [sp, #{frame.LOOP_END}]")

    def emit(self, asm: Thumb, start: Start) -> None:
        """Sums from `INPUTS` and `STREAM`, which it leaves behind what it has read."""
        self.emit_head(asm, start)
        self.emit_loop(asm)

    @property
    def head_bytes(self) -> int:
        """Of the constants that `emit_head` reads, from the biases on."""
        uses = sum(len(lanes.uses) for lanes in self._blocks()[0])
        return 4 * self.pairs * (2 + uses * self.weights.words)

    def emit_head(self, asm: Thumb, start: Start) -> None:
        if start == "bias":
            asm.load_words(self.sums[-len(self.sums) // self.pixels :], STREAM)
        _ProductBlock(asm, self, self._blocks()[0]).emit(start)

    def emit_loop(self, asm: Thumb) -> None:
        _, body, passes = self._blocks()
        if passes:
            with asm.repeat(passes):
                _ProductBlock(asm, self, body).emit("sums")
                asm(f"ldr r2, [sp, #{frame.LOOP_END}]", f"cmp {INPUTS}, r2")

    def settle(self, asm: Thumb) -> None:
        """Leaves each filter's own sum in its accumulator: raised if packed, saturated if long."""
        for first in range(0, 2 * self.pairs, 2) if self.packed else ():
            for low, both in zip(self.accumulators(first), self.accumulators(first + 1)):
                asm(f"sub {both}, {both}, {low}")
        for low, high in zip(self.sums[::2], self.sums[1::2]) if self.long_sums else ():
            asm(f"cmp {high}, {low}, asr #31", "itt ne", f"mvnne {low}, #0x80000000")
            asm(f"eorne {low}, {low}, {high}, asr #31")

    @property
    def input_bytes(self) -> int:
        return self.patch.channels if self.direct else self.patch.scratch_bytes(self.pixels)

    def steps(self) -> list[Lanes]:
        steps: list[Lanes] = []
        for sweep in self.patch.sweeps:
            steps += [self.patch.lanes(sweep.pairing, self.pixels)] * sweep.steps
        return steps

    def multiplications(
        self, filter_index: int, inputs: Sequence[str], weights: str, start: Start
    ) -> list[str]:
        """One for each pixel. The last pixel's sum holds the bias, so it comes last."""
        if self.long_sums:
            low, high = self.sums[2 * filter_index :][:2]
            return [f"smlald {low}, {high}, {inputs[0]}, {weights}"]
        sums, texts = self.accumulators(filter_index), []
        for total, values in zip(sums, inputs):
            operands = f"{total}, {values}, {weights}"
            addend = sums[-1] if start == "bias" else total
            texts.append(f"smuad {operands}" if start == "zero" else f"smlad {operands}, {addend}")
        return texts

    def _blocks(self) -> tuple[list[Lanes], list[Lanes], int]:
        """The steps before the loop, which start from the bias; the loop's steps; its passes."""
        steps = self.steps()
        unit = 2 if self.direct else 1
        unpacking = self.weights.unpacking
        use_bytes = 4 * self.pairs * (2 * self.pixels + unpacking) + 4 * self.direct
        # Its share of the loads.
        use_bytes += 2 + 4 * self.pairs * self.weights.words // len(self.registers()[1])
        room = max(2, self.code_bytes // (use_bytes * len(steps[-1].uses) * unit))
        units = len(steps) // unit
        if units <= room:
            return steps, [], 0

        least = min(self.least_head, room - 1)

        def split(body: int) -> tuple[int, int]:
            passes = (units - least) // body
            return units - passes * body, passes

        def overhead(body: int) -> int:
            head, passes = split(body)
            loop = _LOOP_INSTRUCTIONS + self._weight_loads(body * unit, steps[-1])
            return self._weight_loads(head * unit, steps[-1]) + loop * passes

        fitting = [body for body in range(1, room) if split(body)[0] + body <= room]
        body = min(fitting, key=overhead)
        head, passes = split(body)
        return steps[: head * unit], steps[-body * unit :], passes

    def _weight_loads(self, steps: int, lanes: Lanes) -> int:
        words = steps * len(lanes.uses) * self.pairs * self.weights.words
        return ceil_div(words, len(self.registers()[1]))

    def registers(self) -> tuple[Sequence[str], Sequence[str]]:
        """Those that hold inputs, and those that hold weights."""
        free = REGISTERS[2 : -len(self.sums)]
        inputs = len(free) // 2 if self.pairs < 4 else 1 + self.direct
        return free[:inputs], free[inputs:]


class _ProductBlock:
    """Straight-line code for some steps. Each load fills all the registers that are free."""

    def __init__(self, asm: Thumb, products: DspProducts, steps: Sequence[Lanes]) -> None:
        self._asm, self._products = asm, products
        self._inputs, self._weights = products.registers()
        # Where weights or inputs are unpacked beside their word, the result takes a register.
        self._unpacked_weights, self._unpacked_inputs = self._weights[-1], self._inputs[-1]
        if products.weights is WeightStorage.BYTES:
            self._weights = self._weights[:-1]
        if products.direct:
            self._inputs = self._inputs[:-1]
        self._uses: list[tuple[int, ...]] = []
        self._input_words = 0
        # For each input word, the first of the next step.
        self._step_ends: list[int] = []
        for lanes in steps:
            self._uses += [tuple(self._input_words + word for word in use) for use in lanes.uses]
            self._input_words += len(lanes.columns)
            self._step_ends += [self._input_words] * len(lanes.columns)
        if products.direct:
            self._input_words //= len(Pairing.BYTE_WORD.value)
        self._held: dict[int, str] = {}
        self._next_input = 0
        self._waiting_weights: list[str] = []
        self._unloaded_weights = len(self._uses) * products.pairs * products.weights.words

    def emit(self, start: Start) -> None:
        for index, use in enumerate(self._uses):
            inputs = self._widened(index) if self._products.direct else self._loaded(use)
            for pair in range(self._products.pairs):
                self._multiply(pair, inputs, start if index == 0 else "sums")

    def _loaded(self, use: tuple[int, ...]) -> list[str]:
        if max(use) >= self._next_input:
            self._held = {word: self._held[word] for word in use if word in self._held}
            # Where the window slides on, the spent weights' registers let one load serve two taps.
            spent = [each for each in self._weights if each not in self._waiting_weights]
            slides = self._held and self._waiting_weights and self._products.pixels == 3
            usable = [*self._inputs, *(spent if slides else ())]
            free = [register for register in usable if register not in self._held.values()]
            borrows = len(usable) > len(self._inputs)
            stop = self._step_ends[max(use)] if borrows else self._input_words
            free = free[: stop - self._next_input]
            self._asm.load_words(free, INPUTS)
            self._held.update(enumerate(free, self._next_input))
            self._next_input += len(free)
        return [self._held[word] for word in use]

    def _widened(self, index: int) -> list[str]:
        word, odd = divmod(index, 2)
        source = self._loaded((word,))[0] + (", ror #8" if odd else "")
        widen = WIDEN[self._products.patch.source.dtype]
        self._asm(f"{widen} {self._unpacked_inputs}, {source}")
        return [self._unpacked_inputs]

    def _next_weights(self) -> str:
        if not self._waiting_weights:
            free = [each for each in self._weights if each not in self._held.values()]
            self._waiting_weights = free[: self._unloaded_weights]
            self._unloaded_weights -= len(self._waiting_weights)
            self._asm.load_words(self._waiting_weights, STREAM)
        return self._waiting_weights.pop(0)

    def _multiply(self, pair: int, inputs: Sequence[str], start: Start) -> None:
        if self._products.weights is WeightStorage.HALFWORDS:
            for index in (2 * pair, 2 * pair + 1):
                self._accumulate(index, inputs, self._next_weights(), start)
            return
        word = operand = self._next_weights()
        if not self._products.packed:
            operand = self._unpacked_weights
            self._asm(f"sxtb16 {operand}, {word}, ror #8")
        self._accumulate(2 * pair + 1, inputs, operand, start)
        self._asm(f"sxtb16 {word}, {word}")
        self._accumulate(2 * pair, inputs, word, start)

    def _accumulate(self, index: int, inputs: Sequence[str], weights: str, start: Start) -> None:
        self._asm(*self._products.multiplications(index, inputs, weights, start))
