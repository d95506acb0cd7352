"""The kinds of layer that tuned kernels know, free of how a graph spelled them.

A form describes one item of the batch. Its operands are images: rows of pixels, channels last.
The arithmetic is that of the `integer.*` operators, or plain float32.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from cgen._base.dtypes import Array, item_bytes
from cgen._ir.loops import tir
from cgen._ir.ops.integer import IntegerQuantize
from cgen._ir.relay.operator import Operator

# If any real line passes through 256 steps, one with so many bits of fraction does too.
LINE_SHIFT = 16


@dataclass(frozen=True)
class Image:
    height: int
    width: int
    channels: int
    dtype: str

    @property
    def pixel_bytes(self) -> int:
        return self.channels * item_bytes(self.dtype)

    @property
    def row_bytes(self) -> int:
        return self.width * self.pixel_bytes

    @property
    def nbytes(self) -> int:
        return self.height * self.row_bytes


@dataclass(frozen=True)
class Window:
    """A sliding window. Each pair is (vertical, horizontal)."""

    size: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    # Above and to the left. What lies below and to the right follows from the result's size.
    padding: tuple[int, int] = (0, 0)

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies by `multiplier * 2^(shift - 31)`. Both are int64 arrays, with one item for each
    channel of a convolution and a single item elsewhere."""

    multiplier: Array
    shift: Array
    rounding: str  # "double", "wide", "upward" or "tonearest"


@dataclass(frozen=True, eq=False)
class Requantization:
    """From an accumulator to a stored value: rescale, add the zero point, clamp."""

    rescale: Rescale
    zero_point: int
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class Convolution:
    """What integer and float convolutions share. A dense layer is one with a 1x1 window."""

    source: Image
    result: Image
    window: Window
    groups: int
    weights: Array  # [filters, window height, window width, channels / groups]
    bias: Array  # [filters]

    @property
    def depthwise(self) -> bool:
        """Each filter reads one channel: filter `f` reads `f // (filters / channels)`."""
        return self.groups == self.source.channels > 1


@dataclass(frozen=True, eq=False)
class IntegerConv(Convolution):
    """The bias is an int64 array. A padding row holds the input's zero point."""

    input_zero_point: int
    output: Requantization

    def weights_fit(self, bits: int) -> bool:
        """Whether each is a signed number of so many bits, whatever its type."""
        return bool(-(1 << bits - 1) <= self.weights.min() <= self.weights.max() < 1 << bits - 1)


@dataclass(frozen=True, eq=False)
class FloatConv(Convolution):
    """float32, clamped to bounds that may be infinite. A padding row holds 0."""

    low: float
    high: float
    # For int8 weights, the float32 factor of each filter. None for float32 weights.
    weight_scales: Array | None = None


@dataclass(frozen=True, eq=False)
class MaxPool:
    """A padding row holds the type's lowest value."""

    source: Image
    result: Image
    window: Window
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class AveragePool:
    """The mean of the taps inside the image. A padding row holds 0."""

    source: Image
    result: Image
    window: Window
    division: str  # of integers: "nearest" or "truncate"
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class GlobalSum:
    """Sums `x - input_zero_point` over all pixels, into one pixel. This is also a mean."""

    source: Image
    result: Image
    input_zero_point: int
    output: Requantization


@dataclass(frozen=True, eq=False)
class Binary:
    """Two integer operands. `source` has the result's size; `other` may have 1 for any size."""

    source: Image
    other: Image
    result: Image
    input_zero_points: tuple[int, int]
    output: Requantization


@dataclass(frozen=True, eq=False)
class Add(Binary):
    """Each operand, less its zero point, is shifted left and rescaled; then they are summed."""

    left_shift: int
    input_rescales: tuple[Rescale, Rescale]
    subtract: bool


@dataclass(frozen=True, eq=False)
class Multiply(Binary):
    pass


@dataclass(frozen=True, eq=False)
class Lookup:
    """`table[x - lowest value of the type]` for each element of an 8-bit operand."""

    source: Image
    result: Image
    table: Array


