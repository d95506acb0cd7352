"""Layers that store their int32 sums as they are, as one with a float result does."""

import numpy as np
import pytest

from cgen._lowering.passes.integers.sums import plain_sums
from cgen.targets.arm_cortex_m import dsp, helium
from tests.support.kernels import check_kernels
from tests.support.layers import conv2d, dense, depthwise

GENERATORS = {
    "cortex-m4": dsp.GENERATORS,
    "cortex-m7": dsp.GENERATORS,
    "cortex-m55": helium.GENERATORS,
}


@pytest.mark.parametrize("target", GENERATORS)
def test_tuned_kernels_store_plain_sums(target):
    rng, plain = np.random.default_rng(0), {**plain_sums(), "multiplier": 1 << 30, "shift": 1}
    calls = [
        dense(rng, (1, 64), 10, **plain),
        dense(rng, (4, 33), 16, **plain),
        conv2d(rng, (1, 4, 6, 8), 8, (3, 3), **plain),
        conv2d(rng, (1, 3, 7, 1), 5, (3, 3), **plain),
    ]
    if target != "cortex-m55":
        calls += [depthwise(rng, (1, 4, width, 8), **plain) for width in (1, 5)]
    check_kernels(target, GENERATORS[target], calls)
