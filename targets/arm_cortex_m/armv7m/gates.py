"""Gates in Thumb-2. Shifts and products become parts of the instructions that use them."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._backend.kernels.gates.assembly import GateAssembly
from cgen._backend.kernels.gates.terms import Term, TermOp, number
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes

from ..saturation import Saturation
from ..thumb import LOAD, MAX_OFFSET, REGISTERS, STORE, Thumb, is_immediate, pairs_loads

_COUNTER, _OUT, _TABLE, *_POINTERS = REGISTERS
_SHIFTS = {TermOp.SHIFT_LEFT: "lsl", TermOp.SHIFT_RIGHT: "asr"}
_ARITHMETIC = {TermOp.ADD: "add", TermOp.SUBTRACT: "sub", TermOp.XOR: "eor"}


class ThumbGates(Thumb, GateAssembly):
    title = "thumb2"
    is_scalar = True

    def term_registers(self) -> Sequence[str]:
        return _POINTERS[len(self.form.sources) :]

    def overlapping_elements(self) -> int:
        return 1 + pairs_loads(self.core)

    def row(self) -> None:
        pointers, banks = _POINTERS[: len(self.form.sources)], len(self.terms.banks)
        areas = {**dict.fromkeys(pointers, Area.SOURCE), _OUT: Area.RESULT, _TABLE: Area.CONSTANTS}
        self.comment(f"{_OUT}: result, {_TABLE}: sigmoid, {pointers[0]} and up: operands, values")
        with self.function():
            self.load_words(pointers, "r0")
            self.load_word(_OUT, "r1")
            for value, register in self.terms.held.items():
                self.constant(register, value)
            with self.pointing(areas):
                self._elements(self.form.units % banks)
                with self.loop(self.form.units // banks, _COUNTER):
                    self._elements(banks)

    def _elements(self, count: int) -> None:
        dtype = self.form.result.dtype
        for bank in range(count):
            self(f"{STORE[dtype]} {self.terms.element(bank)}, [{_OUT}], #{item_bytes(dtype)}")
            for pointer, source in zip(_POINTERS, self.form.sources):
                self.add(pointer, pointer, item_bytes(source.dtype))

    def compute(self, term: Term) -> str:
        operation, args, registers = term.operation, term.args, self.terms.instruction
        if operation in _ARITHMETIC:
            return self._arithmetic(operation, *args)
        if operation is TermOp.CLAMP:
            return self._clamp(args[0], args[1].low, args[2].low)
        if operation in (TermOp.HIGH, TermOp.ROUND_HIGH):
            return self._high(args[0], args[1].low, rounds=operation is TermOp.ROUND_HIGH)
        if operation in _SHIFTS:
            result, x = registers(args[0])
            self(f"{_SHIFTS[operation]} {result}, {x}, #{args[1].low}")
            return result
        result, *sources = registers(*args, apart=operation is TermOp.ABS)
        x = ", ".join(sources)
        if operation is TermOp.NUMBER:
            self.constant(result, term.low)
        elif operation is TermOp.READ:
            operand, dtype, offset = self.source_of(term)
            self.load(LOAD[dtype], result, _POINTERS[operand], offset)
        elif operation is TermOp.ABS:
            self(f"eor {result}, {x}, {x}, asr #31", f"sub {result}, {result}, {x}, asr #31")
        elif operation is TermOp.SEGMENT:
            self(f"ldr {result}, [{_TABLE}, {x}, lsl #2]")
        else:
            self(f"{'uxth' if operation is TermOp.LOW_HALF else 'mul'} {result}, {x}")
        return result

    def _shifted(self, term: Term) -> tuple[Term, str]:
        if not self.terms.is_inner(term, *_SHIFTS):
            return term, ""
        return term.args[0], f", {_SHIFTS[term.operation]} #{term.args[1].low}"

    def _arithmetic(self, operation: TermOp, first: Term, second: Term) -> str:
        terms, adds, size = self.terms, operation is TermOp.ADD, abs(second.low)
        if adds and second.is_number and (size <= MAX_OFFSET or is_immediate(size)):
            result, x = terms.instruction(first)
            self.add(result, x, second.low)
            return result
        if adds and terms.is_inner(first, TermOp.MULTIPLY):
            result, *sources = terms.instruction(*first.args, second)
            self(f"mla {result}, {', '.join(sources)}")
            return result
        name = _ARITHMETIC[operation]
        if terms.is_inner(first, *_SHIFTS) and not terms.is_inner(second, *_SHIFTS):
            first, second, name = second, first, name.replace("sub", "rsb")
        second, shift = self._shifted(second)
        self(f"{name} {', '.join(registers := terms.instruction(first, second))}{shift}")
        return registers[0]

    def _high(self, x: Term, multiplier: int, *, rounds: bool) -> str:
        """To round, it takes twice the multiplier, which may then be 2^32 too small."""
        wraps = rounds and multiplier >= 1 << 30
        factor = number((multiplier << rounds) - (wraps << 32))
        with self.terms.temporary(x, factor) as low:
            result, source, held = self.terms.instruction(x, factor, apart=wraps)
            self(f"smull {low}, {result}, {source}, {held}")
            if wraps:
                self(f"add {result}, {result}, {source}")
            if rounds:
                self(f"add {result}, {result}, {low}, lsr #31")
        return result

    def _clamp(self, x: Term, low: int, high: int) -> str:
        clamp = Saturation("int8" if high < 128 else "int16", low, high)
        shift = 0
        if not clamp.origin and self.terms.is_inner(x, TermOp.SHIFT_RIGHT):
            x, shift = x.args[0], x.args[1].low
        result, source = self.terms.instruction(x)
        self.add(result, source, -clamp.origin)
        clamp.emit(self, result, shift)
        return result
