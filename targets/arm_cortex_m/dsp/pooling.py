"""Maxima and averages over a sliding window, a word of channels at a time where rows allow it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cgen._backend.kernels.kernel import MAX_POINTERS, Kernel
from cgen._backend.kernels.offers import window_kernel
from cgen._backend.kernels.patches import reads_padding_rows
from cgen._backend.kernels.walk import Row
from cgen._base.cores.core import Core
from cgen._base.dtypes import integer_range, item_bytes
from cgen._lowering.layers.forms import AveragePool, Form, Image, MaxPool

from ..saturation import Saturation
from ..thumb import LOAD, REGISTERS, STORE, Thumb, address
from .epilogue import RESULT_TYPES

_TABLE, _OUT, _OFFSET, _ROW = REGISTERS[:4]
_VALUES, _SUMS = REGISTERS[4:6], REGISTERS[6:10]
_CONSTANTS, _CHANNEL_COUNT, _PIXEL_COUNT = REGISTERS[10:12], "r12", "lr"
# A window is unrolled, at about this much code for each tap.
_TAP_BYTES = 20.8


@dataclass(frozen=True)
class Unit:
    """The channels that one load fetches: a whole word if every pixel is aligned, or else one."""

    image: Image

    @property
    def size(self) -> int:
        return 4 if self.image.pixel_bytes % 4 == 0 else item_bytes(self.image.dtype)

    @property
    def channels(self) -> int:
        return self.size // item_bytes(self.image.dtype)

    @property
    def dtype(self) -> str:
        return "int32" if self.size == 4 else self.image.dtype

    def add(self, asm: Thumb, sums: Sequence[str], loaded: str, first: bool = False) -> None:
        """Adds each channel to its 32-bit sum, or starts the sums."""
        bits = 8 * item_bytes(self.image.dtype)
        sign, size = "u" if self.image.dtype == "uint8" else "s", "b" if bits == 8 else "h"
        for channel, total in enumerate(sums[: self.channels]):
            part = f"{loaded}, ror #{bits * channel}" if channel else loaded
            operation = f"{size} {total}," if first else f"a{size} {total}, {total},"
            asm(f"{sign}xt{operation} {part}")


@dataclass(frozen=True)
class MeanDivision:
    """Divides a sum by multiplying with a reciprocal that is a little too large. So halves go
    away from zero, and a negative multiple falls just below its quotient."""

    pool: AveragePool
    count: int

    @property
    def is_exact(self) -> bool:
        largest = max(map(abs, integer_range(self.pool.source.dtype)))
        return self.count > 0 and largest * self.count**2 < 1 << 31

    @property
    def _left(self) -> int:
        """Keeps the reciprocal below one half."""
        return 2 if self.count < 3 else 0

    @property
    def reciprocal(self) -> int:
        return (1 << 32) // (self.count << self._left) + 1

    def emit(self, asm: Thumb, value: str, registers: Sequence[str]) -> None:
        """The first register holds the reciprocal."""
        pool = self.pool
        if self._left:
            asm(f"lsl {value}, {value}, #{self._left}")
        if pool.division == "nearest":
            asm(f"smmulr {value}, {value}, {registers[0]}")
        else:
            asm(f"smmul {value}, {value}, {registers[0]}")
            asm(f"add {value}, {value}, {value}, lsr #31")
        if (pool.low, pool.high) != integer_range(pool.result.dtype):
            clamp = Saturation(pool.result.dtype, int(pool.low), int(pool.high))
            asm.add(value, value, -clamp.origin)
            clamp.emit(asm, value)


def is_integer_pool(pool: MaxPool | AveragePool) -> bool:
    same_type = pool.source.dtype == pool.result.dtype
    return same_type and pool.source.dtype in RESULT_TYPES and pool.low <= pool.high


def pools(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, MaxPool | AveragePool) or not is_integer_pool(form):
        return
    source, window, row = form.source, form.window, Row.of(form)
    runs, rows = row.runs(), window.size[0]
    too_long = window.taps * _TAP_BYTES > core.flash.loop_bytes
    if too_long or rows >= MAX_POINTERS or not all(run.inside[0] for run in runs):
        return
    if isinstance(form, AveragePool) and not _can_average(form):
        return
    asm = Thumb(core, "dsp")
    with asm.function():
        asm(f"ldr {_OUT}, [r1]")
        asm.constant(_OFFSET, row.first_tap_offset)
        for run in runs:
            _pixels(asm, form, run.tiles, run.inside[0])
    kind = "maximum" if isinstance(form, MaxPool) else "average"
    name = f"{kind}{rows}x{window.size[1]}"
    summary = f"The {kind} over {rows}x{window.size[1]} windows of {source.channels} channels."
    kernel = window_kernel(f"dsp {name}", form, asm.built(name, summary))
    yield replace(kernel, safe_offset=-row.first_tap_offset)


def _can_average(pool: AveragePool) -> bool:
    return not reads_padding_rows(pool) and MeanDivision(pool, pool.window.taps).is_exact


def _pixels(asm: Thumb, pool: MaxPool | AveragePool, count: int, taps: range) -> None:
    unit = Unit(pool.source)
    if isinstance(pool, AveragePool):
        division = MeanDivision(pool, pool.window.size[0] * len(taps))
        asm.constant(_CONSTANTS[0], division.reciprocal)
    else:
        bounds = _load_bounds(asm, pool)
    with asm.loop(count, _PIXEL_COUNT):
        with asm.loop(pool.source.pixel_bytes // unit.size, _CHANNEL_COUNT):
            if isinstance(pool, AveragePool):
                _average(asm, division, taps)
            else:
                _maximum(asm, pool, taps, bounds)
            asm.add(_OFFSET, _OFFSET, unit.size)
        asm.add(_OFFSET, _OFFSET, (pool.window.strides[1] - 1) * pool.source.pixel_bytes)


def _loaded_taps(asm: Thumb, pool: MaxPool | AveragePool, taps: range) -> Iterator[str]:
    """Loads the window, two taps at a time, and yields the register of each."""
    load, distance = (
        LOAD[Unit(pool.source).dtype],
        pool.window.dilation[1] * pool.source.pixel_bytes,
    )
    for row in range(pool.window.size[0]):
        asm(f"ldr {_ROW}, {address(_TABLE, 4 * row)}", f"add {_ROW}, {_ROW}, {_OFFSET}")
        for start in range(0, len(taps), len(_VALUES)):
            loaded = list(zip(_VALUES, taps[start:]))
            for register, tap in loaded:
                asm.load(load, register, _ROW, tap * distance)
            yield from (register for register, _ in loaded)


def _average(asm: Thumb, division: MeanDivision, taps: range) -> None:
    pool, unit = division.pool, Unit(division.pool.source)
    for index, loaded in enumerate(_loaded_taps(asm, pool, taps)):
        unit.add(asm, _SUMS, loaded, first=index == 0)
    for total in _SUMS[: unit.channels]:
        division.emit(asm, total, _CONSTANTS)
        asm(f"{STORE[pool.result.dtype]} {total}, [{_OUT}], #{item_bytes(pool.result.dtype)}")


def _load_bounds(asm: Thumb, pool: MaxPool) -> list[str]:
    """Repeats the clamp's bounds over a word each, unless they are the type's own."""
    if (pool.low, pool.high) == integer_range(pool.source.dtype):
        return []
    mask = (1 << 8 * item_bytes(pool.source.dtype)) - 1
    for register, bound in zip(_CONSTANTS, (pool.low, pool.high)):
        asm.constant(register, (int(bound) & mask) * (0xFFFFFFFF // mask))
    return list(_CONSTANTS)


def _maximum(asm: Thumb, pool: MaxPool, taps: range, bounds: Sequence[str]) -> None:
    """A parallel subtraction sets a flag for each channel, by which SEL picks."""
    best, difference = _SUMS[:2]
    unit = Unit(pool.source)
    compare = {"int8": "ssub8", "uint8": "usub8", "int16": "ssub16"}[pool.source.dtype]
    so_far = None
    for loaded in _loaded_taps(asm, pool, taps):
        if so_far:
            asm(f"{compare} {difference}, {so_far}, {loaded}", f"sel {best}, {so_far}, {loaded}")
            so_far = best
        elif len(taps) > 1:
            so_far = loaded  # Its neighbour is compared with it before anything else is loaded.
        else:
            asm(f"mov {best}, {loaded}")
            so_far = best
    if bounds:
        low, high = bounds
        asm(f"{compare} {difference}, {best}, {low}", f"sel {best}, {best}, {low}")
        asm(f"{compare} {difference}, {best}, {high}", f"sel {best}, {high}, {best}")
    asm(f"{STORE[unit.dtype]} {best}, [{_OUT}], #{unit.size}")
