"""Relay's expressions.

Nodes compare by identity, and a node used twice is computed once. They do not change after they
are built, except that type inference records each one's type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.relay.diagnostics import DiagnosticError, Position
from cgen._ir.relay.ndarray import NDArray, dtype_name, native_array
from cgen._ir.relay.node import Node
from cgen._ir.relay.operator import OPERATORS, Operator, find_operator
from cgen._ir.relay.types import TensorType, TupleType, Type, TypeVar, element_type

# The function attribute that holds, for each parameter, the constant bound to it or None.
BOUND_PARAMS = "__params__"


@dataclass(frozen=True)
class SourceName:
    name: str


@dataclass(frozen=True)
class Span:
    """Where a node comes from. For an imported model, the source's name is the layer's."""

    source_name: SourceName
    line: int = 0
    end_line: int = 0
    column: int = 0
    end_column: int = 0


def layer_span(name: str) -> Span:
    return Span(SourceName(name))


def _infix(op_name: str) -> Callable[[Expr, Expr], Call]:
    def call(lhs: Expr, rhs: Expr) -> Call:
        if not isinstance(rhs, Expr):
            raise TypeError(f"convert {rhs!r} with `const` first")
        return Call(Op.get(op_name), (lhs, rhs))

    return call


class Expr(Node):
    span: Span | None = None
    position: Position | None = None
    known_type: Type | None = None

    @property
    def checked_type(self) -> Type:
        if self.known_type is None:
            raise ValueError("this expression has no type yet: run InferType first")
        return self.known_type

    @property
    def tensor_type(self) -> TensorType:
        assert isinstance(self.known_type, TensorType), self.known_type
        return self.known_type

    @property
    def layer_name(self) -> str:
        """The model's own name for this node, or "" if it has none."""
        return self.span.source_name.name if self.span else ""

    def children(self) -> Sequence[Expr]:
        """The expressions directly below this one, in the order of evaluation."""
        return ()

    def astype(self, dtype: str) -> Call:
        cast: Callable[..., Operator] = OPERATORS["cast"]
        return Call(Op.get("cast"), (self,), cast(dtype=element_type(dtype)))

    def __call__(self, *args: Expr) -> Call:
        return Call(self, args)

    def __neg__(self) -> Call:
        return Call(Op.get("negative"), (self,))

    def __bool__(self) -> bool:
        return True  # Even for the empty tuple, which has a length.

    __add__ = _infix("add")
    __sub__ = _infix("subtract")
    __mul__ = _infix("multiply")
    __truediv__ = _infix("divide")
    __lt__ = _infix("less")
    __le__ = _infix("less_equal")
    __gt__ = _infix("greater")
    __ge__ = _infix("greater_equal")


class Constant(Expr):
    def __init__(self, data: Any, span: Span | None = None) -> None:
        self.array = native_array(data)
        self.span = span
        self.known_type = TensorType(self.array.shape, dtype_name(self.array))

    @property
    def data(self) -> NDArray:
        return NDArray(self.array)


class Var(Expr):
    def __init__(
        self, name_hint: str, type_annotation: Type | None = None, span: Span | None = None
    ) -> None:
        self.name_hint = name_hint
        self.type_annotation = self.known_type = type_annotation
        self.span = span

    @property
    def vid(self) -> Var:
        """The variable's identity, which here is the variable itself."""
        return self


class GlobalVar(Expr):
    """A function of the module. Within a module, the name alone says which."""

    def __init__(self, name_hint: str, type_annot: Type | None = None) -> None:
        self.name_hint = name_hint
        self.known_type = type_annot


class Op(Expr):
    """An operator in the position of a callee. There is one node for each name."""

    _interned: dict[str, Op] = {}  # noqa: RUF012

    def __init__(self, definition: type[Operator]) -> None:
        self.definition = definition
        self.name = definition.op_name

    @staticmethod
    def get(op_name: str) -> Op:
        if op_name not in Op._interned:
            Op._interned[op_name] = Op(find_operator(op_name))
        return Op._interned[op_name]

    @staticmethod
    def list_op_names() -> list[str]:
        return sorted(OPERATORS)


class Call(Expr):
    def __init__(
        self,
        op: Expr,
        args: Iterable[Expr],
        attrs: Operator | None = None,
        type_args: Iterable[Type] | None = None,
        span: Span | None = None,
    ) -> None:
        self.op = _expression(op)
        self.args = tuple(map(_expression, args))
        # The operator with this call's attributes; None when the callee is a function.
        self.operator = op.definition.adopt(attrs) if isinstance(op, Op) else None
        self.type_args = tuple(type_args or ())
        self.span = span
        if attrs is not None and self.operator is None:
            raise Error("only a call of an operator takes attributes")

    @property
    def attrs(self) -> Operator | None:
        return self.operator if self.operator and self.operator.keys() else None

    def children(self) -> Sequence[Expr]:
        return self.args if self.operator is not None else (self.op, *self.args)


class Tuple(Expr):
    def __init__(self, fields: Iterable[Expr], span: Span | None = None) -> None:
        self.fields = tuple(map(_expression, fields))
        self.span = span
        types = [field.known_type for field in self.fields if field.known_type is not None]
        if len(types) == len(self.fields):
            self.known_type = TupleType(types)

    def children(self) -> Sequence[Expr]:
        return self.fields

    def __getitem__(self, index: int) -> Expr:
        return self.fields[index]

    def __len__(self) -> int:
        return len(self.fields)


