"""Resizing by a factor on each spatial axis."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.loops import te
from cgen._ir.ops.checks import require, require_choice
from cgen._ir.ops.nn.layout import checked_spatial_axes, spatial_axes
from cgen._ir.ops.nn.resampling import Interpolation
from cgen._ir.ops.nn.resizing import METHODS, Resizing
from cgen._ir.ops.shapes import Dims, derived_dim
from cgen._ir.relay.operator import Operator, Pattern, operator
from cgen._ir.relay.types import TensorType


def _scaled_size(factor: float, size: int) -> int:
    return round(float(np.float32(size) * np.float32(factor)))


class UpsamplingOperator(Operator):
    if TYPE_CHECKING:
        layout: str = ""
        method: str = ""

    @property
    def factors(self) -> tuple[float, ...]:
        raise NotImplementedError

    @property
    def coordinates(self) -> str:
        raise NotImplementedError

    @property
    def _prefix(self) -> str:
        return "bi" if len(self.factors) == 2 else "tri"

    def resizing(self, shape: Dims) -> Resizing:
        axes = spatial_axes(self.layout, len(self.factors))
        sizes = tuple(
            derived_dim(partial(_scaled_size, factor), shape[axis])
            for factor, axis in zip(self.factors, axes)
        )
        method = self.method.removeprefix(self._prefix)
        interpolation = Interpolation(cubic=method == "cubic")
        return Resizing(axes, sizes, method, self.coordinates, interpolation=interpolation)

    def infer(self, data: TensorType) -> TensorType:
        checked_spatial_axes(data, self.layout, len(self.factors))
        methods = (*METHODS, f"{self._prefix}linear", f"{self._prefix}cubic")
        require_choice(self.method, methods, "method")
        for factor in self.factors:
            require(0 < factor < 1 << 31, f"a scale must be positive and below 2^31, not {factor}")
        return self.resizing(data.shape).result_type(data)

    def reference(self, data: Array) -> Array:
        return self.resizing(data.shape).reference(data)

    def compute(self, data: te.Tensor) -> te.Tensor:
        return self.resizing(data.concrete_shape).compute(data)


@operator("nn.upsampling", Pattern.INJECTIVE)
class Upsampling(UpsamplingOperator):
    """Scale height and width."""

    scale_h: float
    scale_w: float
    layout: str = "NCHW"
    method: str = "nearest_neighbor"
    align_corners: bool = False

    @property
    def factors(self) -> tuple[float, ...]:
        return self.scale_h, self.scale_w

    @property
    def coordinates(self) -> str:
        return "align_corners" if self.align_corners else "asymmetric"


@operator("nn.upsampling3d", Pattern.INJECTIVE)
class Upsampling3D(UpsamplingOperator):
    """Scale depth, height and width."""

    scale_d: float
    scale_h: float
    scale_w: float
    layout: str = "NCDHW"
    method: str = "nearest_neighbor"
    coordinate_transformation_mode: str = "half_pixel"

    @property
    def factors(self) -> tuple[float, ...]:
        return self.scale_d, self.scale_h, self.scale_w

    @property
    def coordinates(self) -> str:
        return self.coordinate_transformation_mode
