"""Runs a module on symbolic tensors, step by step in the order that the interpreter takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cgen._ir.relay import adt
from cgen._ir.relay.blocks import Block, LetBinding
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
    error_at,
)
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.types import nest_like
from cgen._lowering.layers.program import Fail
from cgen._lowering.layers.specialization.budget import OpenCall
from cgen._lowering.layers.specialization.code import Code
from cgen._lowering.layers.specialization.draft import Draft
from cgen._lowering.layers.specialization.loops import Chain, Policy
from cgen._lowering.layers.specialization.operators import Operators
from cgen._lowering.layers.specialization.paths import Exit, Exits, Paths
from cgen._lowering.layers.specialization.tasks import Task
from cgen._lowering.layers.specialization.values import (
    Cell,
    Compound,
    Constructed,
    Structure,
    Value,
    as_tensor,
    fields_of,
    is_choice,
    options_of,
    parts_of,
    promised_cell,
)

_Frame = dict[Expr, Value]


class _Trial(NamedTuple):
    """A match that is under way: the clause, and what is left to compare for it."""

    clause: int
    pending: list[tuple[adt.Pattern, Value]]
    # The option that this path has taken of each choice.
    taken: dict[Value, Value]


class PartialEvaluator:
    """A `chain` is that of the call whose result a step gives. None if more work follows it."""

    def __init__(self, module: IRModule, draft: Draft, policy: Policy) -> None:
        self._module = module
        self._draft = draft
        self._code = Code()
        self._paths = Paths(draft)
        self._compounds = self._paths.compounds
        self._budget = self._paths.budget
        self._operators = Operators(draft, self._compounds, self._budget)
        self._policy = policy
        self._unfit: Expr | None = None

    def main(self, tensors: Sequence[Expr]) -> Task[list[Expr]]:
        """The tensors of the result of `@main`, given those of its parameters."""
        main, remaining = self._module["main"], iter(tensors)
        tuple_of = self._compounds.tuple_of
        args = [nest_like(param.checked_type, remaining, tuple_of) for param in main.params]
        start = self._paths.mark()
        callee = self._value(self._module.get_global_var("main"), {})
        exits = yield self._call(main, callee, args, None)
        if not exits:
            cause = "no clause fits the value" if self._unfit else "the program never ends"
            raise error_at(self._unfit or main, cause)
        result = yield self._paths.join(main, exits, start)
        return [part for part in parts_of(result) if isinstance(part, Expr)]

    def _value(self, node: Expr, frame: _Frame) -> Value:
        if node in frame:
            cell = promised_cell(frame[node])
            return frame[node] if cell is None else self._promised_value(node, cell)
        match node:
            case Constant():
                return node
            case adt.Constructor():
                return self._compounds.make(Constructed(node.name_hint, applied=False), ())
        assert isinstance(node, GlobalVar), node
        self._budget.earn(self._code.add(self._module[node]))
        return self._compounds.make(self._module[node], ())

    def _promised_value(self, variable: Expr, cell: Cell) -> Value:
        """Until the variable is bound, its cell holds itself."""
        assert isinstance(variable, Var)
        value = self._paths.store[cell]
        if value is cell:
            raise error_at(variable, f"%{variable.name_hint} is used before it has a value")
        return value

    def _promise(self) -> Value:
        cell = Cell()
        self._paths.write(cell, cell)
        return self._compounds.make(Structure.PROMISE, [cell])

    def _block(self, block: Block, frame: _Frame, chain: Chain | None) -> Exits:
        self._budget.spend(1 + len(block.steps), block.result)
        for variable in self._code.promised[block]:
            frame[variable] = self._promise()
        for step in block.steps:
            if isinstance(step, LetBinding):
                self._bind(step, frame)
                continue
            if not _may_branch(step):
                frame[step] = self._plain(step, frame)
                continue
            if step is block.result and step is block.steps[-1]:
                exits: list[Exit] = yield self._branching(step, frame, chain)
                return exits
            start = self._paths.mark()
            exits = yield self._branching(step, frame, None)
            if not exits:
                return []
            frame[step] = yield self._paths.join(step, exits, start)
        return self._paths.exit(self._value(block.result, frame))

    def _bind(self, step: LetBinding, frame: _Frame) -> None:
        value = self._value(step.value, frame)
        if cell := promised_cell(frame.get(step.var)):
            self._paths.write(cell, value)
        frame[step.var] = value

    def _plain(self, step: Expr, frame: _Frame) -> Value:
        match step:
            case Call():
                args = [self._value(arg, frame) for arg in step.args]
                span = step.span or self._budget.calls[-1].site.span
                return self._operators.apply(step, args, span)
            case Let():
                return self._value(step.body, frame)
            case Tuple():
                return self._compounds.tuple_of(self._value(each, frame) for each in step.fields)
            case TupleGetItem():
                return fields_of(self._value(step.tuple_value, frame))[step.index]
            case Function():
                captured = [frame[node] for node in self._code.captures[step]]
                return self._compounds.make(step, captured)
        assert isinstance(step, RefCreate), step
        cell = Cell()
        self._paths.write(cell, self._value(step.value, frame))
        return cell

    def _branching(self, step: Expr, frame: _Frame, chain: Chain | None) -> Exits:
        match step:
            case Call():
                args = [self._value(arg, frame) for arg in step.args]
                return self._call(step, self._value(step.op, frame), args, chain)
            case If():
                return self._if(step, frame, chain)
            case adt.Match():
                return self._match(step, self._trial(step, 0, frame, {}), frame, chain)
        assert isinstance(step, RefRead | RefWrite), step
        return self._access(step, self._value(step.ref, frame), frame)

    def _if(self, step: If, frame: _Frame, chain: Chain | None) -> Exits:
        condition = as_tensor(self._value(step.cond, frame))
        then, otherwise = self._code.blocks[step]
        truth = self._operators.truth(condition)
        if truth is not None:
            return self._block(then if truth else otherwise, frame, chain)
        true, false = self._draft.true, self._draft.false
        return self._paths.branch(
            step,
            [(condition, true), (true, false)],
            lambda side: self._block(then if side is true else otherwise, frame, chain),
        )

    def _access(self, step: RefRead | RefWrite, reference: Value, frame: _Frame) -> Exits:
        if not isinstance(reference, Cell):
            options = options_of(reference)
            return (
                yield from self._paths.branch(step, options, lambda c: self._access(step, c, frame))
            )
        if isinstance(step, RefRead):
            return self._paths.exit(self._paths.store[reference])
        self._paths.write(reference, self._value(step.value, frame))
        return self._paths.exit(self._compounds.tuple_of(()))

    def _call(self, site: Expr, callee: Value, args: list[Value], chain: Chain | None) -> Exits:
        if is_choice(callee):
            return (
                yield from self._paths.branch(
                    site, options_of(callee), lambda option: self._call(site, option, args, chain)
                )
            )
        assert isinstance(callee, Compound)
        if isinstance(callee.kind, Constructed):
            return self._paths.exit(self._compounds.make(Constructed(callee.kind.name), args))
        call = self._compounds.tuple_of([callee, *args])
        self._budget.calls.append(OpenCall(site, is_tail=chain is not None))
        try:
            chain = chain or Chain(self._paths, self._enter, self._policy, call)
            return (yield from chain.call(site, call))
        finally:
            self._budget.calls.pop()

    def _enter(self, call: Sequence[Value], chain: Chain) -> Exits:
        closure, *args = call
        assert isinstance(closure, Compound) and isinstance(closure.kind, Function)
        function = closure.kind
        frame: _Frame = dict(zip(self._code.captures[function], closure.fields))
        frame.update(zip(function.params, args))
        if function in self._code.own_names:
            frame[self._code.own_names[function]] = closure
        return self._block(self._code.blocks[function][0], frame, chain)

    def _trial(
        self, step: adt.Match, clause: int, frame: _Frame, taken: dict[Value, Value]
    ) -> _Trial:
        data = self._value(step.data, frame)
        return _Trial(clause, [(c.lhs, data) for c in step.clauses[clause : clause + 1]], taken)

    def _match(self, step: adt.Match, trial: _Trial, frame: _Frame, chain: Chain | None) -> Exits:
        while trial.pending:
            pattern, value = trial.pending.pop()
            value = trial.taken.get(value, value)
            if isinstance(pattern, adt.PatternVar):
                frame[pattern.var] = value
            elif isinstance(pattern, adt.PatternConstructor) and is_choice(value):
                return (yield from self._match_options(step, trial, value, frame, chain))
            elif isinstance(pattern, adt.PatternConstructor) and not _fits(pattern, value):
                trial = self._trial(step, trial.clause + 1, frame, trial.taken)
            elif pattern.patterns:
                trial.pending.extend(zip(pattern.patterns, fields_of(value)))
        if trial.clause == len(step.clauses):
            self._draft.section.statements.append(Fail())
            self._unfit = step
            return []
        exits: list[Exit] = yield self._block(self._code.blocks[step][trial.clause], frame, chain)
        return exits

    def _match_options(
        self, step: adt.Match, trial: _Trial, choice: Value, frame: _Frame, chain: Chain | None
    ) -> Exits:
        def follow(option: Value) -> Exits:
            again = self._trial(step, trial.clause, frame, {**trial.taken, choice: option})
            return self._match(step, again, frame, chain)

        return self._paths.branch(step, options_of(choice), follow)


def _may_branch(step: Expr) -> bool:
    if isinstance(step, Call):
        return step.operator is None
    return isinstance(step, If | adt.Match | RefRead | RefWrite)


def _fits(pattern: adt.PatternConstructor, value: Value) -> bool:
    return isinstance(value, Compound) and value.kind == Constructed(pattern.constructor.name_hint)
