"""Compiling and running a module, and making constants of its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import cgen
from cgen._base.errors import UsageError
from cgen._frontends.loading import load_model
from cgen._ir.relay.binding import bind_params_by_name
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._tools.executors import create_executor, with_params
from cgen.relay.backend import Executor, Runtime
from cgen.relay.backend.executor_factory import ExecutorFactoryModule
from cgen.target import Target

__all__ = ["bind_params_by_name", "build", "create_executor"]

_AnyTarget = str | Target | Mapping[str, Any]


def build(
    ir_mod: IRModule | Expr,
    target: _AnyTarget | Sequence[_AnyTarget] | None = None,
    target_host: _AnyTarget | None = None,
    executor: Executor | None = None,
    runtime: Runtime | None = None,
    workspace_memory_pools: None = None,
    constant_memory_pools: None = None,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
) -> ExecutorFactoryModule:
    """`cgen.compile` with TVM's arguments. The `PassContext` changes nothing."""
    if workspace_memory_pools or constant_memory_pools:
        raise UsageError(
            "relay.build takes no memory pools",
            remedy="Use `cgen.compile` with `pools` and `weights_section`.",
        )
    if not isinstance(ir_mod, IRModule | Expr):
        cause = f"relay.build takes a module or a function, not a {type(ir_mod).__name__}"
        raise UsageError(cause, remedy="For a file, use `cgen.compile`.")
    given: Any = target or Target.current(allow_none=False)
    targets = [Target(each) for each in (given if isinstance(given, list | tuple) else [given])]
    cores = sorted({each.cgen_target for each in targets} - {"generic"}) or ["generic"]
    if len(cores) > 1:
        raise UsageError(f"the targets name {' and '.join(cores)}", remedy="Name one core.")
    executor = executor or Executor("graph")
    whole = ir_mod if isinstance(ir_mod, IRModule) else IRModule.from_expr(ir_mod)
    module = load_model(with_params(whole, params))
    api = "tvmgen" if str(executor) == "aot" else "cgen"
    compiled = cgen.compile(module, cores[0], name=mod_name, api=api)
    return ExecutorFactoryModule(
        compiled, module, targets, executor, runtime or Runtime("cpp"), dict(params or {})
    )
