"""Gates in RISC-V vectors, in groups of four registers."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.gates.assembly import GateAssembly
from cgen._backend.kernels.gates.terms import Term, TermOp
from cgen._base.dtypes import item_bytes

from .machine import Vectors

_LANES = 16
_ROWS, _OUT, _TABLE, *_POINTERS = Vectors.registers
_NAMES = {
    TermOp.ADD: "vadd",
    TermOp.SUBTRACT: "vsub",
    TermOp.MULTIPLY: "vmul",
    TermOp.XOR: "vxor",
    TermOp.SHIFT_LEFT: "vsll",
    TermOp.SHIFT_RIGHT: "vsra",
    TermOp.HIGH: "vmulh",
    TermOp.ROUND_HIGH: "vsmul",
}


class VectorGates(Vectors, GateAssembly):
    def term_registers(self) -> Sequence[str]:
        """The last group is the machine's, for widening."""
        return [f"v{number}" for number in range(0, 28, 4)]

    def row(self) -> None:
        sources, size = self.form.sources, item_bytes(self.form.result.dtype)
        self.comment(f"{_OUT}: result, {_TABLE}: sigmoid, {_POINTERS[0]} and up: operands")
        with self.kernel(used=3 + len(sources)):
            self._round_halves_up()
            for index, pointer in enumerate(_POINTERS[: len(sources)]):
                self.load_word(pointer, _ROWS, 4 * index)
            self.load_word(_OUT, _OUT)
            with self.strips(self.form.units, _LANES):
                self.select(32)
                for value, register in self.terms.held.items():
                    self._splat(register, value)
                result = self.terms.element()
                for bits in (16, 8)[: 3 - size]:
                    self.select(bits)
                    self(f"vnsra.wi {result}, {result}, 0")
                self.transfer("vse", result, Pointer(_OUT).next, size)
                for pointer, source in zip(_POINTERS, sources):
                    self.add(pointer, pointer, _LANES * item_bytes(source.dtype))

    def compute(self, term: Term) -> str:
        operation, args, registers = term.operation, term.args, self.terms.instruction
        if operation in (TermOp.SHIFT_LEFT, TermOp.SHIFT_RIGHT):
            rounded = operation is TermOp.SHIFT_RIGHT and self.terms.unrounded(term)
            result, x = registers(rounded or args[0])
            self(f"{'vssra' if rounded else _NAMES[operation]}.vi {result}, {x}, {args[1].low}")
        elif operation in _NAMES and args[1].is_number:
            result, x = registers(args[0])
            self._with_constant(_NAMES[operation], result, x, args[1].low)
        elif operation in _NAMES:
            result, *sources = registers(*args)
            self(f"{_NAMES[operation]}.vv {result}, {', '.join(sources)}")
        elif operation is TermOp.NUMBER:
            (result,) = registers()
            self._splat(result, term.low)
        elif operation is TermOp.READ:
            (result,), (operand, dtype, offset) = registers(), self.source_of(term)
            self.add(pointer := _ROWS if offset else _POINTERS[operand], _POINTERS[operand], offset)
            self._read(result, Pointer(pointer).at(), dtype, 32)
        else:
            result, x = registers(args[0], apart=operation is TermOp.ABS)
            self._unary(term, result, x)
        return result

    def _unary(self, term: Term, result: str, x: str) -> None:
        if term.operation is TermOp.ABS:
            self(f"vrsub.vi {result}, {x}, 0", f"vmax.vv {result}, {result}, {x}")
        elif term.operation is TermOp.LOW_HALF:
            self._with_constant("vand", result, x, 0xFFFF)
        elif term.operation is TermOp.SEGMENT:
            self(f"vsll.vi {result}, {x}, 2", f"vluxei32.v {result}, ({_TABLE}), {result}")
        else:
            inner, low, high = term.args
            if inner.low < low.low:
                self._with_constant("vmax", result, x, low.low)
                x = result
            if inner.high > high.low:
                self._with_constant("vmin", result, x, high.low)
