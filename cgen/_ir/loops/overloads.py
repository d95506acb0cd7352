"""Python's operators for expressions. Each only passes on its symbol and its operands in order."""

from __future__ import annotations

from typing import Generic, TypeVar

Operand = TypeVar("Operand")
Result = TypeVar("Result")


class Overloads(Generic[Operand, Result]):
    # Makes numpy scalars defer to the reflected operators.
    __array_ufunc__ = None

    def _applied(self, symbol: str, other: Operand, *, reflected: bool = False) -> Result:
        """`self symbol other`, or if `reflected`, `other symbol self`."""
        raise NotImplementedError

    def __lt__(self, other: Operand) -> Result:
        return self._applied("<", other)

    def __le__(self, other: Operand) -> Result:
        return self._applied("<=", other)

    def __gt__(self, other: Operand) -> Result:
        return self._applied(">", other)

    def __ge__(self, other: Operand) -> Result:
        return self._applied(">=", other)

    def __add__(self, other: Operand) -> Result:
        return self._applied("+", other)

    def __radd__(self, other: Operand) -> Result:
        return self._applied("+", other, reflected=True)

    def __sub__(self, other: Operand) -> Result:
        return self._applied("-", other)

    def __rsub__(self, other: Operand) -> Result:
        return self._applied("-", other, reflected=True)

    def __mul__(self, other: Operand) -> Result:
        return self._applied("*", other)

    def __rmul__(self, other: Operand) -> Result:
        return self._applied("*", other, reflected=True)

    def __truediv__(self, other: Operand) -> Result:
        return self._applied("/", other)

    def __rtruediv__(self, other: Operand) -> Result:
        return self._applied("/", other, reflected=True)

    def __floordiv__(self, other: Operand) -> Result:
        return self._applied("//", other)

    def __rfloordiv__(self, other: Operand) -> Result:
        return self._applied("//", other, reflected=True)

    def __mod__(self, other: Operand) -> Result:
        return self._applied("%", other)

    def __rmod__(self, other: Operand) -> Result:
        return self._applied("%", other, reflected=True)

    def __lshift__(self, other: Operand) -> Result:
        return self._applied("<<", other)

    def __rlshift__(self, other: Operand) -> Result:
        return self._applied("<<", other, reflected=True)

    def __rshift__(self, other: Operand) -> Result:
        return self._applied(">>", other)

    def __rrshift__(self, other: Operand) -> Result:
        return self._applied(">>", other, reflected=True)

    def __and__(self, other: Operand) -> Result:
        return self._applied("&", other)

    def __rand__(self, other: Operand) -> Result:
        return self._applied("&", other, reflected=True)

    def __or__(self, other: Operand) -> Result:
        return self._applied("|", other)

    def __ror__(self, other: Operand) -> Result:
        return self._applied("|", other, reflected=True)

    def __xor__(self, other: Operand) -> Result:
        return self._applied("^", other)

    def __rxor__(self, other: Operand) -> Result:
        return self._applied("^", other, reflected=True)
