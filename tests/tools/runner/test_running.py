from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cgen._base.cores.core import find_target
from cgen._base.errors import Error, UsageError
from cgen._tools.runner import RunOptions, run
from cgen._tools.runner.calls import call_function
from tests.tools.runner.models import CORES, TARGETS, assembled, assert_counted, samples, toy

ONE_OF_EACH = ["cortex-m4", "rv32imc", "generic"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_with_megabytes_of_weights_and_arena_runs(target):
    definitions = "const uint8_t toy_weights[5 << 20] = {[(5 << 20) - 1] = 3};"
    body = """
        const volatile uint8_t *weight = &toy_weights[sizeof toy_weights - 1];
        ((uint8_t *)c->arena)[TOY_ARENA_SIZE - 1] = 1;
        for (int i = 0; i < SIZE; ++i) out[i] = (uint8_t)(*weight * in[i] + *state);
    """
    model = toy(target, body, definitions=definitions)
    header = model.files["toy.h"].replace("ARENA_SIZE 32", "ARENA_SIZE (3 << 20)")
    result = run(replace(model, files={**model.files, "toy.h": header}), samples(1))
    assert_counted(result, samples(1))
    assert 0 < result.flash_bytes - (5 << 20) < 1000
    assert result.writable_bytes == 0


def spinning(target, turns):
    """A model of 2 * turns + 5 instructions, with 40 bytes of stack."""
    if target.startswith("rv32"):
        load = [f"lui a0, %hi({turns})", f"addi a0, a0, %lo({turns})"]
        return assembled(
            target, "sw a0, -40(sp)", "nop", *load, "1: addi a0, a0, -1", "bnez a0, 1b", "ret"
        )
    stack = ["sub sp, #36", "push {r0}", "add sp, #40"]
    loop = ["1: subs r0, #1", "bne 1b"]
    return assembled(target, *stack, f"ldr r0, ={turns}", *loop, "bx lr", ".ltorg")


@pytest.mark.parametrize("target", CORES)
def test_instructions_and_stack_are_exact(target):
    result = run(spinning(target, 123_457), samples(7))
    assert result.instructions == (2 * 123_457 + 5,) * 7
    assert result.stack_bytes == 40


@pytest.mark.soak
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "rv32imc"])
def test_the_count_is_exact_past_32_bits(target):
    turns = 2_200_000_001
    result = run(spinning(target, turns), samples(1), RunOptions(time_limit=600))
    assert result.instructions == (2 * turns + 5,)


@pytest.mark.parametrize("target", ONE_OF_EACH)
def test_a_thousand_samples_pass_through_one_boot_with_the_state_carried(target):
    inputs, reports = samples(1000, 490), []
    options = RunOptions(progress=lambda done, total: reports.append((done, total)))
    assert_counted(run(toy(target, size=490), inputs, options), inputs)
    assert reports == [(done, 1000) for done in range(1001)]


@pytest.mark.parametrize("target", ONE_OF_EACH)
def test_external_tensors_larger_than_a_frame(target):
    inputs = samples(2, 50_001)
    assert_counted(run(toy(target, size=50_001, external_io=True), inputs), inputs)


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imafc", "rv32imc-zve32x"])
@pytest.mark.parametrize("optimization", ["-O0", "-O3 -flto"])
def test_interrupts_change_no_bits(target, optimization):
    inputs = samples(2, 20_000)
    options = RunOptions(optimization=optimization, interrupts=True)
    result = run(toy(target, size=20_000), inputs, options)
    assert_counted(result, inputs)
    assert result.interrupts > sum(result.instructions) / 500


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imc-zve32x", "generic"])
def test_clang_compiles_the_model(target):
    model = toy(target, definitions="#ifndef __clang__\n#error\n#endif")
    assert_counted(run(model, samples(2), RunOptions(compiler="clang")), samples(2))


def test_extra_flags_and_sources_reach_the_build():
    definitions = "#ifdef __ARM_FP\n#error\n#endif\nint factor(void);"
    model = toy(
        "cortex-m4",
        "for (int i = 0; i < SIZE; ++i) out[i] = factor() * in[i];",
        definitions=definitions,
    )
    options = RunOptions(
        extra_flags=("-mfloat-abi=soft", "-DFACTOR=3"),
        extra_sources={"factor.c": "int factor(void) { return FACTOR; }"},
    )
    assert_counted(run(model, samples(1), options), samples(1))


