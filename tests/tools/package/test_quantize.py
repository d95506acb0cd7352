"""The helpers that quantize and dequantize."""

import re

import numpy as np
import pytest

import cgen
from cgen import relay
from tests.support.cli import DIGITS
from tests.tools.package.firmware import HOST, STRICT, float_network, numbers, tool

PROGRAM = """
#include <math.h>
#include <stdio.h>
#include "model_quantize.h"

static const float values[] = {%s, INFINITY, -INFINITY, NAN};

int main(void)
{
    for (unsigned i = 0; i < sizeof values / sizeof *values; ++i) {
        printf("%%lld ", (long long)model_quantize_input0(values[i]));
    }
    printf("%%d ", model_dequantize_input0(100) == %sf);
    return 0;
}
"""


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point"),
    [("int8", 0.25, -3), ("uint8", 0.0173, 128), ("int16", 0.5, 0), ("int32", 0.125, 7)],
)
def test_halves_round_away_from_zero_and_the_ends_saturate(tmp_path, dtype, scale, zero_point):
    x = relay.var("x", shape=(1,), dtype=dtype)
    function = relay.Function([x], x + x).with_attr("input_scales", [scale])
    cgen.compile(function.with_attr("input_zero_points", [zero_point])).write(tmp_path)
    scale, limits = np.float32(scale), np.iinfo(dtype)
    halves = np.float32([*np.arange(-140, 140, 0.5), -32768.5, 32767.5, 1e9, 3e9, -3e9]) * scale
    values = np.concatenate([halves, np.nextafter(halves, np.float32(0))])
    steps = (values / scale).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps)) + zero_point
    listed = ", ".join(f"{float(value).hex()}f" for value in values)
    real = float(np.float32(float(scale) * (100 - zero_point))).hex()
    printed = HOST.build_and_run(tmp_path, PROGRAM % (listed, real))
    ends = [limits.max, limits.min, limits.min]
    assert numbers(printed) == [*np.clip(rounded, limits.min, limits.max), *ends, 1]


def test_unused_helpers_and_the_self_test_bring_no_floating_point(tmp_path):
    compiled = cgen.compile(DIGITS, "cortex-m0", self_test=True, api="tvmgen")
    compiled.write(tmp_path)
    for name, text in compiled.files.items():
        assert bool(re.search(r"\b(float|double)\b", text)) == (name == "digits_quantize.h")
    (tmp_path / "user.c").write_text('#include "digits.c"\n#include "digits_quantize.h"\n')
    tool(tmp_path, "arm-none-eabi-gcc", *STRICT, "-O0", "-mcpu=cortex-m0", "-c", "user.c")
    assert not re.search(r"__aeabi_([fd]|u?[il]2[fd])", tool(tmp_path, "nm", "user.o"))


def test_a_model_without_scales_has_no_helpers():
    assert "model_quantize.h" not in cgen.compile(float_network()).files
