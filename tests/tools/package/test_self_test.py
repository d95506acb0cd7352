"""`NAME_self_test` passes on sound code, and fails on a planted fault."""

import re

import numpy as np
import pytest

import cgen
from cgen import relay
from tests.tools.package.firmware import (
    ARM,
    HOST,
    RISCV,
    float_network,
    numbers,
    running_total,
    small_network,
    tool,
)

WRONG_CONSTANTS, WRONG_RESULT = 1, 2

# A layer hook plants the faults, one at a time.
PROGRAM = """
#include <stdio.h>
#include "model.h"

static char arena[MODEL_ARENA_SIZE] __attribute__((aligned(MODEL_ALIGNMENT)));
static char state[MODEL_STATE_SIZE + 1] __attribute__((aligned(MODEL_ALIGNMENT)));
static const model_context context = {arena, MODEL_STATE_SIZE ? state : NULL};
static int fault;

void after_layer(int index)
{
    void *output = (void *)model_output0(&context);
    (void)output;
    if (index == %d) {
        switch (fault) {
        %s
        }
    }
}

int main(void)
{
    for (fault = 0; fault <= %d; ++fault) {
        printf("%%d\\n", model_self_test(&context));
    }
    return 0;
}
"""


def _results(compiled, board, folder, *faults):
    """What the self-test returns without a fault, and then with each."""
    compiled.write(folder)
    cases = "".join(f"case {at}: {fault}; break;\n" for at, fault in enumerate(faults, 1))
    main = PROGRAM % (len(compiled._artifact.layers) - 1, cases, len(faults))
    hook = "-DMODEL_LAYER_END(i)=do { void after_layer(int); after_layer(i); } while (0)"
    return numbers(board.build_and_run(folder, main, hook))


@pytest.mark.parametrize("board", [ARM, RISCV], ids=lambda board: board.target)
def test_one_wrong_bit_in_an_integer_result_fails(tmp_path, board):
    compiled = cgen.compile(small_network(), board.target, self_test=True)
    assert _results(compiled, board, tmp_path, "((int8_t *)output)[4] ^= 1") == [0, WRONG_RESULT]


def test_one_wrong_bit_in_the_weights_fails(tmp_path):
    compiled = cgen.compile(small_network(), "cortex-m4", self_test=True)
    files = compiled._artifact.files
    files["model_constants.h"] = re.sub(
        r"(?<=    )0x[0-9a-f]+",
        lambda word: hex(int(word[0], 16) ^ 4),
        files["model_constants.h"],
        count=1,
    )
    assert _results(compiled, ARM, tmp_path) == [WRONG_CONSTANTS]


@pytest.mark.parametrize(
    ("dtype", "harmless", "harmful"),
    [
        ("float16", "((uint16_t *)output)[3] += 2", "((uint16_t *)output)[3] += 200"),
        ("float32", "((float *)output)[3] *= 1.0009f", "((float *)output)[3] *= 1.01f"),
        ("float64", "((double *)output)[3] *= 1 - 9e-10", "((double *)output)[3] *= 1 - 1e-8"),
    ],
)
def test_floats_have_their_tolerance(tmp_path, dtype, harmless, harmful):
    compiled = cgen.compile(float_network(dtype), self_test=True)
    assert _results(compiled, HOST, tmp_path, harmless, harmful) == [0, 0, WRONG_RESULT]


def test_nan_and_infinity_must_stay_what_they_are(tmp_path):
    x = relay.var("x", shape=(3,))
    product = relay.exp(x) * relay.const(np.array([np.nan, np.inf, 0], "float32"))
    compiled = cgen.compile(relay.Function([x], product), self_test=True)
    faults = [f"((float *)output)[{at}] {how}" for how in ("*= -1", "= 1") for at in range(3)]
    failed = [bool(result) for result in _results(compiled, HOST, tmp_path, *faults)]
    assert failed == [False, False, True, False, True, True, True]


def test_a_quantized_sum_of_floats_may_be_one_step_off(tmp_path):
    x = relay.var("x", shape=(3, 4))
    total = relay.qnn.op.quantize(relay.sum(x, axis=1), relay.const(0.1), relay.const(0))
    function = relay.Function([x], total).with_attr("output_scales", [0.1])
    faults = [f"((int8_t *)output)[1] += {step}" for step in (-1, 1, -2, 2)]
    results = _results(cgen.compile(function, self_test=True), HOST, tmp_path, *faults)
    assert results == [0, 0, 0, WRONG_RESULT, WRONG_RESULT]


def test_state_is_carried_along_and_checked(tmp_path):
    compiled = cgen.compile(running_total(), self_test=True)
    only_once = "{ static int runs; if (!runs++) state[0] = *(char *)output = 0; }"
    results = _results(compiled, HOST, tmp_path, only_once, "(void)0")
    assert results == [0, WRONG_RESULT, 0]


def test_a_model_may_have_no_input_and_an_empty_output(tmp_path):
    results = relay.Tuple([relay.const([1, 2]), relay.zeros((0,), "float32")])
    compiled = cgen.compile(relay.Function([], results), self_test=True, api="tvmgen")
    example = cgen.package(compiled, "cmake").files["example/main.c"]
    compiled.write(tmp_path)
    assert "the self-test returns 0" in HOST.build_and_run(tmp_path, example)


def test_it_stays_small_for_large_tensors(tmp_path):
    compiled = cgen.compile(float_network(size=30000), "cortex-m4", self_test=True)
    assert _results(compiled, ARM, tmp_path) == [0]
    tool(tmp_path, ARM.compiler, *ARM.flags, "-c", "model.c")
    assert int(tool(tmp_path, "arm-none-eabi-size", "model.o").split()[6]) < 2500
