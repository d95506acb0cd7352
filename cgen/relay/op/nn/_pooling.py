"""Builders for pools."""

from __future__ import annotations

from cgen._ir.ops import nn
from cgen._ir.relay.expr import Call, Expr
from cgen.relay.op._arguments import Sizes, called, per_axis, windowed

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "global_avg_pool1d",
    "global_avg_pool2d",
    "global_avg_pool3d",
    "global_max_pool1d",
    "global_max_pool2d",
    "global_max_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def max_pool1d(
    data: Expr,
    pool_size: Sizes = (1,),
    strides: Sizes = (1,),
    dilation: Sizes = (1,),
    padding: Sizes = (0,),
    layout: str = "NCW",
    out_layout: str = "",
    ceil_mode: bool = False,
) -> Call:
    """The maximum of each window along the width."""
    return windowed(nn.MaxPool1D, 1, locals())


def max_pool2d(
    data: Expr,
    pool_size: Sizes = (1, 1),
    strides: Sizes = (1, 1),
    dilation: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    layout: str = "NCHW",
    out_layout: str = "",
    ceil_mode: bool = False,
) -> Call:
    """The maximum of each window along height and width."""
    return windowed(nn.MaxPool2D, 2, locals())


def max_pool3d(
    data: Expr,
    pool_size: Sizes = (1, 1, 1),
    strides: Sizes = (1, 1, 1),
    dilation: Sizes = (1, 1, 1),
    padding: Sizes = (0, 0, 0),
    layout: str = "NCDHW",
    out_layout: str = "",
    ceil_mode: bool = False,
) -> Call:
    """The maximum of each window along depth, height and width."""
    return windowed(nn.MaxPool3D, 3, locals())


def avg_pool1d(
    data: Expr,
    pool_size: Sizes = (1,),
    strides: Sizes = (1,),
    dilation: Sizes = (1,),
    padding: Sizes = (0,),
    layout: str = "NCW",
    out_layout: str = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Call:
    """The average of each window along the width."""
    return windowed(nn.AvgPool1D, 1, locals())


def avg_pool2d(
    data: Expr,
    pool_size: Sizes = (1, 1),
    strides: Sizes = (1, 1),
    dilation: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    layout: str = "NCHW",
    out_layout: str = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Call:
    """The average of each window along height and width."""
    return windowed(nn.AvgPool2D, 2, locals())


def avg_pool3d(
    data: Expr,
    pool_size: Sizes = (1, 1, 1),
    strides: Sizes = (1, 1, 1),
    dilation: Sizes = (1, 1, 1),
    padding: Sizes = (0, 0, 0),
    layout: str = "NCDHW",
    out_layout: str = "",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Call:
    """The average of each window along depth, height and width."""
    return windowed(nn.AvgPool3D, 3, locals())


def adaptive_max_pool1d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCW", out_layout: str = ""
) -> Call:
    """Bring the width to `output_size`, by the maximum of each region."""
    return called(nn.AdaptiveMaxPool1D, per_axis(locals(), 1))


def adaptive_max_pool2d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCHW", out_layout: str = ""
) -> Call:
    """Bring height and width to `output_size`, by the maximum of each region."""
    return called(nn.AdaptiveMaxPool2D, per_axis(locals(), 2))


def adaptive_max_pool3d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCDHW", out_layout: str = ""
) -> Call:
    """Bring depth, height and width to `output_size`, by the maximum of each region."""
    return called(nn.AdaptiveMaxPool3D, per_axis(locals(), 3))


def adaptive_avg_pool1d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCW", out_layout: str = ""
) -> Call:
    """Bring the width to `output_size`, by the average of each region."""
    return called(nn.AdaptiveAvgPool1D, per_axis(locals(), 1))


def adaptive_avg_pool2d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCHW", out_layout: str = ""
) -> Call:
    """Bring height and width to `output_size`, by the average of each region."""
    return called(nn.AdaptiveAvgPool2D, per_axis(locals(), 2))


def adaptive_avg_pool3d(
    data: Expr, output_size: Sizes | None = None, layout: str = "NCDHW", out_layout: str = ""
) -> Call:
    """Bring depth, height and width to `output_size`, by the average of each region."""
    return called(nn.AdaptiveAvgPool3D, per_axis(locals(), 3))


def global_max_pool1d(data: Expr, layout: str = "NCW", out_layout: str = "") -> Call:
    """The maximum over the width."""
    return adaptive_max_pool1d(data, 1, layout, out_layout)


def global_max_pool2d(data: Expr, layout: str = "NCHW", out_layout: str = "") -> Call:
    """The maximum over height and width."""
    return called(nn.GlobalMaxPool2D, locals())


def global_max_pool3d(data: Expr, layout: str = "NCDHW", out_layout: str = "") -> Call:
    """The maximum over depth, height and width."""
    return adaptive_max_pool3d(data, 1, layout, out_layout)


def global_avg_pool1d(data: Expr, layout: str = "NCW", out_layout: str = "") -> Call:
    """The average over the width."""
    return adaptive_avg_pool1d(data, 1, layout, out_layout)


def global_avg_pool2d(data: Expr, layout: str = "NCHW", out_layout: str = "") -> Call:
    """The average over height and width."""
    return called(nn.GlobalAvgPool2D, locals())


def global_avg_pool3d(data: Expr, layout: str = "NCDHW", out_layout: str = "") -> Call:
    """The average over depth, height and width."""
    return adaptive_avg_pool3d(data, 1, layout, out_layout)
