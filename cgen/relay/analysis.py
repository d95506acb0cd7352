"""Questions about expressions."""

from collections import Counter
from collections.abc import Callable

from cgen._base.errors import Error
from cgen._ir.relay.adt import Match, Pattern
from cgen._ir.relay.analysis import (
    all_type_vars,
    all_vars,
    bound_type_vars,
    bound_vars,
    free_type_vars,
    free_vars,
)
from cgen._ir.relay.blocks import schedule
from cgen._ir.relay.expr import Call, Constant, Expr, Function, Tuple
from cgen._ir.relay.inference import coverage
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.sizes import multiply_accumulates
from cgen._ir.relay.structural import structural_hash
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import TensorType, walk_type
from cgen._lowering.passes.dataflow import operator_calls

__all__ = [
    "all_dtypes",
    "all_type_vars",
    "all_vars",
    "bound_type_vars",
    "bound_vars",
    "check_constant",
    "extract_fused_functions",
    "free_type_vars",
    "free_vars",
    "get_total_mac_number",
    "list_op_freqs",
    "post_order_visit",
    "unmatched_cases",
    "well_formed",
]


def post_order_visit(expr: Expr, fvisit: Callable[[Expr], object]) -> None:
    """Call `fvisit` once on each node, operators included, after its children."""
    for node in post_order(
        expr, lambda n: (n.op, *n.args) if isinstance(n, Call) else n.children()
    ):
        fvisit(node)


def well_formed(expr: Expr) -> bool:
    """Whether each variable is bound at most once, and is used only within its scope."""
    try:
        schedule(Function((), expr))
    except Error:
        return False
    return True


def check_constant(expr: Expr) -> bool:
    return all(isinstance(node, Constant | Tuple) for node in post_order(expr))


def all_dtypes(expr: Expr) -> set[str]:
    """The element types that are known to occur."""
    parts = (part for n in post_order(expr) if n.known_type for part in walk_type(n.known_type))
    return {part.dtype for part in parts if isinstance(part, TensorType)}


def list_op_freqs(mod: IRModule) -> dict[str, int]:
    """How often `@main` calls each operator."""
    return dict(Counter(operator.op_name for _, operator in operator_calls(mod["main"])))


def unmatched_cases(match: Match, mod: IRModule | None = None) -> list[Pattern]:
    """Patterns for the values that no clause fits."""
    return list(coverage.unmatched_cases(match, mod or IRModule()))


def extract_fused_functions(mod: IRModule) -> dict[str, Function]:
    """The distinct `Primitive` functions in `@main`, by their structural hashes."""
    functions = (node for node in post_order(mod["main"]) if isinstance(node, Function))
    return {str(structural_hash(f)): f for f in functions if f.attrs.get("Primitive")}


def get_total_mac_number(expr: Expr) -> int:
    """The multiply-accumulates of the typed calls that TVM counts."""
    names = ("nn.batch_matmul", "nn.conv2d", "nn.conv2d_transpose", "nn.dense")
    calls = (call for call, operator in operator_calls(expr) if operator.op_name in names)
    return sum(multiply_accumulates(call, with_zeros=True) for call in calls)
