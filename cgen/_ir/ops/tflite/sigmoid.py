"""TFLite's logistic function and tanh on int16, which interpolate one table."""

from __future__ import annotations

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te, tir
from cgen._ir.ops.checks import require, require_dtype
from cgen._ir.ops.integer.arithmetic import widen
from cgen._ir.ops.integer.expressions import int32
from cgen._ir.ops.tensor.elementwise import map_elements
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType

# About 65536 * sigmoid(i / 24). TFLite's entries are not exactly that, so they are listed.
SIGMOID_TABLE = np.array([
    32768, 33451, 34133, 34813, 35493, 36169, 36843, 37513, 38180, 38841, 39498, 40149, 40794,
    41432, 42064, 42688, 43304, 43912, 44511, 45102, 45683, 46255, 46817, 47369, 47911, 48443,
    48964, 49475, 49975, 50464, 50942, 51409, 51865, 52311, 52745, 53169, 53581, 53983, 54374,
    54755, 55125, 55485, 55834, 56174, 56503, 56823, 57133, 57433, 57724, 58007, 58280, 58544,
    58800, 59048, 59288, 59519, 59743, 59959, 60168, 60370, 60565, 60753, 60935, 61110, 61279,
    61441, 61599, 61750, 61896, 62036, 62172, 62302, 62428, 62549, 62666, 62778, 62886, 62990,
    63090, 63186, 63279, 63368, 63454, 63536, 63615, 63691, 63765, 63835, 63903, 63968, 64030,
    64090, 64148, 64204, 64257, 64308, 64357, 64405, 64450, 64494, 64536, 64576, 64614, 64652,
    64687, 64721, 64754, 64786, 64816, 64845, 64873, 64900, 64926, 64950, 64974, 64997, 65019,
    65039, 65060, 65079, 65097, 65115, 65132, 65149, 65164, 65179, 65194, 65208, 65221, 65234,
    65246, 65258, 65269, 65280, 65291, 65301, 65310, 65319, 65328, 65337, 65345, 65352, 65360,
    65367, 65374, 65381, 65387, 65393, 65399, 65404, 65410, 65415, 65420, 65425, 65429, 65433,
    65438, 65442, 65445, 65449, 65453, 65456, 65459, 65462, 65465, 65468, 65471, 65474, 65476,
    65479, 65481, 65483, 65485, 65488, 65489, 65491, 65493, 65495, 65497, 65498, 65500, 65501,
    65503, 65504, 65505, 65507, 65508, 65509, 65510, 65511, 65512, 65513, 65514, 65515, 65516,
    65517, 65517, 65518, 65519, 65520, 65520, 65521, 65522, 65522, 65523, 65523, 65524, 65524,
    65525, 65525, 65526, 65526, 65526, 65527, 65527, 65528, 65528, 65528, 65529, 65529, 65529,
    65529, 65530, 65530, 65530, 65530, 65531, 65531, 65531, 65531, 65531, 65532, 65532, 65532,
    65532, 65532, 65532, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65533, 65534, 65534,
    65534, 65534, 65534, 65534, 65534, 65534, 65534, 65534, 65535,
], np.uint16)  # fmt: skip


class _Sigmoid(Operator):
    """`data * multiplier / 2^right_shift` is the argument times 3 * 4096. The result is Q0.15."""

    multiplier: int
    right_shift: int

    def infer(self, data: TensorType) -> TensorType:
        require_dtype(data, ("int16",))
        require(
            0 <= self.multiplier < 2**15 and 0 <= self.right_shift <= 31,
            "the multiplier must lie from 0 to 32767, and right_shift from 0 to 31",
        )
        return data

    def interpolated(self, data: Array, bits: int, top: int) -> tuple[Array, Array]:
        """Which arguments are negative, and the table at their magnitude, with `bits` more bits."""
        half = 1 << self.right_shift >> 1
        argument = (widen(data) * self.multiplier + half) >> self.right_shift
        position = abs(argument) / 2**bits
        values = widen(np.interp(position, np.arange(256), SIGMOID_TABLE) * 2**bits)
        return argument < 0, np.where(position >= 255, top, values)

    def interpolate(
        self, value: tir.PrimExpr, bits: int, top: int
    ) -> tuple[tir.PrimExpr, tir.PrimExpr]:
        table = te.constant(SIGMOID_TABLE, "sigmoid")
        scaled = int32(value) * self.multiplier + (1 << self.right_shift >> 1)
        argument = scaled >> self.right_shift
        magnitude = te.abs(argument)
        index = magnitude >> bits
        base, following = int32(table(index)), int32(table(index + 1))
        between = (base << bits) + (magnitude & ((1 << bits) - 1)) * (following - base)
        return argument < 0, te.if_then_else(index < 255, between, top)


@operator("tflite.logistic", Pattern.ELEMWISE)
class TfliteLogistic(_Sigmoid):
    def reference(self, data: Array) -> Array:
        is_negative, upper = self.interpolated(data, 9, 0x7FFF << 10)
        rounded = (np.where(is_negative, 2**25 - 1 - upper, upper) + 2**9) // 2**10
        return np.asarray(rounded).astype(np.int16)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(value: tir.PrimExpr) -> tir.PrimExpr:
            is_negative, upper = self.interpolate(value, 9, 0x7FFF << 10)
            result = tir.Select(is_negative, (1 << 25) + 511 - upper, upper + 512)
            return (result >> 10).astype("int16")

        return map_elements(element, data)


@operator("tflite.tanh", Pattern.ELEMWISE)
class TfliteTanh(_Sigmoid):
    """`2 * sigmoid(2 * x) - 1`."""

    def reference(self, data: Array) -> Array:
        is_negative, upper = self.interpolated(data, 8, 0xFFFF << 8)
        rounded = (np.where(is_negative, 2**23 - 1 - upper, upper - 2**23) + 2**7) // 2**8
        return np.asarray(rounded).astype(np.int16)

    def compute(self, data: te.Tensor) -> te.Tensor:
        def element(value: tir.PrimExpr) -> tir.PrimExpr:
            is_negative, upper = self.interpolate(value, 8, 0xFFFF << 8)
            result = tir.Select(is_negative, (1 << 23) + 127 - upper, upper + (128 - (1 << 23)))
            return (result >> 8).astype("int16")

        return map_elements(element, data)
