"""Compare an operator's compiled `compute` with its `reference`.

A case is a tuple `(operator, argument, ...)`. An argument is an array or a tuple of arrays.
"""

import numpy as np

from cgen._base.dtypes import integer_range, is_float
from cgen._ir.ops.tensor.elementwise import type_of
from cgen._ir.relay.operator import OPERATORS
from cgen._ir.relay.types import TupleType, tensor_leaves
from tests.support.loops import job, run_kernels

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
# Their indices stay inside by reasons that bounds do not show. The sanitizers still watch them.
UNPROVEN = {
    *("argsort", "searchsorted", "sort", "topk"),
    *("vision.get_valid_counts", "vision.non_max_suppression"),
    "integer.quantize",
    *("integer.softmax", "matrix_set_diag", "reverse_sequence", "signal.filter_bank"),
    *(name for name in OPERATORS if "conv" in name and name.endswith("_transpose")),
}


def random(shape, dtype="float32", low=None, high=None, *, seed=0):
    """Floats from -2 to 2, and integers from their whole range, unless bounds are given."""
    generator = np.random.default_rng(seed)
    lowest, highest = (-2, 2) if is_float(dtype) else integer_range(dtype)
    low, high = lowest if low is None else low, highest if high is None else high
    if is_float(dtype):
        return generator.uniform(low, high, shape).astype(dtype)
    return generator.integers(low, high, shape, dtype, endpoint=True)


def edge_values(dtype):
    """The values of a type at which operators tend to go wrong."""
    if is_float(dtype):
        largest = np.finfo(dtype).max
        finite = [0.0, 0.25, 0.5, 1.0, 2.5, 7.0, 300.75, largest]
        return np.array([np.nan, np.inf, -np.inf, *finite, *np.negative(finite)], dtype)
    lowest, highest = integer_range(dtype)
    near = [lowest, lowest + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 64, highest - 1, highest]
    return np.array([value for value in near if lowest <= value <= highest], dtype)


def _leaves(value):
    return list(value) if isinstance(value, tuple | list) else [value]


def _job(operator, *args):
    def define(*tensors):
        remaining = iter(tensors)
        operands = []
        for position, arg in enumerate(args):
            taken = tuple(next(remaining) for _ in _leaves(arg))
            if position in operator.constant_arguments:
                operands.append(arg)
            else:
                operands.append(taken if isinstance(arg, tuple) else taken[0])
        return operator.compute(*operands)

    return job(define, *(leaf for arg in args for leaf in _leaves(arg)))


def _assert_matches(operator, args, computed):
    types = [TupleType(map(type_of, x)) if isinstance(x, tuple) else type_of(x) for x in args]
    what = f"{operator} on {', '.join(map(str, types))}"
    inferred = list(tensor_leaves(operator.infer(*types)))
    expected = _leaves(operator.reference(*args))
    assert list(map(type_of, expected)) == inferred, what
    assert list(map(type_of, computed)) == inferred, what
    for actual, wanted in zip(computed, expected):
        if tolerance := TOLERANCES.get(wanted.dtype.name):
            np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=what)
        else:
            np.testing.assert_array_equal(actual, wanted, what)


def assert_compute_matches_reference(cases, target="generic"):
    """Build all the cases as one program. On the host it runs under the sanitizers."""
    cases = [
        (operator, *(arg if isinstance(arg, tuple) else np.asarray(arg) for arg in args))
        for operator, *args in cases
    ]
    jobs = [_job(*case) for case in cases]
    for (operator, *_), (kernel, _, _) in zip(cases, jobs):
        assert operator.op_name in UNPROVEN or not kernel.unproven_accesses(), operator
    results = run_kernels(jobs, target, sanitize=target == "generic")
    for (operator, *args), computed in zip(cases, results, strict=True):
        _assert_matches(operator, args, computed)
