"""The softmax of 8-bit values on Helium gives the interpreter's bits."""

from itertools import product

import numpy as np

from cgen._ir.ops import integer
from cgen._ir.relay.expr import apply
from cgen.targets.arm_cortex_m.helium import GENERATORS
from tests.support.kernels import check_kernels
from tests.support.layers import operand


def test_every_type_at_many_lengths_and_scales():
    rng, calls = np.random.default_rng(0), []
    types = product(("int8", "uint8"), ("int8", "uint8", "int16"))
    for (dtype, out_dtype), most in product(types, (5, 40, 4096)):
        multiplier, shift = int(rng.integers(1 << 30, 1 << 31)), int(rng.integers(12, 28))
        softmax = integer.IntegerSoftmax(multiplier=multiplier, shift=shift, out_dtype=out_dtype)
        calls.append(apply(softmax, operand((3, int(rng.integers(1, most))), dtype)))
    assert check_kernels("cortex-m55", GENERATORS, calls) == {"helium softmax"}
