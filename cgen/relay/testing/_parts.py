"""What the networks of this package are built from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cgen import relay
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray
from cgen.relay import Expr, Function
from cgen.relay.testing import layers

Workload = tuple[IRModule, dict[str, NDArray]]


def images(batch_size: int, image_shape: Sequence[int], dtype: str) -> Expr:
    return relay.var("data", shape=(batch_size, *image_shape), dtype=dtype)


def network(result: Expr) -> Function:
    """The function of everything that `result` depends on."""
    return Function(relay.analysis.free_vars(result), result)


def conv(
    data: Expr, name: str, channels: int, kernel: Any, layout: str = "NCHW", **attributes: Any
) -> Expr:
    return layers.conv2d(
        data,
        name=name,
        channels=channels,
        kernel_size=kernel,
        data_layout=layout,
        kernel_layout=layers.conv_kernel_layout(layout, "groups" in attributes),
        **attributes,
    )


def bias_relu(data: Expr, name: str, layout: str = "NCHW") -> Expr:
    return relay.nn.relu(relay.nn.bias_add(data, relay.var(f"{name}_bias"), layout.index("C")))


def norm_relu(data: Expr, name: str, layout: str = "NCHW", **attributes: Any) -> Expr:
    normal = layers.batch_norm_infer(data, name=name, axis=layout.index("C"), **attributes)
    return relay.nn.relu(normal)
