"""Index arithmetic as a sum of multiples of atoms, in unbounded integers.

The form of an expression equals it modulo its type's size. Expressions must be interned, so that
equal atoms are one object. Arithmetic on loaded values is an atom: it stays as it was written.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cgen._base.dtypes import INTEGERS
from cgen._ir.loops import scalars
from cgen._ir.loops.expr import Add, IntImm, Mul, PrimExpr, Sub
from cgen._ir.loops.visit import Interner, ordered


@dataclass(frozen=True, eq=False)
class Linear:
    """`constant` plus each atom of `terms` times its coefficient, which is never zero."""

    terms: Mapping[PrimExpr, int] = field(default_factory=dict)
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * coefficient
            if not terms[atom]:
                del terms[atom]
        return Linear(terms, self.constant + factor * other.constant)

    def times(self, factor: int) -> Linear:
        return Linear().plus(self, factor)

    def shifted(self, amount: int) -> Linear:
        return Linear(self.terms, self.constant + amount)

    def divided(self, divisor: int) -> Linear:
        """Each number divided, rounding down."""
        terms = {atom: coefficient // divisor for atom, coefficient in self.terms.items()}
        return Linear(terms, self.constant // divisor)

    def split(self, wanted: Callable[[PrimExpr, int], bool]) -> tuple[Linear, Linear]:
        """The wanted terms, and the others with the constant."""
        chosen = Linear({atom: k for atom, k in self.terms.items() if wanted(atom, k)})
        return chosen, self.plus(chosen, -1)

    def wrapped(self, dtype: str) -> Linear:
        """The same value in `dtype`, with the numbers nearest to zero."""
        if all(-128 <= k < 128 for k in (self.constant, *self.terms.values())):
            return self
        signed = dtype.removeprefix("u")
        terms = {atom: scalars.wrap(k, signed) for atom, k in self.terms.items()}
        kept = {atom: k for atom, k in terms.items() if k}
        return Linear(kept, scalars.wrap(self.constant, signed))

    def expression(self, dtype: str, rank: Callable[[PrimExpr], int] = lambda _: 0) -> PrimExpr:
        """Added terms before subtracted ones, the largest stride first, then by `rank`."""
        terms = sorted(self.terms.items(), key=lambda t: (t[1] < 0, -abs(t[1]), rank(t[0])))
        leads = not terms or (terms[0][1] < 0 and self.constant != 0)
        total: PrimExpr | None = IntImm(dtype, self.constant) if leads else None
        for atom, coefficient in terms:
            if total is None:
                total = atom.astype(dtype) * IntImm(dtype, coefficient)
            else:
                term = atom.astype(dtype) * IntImm(dtype, abs(coefficient))
                total = total + term if coefficient > 0 else total - term
        assert total is not None
        if leads:
            return total
        magnitude = IntImm(dtype, abs(self.constant))
        return total + magnitude if self.constant > 0 else total - magnitude


def is_sum(node: PrimExpr) -> bool:
    """Whether this node is index arithmetic that a linear form may look into."""
    return isinstance(node, Add | Sub | Mul) and not node.reads and node.dtype in INTEGERS


def _summands(node: PrimExpr) -> Sequence[PrimExpr]:
    return node.operands if is_sum(node) else ()


class LinearForms:
    """Gives the form of an interned expression, and remembers it."""

    def __init__(self, intern: Interner) -> None:
        self._intern = intern
        self._forms: dict[PrimExpr, Linear] = {}
        self._built: dict[tuple[object, ...], PrimExpr] = {}

    def built(self, form: Linear, dtype: str) -> PrimExpr:
        """The one interned expression of a form."""
        key = dtype, form.constant, *map(id, form.terms), *form.terms.values()
        if key not in self._built:
            self._built[key] = self._intern(
                form.wrapped(dtype).expression(dtype, self._intern.rank)
            )
        return self._built[key]

    def __call__(self, root: PrimExpr) -> Linear:
        if root not in self._forms:
            for node in ordered([root], _summands, self._forms):
                self._forms[node] = self._form(node)
        return self._forms[root]

    def _form(self, node: PrimExpr) -> Linear:
        if isinstance(node, IntImm):
            return Linear({}, node.value)
        if is_sum(node):
            a, b = (self._forms[operand] for operand in node.operands)
            if not isinstance(node, Mul):
                return a.plus(b, 1 if isinstance(node, Add) else -1).wrapped(node.dtype)
            if not b.terms:
                return a.times(b.constant).wrapped(node.dtype)
            if not a.terms:
                return b.times(a.constant).wrapped(node.dtype)
        return Linear({node: 1})
