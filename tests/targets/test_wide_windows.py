"""Code that grows with a window's borders is given up for smaller code before it is written."""

import numpy as np
import pytest

from cgen._backend.planner.binding import kernels_for
from cgen._base.cores.core import find_target
from tests.support import layers
from tests.support.kernels import layer_of
from tests.support.running import check_model

WIDE = {
    "taps": lambda rng: layers.conv2d(rng, (1, 1, 3000, 1), 2, (1, 2001)),
    "dilated": lambda rng: layers.conv2d(rng, (1, 1, 900, 2), 2, (1, 300), dilation=(1, 2)),
    "depthwise": lambda rng: layers.depthwise(rng, (1, 1, 900, 2), (1, 300)),
    "pool": lambda _: layers.max_pool((1, 1, 900, 2), (1, 601), padding=(0, 300, 0, 300)),
}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "rv32imc-zve32x"])
@pytest.mark.parametrize("build", WIDE.values(), ids=WIDE)
def test_a_very_wide_window_gets_little_code(target, build):
    layer = layer_of(build(np.random.default_rng(0)))
    for binding in kernels_for(find_target(target))(layer):
        assert sum(routine.code_bytes for routine in binding.routines) < 4096


def test_a_window_too_wide_for_the_dsp_kernels_stays_in_assembly():
    call = layers.conv2d(np.random.default_rng(1), (1, 1, 80, 1), 4, (1, 70))
    compiled, _ = check_model(layers.module_of(call), "cortex-m4")
    assert "__asm__" in compiled.files["model_kernels.h"]
    assert "smlad" not in compiled.files["model_kernels.h"]
