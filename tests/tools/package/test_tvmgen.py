"""Programs written only against `tvmgen_*.h`."""

import re

import pytest

import cgen
from cgen import relay
from tests.support.cli import DIGITS
from tests.tools.package.firmware import (
    ARM,
    HOST,
    RISCV,
    known_answer,
    numbers,
    running_total,
    tool,
)

MICRO_TVM_PROGRAM = """
#include <stdio.h>
#include <tvmgen_default.h>
#include <tvmgen_total.h>

static int8_t image[TVMGEN_DEFAULT_IMAGE_SIZE] = %s;
static int8_t scores[TVMGEN_DEFAULT_SCORES_SIZE];

static void add(void)
{
    int32_t x[] = {1, 2}, total[TVMGEN_TOTAL_OUTPUT_SIZE / 4];
    struct tvmgen_total_inputs inputs = {.x = x};
    struct tvmgen_total_outputs outputs = {.output = total};
    const int status = tvmgen_total_run(&inputs, &outputs);
    printf("%%d %%d %%d ", status, (int)total[0], (int)total[1]);
}

int main(void)
{
    struct tvmgen_default_inputs inputs = {.image = image};
    struct tvmgen_default_outputs outputs = {.scores = scores};
    /* The second run sees the same input. */
    tvmgen_default_run(&inputs, &outputs);
    printf("%%d ", (int)tvmgen_default_run(&inputs, &outputs));
    for (int i = 0; i < TVMGEN_DEFAULT_SCORES_SIZE; ++i) {
        printf("%%d ", scores[i]);
    }
    add();
    add();
    tvmgen_total_reset();
    add();
    printf("\\n");
    return 0;
}
"""


def _copying(*names):
    inputs = [relay.var(name, shape=(at + 1,), dtype="int16") for at, name in enumerate(names)]
    return relay.Function(inputs, relay.Tuple([-each for each in inputs]))


@pytest.mark.parametrize("board", [ARM, RISCV, HOST], ids=lambda board: board.target)
def test_firmware_for_micro_tvm_links_and_runs(tmp_path, board):
    pools = {"dtcm": 128, "sram": "4k"} if board is HOST else None
    digits = cgen.compile(DIGITS, board.target, name="default", api="tvmgen", pools=pools)
    digits.write(tmp_path)
    cgen.compile(running_total(), board.target, name="Total", api="tvmgen").write(tmp_path)
    image, scores = known_answer(digits)
    printed = board.build_and_run(tmp_path, MICRO_TVM_PROGRAM % image)
    assert numbers(printed) == [0, *scores, 0, 101, 202, 0, 102, 204, 0, 101, 202]


def test_names_are_those_of_tvm(tmp_path):
    function = _copying("serving_default_Input:0", "é", "0", "int")
    names = ["StatefulPartitionedCall:0", "a/b", "c", "d"]
    compiled = cgen.compile(function.with_attr("output_tensor_names", names), api="tvmgen")
    header = compiled.files["tvmgen_model.h"]
    assert re.findall(r"void \*(\w+);", header) == [
        *("serving_default_Input_0", "__", "_0", "_int"),
        *("StatefulPartitionedCall_0", "a_b", "c", "d"),
    ]
    assert "#define TVMGEN_MODEL_SERVING_DEFAULT_INPUT_0_SIZE 2\n" in header
    assert "#define TVMGEN_MODEL_A_B_SIZE 4\n" in header
    assert f"#define TVMGEN_MODEL_WORKSPACE_SIZE {compiled.arena_size}\n" in header
    compiled.write(tmp_path)
    tool(tmp_path, "g++", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "tvmgen_model.h")


def test_the_only_field_of_a_tuple_is_numbered():
    assert "void *output0;" in cgen.compile(_copying("x"), api="tvmgen").files["tvmgen_model.h"]


@pytest.mark.parametrize("names", [("a:0", "a_0"), ("x", "X"), ("workspace",)])
def test_names_that_clash_are_refused(names):
    with pytest.raises(cgen.Error, match="which is taken"):
        cgen.compile(_copying(*names), api="tvmgen")


def test_only_the_wrapper_has_writable_data(tmp_path):
    cgen.compile(running_total(), api="tvmgen", self_test=True).write(tmp_path)
    tool(tmp_path, "gcc", "-c", "model.c", "tvmgen_model.c")
    assert re.search(" [bBdD] ", tool(tmp_path, "nm", "tvmgen_model.o"))
    assert not re.search(" [bBdD] ", tool(tmp_path, "nm", "model.o"))
