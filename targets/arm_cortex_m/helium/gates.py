"""Gates in Helium, four at a time. The sigmoid's table is read by a gather."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.gates.assembly import GateAssembly
from cgen._backend.kernels.gates.terms import Term, TermOp
from cgen._base.dtypes import integer_range, item_bytes

from .machine import Helium

_LANES = 4
_ROWS, _OUT, _TABLE, *_POINTERS = Helium.registers
_NAMES = {
    TermOp.ADD: "vadd.i32",
    TermOp.SUBTRACT: "vsub.i32",
    TermOp.MULTIPLY: "vmul.i32",
    TermOp.XOR: "veor",
    TermOp.ABS: "vabs.s32",
    TermOp.LOW_HALF: "vmovlb.u16",
    TermOp.SHIFT_LEFT: "vshl.i32",
    TermOp.SHIFT_RIGHT: "vshr.s32",
    TermOp.HIGH: "vmulh.s32",
    TermOp.ROUND_HIGH: "vqrdmulh.s32",
}
_TAKE_SCALARS = (TermOp.ADD, TermOp.SUBTRACT, TermOp.MULTIPLY, TermOp.ROUND_HIGH)


class HeliumGates(Helium, GateAssembly):
    def term_registers(self) -> Sequence[str]:
        return [f"q{number}" for number in range(8)]

    def row(self) -> None:
        sources, size = self.form.sources, item_bytes(self.form.result.dtype)
        self.comment(f"{_OUT}: result, {_TABLE}: sigmoid, {_POINTERS[0]} and up: operands")
        with self.kernel(used=3 + len(sources)):
            self.load_words(_POINTERS[: len(sources)], _ROWS)
            self.load_word(_OUT, _OUT)
            for value, register in self.terms.held.items():
                self._splat(register, value, 32, "r12")
            with self.predicated_loop(self.form.units, _LANES):
                self.transfer("vstr", self.terms.element(), Pointer(_OUT).next, size, _LANES)
                for pointer, source in zip(_POINTERS, sources):
                    self.add(pointer, pointer, _LANES * item_bytes(source.dtype))

    def compute(self, term: Term) -> str:
        operation, args, registers = term.operation, term.args, self.terms.instruction
        if operation is TermOp.CLAMP:
            return self._clamp_term(*args)
        if operation in (TermOp.SHIFT_LEFT, TermOp.SHIFT_RIGHT):
            rounded = operation is TermOp.SHIFT_RIGHT and self.terms.unrounded(term)
            result, x = registers(rounded or args[0])
            self(f"{'vrshr.s32' if rounded else _NAMES[operation]} {result}, {x}, #{args[1].low}")
        elif operation in _TAKE_SCALARS and args[1].is_number:
            result, x = registers(args[0])
            self(f"{_NAMES[operation]} {result}, {x}, {self._scalar(args[1].low, 'r12')}")
        elif operation is TermOp.SEGMENT:
            result, index = registers(*args, apart=True)
            self(f"vldrw.u32 {result}, [{_TABLE}, {index}, uxtw #2]")
        elif operation is TermOp.NUMBER:
            (result,) = registers()
            self._splat(result, term.low, 32)
        elif operation is TermOp.READ:
            (result,), (operand, dtype, offset) = registers(), self.source_of(term)
            pointer = _POINTERS[operand]
            if offset > self.reach(words=False):
                self.add(_ROWS, pointer, offset)
                pointer, offset = _ROWS, 0
            self.transfer("vldr", result, Pointer(pointer).at(offset), item_bytes(dtype), _LANES)
        else:
            result, *sources = registers(*args)
            self(f"{_NAMES[operation]} {result}, {', '.join(sources)}")
        return result

    def _clamp_term(self, x: Term, low: Term, high: Term) -> str:
        if (low.low, high.low) == integer_range("int16"):
            result, source = self.terms.instruction(x)
            self(f"vqmovnb.s32 {result}, {source}", f"vmovlb.s16 {result}, {result}")
            return result
        sides = (("vmax", low, x.low < low.low), ("vmin", high, x.high > high.low))
        steps = [(name, bound) for name, bound, binds in sides if binds]
        # With two steps, the first must not overwrite the second's bound.
        bounds = (bound for _, bound in steps)
        result, source, *limits = self.terms.instruction(x, *bounds, apart=len(steps) > 1)
        for (name, _), limit in zip(steps, limits):
            self(f"{name}.s32 {result}, {source}, {limit}")
            source = result
        return result
