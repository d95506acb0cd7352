import pytest

from cgen._ir.ops import tensor
from cgen._ir.relay.expr import Tuple, apply
from tests.support import layers
from tests.support.running import check_model


def _joined(axis, *shapes, dtype="int8"):
    parts = [layers.operand(shape, dtype, f"x{i}") for i, shape in enumerate(shapes)]
    return apply(tensor.Concatenate(axis=axis), Tuple(parts))


def _sliced(x, begin, end, step=1):
    return apply(tensor.StridedSlice(begin=(begin,), end=(end,), strides=(step,), axes=(-1,)), x)


CASES = {
    "channels joined": (lambda: _joined(2, (3, 5, 8), (3, 5, 4), (3, 5, 12)), True),
    "rows joined in a batch": (lambda: _joined(1, (2, 3, 2), (2, 1, 2), dtype="int16"), True),
    "channels sliced": (lambda: _sliced(layers.operand((6, 16)), 4, 12), True),
    "joined, then sliced": (lambda: _sliced(_joined(1, (4, 8), (4, 8)), 4, 12), True),
    "an unaligned start": (lambda: _sliced(layers.operand((6, 16)), 2, 10), False),
    "every second byte": (lambda: _sliced(layers.operand((6, 16)), 0, 16, 2), False),
    "odd channels": (lambda: _joined(1, (4, 3), (4, 5)), False),
}


@pytest.mark.parametrize(("build", "in_words"), CASES.values(), ids=CASES)
def test_only_whole_aligned_words_are_copied_as_words(build, in_words):
    compiled, _ = check_model(layers.module_of(build()), "cortex-m0")
    assert ("cgen_u32 *out0" in compiled.files["model_kernels.h"]) == in_words
