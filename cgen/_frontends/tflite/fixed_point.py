"""gemmlowp's fixed-point functions as Relay calls on int32, for the rarer quantized operators.

"Qn" is a number with n integer bits, so that it is stored times 2^(31 - n).
"""

from __future__ import annotations

import numpy as np

from cgen._frontends.graph import GraphBuilder
from cgen._frontends.tflite.quantization import whole_range
from cgen._ir.relay.expr import Constant, Expr

Number = Expr | int

INT32_MAX = 2**31 - 1
SQRT_HALF = 1518500250
SQRT_SQRT_HALF = 1805811301
LOG_2 = 1488522236


class FixedPoint:
    def __init__(self, graph: GraphBuilder) -> None:
        self.graph = graph

    def call(self, name: str, *args: Number, **attributes: object) -> Expr:
        operands = (arg if isinstance(arg, Expr) else Constant(np.int32(arg)) for arg in args)
        return self.graph.call(name, *operands, **attributes)

    def add(self, first: Number, second: Number) -> Expr:
        return self.call("add", first, second)

    def sub(self, first: Number, second: Number) -> Expr:
        return self.call("subtract", first, second)

    def rescale(self, value: Number, multiplier: Number, shift: Number) -> Expr:
        return self.call("tflite.rescale", value, multiplier, shift)

    def mul(self, first: Number, second: Number) -> Expr:
        """The product of a Qm and a Qn, as a Q(m+n)."""
        return self.rescale(first, second, 0)

    def round_shift(self, value: Expr, bits: int) -> Expr:
        """Shift right. Halves go away from zero."""
        fields = whole_range("int32") | {"multiplier": 2**30, "shift": 1 - bits}
        return self.call("integer.requantize", value, rounding="tonearest", **fields)

    def saturating_shift(self, value: Expr, bits: int) -> Expr:
        """Shift left."""
        limit = INT32_MAX >> bits
        bounded = self.call("maximum", self.call("minimum", value, limit), -limit - 1)
        shifted = self.call("multiply", bounded, 1 << bits)
        return self.call("where", self.call("greater", value, limit), INT32_MAX, shifted)

    def leading_zeros(self, value: Expr) -> Expr:
        return self.call("tflite.leading_zeros", value)

    def leading_sign_bits(self, value: Expr) -> Expr:
        """How far a value can be shifted left."""
        magnitude = self.call("bitwise_xor", value, self.call("right_shift", value, 31))
        return self.sub(self.leading_zeros(magnitude), 1)

    def inverse(self, value: Expr) -> tuple[Expr, Expr]:
        """`1 / value` for a positive integer: a Q0, and the right shift that follows it."""
        headroom = self.leading_sign_bits(value)
        fraction = self.sub(self.call("left_shift", value, headroom), 2**30)
        inverse = self.call("tflite.reciprocal", self.add(fraction, fraction))
        return inverse, self.sub(30, headroom)

    def inverse_sqrt(self, value: Expr) -> tuple[Expr, Expr]:
        """`1 / sqrt(value)` for an integer, as a multiplier and a shift. 0 counts as 1."""
        # Scale by a power of four into [2^27, 2^29), then take five Newton steps in Q3.
        pairs = self.sub(self.call("right_shift", self.leading_sign_bits(value), 1), 1)
        raised = self.call("left_shift", value, self.call("maximum", self.add(pairs, pairs), 0))
        is_large = self.call("less", pairs, 0)
        scaled = self.call("where", is_large, self.call("right_shift", value, 2), raised)
        half = self.round_shift(self.call("right_shift", scaled, 1), 1)
        root: Expr = Constant(np.int32(2**28))
        for _ in range(5):
            cube = self.saturating_shift(self.mul(self.mul(root, root), root), 6)
            step = self.sub(self.mul(3 << 27, root), self.mul(half, cube))
            root = self.saturating_shift(step, 3)
        shift = self.sub(pairs, 11)
        multiplier = self.call(
            "left_shift", self.mul(root, SQRT_HALF), self.call("maximum", shift, 0)
        )
        is_one = self.call("less_equal", value, 1)
        return (
            self.call("where", is_one, INT32_MAX, multiplier),
            self.call("where", is_one, 0, self.call("minimum", shift, 0)),
        )

    def log(self, value: Expr) -> Expr:
        """The natural logarithm of a Q12 that is at least 1, as a Q5."""
        rest, exponent = self._split_at_half_octaves(value)
        # A rational approximation of log(rest), in Q0, around the middle of its range.
        distance = self.sub(rest, SQRT_SQRT_HALF)
        mean = self.add(self.call("right_shift", self.add(distance, 1), 1), SQRT_SQRT_HALF)
        offset = self.add(distance, distance)
        square = self.mul(offset, offset)
        numerator = self.add(self.mul(offset, rest), self.mul(self.mul(offset, square), 117049297))
        series = self.add(self.add(1057819769, offset), self.mul(127690142, square))
        excess = self.add(self.mul(mean, series), self.mul(638450708, offset))
        fraction = self.mul(self.round_shift(numerator, 6), self.call("tflite.reciprocal", excess))
        return self.saturating_shift(self.add(self.mul(exponent, LOG_2), fraction), 1)

    def _split_at_half_octaves(self, value: Expr) -> tuple[Expr, Expr]:
        """A Q12 as a Q0 between sqrt(1/2) and 1, and a power of two whose exponent is a Q6."""
        quarter = 1 << 23
        headroom = self.leading_sign_bits(value)
        normalized = self.call("left_shift", value, headroom)
        first = self.saturating_shift(self.mul(normalized, SQRT_HALF), 1)
        first_exponent = self.add(self.call("multiply", self.sub(11, headroom), 1 << 25), quarter)
        room = self.leading_sign_bits(self.mul(value, SQRT_HALF))
        second = self.call("where", self.call("greater", room, headroom), INT32_MAX, normalized)
        second_exponent = self.sub(self.call("multiply", self.sub(12, room), 1 << 25), quarter)
        rest = self.call("minimum", first, second)
        return rest, self.call("maximum", first_exponent, second_exponent)
