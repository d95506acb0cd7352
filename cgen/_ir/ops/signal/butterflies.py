"""Complex arithmetic as loop expressions, and the transforms of 2, 3, 4 and 5 points.

Integers are fractions of their range. Each product is rounded, halves up, and each sum wraps, so
the order of operations is part of the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cgen._base.dtypes import Array, integer_range, is_float
from cgen._ir.loops import tir
from cgen._ir.loops.datatypes import bits
from cgen._ir.loops.ir_builder import IRBuilder


@dataclass(frozen=True)
class Complex:
    real: tir.PrimExpr
    imaginary: tir.PrimExpr

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = map(_wide, (self.real, self.imaginary, other.real, other.imaginary))
        dtype = self.real.dtype
        return Complex(_rounded(a * c - b * d, dtype), _rounded(a * d + b * c, dtype))

    def plus_and_minus_i_times(self, other: Complex) -> tuple[Complex, Complex]:
        return (
            Complex(self.real - other.imaginary, self.imaginary + other.real),
            Complex(self.real + other.imaginary, self.imaginary - other.real),
        )

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imaginary)

    def astype(self, dtype: str) -> Complex:
        return Complex(self.real.astype(dtype), self.imaginary.astype(dtype))

    def scaled(self, factor: float) -> Complex:
        dtype = self.real.dtype
        wide_factor = _wide(tir.const(factor, dtype))
        parts = (_wide(part) * wide_factor for part in (self.real, self.imaginary))
        return Complex(*(_rounded(part, dtype) for part in parts))

    def halved(self) -> Complex:
        """Integers round down."""
        if is_float(self.real.dtype):
            return self.scaled(0.5)
        one = tir.const(1, self.real.dtype)
        return Complex(self.real >> one, self.imaginary >> one)

    def with_room_for(self, terms: int) -> Complex:
        """Integers are divided by the number of terms that are about to be added."""
        dtype = self.real.dtype
        return self if is_float(dtype) else self.scaled(integer_range(dtype)[1] // terms)

    def bound(self, builder: IRBuilder, name: str) -> Complex:
        """Evaluated here, once."""
        return Complex(
            builder.let(f"{name}_re", self.real), builder.let(f"{name}_im", self.imaginary)
        )


def _wide(value: tir.PrimExpr) -> tir.PrimExpr:
    return value if is_float(value.dtype) else value.astype(f"int{2 * bits(value.dtype)}")


def _rounded(product: tir.PrimExpr, dtype: str) -> tir.PrimExpr:
    if is_float(dtype):
        return product
    fraction = bits(dtype) - 1
    return ((product + (1 << (fraction - 1))) >> fraction).astype(dtype)


def butterfly(builder: IRBuilder, points: Sequence[Complex], roots: Array) -> Sequence[Complex]:
    """The transform of a few points. `roots` has as many roots of unity."""
    if len(points) == 2:
        return points[0] + points[1], points[0] - points[1]
    return {3: _of_three, 4: _of_four, 5: _of_five}[len(points)](builder, points, roots.tolist())


Roots = Sequence[Sequence[float]]


def _sum_and_difference(builder: IRBuilder, a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a + b).bound(builder, "sum"), (a - b).bound(builder, "difference")


def _of_three(builder: IRBuilder, x: Sequence[Complex], roots: Roots) -> Sequence[Complex]:
    total, difference = _sum_and_difference(builder, x[1], x[2])
    even = (x[0] - total.halved()).bound(builder, "even")
    odd = difference.scaled(roots[1][1]).bound(builder, "odd")
    return x[0] + total, *even.plus_and_minus_i_times(odd)


def _of_four(builder: IRBuilder, x: Sequence[Complex], roots: Roots) -> Sequence[Complex]:
    even_total, even_difference = _sum_and_difference(builder, x[0], x[2])
    odd_total, odd_difference = _sum_and_difference(builder, x[1], x[3])
    plus, minus = even_difference.plus_and_minus_i_times(odd_difference)
    second, fourth = (plus, minus) if roots[1][1] > 0 else (minus, plus)
    return even_total + odd_total, second, even_total - odd_total, fourth


def _of_five(builder: IRBuilder, x: Sequence[Complex], roots: Roots) -> Sequence[Complex]:
    (cos1, sin1), (cos2, sin2) = roots[1:3]
    total1, difference1 = _sum_and_difference(builder, x[1], x[4])
    total2, difference2 = _sum_and_difference(builder, x[2], x[3])
    even1 = (x[0] + total1.scaled(cos1) + total2.scaled(cos2)).bound(builder, "even")
    even2 = (x[0] + total1.scaled(cos2) + total2.scaled(cos1)).bound(builder, "even")
    odd1 = (difference1.scaled(sin1) + difference2.scaled(sin2)).bound(builder, "odd")
    odd2 = (difference1.scaled(sin2) - difference2.scaled(sin1)).bound(builder, "odd")
    second, fifth = even1.plus_and_minus_i_times(odd1)
    third, fourth = even2.plus_and_minus_i_times(odd2)
    return x[0] + (total1 + total2), second, third, fourth, fifth
