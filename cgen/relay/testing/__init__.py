"""Well-known networks with random weights, and helpers for testing passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from cgen._ir.relay.expr import Expr, Function
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray
from cgen._lowering.passes.dataflow import operator_calls
from cgen.relay import transform
from cgen.relay.testing import (
    dcgan,
    densenet,
    dqn,
    inception_v3,
    init,
    layers,
    lstm,
    mlp,
    mobilenet,
    resnet,
    squeezenet,
)
from cgen.relay.testing.init import create_workload

__all__ = [
    "count_ops",
    "create_workload",
    "dcgan",
    "densenet",
    "dqn",
    "inception_v3",
    "init",
    "layers",
    "lstm",
    "mlp",
    "mobilenet",
    "rand",
    "resnet",
    "run_infer_type",
    "run_opt_pass",
    "squeezenet",
]


def run_opt_pass(expr: Expr, opt_pass: Callable[[IRModule], IRModule]) -> Expr:
    """A function or an expression after type inference and one pass."""
    main = opt_pass(transform.InferType()(IRModule.from_expr(expr)))["main"]
    return main if isinstance(expr, Function) else main.body


def run_infer_type(expr: Expr) -> Expr:
    return run_opt_pass(expr, transform.InferType())


def rand(dtype: str, *shape: int) -> NDArray:
    """An array of random numbers from 0 up to 1."""
    return NDArray(np.asarray(np.random.rand(*shape)).astype(dtype))


def count_ops(expr: Expr) -> Counter[str]:
    """How often each operator is called."""
    return Counter(operator.op_name for _, operator in operator_calls(expr))
