"""Equality and hashing up to the names of bound variables.

Both flatten a value into a canonical sequence of tokens, so they always agree. Sharing counts: a
node that is used twice differs from two equal nodes. Spans and inferred types do not count.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from cgen._base.collection import collection_paused
from cgen._ir.loops import tir
from cgen._ir.loops.stmt import PrimFunc
from cgen._ir.relay import adt, expr, types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray, dtype_name
from cgen._ir.relay.operator import Operator

_VARIABLES = (expr.Var, types.TypeVar, types.IncompleteType, tir.Var)
# The members of loop IR nodes that bind a variable, and those that add no meaning.
_LOOP_BINDERS = ("loop_var", "var", "buffer_var")
_IGNORED_MEMBERS = ("bodies", "expressions", "span")
_Layer = tuple[Hashable, Sequence[Any]]


@dataclass(frozen=True)
class _Binder:
    variable: Any


@dataclass(frozen=True)
class _Definition:
    """One of a module's. What it shares with the others does not count."""

    content: Any


class _Linearizer:
    def __init__(self, map_free_vars: bool) -> None:
        self._map_free_vars = map_free_vars
        self._numbers: dict[int, int] = {}
        self._count = 0
        self._digests: dict[int, Hashable] = {}

    def tokens(self, root: Any) -> Iterator[tuple[Hashable, Any]]:
        """Each token, with the value that it stands for."""
        pending = [root]
        while pending:
            value = pending.pop()
            token, parts = self._split(value)
            yield token, value
            pending.extend(reversed(parts))

    def _number(self, value: Any) -> None:
        self._numbers[id(value)] = self._count
        self._count += 1

    def _split(self, value: Any) -> _Layer:
        """What tells this value from others of the same parts, and those parts."""
        if id(value) in self._numbers:
            return self._numbers[id(value)], ()
        if isinstance(value, _Binder):
            return self._variable(value.variable)
        if isinstance(value, _VARIABLES):
            return self._variable(value) if self._map_free_vars else (("free", id(value)), ())
        if isinstance(value, expr.Expr):
            return self._expression(value)
        if isinstance(value, Operator):
            return value.op_name, list(vars(value).values())
        if isinstance(value, types.Type):
            return _type(value)
        if isinstance(value, _Definition):
            self._numbers.clear()
            return "definition", (value.content,)
        if isinstance(value, PrimFunc):
            self._map_free_vars = True  # Its buffers and their sizes are bound by its parameters.
        return self._other(value)

    def _variable(self, variable: Any) -> _Layer:
        self._number(variable)
        if isinstance(variable, expr.Var):
            return "variable", (variable.type_annotation,)
        if isinstance(variable, tir.Var):
            return ("symbol", variable.dtype), ()
        return (type(variable).__name__, variable.kind), ()

    def _expression(self, node: expr.Expr) -> _Layer:
        kind = type(node).__name__
        match node:
            case expr.Constant():
                return (kind, self._digest(node.array)), ()
            case expr.GlobalVar() | adt.Constructor():
                return (kind, node.name_hint), ()
            case expr.Op():
                return (kind, node.name), ()
            case expr.TupleGetItem():
                return (kind, node.index), node.children()
            case expr.Tuple(fields=()):
                return kind, ()
        self._number(node)
        match node:
            case expr.Call():
                callee = (node.operator,) if node.operator else (node.op, node.type_args)
                return (kind, len(node.args)), (*callee, *node.args)
            case expr.Function():
                binders = [*map(_Binder, node.type_params), *map(_Binder, node.params)]
                return kind, (binders, node.ret_type, node.body, node.attrs)
            case expr.Let():
                return kind, (_Binder(node.var), node.value, node.body)
            case adt.Match():
                return (kind, node.complete), (node.data, node.clauses)
        return (kind, len(node.children())), node.children()

    def _digest(self, array: Any) -> Hashable:
        if id(array) not in self._digests:
            content = hashlib.sha256(array.tobytes()).hexdigest()
            self._digests[id(array)] = (dtype_name(array), array.shape, content)
        return self._digests[id(array)]

    def _other(self, value: Any) -> _Layer:
        kind = type(value).__name__
        match value:
            case np.generic():
                return self._other(value.item())
            case None | int() | float() | str() | types.AnyDim():
                return repr(value), ()
            case tir.IntImm(dtype="int32"):
                return repr(value.value), ()
            case list() | tuple():
                return ("list", len(value)), value
            case Mapping():
                return ("map", len(value)), sorted(value.items(), key=self._key_order)
            case np.ndarray() | NDArray():
                return self._digest(np.asarray(value)), ()
            case IRModule():
                data = {header.name_hint: d for header, d in value.type_definitions.items()}
                functions = {var.name_hint: _Definition(f) for var, f in value.functions.items()}
                return kind, (data, functions, value.attrs)
            case adt.TypeData():
                constructors = [(each, each.inputs) for each in value.constructors]
                return kind, (value.header, [*map(_Binder, value.type_vars)], constructors)
            case adt.PatternVar():
                return kind, (_Binder(value.var),)
        if not hasattr(value, "__dict__"):
            raise TypeError(f"a {kind} has no structure to compare")
        return kind, _members(value)

    def _key_order(self, item: tuple[Any, Any]) -> tuple[int, str]:
        key = item[0]
        return self._numbers.get(id(key), -1), key if isinstance(key, str) else ""


def _members(node: Any) -> Sequence[Any]:
    """The parts of a pattern, a clause or a node of the loop IR."""
    members = {name: part for name, part in vars(node).items() if name not in _IGNORED_MEMBERS}
    binders = [_Binder(members[name]) for name in _LOOP_BINDERS if name in members]
    if isinstance(node, tir.Buffer):
        del members["name"]
    if isinstance(node, tir.PrimExpr):
        # Its other members that hold expressions repeat its operands.
        labels = [part for part in members.values() if not isinstance(part, tir.PrimExpr | tuple)]
        return binders, labels, node.operands
    return binders, list(members.values())


def _type(type_: types.Type) -> _Layer:
    kind = type(type_).__name__
    match type_:
        case types.TensorType():
            return (kind, type_.dtype, type_.rank), type_.shape
        case types.GlobalTypeVar():
            return (kind, type_.name_hint), ()
        case types.TypeCall():
            return kind, (type_.func, type_.args)
        case types.FuncType():
            return kind, ([*map(_Binder, type_.type_params)], type_.parts())
    return kind, (type_.parts(),)


@collection_paused()
def _first_difference(lhs: Any, rhs: Any, map_free_vars: bool) -> tuple[Any, Any] | None:
    streams = (_Linearizer(map_free_vars).tokens(side) for side in (lhs, rhs))
    for (ours, left), (theirs, right) in zip_longest(*streams, fillvalue=(None, None)):
        if ours != theirs:
            return left, right
    return None


def structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> bool:
    """With `map_free_vars`, free variables too may differ if they pair up one to one."""
    return _first_difference(lhs, rhs, map_free_vars) is None


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    """Raise `ValueError`, showing the first parts that differ."""
    if difference := _first_difference(lhs, rhs, map_free_vars):
        left, right = (part.variable if isinstance(part, _Binder) else part for part in difference)
        raise ValueError(f"StructuralEqual check failed, at\n{left!r}\nand\n{right!r}")


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    tokens = [token for token, _ in _Linearizer(map_free_vars).tokens(node)]
    return int.from_bytes(hashlib.sha256(repr(tokens).encode()).digest()[:8], "little")
