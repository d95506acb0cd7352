"""The order of the loop passes."""

from __future__ import annotations

from cgen._loops.facts import Facts
from cgen._loops.passes.accesses import refuse_certain_overruns
from cgen._loops.passes.declarations import with_late_declarations
from cgen._loops.passes.flatten import flattened
from cgen._loops.passes.guards import without_guards
from cgen._loops.passes.hoist import hoisted
from cgen._loops.passes.invariants import with_values_outside
from cgen._loops.passes.narrow import narrowed
from cgen._loops.passes.partition import partitioned
from cgen._loops.passes.reshape import merged, without_divisions
from cgen._loops.passes.ssa import without_shadowing
from cgen._loops.passes.unroll import unrolled
from cgen._loops.simplify import simplified
from cgen._loops.stmt import Stmt
from cgen._loops.visit import nodes_in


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
