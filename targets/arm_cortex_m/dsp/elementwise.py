"""Sums, products and table look-ups, element by element. All share one loop over a row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, aligned, words
from cgen._base.cores.core import Core
from cgen._base.dtypes import integer_range, item_bytes
from cgen._lowering.layers.forms import Add, Binary, Form, Image, Lookup, Multiply

from ..thumb import LOAD, REGISTERS, STORE, Thumb
from .epilogue import RESULT_TYPES
from .formulas import Entry, Formula, plan_add, plan_multiply

_FIRST, _OUT, _SECOND, _COUNTER = "r0", "r1", "r2", "r3"
_FREE = REGISTERS[4:]
_PIXEL_COUNT = 0
_UNROLLED = (16, 2)


def elementwise_layers(form: Form, core: Core) -> Iterator[Kernel]:
    if isinstance(form, Lookup) and item_bytes(form.result.dtype) <= 4:
        entry = Entry(item_bytes(form.result.dtype), integer_range(form.source.dtype)[0])
        data = aligned(form.table.astype(form.result.dtype).tobytes())
        table = PackedConstants(data, "the result for each value, from the lowest")
        yield from _kernels(core, "lookup", entry, table, (form.source,), form.result)
    elif isinstance(form, Add | Multiply) and _has_narrow_types(form):
        name = type(form).__name__.lower()
        if plan := plan_add(form) if isinstance(form, Add) else plan_multiply(form):
            constants = PackedConstants(
                words(plan[1]).tobytes(), "the formula's factors, then any tables"
            )
            yield from _kernels(
                core, name, plan[0], constants, (form.source, form.other), form.result
            )


def _has_narrow_types(form: Binary) -> bool:
    images = (form.source, form.other, form.result)
    return all(image.dtype in RESULT_TYPES for image in images)


def _kernels(
    core: Core,
    name: str,
    formula: Formula,
    constants: PackedConstants,
    operands: tuple[Image, ...],
    result: Image,
) -> Iterator[Kernel]:
    row = _ElementwiseRow(formula, operands, result)
    alike = all(image == operands[0] for image in operands)
    safe_offset = max(0, result.row_bytes - operands[0].row_bytes) if alike else None
    for unrolled in dict.fromkeys(min(count, row.length) for count in _UNROLLED):
        asm = Thumb(core, "dsp")
        row.emit(asm, unrolled)
        summary = f"Elementwise {name} of a row of {result.width * result.channels} values."
        built = asm.built(name, summary)
        yield rowwise_kernel(
            f"dsp {name}_{unrolled}", operands, result, built, constants, safe_offset=safe_offset
        )


@dataclass(frozen=True)
class _ElementwiseRow:
    """A row is cut into spans along which the last operand either moves on or stands still."""

    formula: Formula
    operands: tuple[Image, ...]
    result: Image

    @property
    def _stands_still(self) -> bool:
        last = self.operands[-1]
        return last.channels < self.result.channels or last.width * last.channels == 1

    @property
    def length(self) -> int:
        last, result = self.operands[-1], self.result
        whole = last.width * last.channels in (1, result.width * result.channels)
        return result.channels * (result.width if whole else 1)

    def emit(self, asm: Thumb, unrolled: int) -> None:
        spans = self.result.width * self.result.channels // self.length
        last = self.operands[-1]
        asm.comment(f"{_FIRST}: operand, {_OUT}: result, {_FREE[0]} and up: constants, then values")
        with asm.function(4 if spans > 1 else 0):
            self.formula.load(asm, _FREE[: self.formula.registers], "r2")
            if len(self.operands) > 1:
                asm(f"ldr {_SECOND}, [r0, #4]")
            asm(f"ldr {_FIRST}, [r0]", f"ldr {_OUT}, [r1]")
            with asm.stack_loop(spans, _PIXEL_COUNT, _COUNTER):
                with asm.loop(self.length // unrolled, _COUNTER):
                    self._elements(asm, unrolled)
                self._elements(asm, self.length % unrolled)
                if spans > 1:
                    step = last.pixel_bytes if self._stands_still else -last.pixel_bytes
                    asm.add(_SECOND, _SECOND, step)

    def _elements(self, asm: Thumb, count: int) -> None:
        """Loads follow each other where they can, as all but the first then take one cycle."""
        held, free = _FREE[: self.formula.registers], _FREE[self.formula.registers :]
        arity = len(self.operands)
        batch = [free[start : start + arity] for start in range(0, len(free) - arity + 1, arity)]
        size = item_bytes(self.result.dtype)
        for done in range(0, count, len(batch)):
            for values in batch[: count - done]:
                for value, image, pointer in zip(values, self.operands, (_FIRST, _SECOND)):
                    still = pointer == _SECOND and self._stands_still
                    step = "" if still else f", #{item_bytes(image.dtype)}"
                    asm(f"{LOAD[image.dtype]} {value}, [{pointer}]{step}")
            for values in batch[: count - done]:
                self.formula.emit(asm, values, held)
                asm(f"{STORE[f'int{8 * size}']} {values[0]}, [{_OUT}], #{size}")
