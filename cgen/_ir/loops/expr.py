"""Scalar expressions, under TVM's names, with their type rules and constant folding.

Nodes are immutable, hash by identity and may be shared, so an expression is a DAG. A class's
constructor checks types and builds exactly that node. Python's operators, `binary`, `cast` and
`remade` also promote and fold.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, TypeAlias, TypeGuard

import numpy as np

from cgen._base.dtypes import FLOATS
from cgen._base.errors import Error
from cgen._ir.loops import datatypes, scalars
from cgen._ir.loops.datatypes import HANDLE, RANGES, PointerType, PrimType, is_floating, lanes
from cgen._ir.loops.overloads import Overloads

Operand: TypeAlias = "PrimExpr | float | np.number[Any] | np.bool_"


class PrimExpr(Overloads[Operand, "PrimExpr"]):
    """A typed value. `reads` tells that it depends on memory, `acts` that it has an effect."""

    def __init__(self, dtype: str, *operands: PrimExpr) -> None:
        self.dtype = dtype
        self.operands = operands
        self.reads = self.acts = False
        for operand in operands:
            self.reads |= operand.reads
            self.acts |= operand.acts

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        """The same operation on other operands, folded where possible."""
        return self

    def label(self) -> Hashable:
        """What tells this node from others of the same class, type and operands."""
        return None

    def same_as(self, other: object) -> bool:
        return self is other

    def astype(self, dtype: str, span: object = None) -> PrimExpr:
        return cast(self, dtype)

    def equal(self, other: Operand, span: object = None) -> PrimExpr:
        return binary(EQ, self, other)

    def __repr__(self) -> str:
        from cgen._ir.loops.printer import expression_text

        return expression_text(self)

    def __bool__(self) -> bool:
        raise Error(
            f"the expression {self} has no truth value while it is being built",
            remedy="Use te.all, te.any and te.if_then_else in place of and, or and if.",
        )

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return binary(EQ, self, other) if _is_comparable(other, self) else NotImplemented

    def __ne__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return binary(NE, self, other) if _is_comparable(other, self) else NotImplemented

    def __neg__(self) -> PrimExpr:
        return binary(Mul, self, const(-1, self.dtype))

    def __invert__(self) -> PrimExpr:
        if self.dtype == "bool":
            return negation(self)
        return binary(BitwiseXor, self, const(-1, self.dtype))

    def _applied(self, symbol: str, other: Operand, *, reflected: bool = False) -> PrimExpr:
        a, b = matched(other, self) if reflected else matched(self, other)
        if symbol == "/" and not is_floating(a.dtype):
            remedy = "Use //, tir.floordiv or tir.truncdiv."
            raise Error("/ is ambiguous on integers", remedy=remedy)
        kind = _OVERLOADED[symbol]
        return division(kind, a, b) if kind in (FloorDiv, FloorMod) else binary(kind, a, b)


def _is_comparable(other: object, expr: PrimExpr) -> TypeGuard[Operand]:
    """Anything else, a pointer for example, is equal only to itself."""
    if isinstance(other, PrimExpr):
        return HANDLE not in (expr.dtype, other.dtype)
    return expr.dtype != HANDLE and isinstance(other, int | float | np.number | np.bool_)


class Var(PrimExpr):
    def __init__(self, name: str, dtype: str | PrimType | PointerType, span: object = None) -> None:
        annotation = dtype if isinstance(dtype, PrimType | PointerType) else PrimType(dtype)
        value_type = annotation.dtype if isinstance(annotation, PrimType) else HANDLE
        super().__init__(datatypes.checked(value_type))
        self.name = name
        self.type_annotation = annotation

    def label(self) -> Hashable:
        return id(self)


class SizeVar(Var):
    """A variable that is never negative."""


class Constant(PrimExpr):
    value: Any

    def label(self) -> Hashable:
        return repr(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)


class IntImm(Constant):
    """An integer or boolean constant. A value outside the type wraps."""

    value: int

    def __init__(self, dtype: str, value: int, span: object = None) -> None:
        super().__init__(datatypes.checked(dtype))
        if self.dtype not in RANGES:
            raise Error(f"an IntImm cannot have the type {dtype}")
        self.value = scalars.convert(int(value), self.dtype)

    def __index__(self) -> int:
        return self.value


class FloatImm(Constant):
    value: float

    def __init__(self, dtype: str, value: float, span: object = None) -> None:
        super().__init__(datatypes.checked(dtype))
        if self.dtype not in FLOATS:
            raise Error(f"a FloatImm cannot have the type {dtype}")
        self.value = scalars.convert(value, self.dtype)


class StringImm(Constant):
    value: str

    def __init__(self, value: str, span: object = None) -> None:
        super().__init__(HANDLE)
        self.value = value


class _Unary(PrimExpr):
    @property
    def value(self) -> PrimExpr:
        return self.operands[0]


class Cast(_Unary):
    def __init__(self, dtype: str, value: Operand, span: object = None) -> None:
        super().__init__(datatypes.checked(dtype), as_expr(value))
        if lanes(self.dtype) != lanes(self.value.dtype) or HANDLE in (dtype, self.value.dtype):
            raise Error(f"cannot cast {self.value.dtype} to {dtype}")

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return cast(operands[0], datatypes.with_lanes(self.dtype, lanes(operands[0].dtype)))


class Broadcast(_Unary):
    """A vector with one value in every lane."""

    def __init__(self, value: Operand, lanes: int, span: object = None) -> None:
        scalar = as_expr(value)
        self.lanes = int(lanes)
        super().__init__(datatypes.with_lanes(scalar.dtype, self.lanes), scalar)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return Broadcast(operands[0], self.lanes)


class Not(PrimExpr):
    def __init__(self, a: Operand, span: object = None) -> None:
        self.a = as_condition(a)
        super().__init__(self.a.dtype, self.a)

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return negation(operands[0])


class Binary(PrimExpr):
    """An operator on two values of one type. `symbol` is its spelling in Python."""

    symbol: ClassVar[str]
    evaluate: ClassVar[Callable[[Any, Any], Any]]

    def __init_subclass__(cls, symbol: str = "", meaning: Any = None) -> None:
        cls.symbol = symbol
        cls.evaluate = staticmethod(meaning)

    def __init__(self, a: Operand, b: Operand, span: object = None) -> None:
        self.a, self.b = as_expr(a), as_expr(b)
        if self.a.dtype != self.b.dtype:
            raise Error(f"{self.symbol} got the mismatched types {self.a.dtype} and {self.b.dtype}")
        super().__init__(self.result_type(self.a.dtype), self.a, self.b)

    @classmethod
    def result_type(cls, dtype: str) -> str:
        if dtype == HANDLE:
            raise Error(f"{cls.symbol} needs numbers, and got a handle")
        return dtype

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        return binary(type(self), operands[0], operands[1])


class Comparison(Binary):
    @classmethod
    def result_type(cls, dtype: str) -> str:
        return datatypes.with_lanes("bool", lanes(super().result_type(dtype)))


class Integral(Binary):
    @classmethod
    def result_type(cls, dtype: str) -> str:
        if is_floating(dtype):
            remedy = 'Convert the operands first, as in x.astype("int32").'
            raise Error(f"{cls.symbol} needs integers, and got {dtype}", remedy=remedy)
        return super().result_type(dtype)


class Logical(Binary):
    @classmethod
    def result_type(cls, dtype: str) -> str:
        if datatypes.element(dtype) != "bool":
            raise Error(f"{cls.symbol} needs conditions, and got {dtype}")
        return dtype


class Add(Binary, symbol="+", meaning=operator.add): ...


class Sub(Binary, symbol="-", meaning=operator.sub): ...


class Mul(Binary, symbol="*", meaning=operator.mul): ...


class Div(Binary, symbol="/", meaning=scalars.divide): ...


class Mod(Integral, symbol="truncmod", meaning=scalars.remainder): ...


class FloorDiv(Integral, symbol="//", meaning=scalars.floor_divide): ...


class FloorMod(Integral, symbol="%", meaning=scalars.floor_modulo): ...


class Min(Binary, symbol="min", meaning=scalars.minimum): ...


class Max(Binary, symbol="max", meaning=scalars.maximum): ...


class ShiftLeft(Integral, symbol="<<", meaning=scalars.shift_left): ...


class ShiftRight(Integral, symbol=">>", meaning=scalars.shift_right): ...


class BitwiseAnd(Integral, symbol="&", meaning=operator.and_): ...


class BitwiseOr(Integral, symbol="|", meaning=operator.or_): ...


class BitwiseXor(Integral, symbol="^", meaning=operator.xor): ...


class And(Logical, symbol="and", meaning=operator.and_): ...


class Or(Logical, symbol="or", meaning=operator.or_): ...


class LT(Comparison, symbol="<", meaning=operator.lt): ...


class LE(Comparison, symbol="<=", meaning=operator.le): ...


class GT(Comparison, symbol=">", meaning=operator.gt): ...


class GE(Comparison, symbol=">=", meaning=operator.ge): ...


class EQ(Comparison, symbol="==", meaning=operator.eq):
    def __bool__(self) -> bool:
        """Identity, so that expressions can be looked up in lists."""
        return self.a is self.b


class NE(Comparison, symbol="!=", meaning=operator.ne):
    def __bool__(self) -> bool:
        return self.a is not self.b


class Call(PrimExpr):
    """An intrinsic, named without TVM's prefix "tir."."""

    def __init__(self, dtype: str, op: str, args: Sequence[Operand], span: object = None) -> None:
        super().__init__(datatypes.checked(dtype), *map(as_expr, args))
        self.name = op.removeprefix("tir.")
        self.args = self.operands
        if self.name == "ret":
            self.reads = self.acts = True

    def label(self) -> Hashable:
        return self.name

    def remade(self, operands: Sequence[PrimExpr]) -> PrimExpr:
        dtype = datatypes.with_lanes(self.dtype, lanes(operands[0].dtype))
        return Call(dtype, self.name, operands).folded()

    def folded(self) -> PrimExpr:
        first = self.args[0]
        if not isinstance(first, Constant):
            return self
        value = scalars.intrinsic(self.name, first.value, first.dtype, self.dtype)
        # A Python float need not keep the payload of a NaN.
        if value is None or (self.name == "reinterpret" and value != value):
            return self
        return const(value, self.dtype)


