"""Initial values for a network's parameters, chosen by how their names end."""

from __future__ import annotations

import math

import numpy as np

from cgen._base.dtypes import Array
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray
from cgen.relay import transform

__all__ = ["Constant", "Initializer", "Xavier", "create_workload"]

_NEUTRAL = {"bias": 0, "gamma": 1, "beta": 0, "mean": 0, "var": 1}


class Initializer:
    """Fills a parameter in place. A subclass says how, for those named `...weight`."""

    def __call__(self, desc: str, arr: Array) -> None:
        neutral = [value for ending, value in _NEUTRAL.items() if desc.endswith(ending)]
        if neutral:
            arr.fill(neutral[0])
        elif desc.endswith("weight"):
            self._init_weight(desc, arr)
        else:
            self._init_default(desc, arr)

    def _init_weight(self, name: str, arr: Array) -> None:
        raise NotImplementedError

    def _init_default(self, name: str, arr: Array) -> None:
        raise ValueError(f"the name {name} must end in weight, {', '.join(_NEUTRAL)}")


class Xavier(Initializer):
    """Uniform weights whose variance keeps the size of activations from layer to layer."""

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        if rnd_type != "uniform" or factor_type not in ("avg", "in", "out"):
            raise ValueError('rnd_type must be "uniform", and factor_type "avg", "in" or "out"')
        self.factor_type = factor_type
        self.magnitude = magnitude

    def _init_weight(self, name: str, arr: Array) -> None:
        if arr.ndim < 2:
            raise ValueError(f"{name} needs two or more axes to have a fan-in and a fan-out")
        outputs, inputs, *kernel = arr.shape
        fans = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}
        fan = math.prod(kernel) * (1 if "depthwise" in name else fans[self.factor_type])
        bound = math.sqrt(self.magnitude / fan)
        arr[...] = np.random.uniform(-bound, bound, arr.shape)


class Constant(Initializer):
    """Equal weights that add up to one."""

    def _init_weight(self, name: str, arr: Array) -> None:
        arr.fill(1 / arr.size)


def create_workload(
    net: Expr, initializer: Initializer | None = None, seed: int = 0
) -> tuple[IRModule, dict[str, NDArray]]:
    """A typed module, and values for every parameter but `data`.

    It seeds numpy's global generator, which initializers draw from, so the values are TVM's.
    """
    module = transform.InferType()(IRModule.from_expr(net))
    initialize = initializer or Xavier()
    np.random.seed(seed)
    params = {}
    for param in module["main"].params:
        if param.name_hint != "data":
            values = np.zeros(param.tensor_type.concrete_shape, param.tensor_type.dtype)
            initialize(param.name_hint, values)
            params[param.name_hint] = NDArray(values)
    return module, params
