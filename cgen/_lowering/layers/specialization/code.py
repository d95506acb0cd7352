"""What the evaluator must know of a function's text: its steps, tail calls and captures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cgen._ir.relay.adt import Constructor, Match
from cgen._ir.relay.analysis import binders
from cgen._ir.relay.blocks import Block, LetBinding, schedule
from cgen._ir.relay.expr import Constant, Expr, Function, GlobalVar, If, Let, Tuple, Var
from cgen._ir.relay.types import TupleType


class Code:
    def __init__(self) -> None:
        self.blocks: dict[Expr, tuple[Block, ...]] = {}
        # For each node that has blocks, the variables and steps from outside that they use.
        self.captures: dict[Expr, list[Expr]] = {}
        # The variable by which a local function calls itself.
        self.own_names: dict[Expr, Var] = {}
        # For each block, the variables that it binds after a closure has captured them.
        self.promised: dict[Block, list[Var]] = {}

    def add(self, function: Function) -> int:
        """Take in a global function, and give the number of steps that are new."""
        if function in self.blocks:
            return 0
        found = schedule(function)
        self.blocks.update(found)
        blocks = [block for each in found.values() for block in each]
        for step in (step for block in blocks for step in block.steps):
            if isinstance(step, LetBinding):
                self._note_name(step)
        for owner in reversed(found):
            self.captures[owner] = self._outer_operands(owner)
        for block in blocks:
            self.promised[block] = self._captured_early(block)
            _expose_tail(block, self.promised[block])
        return sum(1 + len(block.steps) for block in blocks)

    def _note_name(self, binding: LetBinding) -> None:
        value = binding.value
        while isinstance(value, Let):
            value = value.body
        if isinstance(value, Function):
            self.own_names.setdefault(value, binding.var)

    def _captured_early(self, block: Block) -> list[Var]:
        captured: set[Expr] = set()
        early = []
        for step in block.steps:
            captured.update(self.captures.get(step, ()))
            if isinstance(step, LetBinding) and step.var in captured:
                early.append(step.var)
        return early

    def _outer_operands(self, owner: Expr) -> list[Expr]:
        inner: set[Expr | None] = {*binders(owner), self.own_names.get(owner)}
        used: dict[Expr, None] = {}
        for block in self.blocks.get(owner, ()):
            for step in block.steps:
                inner.add(step.var if isinstance(step, LetBinding) else step)
                used.update(dict.fromkeys(self._operands(step)))
            used[block.result] = None
        everywhere = Constant | GlobalVar | Constructor
        return [node for node in used if node not in inner and not isinstance(node, everywhere)]

    def _operands(self, step: Expr) -> Iterator[Expr]:
        yield from self.captures.get(step, ())
        direct: Sequence[Expr] = step.children()
        if isinstance(step, LetBinding):
            direct = [step.value]
        elif isinstance(step, Let):
            direct = [step.body]
        elif isinstance(step, Function | If | Match):
            direct = [] if isinstance(step, Function) else direct[:1]
        yield from direct


def _expose_tail(block: Block, promised: Sequence[Var]) -> None:
    """Drop last steps that only hand a value on, as in `let %r = @f(%x); %r` and `@f(%x); ()`."""
    while block.steps:
        last, before = block.steps[-1], block.steps[-2:][0]
        if isinstance(last, Let) and last is block.result:
            block.result = last.body
        elif isinstance(last, LetBinding) and last.var is block.result and last.var not in promised:
            block.result = last.value
        elif last is block.result and isinstance(before, LetBinding) and _is_unit(last, before.var):
            block.result = before.var
        else:
            return
        block.steps.pop()


def _is_unit(step: Expr, variable: Var) -> bool:
    """Whether the step makes the empty tuple, which the variable holds already."""
    return isinstance(step, Tuple) and step.known_type == variable.known_type == TupleType(())