def const(value: Any, dtype: str | None = None, span: object = None) -> PrimExpr:
    """A constant, by default of the number's own type."""
    if isinstance(value, Constant) or (
        isinstance(value, np.generic | np.ndarray) and not value.ndim
    ):
        dtype = dtype or str(value.dtype)
        value = value.value if isinstance(value, Constant) else value.item()
    if not isinstance(value, int | float):
        raise Error(f"expected a number or an expression, and got {type(value).__name__}")
    dtype = datatypes.checked(dtype or datatypes.of_number(value))
    if dtype in RANGES:
        return IntImm(dtype, scalars.convert(value, dtype) if isinstance(value, float) else value)
    if lanes(dtype) > 1:
        return Broadcast(const(value, datatypes.element(dtype)), lanes(dtype))
    return FloatImm(dtype, value)


def as_expr(value: Operand) -> PrimExpr:
    return value if isinstance(value, PrimExpr) else const(value)


def as_condition(value: Operand) -> PrimExpr:
    condition = as_expr(value)
    if datatypes.element(condition.dtype) != "bool":
        remedy = "Compare it, as in x != 0."
        raise Error(
            f"a condition must be bool, and {condition} is {condition.dtype}", remedy=remedy
        )
    return condition


def cast(value: Operand, dtype: str) -> PrimExpr:
    if not isinstance(value, PrimExpr):
        return const(value, dtype)
    dtype = datatypes.checked(dtype)
    if value.dtype == dtype:
        return value
    if lanes(dtype) > 1 and lanes(value.dtype) == 1:
        return Broadcast(cast(value, datatypes.element(dtype)), lanes(dtype))
    return const(value, dtype) if isinstance(value, Constant) else Cast(dtype, value)


