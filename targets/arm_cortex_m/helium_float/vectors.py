"""Computes the terms of a formula in the eight vector registers, without spilling any."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence

from cgen._ir.loops import tir
from cgen._ir.loops.visit import ordered

from ..thumb import Thumb
from .functions import AS_EXPONENT, FMA, Term, UnsupportedError

LANES = 4

_REGISTERS, _CALLER_SAVED = 8, 4
_ARITHMETIC: dict[type[Term], str] = {tir.Add: "vadd", tir.Sub: "vsub", tir.Mul: "vmul"}
# "lt" and "le" would hold for a NaN, so those comparisons swap their operands.
_CONDITIONS: dict[type[Term], str] = {
    tir.GT: "gt",
    tir.LT: "gt",
    tir.GE: "ge",
    tir.LE: "ge",
    tir.EQ: "eq",
    tir.NE: "ne",
}


def inputs_of(node: Term) -> Sequence[Term]:
    """A comparison has no register of its own, so a selection reads what it compares."""
    if not isinstance(node, tir.Select):
        return node.operands
    condition, *choices = node.operands
    compared = condition.operands if type(condition) in _CONDITIONS else (condition,)
    return (*(compared[::-1] if isinstance(condition, tir.LT | tir.LE) else compared), *choices)


class Vectors:
    """A term is in a vector register from where it is computed to its last use, or is a scalar."""

    def __init__(
        self, asm: Thumb, scalar: Callable[[Term], str], load: Callable[[Term, int], None]
    ) -> None:
        """`scalar` loads a term into some core register, and `load` one into this vector."""
        self._asm, self._scalar, self._load = asm, scalar, load
        self._free = set(range(_REGISTERS))
        self._highest = 0
        self._held: dict[Term, int] = {}
        self._uses: Counter[Term] = Counter()
        # Registers that scalars were spread over, for the operation that is being written.
        self._spread: dict[Term, int] = {}

    @property
    def callee_saved(self) -> list[str]:
        return [f"d{number}" for number in range(2 * _CALLER_SAVED, 2 * self._highest + 2)]

    def take(self) -> int:
        if not self._free:
            raise UnsupportedError
        register = min(self._free)
        self._free.remove(register)
        self._highest = max(self._highest, register)
        return register

    def release(self, *registers: int) -> None:
        self._free.update(registers)

    def filled(self, node: Term) -> int:
        register = self.take()
        self._asm(f"vdup.32 q{register}, {self._scalar(node)}")
        return register

    def uniform_value(self, root: Term, scalars: Container[Term]) -> int:
        """A register with the value in its first lane."""
        order = [node for node in ordered([root], inputs_of, scalars) if node.operands]
        return self.values([root], order, lanes=1)[0]

    def values(
        self,
        roots: Sequence[Term],
        order: Sequence[Term],
        loaded: Term | None = None,
        lanes: int = LANES,
    ) -> list[int]:
        """Computes the terms of `order`, but loads operands and `loaded`. Others are scalars."""
        computed = [node for node in order if node.operands and node is not loaded]
        self._uses = Counter([*roots, *(each for node in computed for each in inputs_of(node))])
        for node in order:
            if node.operands and node is not loaded:
                self._uses.subtract(inputs := inputs_of(node))
                register = self._computed(node, inputs, lanes)
                self.release(*self._dying(inputs) - {register})
                self._held = {key: at for key, at in self._held.items() if self._uses[key]}
                self._spread = {}
            else:
                self._load(node, register := self.take())
            self._held[node] = register
        held, self._held = self._held, {}
        return [held[root] if root in held else self.filled(root) for root in roots]

    def _dying(self, inputs: Sequence[Term]) -> set[int]:
        last_uses = (node for node in inputs if node in self._held and not self._uses[node])
        return {*self._spread.values(), *(self._held[node] for node in last_uses)}

    def _vector(self, node: Term) -> int:
        if node in self._held:
            return self._held[node]
        if node not in self._spread:
            self._spread[node] = self.filled(node)
        return self._spread[node]

    def _either(self, node: Term) -> str:
        """The last operand of most instructions can be a core register."""
        register = self._held.get(node, self._spread.get(node))
        return self._scalar(node) if register is None else f"q{register}"

    def _target(self, inputs: Sequence[Term]) -> int:
        dying = self._dying(inputs)
        return min(dying) if dying else self.take()

    def _overwritable(self, node: Term) -> int:
        """A register that holds the term, and may be changed."""
        register = self._vector(node)
        if register in self._dying([node]):
            return register
        self._asm(f"vmov q{(copy := self.take())}, q{register}")
        return copy

    def _computed(self, node: Term, inputs: Sequence[Term], lanes: int) -> int:
        asm, name = self._asm, node.name if isinstance(node, tir.Call) else ""
        if node.dtype != "float32":
            raise UnsupportedError
        if isinstance(node, tir.Select):
            return self._selected(node.condition, inputs)
        if name == FMA:
            return self._fused(*inputs)
        if name == "copysign":
            size, doubled = self._vector(inputs[0]), self.take()
            asm(f"vshl.i32 q{doubled}, q{size}, #1")
            asm(f"vsri.32 q{(target := self._overwritable(inputs[1]))}, q{doubled}, #1")
            self.release(doubled)
        elif type(node) in _ARITHMETIC:
            swaps = inputs[0] not in self._held and not isinstance(node, tir.Sub)
            first, second = inputs[::-1] if swaps else inputs
            operands = f"q{self._vector(first)}, {self._either(second)}"
            asm(f"{_ARITHMETIC[type(node)]}.f32 q{(target := self._target(inputs))}, {operands}")
        elif isinstance(node, tir.Div) or name == "sqrt":
            sources, target = [*map(self._vector, inputs)], self._target(inputs)
            for lane in range(lanes):
                singles = (f"s{LANES * each + lane}" for each in (target, *sources))
                asm(f"v{name or 'div'}.f32 {', '.join(singles)}")
        elif name in ("abs", AS_EXPONENT):
            source, target = self._vector(inputs[0]), self._target(inputs)
            pair = f"q{target}, q{source}"
            asm(f"vabs.f32 {pair}" if name == "abs" else f"vshl.i32 {pair}, #23")
        else:
            raise UnsupportedError
        return target

    def _selected(self, condition: Term, inputs: Sequence[Term]) -> int:
        first, *compared, chosen, other = inputs
        choices = f"q{self._vector(chosen)}, q{self._vector(other)}"
        tested = f"q{self._vector(first)}"
        if compared:
            test = f"vcmp.f32 {_CONDITIONS[type(condition)]}, {tested}, {self._either(compared[0])}"
        else:
            test = f"vcmp.i32 ne, {tested}, zr"
        self._asm(test, f"vpsel q{(target := self._target(inputs))}, {choices}")
        return target

    def _fused(self, a: Term, b: Term, addend: Term) -> int:
        if addend in self._held:
            a, b = (a, b) if a in self._held else (b, a)
            factor, target = self._vector(a), self._overwritable(addend)
            self._asm(f"vfma.f32 q{target}, q{factor}, {self._either(b)}")
            return target
        a, b = (b, a) if a in self._held and (self._uses[a] or b not in self._held) else (a, b)
        factor, target = self._vector(b), self._overwritable(a)
        self._asm(f"vfmas.f32 q{target}, q{factor}, {self._scalar(addend)}")
        return target
