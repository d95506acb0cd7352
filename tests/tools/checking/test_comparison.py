"""What must never pass for the interpreter's result, and what must."""

import numpy as np
import pytest

from cgen._tools.checking.comparison import difference

LARGEST = np.finfo("float64").max

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("actual", "expected", "steps"),
    [
        (np.float32([np.nan]), np.float32([1]), 0),
        (np.float32([1]), np.float32([np.nan]), 0),
        (np.float32([np.inf]), np.float32([-np.inf]), 0),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1]), 0),
        (np.float16([-60000]), np.float16([60000]), 0),
        (np.float64([0]), np.float64([LARGEST]), 0),
        (np.int8([-128]), np.int8([127]), 1),
        (np.int64([2**62 + 1]), np.int64([2**62]), 0),
        (np.uint8([2]).view(bool), np.array([True]), 0),
    ],
)
def test_one_element_differs(actual, expected, steps):
    assert difference(actual, expected, steps).count == 1


@pytest.mark.parametrize(
    "array", [np.float32([np.nan, np.inf, 0]), np.zeros((0, 2), "float32"), np.array(True)]
)
def test_an_array_equals_itself(array):
    assert difference(array, array) is None
