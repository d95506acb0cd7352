"""The product loop of a convolution. Eight sums take `lr` too, so their loops are unrolled.

A product keeps the multiplier for two cycles, and one instruction of another pipe can start in the
second. Loads take most of these gaps. The rest go to the epilogue, which therefore lags: a tile
leaves its sums in q0 and q1, and the next tile scales and stores them among its own products.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.vector.convolution import ROW_SLOTS, Unrolling
from cgen._backend.kernels.vector.scaling import LaneOp, LaneStep
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div

from .machine import Helium
from .moves import VECTOR_BYTES

if TYPE_CHECKING:
    from .products import DotProducts

_SUMS = ("r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr")
# `RESULT` is past the pixel's last filter. `_TARGET` is where the sums in q0 and q1 belong, and
# once they are stored it is free to count turns.
RESULT, _TARGET, _STREAM, _FILTERS_LEFT = "r11", "r1", "r5", "r9"
_WINDOWS = ("r3", "r7")
# Where a window's rows lie apart, one pointer serves both pixels, and this one walks the slots.
_ROW_CURSOR = "r7"
_OPERAND, _WEIGHTS = "q2", "q3"
# For the windows, and then for the epilogue's constants.
_INPUTS = ("q4", "q5", "q6", "q7")

# The most instructions for products. The longest loop takes what the code cache has room for.
_INSTRUCTIONS = {Unrolling.COMPACT: 17, Unrolling.LEAN: 72}
_EPILOGUE_BYTES = 128
# About what a taken branch costs the multiplier, and the gaps that hide a whole epilogue.
_TURN_CYCLES, _EPILOGUE_GAPS = 5, 18


class Chunk(NamedTuple):
    """The elements of a window that one vector holds."""

    start: int
    lanes: int


class _Turns(NamedTuple):
    """A loop through a part of the chunks. Those before and after it are unrolled."""

    first: int
    chunks: int
    times: int

    @property
    def stop(self) -> int:
        return self.first + self.chunks * self.times


class Tile:
    """Writes the code for some pixels and all filters.

    The stream moves with the last load of a block, so between tiles it points at the last weights.
    """

    def __init__(
        self, products: DotProducts, asm: Helium, pixels: int, step: int, unrolling: Unrolling
    ) -> None:
        self._products, self._asm, self._result_step = products, asm, step
        self._unrolling = unrolling
        self._overlaps = products.overlaps(pixels, unrolling)
        size = products.tile_filters
        self._sums = [_SUMS[pixel * size : (pixel + 1) * size] for pixel in range(pixels)]
        self._windows = [Pointer(register) for register in _WINDOWS[:pixels]]
        if products.rows:
            self._windows = [Pointer(_WINDOWS[0], asm.look_back)]
        # The chunks after which the code for the windows repeats.
        self._period = products.row_bytes // VECTOR_BYTES if products.rows else 1
        self._stream = Pointer(_STREAM)
        self._is_masked = products.filters % size > 0
        # The register of each chunk and pixel that is loaded once for all filters.
        self._resident: dict[tuple[Chunk, int], str] = {}
        # Telling the sign of a sum from a mask for each filter takes a second temporary.
        needs_two = LaneStep(LaneOp.ADD_IF_NEGATIVE, None) in products.epilogue.steps
        self._temporaries = (_OPERAND, _INPUTS[-1]) if needs_two else (_OPERAND,)
        vectors = len(products.chunks) * products.pixels
        stays = products.filter_tiles > 1 and not products.rows
        # Whether whole windows stay in registers.
        self._fits = stays and vectors <= len(_INPUTS) - needs_two
        self._inputs = _INPUTS[: vectors if self._fits else products.pixels]
        asm.reserve_vectors([*self._inputs, *self._temporaries])

    @contextmanager
    def in_a_row(self) -> Iterator[None]:
        if self._overlaps:
            # The first epilogue has no sums yet. The first true results overwrite what it stores.
            self._asm(f"mov {_TARGET}, {RESULT}")
        yield
        if self._overlaps:
            self._asm.comment("the last epilogue")
            self._finish()

    def emit(self) -> None:
        asm, products, stream = self._asm, self._products, self._stream
        between_tiles = -products.operand_bytes - products.chunks[-1].lanes
        stream.held = -products.header_bytes
        asm.seek(stream, between_tiles)
        asm.add(RESULT, RESULT, products.advance)
        self._point_at_windows()
        # Rows may lie in the source too, but no store here can pass the loads that it depends on.
        area = Area.SOURCE if products.is_direct else Area.SCRATCH
        windows = {each.register: area for each in self._windows}
        with asm.pointing({_STREAM: Area.CONSTANTS, **windows}):
            resident_loads = asm.gap()
            with self._filter_loop():
                if self._overlaps:
                    self._finish()
                with asm.writing(resident_loads):
                    self._load_resident()
                self._walk()
                self._move_to_vectors()
                if not self._overlaps:
                    self._finish()
        if products.is_direct:
            asm.seek(self._windows[0], 0)
        if products.groups > 1:
            asm.add(_STREAM, _STREAM, -between_tiles)

    def _finish(self) -> None:
        """Scales and stores the sums in q0 and q1. Their operands follow the last weights."""
        asm, products, target = self._asm, self._products, Pointer(_TARGET)
        operands = Pointer(_STREAM, position=products.chunks[-1].lanes)
        places = [target.at(pixel * self._result_step) for pixel in range(len(self._sums))]
        with (
            asm.pointing({_STREAM: Area.CONSTANTS, _TARGET: Area.RESULT}),
            asm.among_sums(products.tile_filters, self._temporaries, masked=self._is_masked),
        ):
            asm.finish(products.epilogue.after(LaneOp.ADD, None), places, operands)

    @contextmanager
    def _filter_loop(self) -> Iterator[None]:
        asm, products = self._asm, self._products
        order = "the last tile's epilogue, products" if self._overlaps else "products, epilogue"
        asm.comment(f"{products.tile_filters} filters at a time: {order}")
        if self._counts_in_lr:
            with asm.low_overhead_loop(products.filter_tiles):
                yield
            return
        if self._is_masked and self._overlaps:
            asm.constant(_FILTERS_LEFT, products.filters % products.tile_filters)
            self._mask()
        asm.constant(_FILTERS_LEFT, products.filters)
        if products.filter_tiles == 1:
            yield
            return
        with asm.repeat(products.filter_tiles, "gt"):
            yield
            asm(f"subs {_FILTERS_LEFT}, {_FILTERS_LEFT}, #{products.tile_filters}")

    @property
    def _counts_in_lr(self) -> bool:
        """Four sums leave it free. A branch within would end a low-overhead loop's gain."""
        is_free = len(self._sums) * self._products.tile_filters < len(_SUMS)
        return is_free and self._products.filter_tiles > 1 and not (self._is_masked or self._turns)

    def _mask(self) -> None:
        self._asm(f"vctp.{128 // self._products.tile_filters} {_FILTERS_LEFT}")

    def _point_at_windows(self) -> None:
        asm, products, (first, *others) = self._asm, self._products, self._windows
        if products.rows:
            self._point_at_row(0)
            return
        reach = asm.reach(words=products.is_aligned)
        ahead = reach if reach + VECTOR_BYTES < products.patch_bytes <= 2 * reach else 0
        asm.seek(first, ahead)
        for window in others:
            asm.add(window.register, first.register, products.source_step)
            window.held = ahead

    def _point_at_row(self, row: int) -> None:
        self._asm.load_word(_WINDOWS[0], "sp", ROW_SLOTS + 4 * (row % self._products.rows))

    def _load_resident(self) -> None:
        """Vectors that neither the walk nor the epilogue needs keep the start of the windows."""
        products, pixels = self._products, range(len(self._sums))
        if products.filter_tiles == 1:
            return
        wanted = [(chunk, pixel) for chunk in products.chunks for pixel in pixels]
        registers = list(self._inputs[len(pixels) :])
        registers += ["q1"] * (len(pixels) * products.tile_filters == 4)
        # Only after the epilogue is it known which vectors its constants take.
        registers += self._asm.unused_vectors * self._overlaps
        if self._turns or products.rows:
            before_loop = self._turns.first if self._turns else len(products.chunks)
            chunks = min(before_loop, self._period) if products.rows else before_loop
            wanted = wanted[: chunks * len(pixels)]
        elif len(wanted) <= len(pixels) + len(registers):
            registers += self._inputs[: len(pixels)]
        for (chunk, pixel), register in zip(wanted, registers):
            self._load_input(chunk, pixel, register)
            self._resident[chunk, pixel] = register

    def _load_input(self, chunk: Chunk, pixel: int, register: str) -> None:
        products, item = self._products, item_bytes(self._products.dtype)
        if products.rows:
            in_row = chunk.start * item % products.row_bytes
            place = self._windows[0].at(in_row + pixel * products.source_step)
        else:
            place = self._windows[pixel].at(chunk.start * item)
        aligned = products.is_aligned and place.position % 4 == 0
        self._asm.load_vector(register, place, item, chunk.lanes, aligned=aligned)

    @cached_property
    def _turns(self) -> _Turns | None:
        """None if code has room for all chunks. The last is never in the loop: it may differ."""
        products, pixels = self._products, len(self._sums)
        instructions = pixels + products.tile_filters * (1 + pixels)
        cached = (self._asm.core.flash.loop_bytes - _EPILOGUE_BYTES) // 4
        room = _INSTRUCTIONS.get(self._unrolling, cached) // instructions
        count = len(products.chunks) - 1
        if self._fits or count < max(room, 2):
            return None
        is_whole = products.depth % products.chunks[0].lanes == 0
        shortest = _Turns(0, self._period, (count + is_whole) // self._period)
        if room < 3:
            return shortest
        loops = (
            _Turns(count - chunks * times, chunks, times)
            for chunks in range(self._period, room, self._period)
            for times in [max(2, ceil_div(count + chunks + 1 - room, chunks))]
        )

        def lost_cycles(loop: _Turns) -> int:
            exposed = max(0, _EPILOGUE_GAPS - pixels * loop.first) * self._overlaps
            return _TURN_CYCLES * loop.times + exposed

        fitting = (loop for loop in loops if loop.first >= 0)
        return min(fitting, key=lost_cycles, default=shortest)

    def _walk(self) -> None:
        """Goes through the windows, and leaves their pointers where they were."""
        asm, chunks, loop = self._asm, self._products.chunks, self._turns
        starts = [window.held for window in self._windows]
        if loop:
            self._multiply(chunks[: loop.first], starts=True)
            self._loop(loop)
        self._multiply(chunks[loop.stop if loop else 0 :], starts=not loop)
        for window, start in zip(self._windows, starts):
            asm.seek(window, start)

    def _loop(self, loop: _Turns) -> None:
        asm, products, stream = self._asm, self._products, self._stream
        chunks = products.chunks[loop.first : loop.first + loop.chunks]
        if loop.first == 0:
            for sums in self._sums:
                asm(*(f"mov {total}, #0" for total in sums))
            asm.seek(stream, stream.position - chunks[0].lanes)
        before = stream.position
        if products.rows:
            asm.add(_ROW_CURSOR, "sp", ROW_SLOTS + 4 * (loop.first // self._period + 1))
            with asm.loop(loop.times, _TARGET):
                self._multiply(chunks, starts=False, in_loop=True)
            if loop.stop == len(products.chunks):
                self._point_at_row(0)
        else:
            step, start = loop.chunks * VECTOR_BYTES, loop.first * VECTOR_BYTES
            for window in self._windows:
                if start + step - window.held > asm.reach(words=products.is_aligned):
                    asm.seek(window, start + asm.look_back)
            with asm.advancing(loop.times, _TARGET, step, *self._windows):
                self._multiply(chunks, starts=False)
        further = (stream.position - before) * (loop.times - 1)
        stream.advance(further)
        stream.held += further

    def _multiply(self, chunks: Sequence[Chunk], *, starts: bool, in_loop: bool = False) -> None:
        """So that no two loads are neighbours, the first pixel's comes a product early."""
        asm, stream, pixels = self._asm, self._stream, range(len(self._sums))
        last_filter = self._products.tile_filters - 1

        def load(chunk: Chunk, pixel: int) -> None:
            if (chunk, pixel) not in self._resident:
                self._load_input(chunk, pixel, self._inputs[pixel])

        for chunk in chunks[:1]:
            load(chunk, 0)
        for index, (chunk, following) in enumerate(zip(chunks, [*chunks[1:], None])):
            name = "vmladav" if starts and index == 0 else "vmladava"
            for number, totals in enumerate(zip(*self._sums)):
                # A load that widens reaches less far, so the pointer comes along before one.
                moves = number == last_filter and (not following or following.lanes < VECTOR_BYTES)
                asm.load_vector(_WEIGHTS, stream.at(), 1, chunk.lanes, aligned=True, moves=moves)
                stream.advance(chunk.lanes)
                for pixel in pixels:
                    if pixel and number == 0:
                        load(chunk, pixel)
                    if pixel == pixels[-1] and number == 0 and self._products.rows:
                        self._after_chunk(chunk, in_loop=in_loop)
                    inputs = self._resident.get((chunk, pixel), self._inputs[pixel])
                    asm(f"{name}.s{128 // chunk.lanes} {totals[pixel]}, {inputs}, {_WEIGHTS}")
                    if following and pixel == 0 and number == last_filter:
                        load(following, 0)

    def _after_chunk(self, chunk: Chunk, *, in_loop: bool) -> None:
        """Goes on to the next row if the chunk ends one."""
        rows, rest = divmod(chunk.start // chunk.lanes + 1, self._period)
        if rest == 0 and in_loop:
            self._asm.load_next_word(_WINDOWS[0], _ROW_CURSOR)
        elif rest == 0:
            self._point_at_row(rows)

    def _move_to_vectors(self) -> None:
        asm, totals = self._asm, [total for sums in self._sums for total in sums]
        for number in range(len(totals) // 2):
            vector, lane = divmod(number, 2)
            asm.set_lanes(f"q{vector}", lane, *totals[2 * number : 2 * number + 2])
        left, unit = _FILTERS_LEFT, item_bytes(self._products.epilogue.dtype)
        if self._counts_in_lr:
            left, unit = "lr", unit * self._products.tile_filters
        asm(f"sub {_TARGET}, {RESULT}, {left}" + f", lsl #{unit.bit_length() - 1}" * (unit > 1))
        if self._is_masked:
            self._mask()
