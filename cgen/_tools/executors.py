"""Chooses between the interpreter and an executor that runs the compiled C on the host."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import cgen
from cgen._base.dtypes import Shape
from cgen._base.errors import Error
from cgen._ir.interpreter.executor import Executor, Interpreter, Runner
from cgen._ir.interpreter.model import gather
from cgen._ir.interpreter.values import TensorValue, Value, arrays_in
from cgen._ir.relay.binding import bind_params_by_name, fix_input_shapes
from cgen._ir.relay.expr import GlobalVar
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import without_signature
from cgen._ir.relay.traversal import rewrite
from cgen._ir.relay.types import has_open_dimension


class CompiledExecutor(Executor):
    """Compiles once for each set of input shapes."""

    casts_arrays = True  # As TVM's graph executor does.

    def prepare(self, module: IRModule, name: str) -> Runner:
        module = _with_entry(module, name)
        main = module["main"]

        @functools.cache
        def compiled(shapes: tuple[tuple[str, Shape], ...]) -> Any:
            fixed = fix_input_shapes(module, dict(shapes)) if shapes else module
            return cgen.compile(fixed, target="generic")

        def run(args: Sequence[Value]) -> Value:
            shapes = tuple(
                (param.name_hint, arg.shape)
                for param, arg in zip(main.params, args)
                if has_open_dimension(param.checked_type) and isinstance(arg, TensorValue)
            )
            outputs = compiled(shapes).run(*(array for arg in args for array in arrays_in(arg)))
            return gather(main.body.checked_type, iter(outputs))

        return run


def _with_entry(module: IRModule, name: str) -> IRModule:
    """The module in which `@name` and `@main` have changed names. State is passed as arguments."""
    names = {name: GlobalVar("main"), "main": GlobalVar(name)}
    renamed = IRModule(type_definitions=module.type_definitions)
    for variable, function in module.relay_functions().items():
        renamed[names.get(variable.name_hint, variable)] = rewrite(
            function, lambda n: names.get(n.name_hint) if isinstance(n, GlobalVar) else None
        )
    renamed["main"] = without_signature(renamed["main"])
    return infer_types(renamed)


def with_params(module: IRModule, params: Mapping[str, Any] | None) -> IRModule:
    """As in TVM, a name that is no parameter of `@main` is ignored."""
    if not params:
        return module
    bound = module.clone()
    bound["main"] = bind_params_by_name(module["main"], params)
    return bound


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: object = None,
    target: object = "llvm",
    params: Mapping[str, Any] | None = None,
) -> Executor:
    """The kind "debug" interprets; "graph", "aot" and "vm" compile. All run on the host."""
    if kind not in ("debug", "graph", "aot", "vm"):
        raise Error(f"there is no executor {kind!r}", remedy="Use debug, graph, aot or vm.")
    module = with_params(IRModule() if mod is None else mod, params)
    return Interpreter(module) if kind == "debug" else CompiledExecutor(module)
