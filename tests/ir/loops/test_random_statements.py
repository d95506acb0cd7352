"""Random statements do in compiled C, after every pass, what they do when run step by step."""

import operator
import random

import numpy as np
import pytest

from cgen import te, tir
from cgen._ir.loops import scalars
from cgen._ir.loops.expr import Binary
from tests.support.loops import job, run_kernels

SIZE = 24
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


class Generator:
    """Makes statements whose accesses stay inside. A variable may be bound again in its scope."""

    def __init__(self, seed, source, target):
        self.rng, self.source, self.target = random.Random(seed), source, target

    def index(self, names, depth=2):
        rng = self.rng
        if not depth or rng.random() < 0.3:
            return rng.choice(names) if names else tir.const(rng.randint(-2, 5))
        a, b = self.index(names, depth - 1), self.index(names, depth - 1)
        k = rng.choice([1, 2, 2, 3, 4, 6])
        return rng.choice([a + b, a - b, a * k + b, a - k, a // k, a % k, te.min(a + 0, b + k)])

    def place(self, buffer, names):
        at, last = self.index(names), buffer.size - 1
        return self.rng.choice([at % buffer.size, te.max(te.min(at + 0, last), 0)])

    def value(self, names, buffers, depth=2):
        rng, choice = self.rng, self.rng.random()
        if not depth or choice < 0.3:
            buffer = rng.choice([self.source, *buffers])
            return self.index(names) if rng.random() < 0.3 else buffer[self.place(buffer, names)]
        a, b = (self.value(names, buffers, depth - 1) for _ in range(2))
        if choice < 0.5:
            return te.if_then_else(self.test(names, buffers), a, b)
        return rng.choice([a + b, a - b, a * b, a ^ b, (a * 40).astype("int8") + b])

    def test(self, names, buffers):
        rng, choice = self.rng, self.rng.random()
        if choice < 0.3:
            return rng.choice([te.all, te.all, te.any])(*(self.test(names, buffers) for _ in "ab"))
        left = self.value(names, buffers, 0) if choice < 0.45 else self.index(names)
        return rng.choice(COMPARISONS)(left, self.index(names, 1) if choice > 0.8 else 3)

    def variable(self, names):
        if names and self.rng.random() < 0.15:
            return self.rng.choice(names)
        return te.var(f"v{len(names)}", self.rng.choice(["int32"] * 5 + ["int64"]))

    def store(self, buffer, names, buffers):
        value = self.value(names, buffers).astype("int32")
        return tir.BufferStore(buffer, value, self.place(buffer, names))

    def loop(self, names, buffers, depth):
        rng, var = self.rng, self.variable(names)
        start = rng.choice([0, 0, 0, 1, -2, self.index(names, 1) % 3])
        extent = rng.choice([1, 2, 3, 4, 6, 8, 0, self.value(names, buffers, 0) % 5 - 1])
        kind = rng.choice([tir.ForKind.SERIAL] * 7 + [tir.ForKind.UNROLLED])
        return tir.For(var, start, extent, kind, self.statement([*names, var], buffers, depth))

    def allocation(self, names, buffers, depth):
        buffer, at = tir.decl_buffer((self.rng.choice([1, 1, 3]),), "int32", "cell"), te.var("at")
        first = self.value([*names, at], buffers, 1).astype("int32")
        fill = tir.For(at, 0, buffer.size, 0, tir.BufferStore(buffer, first, at))
        body = tir.SeqStmt([fill, self.statement(names, [*buffers, buffer], depth)])
        return tir.Allocate(buffer.data, "int32", buffer.shape, True, body)

    def statement(self, names, buffers, depth):
        rng, choice = self.rng, self.rng.random()
        if not depth:
            return self.store(rng.choice(buffers), names, buffers)
        if choice < 0.4:
            return self.loop(names, buffers, depth - 1)
        if choice < 0.5:
            return self.allocation(names, buffers, depth - 1)
        if choice < 0.62:
            var = self.variable(names)
            value = self.value(names, buffers, 1).astype(var.dtype)
            return tir.LetStmt(var, value, self.statement([*names, var], buffers, depth - 1))
        bodies = [self.statement(names, buffers, depth - 1)]
        if choice > 0.78:
            bodies.append(self.statement(names, buffers, rng.randrange(depth)))
        if choice < 0.85:
            return tir.IfThenElse(self.test(names, buffers), *bodies)
        return tir.SeqStmt(bodies)

    def program(self):
        i = te.var("i")
        copy = tir.For(i, 0, SIZE, 0, tir.BufferStore(self.target, self.source[i], i))
        return tir.SeqStmt([copy, self.loop([], [self.target], 4)])


def value_of(expr, values):
    operands = [value_of(operand, values) for operand in expr.operands]
    match expr:
        case tir.IntImm():
            return expr.value
        case tir.BufferLoad():
            return values[expr.buffer.data][operands[0]]
        case tir.Select():
            return operands[1] if operands[0] else operands[2]
        case tir.Cast():
            return scalars.convert(operands[0], expr.dtype)
        case Binary():
            return scalars.convert(type(expr).evaluate(*operands), expr.dtype)
    return values[expr]


def run(statement, values):
    """`values` has a number for each variable, and a list for each buffer's pointer."""
    own = [value_of(expr, values) for expr in statement.expressions]
    match statement:
        case tir.BufferStore():
            values[statement.buffer.data][own[1]] = own[0]
        case tir.For():
            for step in range(own[0], own[0] + own[1]):
                run(statement.body, values | {statement.loop_var: step})
        case tir.LetStmt():
            run(statement.body, values | {statement.var: own[0]})
        case tir.Allocate():
            run(statement.body, values | {statement.buffer_var: [None] * own[0]})
        case tir.IfThenElse():
            for body in statement.bodies[:1] if own[0] else statement.bodies[1:]:
                run(body, values)
        case tir.SeqStmt():
            for part in statement:
                run(part, values)


def check_programs(seeds):
    data = np.random.default_rng(0).integers(-9, 10, SIZE).astype("int32")
    source, target = (tir.decl_buffer((SIZE,), "int32", name) for name in "AB")
    jobs, expected = [], []
    for seed in seeds:
        program = Generator(seed, source, target).program()

        def define(tensor, program=program):
            buffers = {"in_buffers": source, "out_buffers": target}
            return te.extern((SIZE,), [tensor], lambda *_: program, **buffers)

        jobs.append(job(define, data, compact=seed % 4 == 0))
        values = {source.data: data.tolist(), target.data: [None] * SIZE}
        run(program, values)
        expected.append(values[target.data])
    results = run_kernels(jobs, sanitize=True, optimization="-O0")
    wrong = [s for s, (a,), b in zip(seeds, results, expected) if a.tolist() != b]
    assert not wrong


def test_programs():
    check_programs(range(60))


def test_a_scalar_that_only_an_inner_copy_reads_raises_no_warning():
    check_programs([2665, 2887])


@pytest.mark.soak
@pytest.mark.parametrize("first", range(1000, 3000, 250))
def test_many_programs(first):
    check_programs(range(first, first + 250))
