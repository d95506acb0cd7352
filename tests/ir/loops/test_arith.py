import itertools
import random

import numpy as np
import pytest

from cgen import arith, te, tir
from cgen._ir.loops.visit import nodes
from cgen.ir.expr import Range

x, y, n = te.var("x"), te.var("y"), te.var("n")


@pytest.fixture
def analyzer():
    result = arith.Analyzer()
    result.bind(x, Range(0, 100))
    result.bind(y, Range(0, 4))
    return result


@pytest.mark.parametrize(
    ("expr", "simple"),
    [
        ((x * 4 + y) // 4, "x"),
        ((x * 4 + y) % 4, "y"),
        ((x * 4 + y) // 8, "x // 2"),
        (x // 3 // 5, "x // 15"),
        (x // 12 * 12 + x // 3 % 4 * 3 + x % 3, "x"),
        (n + 3 - x + 2 * x - n, "x + 3"),
        (te.min(x, 200) + te.max(y - 9, 0), "x"),
        (te.if_then_else(te.all(y < 4, x - 1 >= 0), x, y), "if_then_else(x >= 1, x, y)"),
        (te.any(tir.Not(False), n > 0), "True"),
        (n * 4 // 4, "n * 4 // 4"),
    ],
    ids=str,
)
def test_simplify(analyzer, expr, simple):
    assert str(analyzer.simplify(expr)) == simple


def test_bounds_and_proofs_respect_wrapping(analyzer):
    assert analyzer.const_int_bound(x * 4 - y) == arith.ConstIntBound(-3, 396)
    assert analyzer.const_int_bound(x << 30).min_value == -(1 << 31)
    assert analyzer.can_prove(x + 1 > x)
    assert not analyzer.can_prove(n + 1 > n)


def test_bounds_of_an_index_from_either_end_and_of_a_reflection(analyzer):
    wrapped = te.if_then_else(x - 50 < 0, x, x - 50)
    assert analyzer.const_int_bound(te.if_then_else(y < 2, y + 2, y)) == arith.ConstIntBound(2, 3)
    assert analyzer.const_int_bound(wrapped) == arith.ConstIntBound(0, 49)
    assert analyzer.const_int_bound(te.max(x - 9, 9 - x)) == arith.ConstIntBound(0, 90)
    mirrored = te.min(te.max(x - 9, 9 - x), 129 - x)
    assert analyzer.const_int_bound(mirrored) == arith.ConstIntBound(0, 60)


def test_symbolic_ranges_values_and_constraints(analyzer):
    i, j = te.var("i"), te.var("j")
    analyzer.bind(i, Range(0, n))
    analyzer.bind(j, x + 2)
    assert analyzer.can_prove(i < n)
    assert analyzer.can_prove_equal(j - x, 2)
    with analyzer.constraint_scope(x + y < 10):
        assert analyzer.can_prove(x + y - 10 < 0)
    assert not analyzer.can_prove(x + y < 10)


def test_the_three_forms_of_a_solution():
    ranges, problem = {x: Range(-100, 100), y: Range(0, 10)}, [x + y <= 20, x - y >= 10]
    conditions = arith._ffi_api.SolveInequalitiesAsCondition([x, y], ranges, problem)
    assert str(conditions) == "[x >= y + 10, x <= 20 - y, y >= 0, y <= 5]"
    solved = arith.solve_linear_inequalities(problem, [x, y], ranges)
    assert str(solved.ranges[x].min) == "y + 10"
    assert [solved.ranges[x].extent, solved.ranges[y].min, solved.ranges[y].extent] == [11, 0, 6]
    deskewed = arith.solve_linear_inequalities(problem, [x, y], ranges, deskew_range=True)
    assert str(deskewed.dst.relations) == "[y.shifted * 2 + x.shifted <= 10]"


def test_a_single_solution_and_none():
    solved = arith.solve_linear_inequalities([x + y >= 10, x - y >= 2, x <= 6], [x, y], None, True)
    assert (solved.dst.variables, solved.dst.relations) == ([], [])
    assert (solved.src_to_dst[x], solved.src_to_dst[y]) == (6, 4)
    empty = arith.solve_linear_inequalities([2 * x == 5], [x], {x: Range(-9, 9)})
    assert (empty.variables, empty.relations) == ([], [False])


def evaluated(expr, values):
    found = dict(values)
    for node in nodes(expr):
        if isinstance(node, tir.IntImm):
            found[node] = node.value
        elif node not in found:
            combine = np.vectorize(type(node).evaluate, otypes=[int])
            found[node] = combine(found[node.a], found[node.b])
    return found[expr]


def solutions(variables, ranges, relations, mapped):
    """The values of `mapped` at each point of the box that satisfies the relations."""
    spans = [range(ranges[v].min, ranges[v].min + ranges[v].extent) for v in variables]
    points = np.array(list(itertools.product(*spans)), int)
    values = dict(zip(variables, points.T))
    holds = np.broadcast_to(evaluated(te.all(*relations), values), len(points)) != 0
    columns = [np.broadcast_to(evaluated(each, values), len(points))[holds] for each in mapped]
    return sorted(zip(*columns)) if columns else [()] * holds.sum()


@pytest.mark.parametrize("seed", range(60))
def test_random_systems_agree_with_brute_force(seed):
    rng = random.Random(seed)
    count, reach, most = rng.choice([(1, 20, 5), (2, 10, 5), (3, 4, 2), (4, 2, 1), (6, 1, 1)])
    variables = [te.var(f"x{i}") for i in range(count)]

    def side():
        return sum(v * rng.randint(-most, most) for v in variables) + rng.randint(-most, most)

    kinds = [tir.expr.EQ, tir.expr.LE, tir.expr.LT, tir.expr.GE, tir.expr.GT, tir.expr.NE]
    system = [rng.choice(kinds)(side(), side()) for _ in range(rng.randint(1, 4))]
    box = {v: Range(-reach, reach + 1) for v in variables}
    expected = solutions(variables, box, system, variables)

    wider = {v: Range(-reach - 1, reach + 2) for v in variables} if count < 6 else box
    conditions = arith._ffi_api.SolveInequalitiesAsCondition(variables, box, system)
    assert solutions(variables, wider, conditions, variables) == expected

    solved = arith.solve_linear_inequalities(system, variables, box)
    inside = [te.all(v >= r.min, v < r.min + r.extent) for v, r in solved.ranges.items()]
    assert solutions(variables, wider, [*solved.relations, *inside], variables) == expected

    change = arith.solve_linear_inequalities(system, variables, box, deskew_range=True)
    new = change.dst
    assert all(span.min == 0 for span in new.ranges.values())
    old_values = [change.src_to_dst[v] for v in variables] if expected else []
    assert solutions(new.variables, new.ranges, new.relations, old_values) == expected
    new_values = [change.dst_to_src[v] for v in new.variables]
    assert solutions(variables, box, system, new_values) == solutions(
        new.variables, new.ranges, new.relations, new.variables
    )
