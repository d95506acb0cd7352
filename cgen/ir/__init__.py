"""What Relay and the loop IR share: modules, types and structural comparison."""

from typing import Any

import cgen._ir.ops  # noqa: F401  `Op.get` needs the operators to be registered.
from cgen import transform
from cgen._base.errors import Error
from cgen._ir.loops.datatypes import PointerType, PrimType
from cgen._ir.loops.expr import PrimExpr
from cgen._ir.loops.nodes import Range
from cgen._ir.relay.adt import Constructor, TypeData
from cgen._ir.relay.expr import DictAttrs, GlobalVar, Op, SourceName, Span
from cgen._ir.relay.expr import Expr as RelayExpr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.operator import Operator as Attrs
from cgen._ir.relay.structural import assert_structural_equal, structural_equal, structural_hash
from cgen._ir.relay.types import (
    FuncType,
    GlobalTypeVar,
    IncompleteType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeKind,
    TypeVar,
)
from cgen._ir.relay.types import RefType as RelayRefType
from cgen.ir import expr, module
from cgen.ir._json import load_json, save_json

__all__ = [
    "Attrs",
    "Constructor",
    "DictAttrs",
    "FuncType",
    "GlobalTypeVar",
    "GlobalVar",
    "IRModule",
    "IncompleteType",
    "Op",
    "PointerType",
    "PrimExpr",
    "PrimType",
    "Range",
    "RelayExpr",
    "RelayRefType",
    "SourceName",
    "Span",
    "TensorType",
    "TupleType",
    "Type",
    "TypeCall",
    "TypeData",
    "TypeKind",
    "TypeVar",
    "assert_structural_equal",
    "expr",
    "load_json",
    "make_node",
    "module",
    "save_json",
    "structural_equal",
    "structural_hash",
    "transform",
]


def make_node(type_key: str, **kwargs: Any) -> DictAttrs:
    """The attributes of a function. Every other node is made by calling its class."""
    if type_key != "DictAttrs":
        raise Error(f"make_node makes only DictAttrs, not {type_key}")
    return DictAttrs(kwargs)
