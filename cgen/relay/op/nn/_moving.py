"""Builders for the layers that pad, scale up or move elements."""

from __future__ import annotations

from collections.abc import Sequence

from cgen._ir.ops import nn
from cgen._ir.relay.expr import Call, Expr
from cgen.relay.op._arguments import Widths, called
from cgen.relay.op._building import as_expr, call

__all__ = [
    "batch_flatten",
    "batch_to_space_nd",
    "depth_to_space",
    "dilate",
    "fifo_buffer",
    "mirror_pad",
    "pad",
    "space_to_batch_nd",
    "space_to_depth",
    "upsampling",
    "upsampling3d",
]


def pad(
    data: Expr, pad_width: Widths, pad_value: Expr | float = 0, pad_mode: str = "constant"
) -> Call:
    """Surround with a constant, the edge or a reflection. A negative width removes elements."""
    return call(nn.Pad, data, as_expr(pad_value), pad_width=pad_width, pad_mode=pad_mode)


def mirror_pad(data: Expr, pad_width: Widths, mode: str = "SYMMETRIC") -> Call:
    """Surround with a mirror image, which repeats the edge if it is SYMMETRIC."""
    return called(nn.MirrorPad, locals())


def dilate(data: Expr, strides: Sequence[int], dilation_value: float = 0.0) -> Call:
    """Move the elements `strides` apart, with `dilation_value` between them."""
    return called(nn.Dilate, locals())


def fifo_buffer(data: Expr, buffer: Expr, axis: int) -> Call:
    """The buffer without its oldest entries, and with the data at its end."""
    return called(nn.FifoBuffer, locals())


def batch_flatten(data: Expr) -> Call:
    """Merge all axes but the first."""
    return called(nn.BatchFlatten, locals())


def depth_to_space(data: Expr, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Call:
    """Spread channels over blocks. They are ordered (y, x, c) under DCR and (c, y, x) under CRD."""
    return called(nn.DepthToSpace, locals())


def space_to_depth(data: Expr, block_size: int, layout: str = "NCHW") -> Call:
    """Gather each block of pixels into channels, ordered (y, x, c)."""
    return called(nn.SpaceToDepth, {**locals(), "mode": ""})


def space_to_batch_nd(
    data: Expr, block_shape: Sequence[int], paddings: Widths, pad_value: float = 0
) -> Call:
    """Pad, then make a sample of each position within the blocks."""
    return called(nn.SpaceToBatchND, locals())


def batch_to_space_nd(data: Expr, block_shape: Sequence[int], crops: Widths) -> Call:
    """Interleave samples into blocks, then crop."""
    return called(nn.BatchToSpaceND, locals())


def upsampling(
    data: Expr,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Call:
    """Scale height and width."""
    return called(nn.Upsampling, locals())


def upsampling3d(
    data: Expr,
    scale_d: float = 1,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Call:
    """Scale depth, height and width."""
    return called(nn.Upsampling3D, locals())