class TupleGetItem(Expr):
    def __init__(self, tuple_value: Expr, index: int, span: Span | None = None) -> None:
        self.tuple_value = _expression(tuple_value)
        self.index = int(index)
        self.span = span
        whole = tuple_value.known_type
        if isinstance(whole, TupleType) and 0 <= self.index < len(whole.fields):
            self.known_type = whole.fields[self.index]

    def children(self) -> Sequence[Expr]:
        return (self.tuple_value,)


class DictAttrs(dict[str, Any]):
    """The attributes of a function or a module, readable as items and as members."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Function(Expr):
    def __init__(
        self,
        params: Iterable[Var],
        body: Expr,
        ret_type: Type | None = None,
        type_params: Iterable[TypeVar] | None = None,
        attrs: Mapping[str, Any] | None = None,
        span: Span | None = None,
    ) -> None:
        self.params = tuple(map(_variable, params))
        self.body = _expression(body)
        self.ret_type = ret_type
        self.type_params = tuple(type_params or ())
        self.attrs = DictAttrs(attrs or {})
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (*self.params, self.body)

    def with_attr(
        self, attr_key_or_dict: str | Mapping[str, Any], attr_value: Any = None
    ) -> Function:
        added = attr_key_or_dict
        return self._with_attrs(
            {**self.attrs, **({added: attr_value} if isinstance(added, str) else added)}
        )

    def without_attr(self, attr_key: str) -> Function:
        return self._with_attrs({k: v for k, v in self.attrs.items() if k != attr_key})

    def set_params(self, params: Mapping[Var, Any]) -> Function:
        """A copy that carries a constant for each of the given parameters."""
        if not set(params) <= set(self.params):
            raise Error("only the function's own parameters can be bound")
        bound = {var: v if isinstance(v, Constant) else Constant(v) for var, v in params.items()}
        return self.with_attr(BOUND_PARAMS, [bound.get(param) for param in self.params])

    def get_params(self) -> dict[Var, Constant]:
        constants = self.attrs.get(BOUND_PARAMS, ())
        return {param: value for param, value in zip(self.params, constants) if value is not None}

    def _with_attrs(self, attrs: Mapping[str, Any]) -> Function:
        copy = Function(self.params, self.body, self.ret_type, self.type_params, attrs, self.span)
        copy.known_type, copy.position = self.known_type, self.position
        return copy


class Let(Expr):
    def __init__(self, variable: Var, value: Expr, body: Expr, span: Span | None = None) -> None:
        self.var = _variable(variable)
        self.value = _expression(value)
        self.body = _expression(body)
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (self.var, self.value, self.body)


class If(Expr):
    def __init__(
        self, cond: Expr, true_branch: Expr, false_branch: Expr, span: Span | None = None
    ) -> None:
        self.cond = _expression(cond)
        self.true_branch = _expression(true_branch)
        self.false_branch = _expression(false_branch)
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (self.cond, self.true_branch, self.false_branch)


class RefCreate(Expr):
    def __init__(self, value: Expr, span: Span | None = None) -> None:
        self.value = _expression(value)
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (self.value,)


class RefRead(Expr):
    def __init__(self, ref: Expr, span: Span | None = None) -> None:
        self.ref = _expression(ref)
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (self.ref,)


class RefWrite(Expr):
    def __init__(self, ref: Expr, value: Expr, span: Span | None = None) -> None:
        self.ref = _expression(ref)
        self.value = _expression(value)
        self.span = span

    def children(self) -> Sequence[Expr]:
        return (self.ref, self.value)


class TupleWrapper:
    """The result of an operator that gives several tensors, which can be indexed and unpacked."""

    def __init__(self, tuple_value: Expr, size: int) -> None:
        self.tuple_value = tuple_value
        self.size = size

    def astuple(self) -> Expr:
        return self.tuple_value

    def astext(self) -> str:
        return self.tuple_value.astext()

    def __getitem__(self, index: int) -> TupleGetItem:
        return TupleGetItem(self.tuple_value, range(self.size)[index], self.tuple_value.span)

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"TupleWrapper({self.tuple_value!r}, {self.size})"


def _expression(given: object) -> Expr:
    if not isinstance(given, Expr):
        raise Error(
            f"a {type(given).__name__} is not a Relay expression",
            remedy="Use `relay.const` for a number or array, `.astuple()` for several results.",
        )
    return given


def _variable(given: object) -> Var:
    if not isinstance(given, Var):
        raise Error(f"only a variable can be bound, not a {type(given).__name__}")
    return given


def const(value: Any, dtype: str | TensorType | None = None, span: Span | None = None) -> Constant:
    """A constant. Unless `dtype` says otherwise, 64-bit numbers become 32-bit, as in TVM."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError("a constant is made of a number, a list of numbers or an array")
    if isinstance(dtype, TensorType):
        dtype = dtype.dtype
    if not dtype and not isinstance(value, NDArray):
        dtype = {"int64": "int32", "float64": "float32"}.get(array.dtype.name)
    return Constant(array.astype(dtype or array.dtype), span)


def apply(operator: Operator, *args: Expr, span: Span | None = None) -> Call:
    """Call an operator on typed arguments, and type the call at once."""
    call = Call(Op.get(operator.op_name), args, operator, span=span)
    call.known_type = operator.infer(*(arg.checked_type for arg in args))
    return call


def error_at(node: Expr, cause: str, remedy: str = "") -> DiagnosticError:
    """An error that names the node's file and line, its layer and its operator, where known."""
    layer = f"layer {node.layer_name!r}" if node.layer_name else ""
    name = node.operator.op_name if isinstance(node, Call) and node.operator else ""
    place = ": ".join(filter(None, (layer, name)))
    return DiagnosticError(cause, place=place, remedy=remedy, position=node.position)