@pytest.mark.parametrize("vlen", [128, 512])
def test_the_vector_length_is_the_one_asked_for(vlen):
    body = """
        unsigned length;
        __asm__ volatile("vsetvli %0, zero, e8, m1, ta, ma" : "=r"(length));
        out[0] = (uint8_t)length;
    """
    result = run(toy("rv32imc-zve32x", body), samples(1), RunOptions(vlen=vlen))
    assert result.outputs[0][0][0] == vlen // 8


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m33", "rv32imc-zve32x", "generic"])
def test_a_function_is_called_on_arrays_with_the_maths_library(target):
    source = """
        #include <math.h>
        void f(void *const args[]) {
            const float *x = args[0];
            for (int i = 0; i < 3; ++i) ((double *)args[2])[i] = logf(x[i]);
        }
    """
    arrays = [np.float32([0, 1, 7]), np.zeros(0, "int8"), np.zeros(3), np.array(True)]
    after = call_function(find_target(target), {"f.c": source}, "f", arrays)
    np.testing.assert_allclose(after[2], [-np.inf, 0, np.log(7)], rtol=1e-6)
    assert [(a.dtype, a.shape) for a in after] == [(a.dtype, a.shape) for a in arrays]
    assert not arrays[2].any()


def test_parallel_runs_share_a_new_cache_under_a_path_with_spaces(tmp_path, monkeypatch):
    folder = tmp_path / "a b, c"
    folder.mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    options = RunOptions(watch_alignment=True)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: run(toy("rv32imc"), samples(2), options), range(3)):
            assert_counted(result, samples(2))
    assert [path.name for path in folder.iterdir()] == ["cache"]


def test_a_build_cache_spares_the_compiler_until_a_file_or_a_flag_changes(tmp_path, monkeypatch):
    log, compiler = tmp_path / "log", tmp_path / "logging-gcc"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = RunOptions(compiler=str(compiler), build_cache=tmp_path / "cache")
    model = toy("generic")
    changed = replace(model, files={**model.files, "toy.h": model.files["toy.h"] + "\n"})
    compilations = []
    for each, optimization in [(model, "-O2"), (model, "-O2"), (changed, "-O2"), (model, "-Os")]:
        result = run(each, samples(1), replace(options, optimization=optimization))
        assert_counted(result, samples(1))
        compilations.append(log.read_text().count("-c toy.c"))
    assert compilations == [1, 1, 2, 3]


@pytest.mark.parametrize("target", ["cortex-m33", "rv32imc"])
def test_weights_may_lie_in_a_section_of_their_own(target):
    definitions = '__attribute__((section(".qspi"))) const uint8_t toy_weights[9000] = {3};'
    body = "for (int i = 0; i < SIZE; ++i) out[i] = *(const volatile uint8_t *)toy_weights * in[i];"
    result = run(toy(target, body, definitions=definitions), samples(1))
    assert_counted(result, samples(1))
    assert result.flash_bytes > 9000


def test_a_cache_that_cannot_be_written_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert_counted(run(toy("generic"), samples(1)), samples(1))


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ([], "has 1 inputs, not 0"),
        ([np.zeros(16, "int8")], r"uint8 of shape \(16,\), not int8"),
        ([np.zeros((1, 16), "uint8")], r"not uint8 of shape \(1, 16\)"),
    ],
)
def test_wrong_arrays_are_refused(sample, message):
    with pytest.raises(Error, match=message):
        run(toy("generic"), [sample])


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cortex-m4", RunOptions(sanitize=True)),
        ("generic", RunOptions(interrupts=True)),
        ("rv32imc-zve32x", RunOptions(vlen=100)),
        ("generic", RunOptions(time_limit=0)),
    ],
)
def test_options_that_cannot_be_met_are_refused(target, options):
    with pytest.raises(UsageError):
        run(toy(target), samples(1), options)
