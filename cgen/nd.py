"""Arrays. All are in the host's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgen._base.errors import Error
from cgen._ir.relay.ndarray import Device, NDArray

__all__ = ["Device", "NDArray", "array", "cpu", "device", "empty"]


def cpu(dev_id: int = 0) -> Device:
    return Device(dev_id)


def device(dev_type: object, dev_id: int = 0) -> Device:
    """The host, by any name that TVM has for it."""
    if str(dev_type).partition(" ")[0] not in ("1", "c", "cpu", "generic", "llvm"):
        raise Error(f"there is no device {dev_type}", remedy="Python runs models on the cpu only.")
    return Device(dev_id)


def array(arr: Any, device: Device | None = None) -> NDArray:
    """A copy of `arr`."""
    return NDArray(np.asarray(arr).copy())


def empty(shape: Sequence[int], dtype: str = "float32", device: Device | None = None) -> NDArray:
    return NDArray(np.zeros([int(size) for size in shape], dtype))
