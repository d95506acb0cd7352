"""The order of the loop passes."""

from __future__ import annotations

from cgen._ir.loops.facts import Facts
from cgen._ir.loops.passes.accesses import refuse_certain_overruns
from cgen._ir.loops.passes.declarations import with_late_declarations
from cgen._ir.loops.passes.flatten import flattened
from cgen._ir.loops.passes.guards import without_guards
from cgen._ir.loops.passes.hoist import hoisted
from cgen._ir.loops.passes.invariants import with_values_outside
from cgen._ir.loops.passes.narrow import narrowed
from cgen._ir.loops.passes.partition import partitioned
from cgen._ir.loops.passes.reshape import merged, without_divisions
from cgen._ir.loops.passes.ssa import without_shadowing
from cgen._ir.loops.passes.unroll import unrolled
from cgen._ir.loops.simplify import simplified
from cgen._ir.loops.stmt import Stmt
from cgen._ir.loops.visit import nodes_in


def prepared(statement: Stmt) -> Stmt:
    """Checked, flat and simplified, with its loops as they were written."""
    refuse_certain_overruns(statement)
    return simplified(without_shadowing(flattened(statement)))


def restructured(statement: Stmt, *, compact: bool = False) -> Stmt:
    """With fewer divisions and tests in its inner loops. `compact` copies no code for that."""
    facts = Facts()
    if any(node.dtype.endswith("int64") for node in nodes_in(statement)):
        statement = simplified(narrowed(statement, 32), facts)
    statement = without_divisions(statement, facts)
    return statement if compact else partitioned(statement, facts)


def finished(statement: Stmt, *, compact: bool = False) -> Stmt:
    """Ready for the C printer."""
    facts = Facts()
    statement = merged(without_guards(statement, facts), facts)
    statement = with_values_outside(unrolled(statement, short_loops=not compact))
    return hoisted(with_late_declarations(simplified(statement, facts)), facts)
