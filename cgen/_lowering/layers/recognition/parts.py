"""What all matches share: the nodes taken so far, and the parts that forms are made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cgen._ir.ops.nn.window import Window as Slides
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.layers.forms import Form, Image, Requantization, Rescale, Window
from cgen._lowering.passes.building import call_of, dtype_of, shape_of

# A form, its operands and the batch.
Found = tuple[Form, tuple[Expr, ...], int] | None


class Match:
    """The calls that a layer has taken, from its last one back."""

    def __init__(self, root: Expr, is_private: Callable[[Expr], bool]) -> None:
        self.nodes: list[Expr] = []
        self._root = root
        self._is_private = is_private

    def take(self, node: Expr, *kinds: Any) -> Call | None:
        """Make the node part of the layer, if it calls one of these operators and can be."""
        call = call_of(node, *kinds)
        if call is None or not self.is_free(call):
            return None
        self.nodes.append(node)
        return call

    def is_free(self, call: Expr) -> bool:
        """Whether a call of tensors can be part of the layer."""
        if call is not self._root and not self._is_private(call):
            return False
        return not any(0 in shape_of(part) for part in (call, *call.children()))


def image_of(node: Expr) -> Image:
    _, height, width, channels = shape_of(node)
    return Image(height, width, channels, dtype_of(node))


def stacked(node: Expr) -> Image:
    """A tensor of any rank as one image, with all leading axes counted as rows."""
    *leading, width, channels = (1, 1, *shape_of(node))
    return Image(math.prod(leading), width, channels, dtype_of(node))


def window_of(slides: Slides) -> Window:
    down, across = slides
    return Window(
        (down.taps, across.taps),
        (down.stride, across.stride),
        (down.dilation, across.dilation),
        (down.before, across.before),
    )


def rescale_of(op: Any, multiplier: Any, shift: Any) -> Rescale:
    multipliers, shifts = (np.array(each, np.int64, ndmin=1) for each in (multiplier, shift))
    return Rescale(multipliers, shifts, op.rounding)


def requantization_of(op: Any, multiplier: Any, shift: Any) -> Requantization:
    rescale = rescale_of(op, multiplier, shift)
    return Requantization(rescale, op.output_zero_point, op.a_min, op.a_max)
