"""Image operators: `relay.image`."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._ir.ops import image
from cgen._ir.relay.expr import Call, Expr
from cgen.relay.op._arguments import Sizes, called, per_axis

__all__ = [
    "affine_grid",
    "crop_and_resize",
    "dilation2d",
    "grid_sample",
    "resize1d",
    "resize2d",
    "resize3d",
]


def dilation2d(
    data: Expr,
    weight: Expr,
    strides: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    dilations: Sizes = (1, 1),
    data_layout: str = "NCHW",
    kernel_layout: str = "IHW",
    out_dtype: str = "",
) -> Call:
    """The maximum of pixel plus weight over each window of each channel. Padding is 0."""
    return called(image.Dilation2D, per_axis(locals(), 2))


def affine_grid(data: Expr, target_shape: Sequence[int]) -> Call:
    """The grid that matrices of shape (batch, 2, 3) make of evenly spaced points."""
    return called(image.AffineGrid, locals())


def grid_sample(
    data: Expr,
    grid: Expr,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Call:
    """Read an image or a volume at the points of a grid, as PyTorch does."""
    return called(image.GridSample, locals())


def resize1d(
    data: Expr,
    size: Sequence[int],
    roi: Sequence[float] | None = None,
    layout: str = "NCW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
) -> Call:
    """Resize the width, with coordinates as in ONNX's Resize."""
    return called(image.Resize1D, {**locals(), "roi": [0.0] * 2 if roi is None else roi})


def resize2d(
    data: Expr,
    size: Sequence[int],
    roi: Sequence[float] | None = None,
    layout: str = "NCHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
) -> Call:
    """Resize height and width, with coordinates as in ONNX's Resize."""
    return called(image.Resize2D, {**locals(), "roi": [0.0] * 4 if roi is None else roi})


def resize3d(
    data: Expr,
    size: Sequence[int],
    roi: Sequence[float] | None = None,
    layout: str = "NCDHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
) -> Call:
    """Resize depth, height and width, with coordinates as in ONNX's Resize."""
    return called(image.Resize3D, {**locals(), "roi": [0.0] * 6 if roi is None else roi})


def crop_and_resize(
    data: Expr,
    boxes: Expr,
    box_indices: Expr,
    crop_size: Sequence[int],
    layout: str,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    out_dtype: str | None = None,
) -> Call:
    """Resize boxes (y1, x1, y2, x2), where 0 and 1 are the centres of the first and last pixel."""
    return called(image.CropAndResize, locals())