@dataclass(frozen=True, eq=False)
class Quantize:
    """Each float32 element as a byte."""

    source: Image
    result: Image
    operator: IntegerQuantize


@dataclass(frozen=True, eq=False)
class Line:
    """`(x * slope + offset) >> LINE_SHIFT` within 32 bits, with an item for each channel."""

    slope: Array
    offset: Array
    # The result is clamped to these. None where it cannot pass them.
    bounds: tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Bend:
    """Some lines in turn for the inputs up to a pivot, and others for those from it on."""

    pivot: int
    below: tuple[Line, ...]
    above: tuple[Line, ...]
    # What both sides give at the pivot in each channel, even without their last clamp.
    at_pivot: Array

    @property
    def bounds(self) -> tuple[int, int] | None:
        return self.below[-1].bounds or self.above[-1].bounds


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A function of each int8 element that differs by channel: any bend, then lines in turn."""

    source: Image
    result: Image
    bend: Bend | None
    lines: tuple[Line, ...]

    @property
    def all_lines(self) -> tuple[Line, ...]:
        return (*self.bend.below, *self.bend.above, *self.lines) if self.bend else self.lines


@dataclass(frozen=True, eq=False)
class Softmax:
    """TFLite's softmax of 8-bit values over the channels of each pixel."""

    source: Image
    result: Image
    multiplier: int
    shift: int


@dataclass(frozen=True, eq=False)
class MatMul:
    """Products of two run-time integer matrices, one pair for each row of the images.

    `result[b, m, n]` sums `source[b, m, k] * other[b, n, k]`, each less its zero point.
    """

    source: Image
    other: Image
    result: Image
    input_zero_points: tuple[int, int]
    output: Requantization


@dataclass(frozen=True, eq=False)
class FloatMatMul:
    """Likewise in float32, but `result[b, m, n]` sums `source[b, m, k] * other[b, k, n]`."""

    source: Image
    other: Image
    result: Image


@dataclass(frozen=True, eq=False)
class Read:
    """Where a formula reads an operand of float32 or bool, in elements from the start of a row."""

    name: tir.Var
    image: Image
    start: int
    # How far it moves with each trip of each loop.
    steps: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class FloatFormula:
    """Loops that fill each row in order with a float32 expression, which may reduce the innermost.

    An operand of one row serves every row of the result.
    """

    reads: tuple[Read, ...]
    result: Image
    # Their trips, from the innermost on.
    loops: tuple[int, ...]
    value: tir.PrimExpr

    @property
    def source(self) -> Image:
        return self.reads[0].image

    def reads_in_place(self, read: Read) -> bool:
        """Whether each element of the result reads the operand's at its own position."""
        in_order = tuple(accumulate(self.loops[:-1], mul, initial=1))
        return read.image == self.result and read.steps == in_order


class Columns(NamedTuple):
    """The channels of an operand that begin at `start`, as many as the result has."""

    operand: int
    start: int


@dataclass(frozen=True, eq=False)
class GateStep:
    """A sigmoid or tanh of int16, or an integer sum, product or requantization."""

    operator: Operator
    operands: tuple[GateValue, ...]


GateValue = GateStep | Columns | int


@dataclass(frozen=True, eq=False)
class Gates:
    """Steps that go element by element, with a sigmoid among them: a recurrent cell's next state.

    Rows are one pixel wide if an operand has more channels than the result.
    """

    sources: tuple[Image, ...]
    result: Image
    value: GateStep

    @property
    def source(self) -> Image:
        return self.sources[0]

    @property
    def is_one_step(self) -> bool:
        """Only a vector unit gains on a sigmoid alone. Its generic loops have half the table."""
        return not any(isinstance(operand, GateStep) for operand in self.value.operands)

    @property
    def units(self) -> int:
        """The elements in a row of the result."""
        return self.result.width * self.result.channels


Form = (
    IntegerConv
    | FloatConv
    | MaxPool
    | AveragePool
    | GlobalSum
    | Add
    | Multiply
    | Lookup
    | Piecewise
    | Quantize
    | Softmax
    | MatMul
    | FloatMatMul
    | FloatFormula
    | Gates
)
