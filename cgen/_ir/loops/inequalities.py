"""Systems of linear inequalities over the integers, solved by Fourier-Motzkin elimination.

Each variable gets bounds in terms of the variables after it. As in TVM, the relations are read
in unbounded integers: a system whose arithmetic overflows has no meaning here.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cgen._base.dtypes import INTEGERS
from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts, nonnegative_forms
from cgen._ir.loops.linear import Linear
from cgen._ir.loops.nodes import Range
from cgen._ir.loops.simplify import Simplifier
from cgen._ir.loops.visit import conjuncts, substitute, variables

# Elimination can square the number of inequalities. Derived ones past this many are dropped,
# which loosens ranges and changes no solution.
_MOST_DERIVED = 100
_UNBOUNDED = 1 << 30


class IntConstraints:
    """The values of `variables` that lie in `ranges` and satisfy `relations`."""

    def __init__(
        self,
        variables: Iterable[Var] | None,
        ranges: Mapping[Var, Range] | None,
        relations: Iterable[e.Operand],
    ) -> None:
        self.variables, self.ranges = list(variables or ()), dict(ranges or {})
        self.relations = [e.as_condition(relation) for relation in relations]
        for var in self.variables:
            if var.dtype not in INTEGERS or var.dtype.startswith("u"):
                raise Error(f"can solve only for signed integers, and {var.name} is {var.dtype}")

    def __repr__(self) -> str:
        return f"IntConstraints({self.variables}, {self.ranges}, {self.relations})"


class _Substitution(dict[Var, PrimExpr]):
    """A variable that it lacks stands for itself."""

    def __missing__(self, var: Var) -> PrimExpr:
        return var


@dataclass(frozen=True, eq=False)
class IntConstraintsTransform:
    """Two systems whose solutions correspond one to one."""

    src: IntConstraints
    dst: IntConstraints
    src_to_dst: Mapping[Var, PrimExpr]
    dst_to_src: Mapping[Var, PrimExpr]


def _tightest(forms: Iterable[Linear]) -> list[Linear]:
    """The inequalities `form >= 0` in lowest terms; of parallel ones, only the strongest."""
    best: dict[frozenset[tuple[int, int]], Linear] = {}
    for form in forms:
        reduced = form.divided(math.gcd(*form.terms.values()) or 1)
        key = frozenset((id(atom), k) for atom, k in reduced.terms.items())
        if key not in best or reduced.constant < best[key].constant:
            best[key] = reduced
    return list(best.values())


class _Elimination:
    def __init__(self, system: IntConstraints) -> None:
        self.variables = system.variables
        self.facts = Facts()
        self.others: list[PrimExpr] = []
        self.lower: dict[Var, list[Linear]] = {}
        self.upper: dict[Var, list[Linear]] = {}
        forms = []
        for var, span in system.ranges.items():
            end = span.min + span.extent
            self.facts = self.facts.ranging(
                var, self.facts.bounds(span.min).low, self.facts.bounds(end).high - 1
            )
            if var in set(self.variables):
                forms += self._forms(var >= span.min) + self._forms(var < end)
        for relation in conjuncts(system.relations):
            forms += self._forms(relation)
        remaining = _tightest(forms)
        for var in self.variables:
            remaining = self._eliminate(var, remaining)
        self.remaining = [form for form in remaining if self.facts.lowest(form) < 0]
        self.is_empty = any(self.facts.form_bounds(form).high < 0 for form in remaining)

    def _forms(self, relation: PrimExpr) -> list[Linear]:
        """The relation as inequalities. One that is not linear is set aside."""
        if isinstance(relation, e.IntImm):
            return [Linear({}, relation.value - 1)]
        is_order = isinstance(relation, e.Comparison) and not isinstance(relation, e.NE)
        if isinstance(relation, e.Comparison) and is_order and relation.a.dtype in INTEGERS:
            a, b = (self.facts.form(self.facts.intern(side)) for side in relation.operands)
            difference = a.plus(b, -1)
            compound = [atom for atom in difference.terms if atom.operands]
            if set(self.variables).isdisjoint(variables(*compound)):
                for atom in difference.terms:
                    self.facts.bounds(atom)
                return nonnegative_forms(type(relation), difference)
        self.others.append(relation)
        return []

    def _eliminate(self, var: Var, forms: Sequence[Linear]) -> list[Linear]:
        lower = self.lower[var] = self._needed(var, [f for f in forms if f.terms.get(var, 0) > 0])
        upper = self.upper[var] = self._needed(var, [f for f in forms if f.terms.get(var, 0) < 0])
        derived = _tightest(_combined(var, *pair) for pair in itertools.product(lower, upper))
        derived.sort(key=lambda form: len(form.terms))
        return _tightest([*(f for f in forms if var not in f.terms), *derived[:_MOST_DERIVED]])

    def _needed(self, var: Var, bounds: Sequence[Linear]) -> list[Linear]:
        """Without the bounds that another implies, whatever the other variables are."""
        kept = list(bounds)
        for bound in bounds:
            rivals = (other.times(-1) for other in kept if other is not bound)
            if any(self.facts.lowest(_combined(var, bound, rival)) >= 0 for rival in rivals):
                kept.remove(bound)
        return kept

    def expression(self, form: Linear, dtype: str) -> PrimExpr:
        return form.expression(dtype, self.facts.intern.rank)

    def conditions(self) -> list[PrimExpr]:
        if self.is_empty:
            return [e.const(False)]
        result = []
        for var in self.variables:
            equal = [
                (low, high)
                for low, high in itertools.product(self.lower[var], self.upper[var])
                if not (total := low.plus(high)).terms and not total.constant
            ]
            paired = set(itertools.chain(*equal))
            result += [self._relation(e.EQ, var, low) for low, _ in equal]
            result += [self._relation(e.GE, var, f) for f in self.lower[var] if f not in paired]
            result += [self._relation(e.LE, var, f) for f in self.upper[var] if f not in paired]
        for form in self.remaining:
            result.append(self.expression(form, next(iter(form.terms)).dtype) >= 0)
        return result + self.others

    def _relation(self, kind: type[e.Binary], var: Var, form: Linear) -> PrimExpr:
        own, rest = (form if form.terms[var] > 0 else form.times(-1)).split(lambda x, _: x is var)
        return kind(self.expression(own, var.dtype), self.expression(rest.times(-1), var.dtype))

    def ranges(self) -> dict[Var, Range]:
        """For each bounded variable, the shortest range found. Its start may use later ones."""
        found = {}
        for var in reversed(self.variables):
            lower, upper = self.lower[var], self.upper[var]
            if not lower or not upper:
                continue
            low = max(-(self._highest_rest(var, form) // form.terms[var]) for form in lower)
            high = min(self._highest_rest(var, form) // -form.terms[var] for form in upper)
            starts = [Linear({var: 1}, -low)] if abs(low) < _UNBOUNDED else []
            ends = [Linear({var: -1}, high)] if abs(high) < _UNBOUNDED else []
            pairs = itertools.product([*lower, *starts], [*upper, *ends])
            first, last = min(
                pairs, key=lambda pair: (self._extent(var, *pair), -len(pair[0].terms))
            )
            start, extent = self._limit(var, first), self._extent(var, first, last)
            if extent < _UNBOUNDED:
                found[var] = Range.from_min_extent(start, max(extent, 0))
            else:
                found[var] = Range(start, self._limit(var, last) + 1)
            self.is_empty |= extent <= 0 or low > high
            if starts and ends:
                self.facts = self.facts.ranging(var, low, high)
        return dict(reversed(found.items()))

    def _highest_rest(self, var: Var, form: Linear) -> int:
        return self.facts.form_bounds(form.split(lambda atom, _: atom is var)[1]).high

    def _extent(self, var: Var, lower: Linear, upper: Linear) -> int:
        room = self.facts.form_bounds(_combined(var, lower, upper)).high
        return room // (lower.terms[var] * -upper.terms[var]) + 1

    def _limit(self, var: Var, form: Linear) -> PrimExpr:
        """The first value that a lower bound allows, or the last that an upper bound does."""
        step, (_, rest) = form.terms[var], form.split(lambda atom, _: atom is var)
        numerator = rest.times(-1).shifted(step - 1) if step > 0 else rest
        return self.expression(numerator, var.dtype) // e.const(abs(step), var.dtype)


def _combined(var: Var, a: Linear, b: Linear) -> Linear:
    """A positive combination without `var`, of forms that have it with opposite signs."""
    return a.times(abs(b.terms[var])).plus(b, abs(a.terms[var]))


def _unproven(conditions: Iterable[PrimExpr], facts: Facts) -> list[PrimExpr]:
    simplified = dict.fromkeys(map(Simplifier(facts), conditions))
    return [each for each in simplified if not (isinstance(each, e.IntImm) and each.value)]


def solve_as_condition(
    variables: Sequence[Var], ranges: Mapping[Var, Range], relations: Sequence[PrimExpr]
) -> list[PrimExpr]:
    """Conditions that together equal the system, each bounding a variable by later ones."""
    return _Elimination(IntConstraints(variables, ranges, relations)).conditions()


def _solve_to_ranges(system: IntConstraints) -> IntConstraints:
    solution = _Elimination(system)
    ranges = solution.ranges()
    if solution.is_empty:
        return IntConstraints([], {}, [False])
    unknowns = set(system.variables)
    ranges.update({var: span for var, span in system.ranges.items() if var not in unknowns})
    facts = Facts()
    for var, span in reversed(ranges.items()):
        facts = facts.between(var, span.min, span.min + span.extent)
    return IntConstraints(system.variables, ranges, _unproven(solution.conditions(), facts))


def _deskewed(system: IntConstraints) -> IntConstraintsTransform:
    solved = _solve_to_ranges(system)
    forward, backward = _Substitution(), _Substitution()
    facts = Facts()
    fresh: list[Var] = []
    ranges = {var: span for var, span in solved.ranges.items() if var not in set(solved.variables)}
    for var in reversed(solved.variables):
        span = solved.ranges.get(var)
        if span is None:
            forward[var] = backward[var] = var
            fresh.append(var)
            continue
        start, extent = (Simplifier(facts)(substitute(x, forward)) for x in (span.min, span.extent))
        if isinstance(extent, e.IntImm) and extent.value == 1:
            forward[var] = start
            continue
        shifted = Var(f"{var.name}.shifted", var.dtype)
        fresh.append(shifted)
        forward[var], backward[shifted] = shifted + start, Simplifier(Facts())(var - span.min)
        ranges[shifted] = Range(extent)
        facts = facts.between(shifted, e.const(0), extent)
    relations = _unproven((substitute(each, forward) for each in solved.relations), facts)
    return IntConstraintsTransform(
        system, IntConstraints(fresh[::-1], ranges, relations), forward, backward
    )


def solve_linear_inequalities(
    equations: Sequence[PrimExpr] | IntConstraints,
    variables: Sequence[Var] | None = None,
    ranges: Mapping[Var, Range] | None = None,
    deskew_range: bool = False,
) -> IntConstraints | IntConstraintsTransform:
    """The same solutions, as a range for each variable and the relations that ranges miss.

    With `deskew_range`, as a change to new variables whose ranges start at zero.
    """
    if not isinstance(equations, IntConstraints):
        equations = IntConstraints(variables, ranges, equations)
    return _deskewed(equations) if deskew_range else _solve_to_ranges(equations)
