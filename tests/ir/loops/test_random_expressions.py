"""Random expressions mean the same to the folder, the simplifier, numpy and compiled C."""

import math
import operator
import random

import numpy as np
import pytest

from cgen import arith, te, tir
from cgen._base.dtypes import FLOATS, INTEGERS, integer_range
from cgen.ir import Range
from tests.support.loops import job, run_kernels

SAMPLES = 24
TYPES = (*INTEGERS, *FLOATS, "int32", "int32", "int64")


def truncdiv(a, b):
    return a // b + ((np.fmod(a, b) != 0) & ((a < 0) != (b < 0))).astype(a.dtype)


def same(function):
    return function, function


COMMON = [
    *map(same, (operator.add, operator.sub, operator.mul)),
    (te.min, np.minimum),
    (te.max, np.maximum),
]
ON_INTEGERS = [
    *COMMON,
    *map(same, (operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor)),
    *map(same, (operator.floordiv, operator.mod)),
    (tir.truncdiv, truncdiv),
    (tir.truncmod, np.fmod),
]
ON_FLOATS = [*COMMON, same(operator.truediv)]
UNARY = [same(operator.neg), (te.abs, np.abs)]
ROUNDINGS = [(te.floor, np.floor), (te.ceil, np.ceil), (te.nearbyint, np.rint)]
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def number(rng, dtype):
    if dtype in FLOATS:
        special = [0.0, 1.0, -1.0, 0.5, 2.5, 3e4, 6e-7, 2.0**31, -(2.0**40), math.inf, math.nan]
        return rng.choice([*special, *(rng.uniform(-300, 300) for _ in range(8))])
    low, high = integer_range(dtype)
    small = [rng.randint(max(low, -9), 9) for _ in range(5)]
    return rng.choice([low, high, high - 1, 31, 32, 64, rng.randint(low, high), *small])


def converted(array, dtype):
    if array.dtype.name not in FLOATS or dtype in FLOATS:
        return array.astype(dtype)
    wide = dtype if np.dtype(dtype).itemsize >= 4 else "int32"
    low, high = integer_range(wide)
    values = [0 if math.isnan(x) else int(min(max(x, low), high)) for x in array.tolist()]
    return np.array(values, wide).astype(dtype)


