"""Evaluates a typed module, block by block, on a stack of its own.

A call in tail position replaces its caller on that stack, so a loop runs in constant space.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from cgen._base import limits
from cgen._ir.interpreter.endless import LoopWatch, Steering
from cgen._ir.interpreter.operators import OperatorRunner
from cgen._ir.interpreter.values import (
    Closure,
    ConstructorValue,
    RefValue,
    TensorValue,
    TupleValue,
    Value,
)
from cgen._ir.relay import adt
from cgen._ir.relay.blocks import Block, LetBinding, schedule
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


class Frame:
    """The values of one run of a function. Those that it captured are in the frames around it."""

    __slots__ = ("machine", "outer", "values")

    def __init__(self, machine: Session, outer: Frame | None, values: dict[Expr, Value]) -> None:
        self.machine = machine
        self.outer = outer
        self.values = values

    def __getitem__(self, node: Expr) -> Value:
        frame: Frame | None = self
        while frame is not None:
            if node in frame.values:
                return frame.values[node]
            frame = frame.outer
        return self.machine.atom(node)


class _Activation:
    """A block that is being run, and the step of the one below it that awaits its result."""

    __slots__ = ("awaited_by", "block", "frame", "steps")

    def __init__(self, block: Block, frame: Frame, awaited_by: Expr | None) -> None:
        self.block = block
        self.frame = frame
        self.steps = iter(block.steps)
        self.awaited_by = awaited_by


class Session:
    """What lasts from one run of a module to the next."""

    def __init__(self, module: IRModule, operators: OperatorRunner | None = None) -> None:
        self.blocks: dict[Expr, tuple[Block, ...]] = {}
        self.operators = operators or OperatorRunner()
        self._module = module
        self._top = Frame(self, None, {})
        self._steering: dict[str, Steering] = {}

    def atom(self, node: Expr) -> Value:
        """The value of a node that no step computes. The outermost frame keeps it."""
        value: Value
        match node:
            case Constant():
                value = TensorValue(node.array)
            case adt.Constructor():
                value = Closure(node, self._top)
            case GlobalVar():
                function = self._module[node]
                if function not in self.blocks:
                    self.blocks.update(schedule(function))
                value = Closure(function, self._top)
            case _:
                assert isinstance(node, Var), node
                raise error_at(node, f"%{node.name_hint} is used before it has a value")
        self._top.values[node] = value
        return value

    def call(self, name: str, args: Sequence[Value], seconds: float = math.inf) -> Value:
        """Run a function of the module on arguments of the right types."""
        entry = self._top[self._module.get_global_var(name)]
        assert isinstance(entry, Closure)
        steering = self._steering.setdefault(name, Steering(self._module, self._module[name]))
        with np.errstate(all="ignore"):
            return _Run(*_opened(entry, args), LoopWatch(steering), seconds).finish()


class _Run:
    def __init__(self, block: Block, frame: Frame, watch: LoopWatch, seconds: float) -> None:
        self._stack = [_Activation(block, frame, None)]
        self._watch = watch
        self._seconds = seconds
        self._deadline = time.thread_time() + seconds

    def finish(self) -> Value:
        stack = self._stack
        while True:
            current = stack[-1]
            frame = current.frame
            for step in current.steps:
                value = self._evaluate(step, frame)
                if value is None:
                    break
                frame.values[step.var if isinstance(step, LetBinding) else step] = value
            else:
                result = frame[current.block.result]
                self._watch.note_return(len(stack))
                stack.pop()
                if current.awaited_by is None:
                    return result
                stack[-1].frame.values[current.awaited_by] = result

    def _evaluate(self, step: Expr, frame: Frame) -> Value | None:
        """The step's value, or None if a block has been entered that will give it."""
        match step:
            case Call():
                args = [frame[arg] for arg in step.args]
                if step.operator:
                    return frame.machine.operators.run(step, args)
                return self._call(step, frame[step.op], args)
            case If() | adt.Match():
                self._enter(step, _chosen_block(step, frame), frame)
                return None
            case LetBinding():
                return frame[step.value]
            case Tuple():
                return TupleValue(*(frame[field] for field in step.fields))
            case TupleGetItem():
                whole = frame[step.tuple_value]
                assert isinstance(whole, TupleValue)
                return whole.fields[step.index]
            case Let():
                return frame[step.body]
            case Function():
                return Closure(step, frame)
            case RefCreate():
                return RefValue(frame[step.value])
            case RefRead():
                cell = _reference(frame[step.ref])
                self._watch.note_read(step, cell)
                return cell.value
        assert isinstance(step, RefWrite), step
        cell = _reference(frame[step.ref])
        self._watch.note_write(cell)
        cell.value = frame[step.value]
        return TupleValue()

    def _call(self, step: Call, callee: Value, args: Sequence[Value]) -> Value | None:
        assert isinstance(callee, Closure)
        if isinstance(callee.func, adt.Constructor):
            return ConstructorValue(callee.func.tag, args, callee.func)
        self._enter(step, *_opened(callee, args))
        if self._watch.repeats(callee, args, len(self._stack)):
            raise error_at(
                step,
                "this call never returns: it repeats, and nothing that a branch tests has changed",
                "Give the loop or recursion a condition that ends it.",
            )
        return None

    def _enter(self, step: Expr, block: Block, frame: Frame) -> None:
        if self._seconds < math.inf and time.thread_time() > self._deadline:
            cause = f"the interpreter is still running after {self._seconds:g} s"
            remedy = "Check that the loop ends, or give `cgen eval` a longer --time-limit."
            raise error_at(step, cause, remedy)
        current = self._stack[-1]
        if step is current.block.result and step is current.block.steps[-1]:
            self._stack[-1] = _Activation(block, frame, current.awaited_by)
        elif len(self._stack) < limits.CALL_DEPTH:
            self._stack.append(_Activation(block, frame, step))
        else:
            cause = f"calls are nested more than {limits.CALL_DEPTH:,} deep, which is the limit"
            remedy = "Check that the recursion ends, or put the call in tail position."
            raise error_at(step, cause, remedy)


def _opened(callee: Closure, args: Sequence[Value]) -> tuple[Block, Frame]:
    """The body of a function, and the frame in which a call runs it."""
    function, machine = callee.func, callee.frame.machine
    assert isinstance(function, Function)
    frame = Frame(machine, callee.frame, dict(zip(function.params, args)))
    return machine.blocks[function][0], frame


def _chosen_block(step: If | adt.Match, frame: Frame) -> Block:
    blocks = frame.machine.blocks.get(step, ())  # A match may have no clauses.
    if isinstance(step, If):
        condition = frame[step.cond]
        assert isinstance(condition, TensorValue)
        return blocks[0 if condition.array else 1]
    for clause, block in zip(step.clauses, blocks):
        if _matches(clause.lhs, frame[step.data], frame):
            return block
    raise error_at(step, "no clause fits the value")


def _reference(value: Value) -> RefValue:
    assert isinstance(value, RefValue)
    return value


def _matches(pattern: adt.Pattern, value: Value, frame: Frame) -> bool:
    if isinstance(pattern, adt.PatternVar):
        frame.values[pattern.var] = value
    if not isinstance(pattern, adt.PatternConstructor | adt.PatternTuple):
        return True
    assert isinstance(value, ConstructorValue | TupleValue)
    if isinstance(pattern, adt.PatternConstructor):
        assert isinstance(value, ConstructorValue)
        if pattern.constructor.name_hint != value.constructor.name_hint:
            return False
    return all(_matches(part, field, frame) for part, field in zip(pattern.patterns, value.fields))
