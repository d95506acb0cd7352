"""Give loop variables and integer arithmetic fewer bits, where bounds prove that none is lost."""

from __future__ import annotations

from cgen._base.dtypes import INTEGERS
from cgen._ir.loops import expr as e
from cgen._ir.loops import stmt as s
from cgen._ir.loops.datatypes import RANGES, bits, promoted
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts, loop_end
from cgen._ir.loops.nodes import Access, IterVar, Select
from cgen._ir.loops.visit import nodes, substitute_in, with_operands


def narrowed(statement: s.Stmt, target_bits: int) -> s.Stmt:
    dtype = f"int{target_bits}"
    return _Narrower(dtype, _wide_variables(statement, dtype)).statement(statement, Facts())


def _wide_variables(root: s.Stmt, dtype: str) -> set[PrimExpr]:
    """What takes part in index arithmetic that does not fit. It keeps its type, to save casts."""
    wide: set[PrimExpr] = set()
    for statement, facts in Facts().walk(root):
        large = [
            node
            for node in nodes(*statement.expressions)
            if node.dtype in INTEGERS and not node.reads and not facts.fits(node, dtype)
        ]
        wide.update(nodes(*large))
    return wide


class _Narrower:
    def __init__(self, dtype: str, wide: set[PrimExpr]) -> None:
        self._dtype, self._wide = dtype, wide

    def statement(self, node: s.Stmt, facts: Facts) -> s.Stmt:
        if isinstance(node, s.For):
            var, body = self._counter(node.loop_var, loop_end(node), node, facts)
            node = s.For(var, node.min, node.extent, node.kind, body)
        elif isinstance(node, s.AttrStmt) and node.is_loop:
            var, body = self._counter(node.node, node.value, node, facts)
            node = s.AttrStmt(var, node.attr_key, node.value, body)
        values = self._expressions(node.expressions, facts)
        # A counter's last value may fit where the loop's end does not.
        is_short_loop = isinstance(node, s.For) and facts.fits(loop_end(node), self._dtype)
        if is_short_loop or isinstance(node, s.BufferStore):
            values[1:] = [self._shrunk(value, facts) for value in values[1:]]
        bodies = [
            self.statement(body, facts.inside(node, at)) for at, body in enumerate(node.bodies)
        ]
        return node.remade(values, bodies)

    def _counter(self, var: Var, end: PrimExpr, loop: s.Stmt, facts: Facts) -> tuple[Var, s.Stmt]:
        dtype = promoted(var.dtype, end.dtype)
        fits = facts.inside(loop).fits(var, self._dtype)
        if fits and var not in self._wide and bits(dtype) > bits(self._dtype):
            dtype = self._dtype
        if dtype == var.dtype:
            return var, loop.bodies[0]
        new = Var(var.name, dtype)
        if isinstance(var, IterVar):
            new = IterVar(var.dom, new, var.iter_type, var.thread_tag)
        return new, substitute_in(loop.bodies[0], {var: new.astype(var.dtype)})

    def _expressions(self, roots: tuple[PrimExpr, ...], facts: Facts) -> list[PrimExpr]:
        done: dict[PrimExpr, PrimExpr] = {}
        for node in nodes(*roots):
            operands = [done[operand] for operand in node.operands]
            if isinstance(node, Access):
                operands = [self._shrunk(operand, facts) for operand in operands]
            elif isinstance(node, e.Cast):
                operands = [self._shrunk(operands[0], facts)]
            elif self._can_narrow(node, facts):
                operands = [self._shrunk(operand, facts, force=True) for operand in operands]
            done[node] = with_operands(node, operands)
            if done[node].dtype != node.dtype:
                done[node] = done[node].astype(node.dtype)
        return [done[root] for root in roots]

    def _is_wider(self, node: PrimExpr) -> bool:
        return node.dtype in INTEGERS and bits(node.dtype) > bits(self._dtype)

    def _can_narrow(self, node: PrimExpr, facts: Facts) -> bool:
        wider = list(filter(self._is_wider, (node, *node.operands)))
        is_operator = isinstance(node, e.Binary | Select)
        return is_operator and bool(wider) and all(facts.fits(each, self._dtype) for each in wider)

    def _shrunk(self, value: PrimExpr, facts: Facts, force: bool = False) -> PrimExpr:
        """The same number in the narrow type, if that takes no new cast or is forced."""
        if not self._is_wider(value):
            return value
        source = value.value if isinstance(value, e.Cast) else value
        is_widened = source is not value and source.dtype in RANGES
        if is_widened and facts.fits(source, value.dtype) and facts.fits(source, self._dtype):
            return source.astype(self._dtype)
        if force or (isinstance(value, e.IntImm) and facts.fits(value, self._dtype)):
            return value.astype(self._dtype)
        return value
