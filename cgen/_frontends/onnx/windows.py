"""The sliding window of a convolution or pool, with every kind of padding made explicit."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from cgen._base.dtypes import Shape
from cgen._base.numbers import ceil_div
from cgen._frontends.graph import GraphBuilder, shape_of
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._frontends.onnx.tensors import DAMAGED
from cgen._ir.ops.checks import require, require_rank
from cgen._ir.relay.expr import Expr

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_LARGEST = 1 << 24


@dataclass(frozen=True)
class OnnxWindow:
    """Each field has a number for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilation: Shape
    before: Shape
    after: Shape

    @property
    def spans(self) -> Shape:
        return tuple((taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilation))

    @property
    def padding(self) -> Shape:
        return (*self.before, *self.after)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"strides": self.strides, "dilation": self.dilation, "padding": self.padding}

    def padded_by(self, totals: list[int], extra_after: bool) -> OnnxWindow:
        """With the padding of each axis shared between its two ends."""
        small = tuple(total // 2 for total in totals)
        large = tuple(total - half for total, half in zip(totals, small))
        before, after = (small, large) if extra_after else (large, small)
        return dataclasses.replace(self, before=before, after=after)


def per_axis(layer: OnnxLayer, name: str, count: int, least: int) -> Shape:
    """An attribute with `count` numbers. Their default is the least that they can be."""
    numbers: Shape = layer.attribute(name) or (least,) * count
    require(len(numbers) == count, f"{name} needs {count} numbers, not {len(numbers)}", DAMAGED)
    require(least <= min(numbers) and max(numbers) < _LARGEST, f"{name} is out of range", DAMAGED)
    return numbers


def declared_window(layer: OnnxLayer, kernel: Shape | None = None) -> tuple[OnnxWindow, str]:
    """The window as the attributes give it, and `auto_pad`."""
    require_rank(layer.input(0).tensor_type, (3, 4, 5))
    count = len(shape_of(layer.input(0))) - 2
    if kernel is None:
        kernel = per_axis(layer, "kernel_shape", count, 1)
    fits = len(kernel) == count and layer.attribute("kernel_shape", kernel) == kernel
    require(fits and min(kernel) > 0, "its kernel does not fit its data and weights", DAMAGED)
    auto_pad = layer.choice("auto_pad", _AUTO_PADS, "NOTSET")
    pads = per_axis(layer, "pads", 2 * count, 0)
    require(auto_pad == "NOTSET" or not any(pads), "it has both pads and auto_pad", DAMAGED)
    strides, dilation = (per_axis(layer, name, count, 1) for name in ("strides", "dilations"))
    return OnnxWindow(kernel, strides, dilation, pads[:count], pads[count:]), auto_pad


def window_of(layer: OnnxLayer, kernel: Shape | None = None) -> OnnxWindow:
    window, auto_pad = declared_window(layer, kernel)
    if not auto_pad.startswith("SAME"):
        return window
    totals = [
        max((ceil_div(size, stride) - 1) * stride + span - size, 0)
        for size, stride, span in zip(shape_of(layer.input(0))[2:], window.strides, window.spans)
    ]
    return window.padded_by(totals, auto_pad == "SAME_UPPER")


def channels_last(graph: GraphBuilder, data: Expr) -> Expr:
    return graph.transpose(data, (0, *range(2, len(shape_of(data))), 1))


def channels_first(graph: GraphBuilder, data: Expr) -> Expr:
    last = len(shape_of(data)) - 1
    return graph.transpose(data, (0, last, *range(1, last)))
