"""Cut loops where the tests in their bodies change, so that the interior runs without them.

A piece that still holds such a test is a border. It is not cut again, so a padded image takes
five copies of the body, and all the cuts in a nest share one budget of extra code.
"""

from __future__ import annotations

import itertools

from cgen._base.dtypes import INTEGERS
from cgen._base.numbers import ceil_div
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.expr import IntImm
from cgen._ir.loops.facts import Facts, nonnegative_forms
from cgen._ir.loops.linear import Linear
from cgen._ir.loops.simplify import simplified
from cgen._ir.loops.visit import code_size, nodes, nodes_in

_EXTRA_NODES = 500
_MOST_PIECES = 32


def partitioned(statement: s.Stmt, facts: Facts, budget: int = _EXTRA_NODES) -> s.Stmt:
    if isinstance(statement, s.For) and (pieces := _pieces(statement, facts)):
        growth = sum(code_size(piece) for piece, _ in pieces) - code_size(statement)
        if growth <= budget:
            share = (budget - max(growth, 0)) // max(sum(inner for _, inner in pieces), 1)
            return s.sequence(
                _inside(piece, facts, share) if is_interior else piece
                for piece, is_interior in pieces
            )
    return _inside(statement, facts, budget)


def _inside(statement: s.Stmt, facts: Facts, budget: int) -> s.Stmt:
    return facts.map_bodies(statement, lambda body, known: partitioned(body, known, budget))


def _pieces(loop: s.For, facts: Facts) -> list[tuple[s.Stmt, bool]]:
    """The pieces of a loop, each with whether it is an interior. Empty if no cut helps."""
    if not (isinstance(loop.min, IntImm) and isinstance(loop.extent, IntImm)):
        return []
    whole = range(loop.min.value, loop.min.value + loop.extent.value)
    borders = _borders(loop, whole, facts)
    cuts = sorted(
        {end for border in borders for end in (border.start, border.stop)}
        | {whole.start, whole.stop}
    )
    if not 2 < len(cuts) <= _MOST_PIECES + 1:
        return []
    pieces = []
    for start, stop in itertools.pairwise(cuts):
        piece = simplified(s.For(loop.loop_var, start, stop - start, loop.kind, loop.body), facts)
        pieces.append((piece, not any(start in border for border in borders)))
    return pieces


def _borders(loop: s.For, whole: range, facts: Facts) -> list[range]:
    """For each test worth removing, the iterations in which it can go either way."""
    if not any(map(_is_test, nodes_in(loop.body))):
        return []
    borders = []
    for statement, known in facts.inside(loop).walk(loop.body):
        for test in filter(_is_test, nodes(*statement.expressions)):
            for form in _thresholds(test, known):
                border = _undecided(form, loop.loop_var, whole, known)
                if border is not None and 2 * len(border) <= len(whole):
                    borders.append(border)
    return borders


def _is_test(node: e.PrimExpr) -> bool:
    is_choice = isinstance(node, e.Comparison | e.Min | e.Max)
    return is_choice and not node.reads and node.operands[0].dtype in INTEGERS


def _thresholds(test: e.PrimExpr, facts: Facts) -> list[Linear]:
    """The forms whose signs decide a test."""
    kind: type[e.Binary] = type(test) if isinstance(test, e.Comparison) else e.GE
    return nonnegative_forms(e.EQ if kind is e.NE else kind, facts.difference(*test.operands))


def _undecided(form: Linear, var: e.Var, whole: range, facts: Facts) -> range | None:
    step = form.terms.get(var, 0)
    if step < 0:
        form, step = form.times(-1).shifted(-1), -step
    if not step:
        return None
    _, rest = form.split(lambda atom, _: atom is var)
    low, high = facts.form_bounds(rest)
    start, stop = (min(max(ceil_div(-end, step), whole.start), whole.stop) for end in (high, low))
    return range(start, stop)
