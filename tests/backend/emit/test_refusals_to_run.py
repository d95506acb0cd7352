"""A run returns a named error beside another build's weights, and on too short vectors."""

from dataclasses import replace

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions, run
from tests.tools.package.firmware import ARM, HOST, numbers, small_network, tool

PLACED = '-DMODEL_CONSTANT_ATTRIBUTES=__attribute__((section(".ext_flash")))'
WRONG_CONSTANTS, SELF_TEST_WRONG_CONSTANTS = -1, 1

PROGRAM = """
#include <stdio.h>
#include <string.h>
#include "model.h"
#include "tvmgen_model.h"

static char arena[MODEL_ARENA_SIZE] __attribute__((aligned(MODEL_ALIGNMENT)));
static float in[MODEL_INPUT0_ELEMENTS], out[MODEL_OUTPUT0_ELEMENTS];

int main(void)
{
    const model_context context = {arena, NULL};
    const void *const inputs[] = {in};
    void *const outputs[] = {out};
    struct tvmgen_model_inputs tvm_inputs = {in};
    struct tvmgen_model_outputs tvm_outputs = {out};
    int touched = 0;
    in[0] = 1;
    memset(arena, 1, sizeof arena);
    printf("%d ", model_run(&context));
    printf("%d ", model_run_io(&context, inputs, outputs));
    for (size_t at = 0; at < sizeof arena; ++at) {
        touched |= arena[at] != 1 || out[0] != 0;
    }
    printf("%d ", (int)tvmgen_model_run(&tvm_inputs, &tvm_outputs));
    printf("%d %d\\n", model_self_test(&context), touched);
    return 0;
}
"""
RUNS = [0, 0, 0, 0, 1]
REFUSES = [*[WRONG_CONSTANTS] * 3, SELF_TEST_WRONG_CONSTANTS, 0]


def _two_layers(first, second):
    x = relay.var("x", shape=(1, 40))
    hidden = relay.nn.relu(relay.nn.dense(x, relay.const(first)))
    return relay.Function([x], relay.nn.dense(hidden, relay.const(second)))


def _weights():
    return np.random.default_rng(0).normal(size=(2, 40, 40)).astype("float32")


def _section(folder, model, flags, **options):
    """Builds the firmware, sees it run, and gives its section of weights."""
    options |= {"io": "external", "api": "tvmgen", "self_test": True}
    cgen.compile(model, ARM.target, **options).write(folder)
    link = ("-fdata-sections", "-Wl,--gc-sections,-u,vectors,--section-start=.ext_flash=0x200000")
    assert numbers(ARM.build_and_run(folder, PROGRAM, *flags, *link)) == RUNS
    tool(folder, "arm-none-eabi-objcopy", "-Obinary", "-j.ext_flash", "a.out", "weights.bin")
    return (folder / "weights.bin").read_bytes()


@pytest.mark.parametrize(
    ("flags", "options"),
    [(["-O3", "-flto"], {"weights_section": ".ext_flash"}), (["-Os", PLACED], {})],
)
def test_code_refuses_weights_that_are_not_its_own(tmp_path, flags, options):
    first, second = _weights()
    nudged = first.copy()
    nudged[20, 20] += 1
    own, retrained, reordered = (
        _section(tmp_path / str(at), _two_layers(*pair), flags, **options)
        for at, pair in enumerate([(first, second), (nudged, second), (second, first)])
    )

    def beside(weights):
        (tmp_path / "0/other.bin").write_bytes(weights.ljust(len(own), b"\xff")[: len(own)])
        update = "--update-section=.ext_flash=other.bin"
        tool(tmp_path / "0", "arm-none-eabi-objcopy", update, "a.out", "mixed.out")
        return numbers(ARM.run(tmp_path / "0/mixed.out"))

    assert beside(own) == RUNS
    faults = {
        "retrained": retrained,
        "reordered": reordered,
        "shifted": bytes(8) + own,
        "erased": b"",
        "cut short": own[:-4],
        "half programmed": own[:8192] + retrained[8192:],
        "a sector missed": own[:4096] + b"\xff" * 4096 + own[8192:],
    }
    assert {name: beside(each) for name, each in faults.items()} == dict.fromkeys(faults, REFUSES)


def test_constants_that_are_not_placed_have_no_stamp(tmp_path):
    cgen.compile(small_network()).write(tmp_path)
    assert "_stamp" not in tool(tmp_path, "gcc", "-E", "model.c")
    assert "_stamp" in tool(tmp_path, "gcc", "-E", PLACED, "model.c")


def _edited(compiled, file, old, new):
    assert old in compiled.files[file]
    files = {**compiled.files, file: compiled.files[file].replace(old, new)}
    return cgen.Compiled(replace(compiled._artifact, files=files), compiled._module)


def _run(compiled, **options):
    return run(compiled._artifact, random_samples(compiled.inputs).inputs, RunOptions(**options))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_runner_and_the_example_explain_wrong_weights(tmp_path, compiler):
    sound = cgen.compile(small_network(), weights_section=".ext_flash")
    _run(sound, compiler=compiler)
    stale = _edited(sound, "model_constants.h", ".last_stamp = {", ".last_stamp = {1 ^ ")
    with pytest.raises(cgen.Error, match="MODEL_ERROR_WRONG_CONSTANTS: the weights in memory"):
        _run(stale, compiler=compiler, optimization="-O3")
    stale.write(tmp_path)
    example = cgen.package(stale, "cmake").files["example/main.c"]
    printed = HOST.build_and_run(tmp_path, example.replace("return failures", "return 0"))
    assert "the weights in memory are not those of this code" in printed


@pytest.mark.parametrize("compiler", [None, "clang"])
def test_vector_code_refuses_short_registers(compiler):
    """QEMU has no VLEN below 128. Half a register of 128 bits answers like one of 64."""
    compiled = cgen.compile(small_network(), "rv32imc-zve32x")
    halved = _edited(compiled, "model.c", "16, e8, m1,", "16, e8, mf2,")
    _run(halved, compiler=compiler, vlen=256)
    with pytest.raises(cgen.Error, match=r"MODEL_ERROR_SHORT_VECTORS: .* shorter than 128 bits"):
        _run(halved, compiler=compiler, vlen=128)