class Generator:
    """Makes pairs of an expression over `variables`, and its values for their `samples`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.samples = {}
        self.made = []

    def leaf(self, dtype):
        rng = self.rng
        if rng.random() < 0.4:
            value = number(rng, dtype)
            return tir.const(value, dtype), np.full(SAMPLES, value, dtype)
        var = te.var(f"v{len(self.samples)}", dtype)
        self.samples[var] = np.array([number(rng, dtype) for _ in range(SAMPLES)], dtype)
        return var, self.samples[var]

    def pair(self, dtype, depth):
        earlier = [each for each in self.made if each[0].dtype == dtype]
        if earlier and self.rng.random() < 0.15:
            return self.rng.choice(earlier)
        self.made.append(self.operation(dtype, depth - 1) if depth else self.leaf(dtype))
        return self.made[-1]

    def operation(self, dtype, depth):
        rng, choice = self.rng, self.rng.random()
        if choice < 0.2:
            expr, array = self.pair(rng.choice(TYPES), depth)
            return expr.astype(dtype), converted(array, dtype)
        a, x = self.pair(dtype, depth)
        if choice < 0.3:
            ours, theirs = rng.choice(UNARY + ROUNDINGS * (dtype in FLOATS))
            return ours(a), theirs(x)
        b, y = self.pair(dtype, rng.randint(0, depth))
        if choice < 0.42:
            test, kind = rng.choice(COMPARISONS), rng.choice(TYPES)
            (c, u), (d, v) = self.pair(kind, depth), self.pair(kind, 0)
            return te.if_then_else(test(c, d), a, b), np.where(test(u, v), x, y)
        ours, theirs = rng.choice(ON_FLOATS if dtype in FLOATS else ON_INTEGERS)
        if isinstance(b, tir.IntImm) and b.value == 0:
            return a, x
        return ours(a, b), theirs(x, y)


def folded(expr, samples):
    rows = [{var: tir.const(a[at]) for var, a in samples.items()} for at in range(SAMPLES)]
    return np.array([tir.stmt_functor.substitute(expr, row).value for row in rows], expr.dtype)


def kernel_job(expr, samples):
    def define(*tensors):
        return te.compute(
            (SAMPLES,),
            lambda i: tir.stmt_functor.substitute(
                expr, {v: t[i] for v, t in zip(samples, tensors)}
            ),
        )

    return job(define, *samples.values())


def check_values(seeds, target, **options):
    cases = []
    for seed in seeds:
        generator = Generator(seed)
        with np.errstate(all="ignore"):
            expr, expected = generator.pair(generator.rng.choice(TYPES), 3)
        for version in (expr, arith.Analyzer().simplify(expr)):
            np.testing.assert_array_equal(
                folded(version, generator.samples), expected, str(version)
            )
        cases.append((kernel_job(expr, generator.samples), expr, expected))
    results = run_kernels([each for each, _, _ in cases], target, **options)
    for (result,), (_, expr, expected) in zip(results, cases):
        np.testing.assert_array_equal(result, expected, str(expr))


def test_values_on_the_host_without_undefined_behaviour():
    check_values(range(120), "generic", sanitize=True, optimization="-O0")


@pytest.mark.parametrize(("target", "first"), [("cortex-m4", 200), ("rv32imc", 300)])
def test_values_on_a_core(target, first):
    check_values(range(first, first + 50), target, optimization="-O2")


@pytest.mark.soak
@pytest.mark.parametrize("first", range(1000, 3000, 200))
def test_many_values(first):
    check_values(range(first, first + 200), "generic", sanitize=True, optimization="-O0")


def index_pair(rng, leaves, depth):
    """Index arithmetic, which is what the simplifier rewrites most."""
    if not depth:
        return rng.choice(leaves)
    (a, x), (b, y) = (
        index_pair(rng, leaves, depth - 1),
        index_pair(rng, leaves, rng.randrange(depth)),
    )
    k = rng.choice([2, 2, 3, 4, 4, 6, 8, 12, -2, 1 << 29])
    test = rng.choice(COMPARISONS)
    return rng.choice(
        [
            (a + b, x + y),
            (a - b, x - y),
            (a * k + b, x * k + y),
            (a - k, x - k),
            (a * b, x * y),
            (a // k, x // k),
            (a % k, x % k),
            (a // k * k + a % k, x),
            (tir.truncdiv(a, k), truncdiv(x, np.int32(k))),
            (te.min(a + 0, b), np.minimum(x, y)),
            (te.max(a + 0, k), np.maximum(x, k)),
            (te.if_then_else(test(a, b + k), a // k, b), np.where(test(x, y + k), x // k, y)),
        ]
    )


def check_indices(seeds):
    cases = []
    for seed in seeds:
        rng = random.Random(seed)
        shape = [rng.choice([1, 2, 3, 4, 6, 12]) for _ in range(3)]
        axes = [te.var(name) for name in "ijk"]
        grids = list(np.indices(shape, "int32"))
        expr, expected = index_pair(rng, list(zip(axes, grids)), 4)
        analyzer = arith.Analyzer()
        for axis, extent in zip(axes, shape):
            analyzer.bind(axis, Range(extent))
        bound = analyzer.const_int_bound(expr)
        assert bound.min_value <= expected.min() <= expected.max() <= bound.max_value, expr

        def element(*at, expr=expr, axes=axes):
            return tir.stmt_functor.substitute(expr, dict(zip(axes, at)))

        cases.append((job(lambda shape=shape, f=element: te.compute(shape, f)), expr, expected))
    results = run_kernels([each for each, _, _ in cases], sanitize=True, optimization="-O0")
    for (result,), (_, expr, expected) in zip(results, cases):
        np.testing.assert_array_equal(result, expected, str(expr))


def test_index_arithmetic_through_all_loop_passes():
    check_indices(range(80))


@pytest.mark.soak
@pytest.mark.parametrize("first", range(1000, 2500, 300))
def test_much_index_arithmetic(first):
    check_indices(range(first, first + 300))
