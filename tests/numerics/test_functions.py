"""cgen's own exp, tanh and erf keep their relative accuracy over the whole range of float32."""

import math

import numpy as np
import pytest

from tests.support.numerics import assert_computes
from tests.support.onnx_builder import Builder

FUNCTIONS = {
    "Exp": np.exp,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def whole_range():
    rng = np.random.default_rng(0)
    sizes = [0, 1e-45, 0.625, 1, 4, 87.3, 88.72, 88.73, 103.9, 104, 104.1, 3.4e38, np.inf, np.nan]
    sizes = np.concatenate([sizes, np.geomspace(1e-38, 1e38, 600), rng.uniform(0, 110, 600)])
    return np.concatenate([sizes, -sizes, rng.normal(0, 2, 3001)]).astype("float32")


@pytest.mark.parametrize("target", ["generic", "cortex-m4", "cortex-m55"])
def test_functions_are_accurate_everywhere(target):
    b, values = Builder(), whole_range()
    x = b.given(values)
    with np.errstate(over="ignore"):
        expected = [exact(values.astype(float)).astype("float32") for exact in FUNCTIONS.values()]
    outputs = [getattr(b, name)(x) for name in FUNCTIONS]
    assert_computes(b, outputs, expected, target, rtol=2e-6, atol=2e-38)
