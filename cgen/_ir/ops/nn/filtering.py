"""The type rule and the sizes that all kinds of convolution share, in any axis order.

Inside, data is taken as (batch, channel, *spatial). Filters are (output, input of the group,
*taps), or for a transposed convolution (input, output of the group, *taps).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from cgen._base.dtypes import Array, Shape
from cgen._ir.ops.checks import fixed_shape, require, require_positive, require_rank, require_shape
from cgen._ir.ops.nn.layout import permuted, require_permutation, spatial_letters, transposed
from cgen._ir.ops.nn.products import finished, product_dtype
from cgen._ir.ops.nn.window import Window, require_per_axis
from cgen._ir.ops.shapes import Dim, Dims, is_fixed
from cgen._ir.relay.operator import DType, Ints, Operator
from cgen._ir.relay.types import TensorType, Type


@dataclass(frozen=True)
class Geometry:
    """The sizes of one convolution, whatever its layouts."""

    batch: Dim
    groups: int
    group_inputs: int
    group_outputs: int
    input_sizes: Dims
    output_sizes: Dims
    window: Window

    @property
    def output_shape(self) -> Dims:
        return (self.batch, self.groups * self.group_outputs, *self.output_sizes)

    @property
    def terms(self) -> int:
        return self.group_inputs * math.prod(self.window.kernel)


class Filtering(Operator):
    """What the attributes of every convolution say about its types. Subclasses order the fields."""

    dimensions: ClassVar[int] = 2
    filter_letters: ClassVar[str] = "OI"

    if TYPE_CHECKING:
        strides: Ints = ()
        padding: Ints = ()
        dilation: Ints = ()
        groups: int = 1
        channels: int | None = None
        kernel_size: Ints | None = None
        data_layout: str = ""
        kernel_layout: str = ""
        out_layout: str = ""
        out_dtype: DType = ""

    @property
    def data_order(self) -> str:
        return "NC" + spatial_letters(self.dimensions)

    @property
    def filter_order(self) -> str:
        return self.filter_letters + spatial_letters(self.dimensions)

    @property
    def result_layout(self) -> str:
        return self.out_layout or self.data_layout

    def geometry(self, data_shape: Dims, weight_shape: Shape) -> Geometry:
        batch, _, *sizes = permuted(data_shape, self.data_layout, self.data_order)
        inputs, outputs = self._channel_counts(weight_shape)
        kernel = permuted(weight_shape, self.kernel_layout, self.filter_order)[2:]
        window = Window.of(self.dimensions, kernel, self.strides, self.dilation, self.padding)
        return Geometry(
            batch,
            self.groups,
            inputs // self.groups,
            outputs // self.groups,
            tuple(sizes),
            self._output_sizes(window, sizes),
            window,
        )

    def weight_type(self, data: Type | None, weight: Type | None) -> Type | None:
        """The weight's type if it is known, otherwise the one that the attributes call for."""
        if weight is not None or not isinstance(data, TensorType):
            return weight
        inputs = self._input_channels(data)
        if self.channels is None or self.kernel_size is None or not is_fixed(inputs):
            return None
        return TensorType(self._weight_shape(inputs, self.channels, self.kernel_size), data.dtype)

    def result_type(self, data: TensorType, weight: TensorType) -> TensorType:
        inputs = self._input_channels(data)
        require_rank(weight, self.dimensions + 2, "the weight")
        shape = fixed_shape(weight, "the weight")
        geometry = self.geometry(data.shape, shape)
        weight_inputs, weight_outputs = self._channel_counts(shape)
        inputs = inputs if is_fixed(inputs) else weight_inputs
        outputs = weight_outputs if self.channels is None else self.channels
        if (inputs, outputs) != (weight_inputs, weight_outputs) or self.kernel_size is not None:
            self._require_weight(weight, inputs, outputs, geometry.window.kernel)
        self._require_whole_groups(inputs, outputs)
        return TensorType(
            permuted(geometry.output_shape, self.data_order, self.result_layout),
            product_dtype(data, weight, self.out_dtype),
        )

    def _input_channels(self, data: TensorType) -> Dim:
        require_permutation(self.data_layout, self.data_order, "data_layout")
        require_permutation(self.kernel_layout, self.filter_order, "kernel_layout")
        require_permutation(self.result_layout, self.data_order, "out_layout")
        require_positive(self.groups, "groups")
        require_rank(data, self.dimensions + 2)
        return data.shape[self.data_layout.index("C")]

    def _require_whole_groups(self, inputs: int, outputs: int) -> None:
        for count, side in ((inputs, "input"), (outputs, "output")):
            require_positive(count, f"the number of {side} channels")
            require(
                count % self.groups == 0,
                f"{count} {side} channels do not divide into {self.groups} groups",
            )

    def _require_weight(self, weight: TensorType, inputs: int, outputs: int, kernel: Ints) -> None:
        wanted = self._weight_shape(inputs, outputs, self.kernel_size or kernel)
        what = f"the weight ({self.kernel_layout}) for {inputs} input and {outputs} output channels"
        require_shape(weight, wanted, what)

    def _weight_shape(self, inputs: int, outputs: int, kernel: Ints) -> Shape:
        self._require_whole_groups(inputs, outputs)
        require_per_axis(kernel, self.dimensions, "kernel_size")
        require_positive(kernel, "kernel_size")
        shape = (*self._filter_channels(inputs, outputs), *kernel)
        return permuted(shape, self.filter_order, self.kernel_layout)

    def _filter_channels(self, inputs: int, outputs: int) -> tuple[int, int]:
        return outputs, inputs // self.groups

    def _channel_counts(self, weight_shape: Shape) -> tuple[int, int]:
        """The input and the output channels that a weight serves."""
        outputs, group_inputs = permuted(weight_shape, self.kernel_layout, "OI")
        return group_inputs * self.groups, outputs

    def _output_sizes(self, window: Window, sizes: Sequence[Dim]) -> Dims:
        return window.output_sizes(sizes)

    def _laid_out(self, sums: Array, geometry: Geometry, dtype: str) -> Array:
        """The result, from sums of shape (batch, group, channel of the group, *spatial)."""
        result = finished(sums.reshape(geometry.output_shape), dtype)
        return transposed(result, self.data_order, self.result_layout)
