"""Relay: the language, its operators and its passes, under the names of TVM 0.19."""

import importlib
import typing

from cgen._ir.interpreter.values import Closure, TensorValue, TupleValue
from cgen._ir.relay.expr import SourceName, Span
from cgen._ir.relay.node import Annotate as _Annotate
from cgen._ir.relay.node import Node as _Node
from cgen.relay import (
    adt,
    analysis,
    backend,
    build_module,
    expr,
    expr_functor,
    function,
    loops,
    op,
    parser,
    prelude,
    qnn,
    scope_builder,
    transform,
    ty,
    type_functor,
)
from cgen.relay.adt import *  # noqa: F403
from cgen.relay.backend import vm
from cgen.relay.build_module import build, create_executor
from cgen.relay.expr import *  # noqa: F403
from cgen.relay.expr_functor import *  # noqa: F403
from cgen.relay.function import Function
from cgen.relay.op import *  # noqa: F403
from cgen.relay.parser import *  # noqa: F403
from cgen.relay.prelude import Prelude
from cgen.relay.scope_builder import ScopeBuilder
from cgen.relay.transform import build_config
from cgen.relay.ty import *  # noqa: F403
from cgen.relay.type_functor import *  # noqa: F403
from cgen.runtime import load_param_dict, save_param_dict

__all__ = [
    "Closure",
    "Function",
    "Prelude",
    "ScopeBuilder",
    "SourceName",
    "Span",
    "TensorValue",
    "TupleValue",
    "adt",
    "analysis",
    "astext",
    "backend",
    "build",
    "build_config",
    "build_module",
    "create_executor",
    "expr",
    "expr_functor",
    "function",
    "load_param_dict",
    "loops",
    "op",
    "parser",
    "prelude",
    "pretty_print",
    "qnn",
    "save_param_dict",
    "scope_builder",
    "transform",
    "ty",
    "vm",
]
__all__ += adt.__all__
__all__ += expr.__all__
__all__ += expr_functor.__all__
__all__ += op.__all__
__all__ += parser.__all__
__all__ += ty.__all__
__all__ += type_functor.__all__


def astext(obj: _Node, show_meta_data: bool = True, annotate: _Annotate | None = None) -> str:
    return obj.astext(show_meta_data, annotate)


def pretty_print(obj: _Node) -> str:
    return str(obj)


def __getattr__(name: str) -> typing.Any:
    # Most scripts need neither, so they are imported on first use.
    if name in ("frontend", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
