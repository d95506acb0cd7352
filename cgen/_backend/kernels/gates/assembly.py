"""Gives each term a register for as long as it is needed. What is left over holds numbers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

from cgen._backend.kernels.assembly import Assembly
from cgen._backend.kernels.gates.terms import (
    Term,
    TermOp,
    gate_kernel,
    gate_summary,
    result_term,
    terms_in,
)
from cgen._backend.kernels.kernel import Kernel
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Form, Gates


class _CrowdedError(Exception):
    pass


class TermRegisters:
    def __init__(self, root: Term, asm: GateAssembly, held: Sequence[int], banks: int) -> None:
        """The `held` numbers keep their registers. Elements in different banks share no others."""
        names = list(asm.term_registers())
        self.held = {value: names.pop() for value in held}
        self.banks = [names[bank::banks] for bank in range(banks)]
        self._root, self._compute = root, asm.compute
        self._free: list[str] = []
        self._uses: Counter[Term] = Counter()
        self._places: dict[Term, str] = {}
        # The most registers in use at once, and how often each number had to be made.
        self.needed = 0
        self.made: Counter[int] = Counter()

    def element(self, bank: int = 0) -> str:
        """Emits all the terms, and gives the register of the result."""
        self._free, self._places = list(self.banks[bank]), {}
        self._uses = Counter(arg for term in terms_in(self._root) for arg in term.args)
        return self.value(self._root)

    def is_inner(self, term: Term, *operations: TermOp) -> bool:
        """Whether it is one of these, and can be a part of its only user's instruction."""
        return term.operation in operations and self._uses[term] == 1 and term not in self._places

    def unrounded(self, shift: Term) -> Term | None:
        """What a shift to the right rounds, if a half is added just for it."""
        total, bits = shift.args
        if not self.is_inner(total, TermOp.ADD) or not total.args[1].is_number:
            return None
        return total.args[0] if total.args[1].low == 1 << (bits.low - 1) else None

    def value(self, term: Term) -> str:
        if term.is_number and term.low in self.held:
            return self.held[term.low]
        if term not in self._places:
            self.made.update([term.low] * term.is_number)
            self._places[term] = self._compute(term)
        return self._places[term]

    def instruction(self, *terms: Term, apart: bool = False) -> list[str]:
        """The result's register, then these terms'. It may be one of theirs, unless `apart`."""
        sources, ended = list(map(self.value, terms)), []
        self._uses.subtract(terms)
        for term in terms:
            if self._uses[term] <= 0 and term in self._places:
                ended.append(self._places.pop(term))
        result = ended.pop(0) if ended and not apart else self._take()
        self._free += ended
        return [result, *sources]

    @contextmanager
    def temporary(self, *terms: Term) -> Iterator[str]:
        """One more register, for an instruction on these terms."""
        for term in terms:
            self.value(term)
        yield (register := self._take())
        self._free.append(register)

    def _take(self) -> str:
        if not self._free:
            raise _CrowdedError
        self.needed = max(self.needed, len(self.banks[0]) - len(self._free) + 1)
        return self._free.pop(0)


class GateAssembly(Assembly, ABC):
    """What an instruction set adds to its assembly in order to compute gates."""

    title: ClassVar[str]
    is_scalar: ClassVar[bool] = False
    form: Gates
    terms: TermRegisters

    @abstractmethod
    def term_registers(self) -> Sequence[str]:
        """Those that are not needed for the loop and its pointers."""

    @abstractmethod
    def row(self) -> None:
        """The whole routine, which also sets the registers of the held numbers."""

    @abstractmethod
    def compute(self, term: Term) -> str:
        """Emits a term, and gives its register."""

    def overlapping_elements(self) -> int:
        """How many are worth computing side by side, if there are registers for them."""
        return 1

    def source_of(self, read: Term) -> tuple[int, str, int]:
        """The operand, its type, and the bytes from its first column."""
        dtype = self.form.sources[read.operand].dtype
        return read.operand, dtype, read.start * item_bytes(dtype)


def gate_kernels(isa: Callable[[Core], GateAssembly], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Gates) or not (root := result_term(form)):
        return

    if form.is_one_step and isa(core).is_scalar:
        return

    def written(held: Sequence[int], banks: int) -> GateAssembly:
        asm = isa(core)
        asm.form = form
        asm.terms = TermRegisters(root, asm, held, banks)
        asm.row()
        return asm

    try:
        trial = written([], 1)
    except _CrowdedError:
        return
    count, needed = len(trial.term_registers()), max(trial.terms.needed, 1)
    banks = min(trial.overlapping_elements(), count // needed, form.units)
    held = trial.terms.made.most_common(count - banks * needed)
    asm = written([value for value, _ in held], banks)
    yield gate_kernel(asm.title, form, asm.built("gates", gate_summary(form)))
