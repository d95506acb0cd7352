"""TVM's name for compiling a program with control flow or open dimensions."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from cgen._base.errors import UsageError
from cgen._base.left_out import GPU_KINDS, NO_GPU, refusal
from cgen._ir.relay.expr import Expr, GlobalVar
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._tools.executors import CompiledExecutor, with_params
from cgen.runtime.vm import Executable
from cgen.target import Target

__all__ = ["compile"]


def compile(
    mod: IRModule | Expr,
    target: object = None,
    target_host: object = None,
    params: Mapping[str, Any] | None = None,
) -> Executable:
    """Checks the types. A function becomes C when it is called, once for each set of shapes."""
    if not isinstance(mod, IRModule | Expr):
        cause = f"relay.vm.compile takes a module or a function, not a {type(mod).__name__}"
        raise UsageError(cause, remedy="For a file, use `cgen.compile`.")
    if isinstance(target, str | Target) and (kind := Target(target).kind.name) in GPU_KINDS:
        raise refusal(f"the target {kind}", NO_GPU)
    whole = mod if isinstance(mod, IRModule) else IRModule.from_expr(mod)
    executor = CompiledExecutor(infer_types(with_params(whole, params)))
    evaluate = cache(executor.evaluate)

    def deferred(function: GlobalVar) -> Callable[..., Any]:
        return lambda *args, **kwargs: evaluate(function)(*args, **kwargs)

    return Executable({each.name_hint: deferred(each) for each in executor.mod.relay_functions()})