def matched(a: Operand, b: Operand) -> tuple[PrimExpr, PrimExpr]:
    """Both in their common type. A Python number is rounded only once."""
    left, right = as_expr(a), as_expr(b)
    if left.dtype == right.dtype:
        return left, right
    dtype = datatypes.promoted(left.dtype, right.dtype)
    return cast(a, dtype), cast(b, dtype)


def negation(condition: PrimExpr) -> PrimExpr:
    if isinstance(condition, IntImm):
        return IntImm("bool", not condition.value)
    return condition.a if isinstance(condition, Not) else Not(condition)


_OVERLOADED: dict[str, type[Binary]] = {
    kind.symbol: kind
    for kind in (
        *(Add, Sub, Mul, Div, FloorDiv, FloorMod, LT, LE, GT, GE),
        *(ShiftLeft, ShiftRight, BitwiseAnd, BitwiseOr, BitwiseXor),
    )
}
_ON_CONDITIONS: dict[type[Binary], type[Binary]] = {
    **dict.fromkeys((BitwiseAnd, Mul), And),
    **dict.fromkeys((BitwiseOr, Add), Or),
    **dict.fromkeys((BitwiseXor, Sub), NE),
}
_COMMUTATIVE = (Add, Mul, BitwiseAnd, BitwiseOr, BitwiseXor, And, Or)
_NEUTRAL: dict[type[Binary], int] = {
    **dict.fromkeys((Add, Sub, ShiftLeft, ShiftRight, BitwiseOr, BitwiseXor, Or), 0),
    **dict.fromkeys((Mul, Div, FloorDiv, And), 1),
}
_ABSORBING: dict[type[Binary], int] = {Mul: 0, BitwiseAnd: 0, And: 0, Or: 1}


def binary(kind: type[Binary], left: Operand, right: Operand) -> PrimExpr:
    a, b = matched(left, right)
    if a.dtype == "bool":
        kind = _ON_CONDITIONS.get(kind, kind)
    node = kind(a, b)
    if isinstance(a, Constant) and isinstance(b, Constant):
        return const(kind.evaluate(a.value, b.value), node.dtype)
    if isinstance(a, Constant) and kind in _COMMUTATIVE:
        a, b = b, a
    if isinstance(b, IntImm) and b.value == _ABSORBING.get(kind) and not a.acts:
        return b
    # Adding a float zero is kept, since it changes the sign of -0.0.
    if isinstance(b, Constant) and b.value == _NEUTRAL.get(kind):
        return a if isinstance(b, IntImm) or b.value else node
    return node


def division(kind: type[Binary], left: Operand, right: Operand) -> PrimExpr:
    """One of the four kinds of division, as a user writes it."""
    a, b = matched(left, right)
    if isinstance(b, IntImm) and b.value == 0:
        raise Error(f"{a} is divided by zero")
    if kind is Div or not is_floating(a.dtype):
        return binary(kind, a, b)
    if kind is Mod:
        return Call(a.dtype, "fmod", [a, b])
    quotient = Call(a.dtype, "floor", [binary(Div, a, b)]).folded()
    return quotient if kind is FloorDiv else a - quotient * b
