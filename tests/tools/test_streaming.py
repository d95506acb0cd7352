"""`--step` and `--io rows` together with the other options and commands."""

import json
import subprocess
import sys

import pytest

import cgen
from cgen._ir.samples import random_samples
from cgen._tools.checking.device import DeviceUnderTest
from cgen._tools.runner import RunOptions
from tests.support.cli import EXAMPLES
from tests.support.running import check_model

DIGITS = EXAMPLES / "digits" / "digits.relay"
BOTH = ("--io", "rows", "--step", "3000")
_GCC = ["gcc", "-std=c99", "-pedantic", "-O1", "-Wall", "-Wextra", "-Werror", "-Wconversion"]


def _output_of(folder, main="", flags=()):
    """Builds all the C in the folder for the host, and runs it."""
    if main:
        (folder / "main.c").write_text(main)
    sources = sorted(folder.rglob("*.c"))
    headers = {f"-I{path.parent}" for path in folder.rglob("*.h")}
    subprocess.run([*_GCC, *flags, *headers, *sources, "-o", folder / "program"], check=True)
    return subprocess.run([folder / "program"], check=True, capture_output=True, text=True).stdout


_MAIN = """
#include <stdio.h>
#include <string.h>
#include "digits.h"
static uint64_t arenas[2][DIGITS_ARENA_SIZE / 8 + 1];
static const digits_context one = {arenas[0], NULL}, other = {arenas[1], NULL};
int main(void) { (void)other; %s return 0; }
"""


@pytest.mark.parametrize("options", [{"io": "rows"}, {"io": "external", "step": 9000}])
def test_the_self_test_passes(options, tmp_path):
    cgen.compile(DIGITS, self_test=True, **options).write(tmp_path)
    assert _output_of(tmp_path, _MAIN % 'printf("%d", digits_self_test(&one));') == "0"


def test_instances_step_in_turn_and_a_finished_run_stays_done(tmp_path):
    cgen.compile(DIGITS, step=3000, io="external").write(tmp_path)
    body = """
        static uint32_t image[DIGITS_INPUT0_BYTES / 4], scores[3];
        const void *const inputs[] = {image};
        void *const outputs[] = {scores};
        int steps = 0;
        memset(image, 90, sizeof image / 2);
        printf("%d ", digits_run_io(&one, inputs, outputs));
        memcpy(digits_input0(&one), image, sizeof image);
        memset(digits_input0(&other), 0, sizeof image);
        digits_begin(&one);
        digits_begin(&other);
        while (digits_step(&one) == DIGITS_BUSY && digits_step(&other) == DIGITS_BUSY) steps++;
        printf("%d %d ", steps > 3, digits_step(&one));
        printf("%d", memcmp(scores, digits_output0(&one), DIGITS_OUTPUT0_BYTES));
    """
    assert _output_of(tmp_path, _MAIN % body) == "0 1 0 0"


def test_wrong_weights_fail_each_step_before_any_row(tmp_path):
    cgen.compile(DIGITS, io="rows", weights_section=".data.weights").write(tmp_path)
    body = """
        digits_begin(&one);
        printf("%d ", digits_step(&one) == DIGITS_NEEDS_ROW);
        *(volatile char *)(uintptr_t)&digits_rom ^= 1;
        digits_begin(&one);
        printf("%d", digits_step(&one) == DIGITS_ERROR_WRONG_CONSTANTS && digits_step(&one) < 0);
    """
    source = (tmp_path / "digits.c").rename(tmp_path / "digits.inc")
    main = f'#include "{source.name}"' + _MAIN % body
    assert _output_of(tmp_path, main, ["-Wa,--no-warn"]) == "1 1"


def test_a_match_without_a_clause_is_a_negative_step(tmp_path):
    model = cgen.relay.fromtext("""
        type Choice { Yes, No }
        def @main(%x: int32) {
          match? (if (%x > 0) { Yes } else { No }) { Yes => %x + 1 }
        }""")
    cgen.compile(model, name="digits", step=2000).write(tmp_path)
    body = """
        *digits_input0(&one) = 0;
        printf("%d ", digits_run(&one));
        printf("%d", digits_step(&one) == DIGITS_ERROR_NO_MATCH && DIGITS_ERROR_NO_MATCH < 0);
    """
    assert _output_of(tmp_path, _MAIN % body) == "1 1"


def test_the_interface_of_microtvm_feeds_the_rows(tmp_path):
    main = """
        #include <stdio.h>
        #include "tvmgen_digits.h"
        int main(void) {
            int8_t image[64], scores[10];
            struct tvmgen_digits_inputs inputs = {image};
            struct tvmgen_digits_outputs outputs = {scores};
            for (int i = 0; i < 64; i++) image[i] = (int8_t)(i * 37 % 101);
            printf("%d", (int)tvmgen_digits_run(&inputs, &outputs));
            for (int i = 0; i < 10; i++) printf(" %d", scores[i]);
            return 0;
        }
    """
    for io in ("rows", "arena"):
        cgen.compile(DIGITS, api="tvmgen", io=io).write(tmp_path / io)
    assert _output_of(tmp_path / "rows", main) == _output_of(tmp_path / "arena", main)


def test_the_example_of_a_package_steps(command, tmp_path):
    folder = tmp_path / "library"
    assert (
        command(
            "package", DIGITS, "--target", "generic", "--format", "cmake", *BOTH, "-o", folder
        ).status
        == 0
    )
    assert "digits: the run returns 0" in _output_of(folder)


def test_the_commands_take_both_options(command, tmp_path):
    core = ("--target", "cortex-m4", *BOTH)
    said = command("compile", DIGITS, *core, "-o", tmp_path / "c").out
    assert "up to 3,000 instructions" in said and "never whole in RAM" in said
    plan = command("print", DIGITS, *core, "--stage", "plan").out
    assert "arrives from the caller in 8 rows" in plan and "instructions a turn" in plan
    assert command("eval", DIGITS, *BOTH).out == command("eval", DIGITS).out != ""
    assert command("eval", DIGITS, "--io", "columns").status == 2
    assert command("report", DIGITS, *core, "-o", tmp_path / "report.html").status == 0
    assert "Step, instructions" in (tmp_path / "report.html").read_text("utf-8")
    (figures,) = json.loads(command("bench", DIGITS, *core, "--json").out)
    assert 1000 < figures["longest_step"] <= 3000 < figures["instructions"] < figures["cycles"]
    assert sum(layer["instructions"] for layer in figures["layers"]) > 0.8 * figures["instructions"]


def test_the_pytest_plugin_gives_the_longest_step():
    checked = DeviceUnderTest("rv32imc", RunOptions()).check(DIGITS, io="rows", step=5000)
    assert 1000 < checked.longest_step <= 5000


def test_the_camera_example_reads_its_digits(tmp_path):
    make = ["make", "-s", f"BUILD={tmp_path}", f"PYTHON={sys.executable}"]
    ran = subprocess.run(
        make, cwd=EXAMPLES / "camera", input="", capture_output=True, text=True, check=True
    )
    assert ran.stdout.split()[-10:] == list("0123456789")


def test_a_hop_arrives_in_rows_and_runs_in_steps():
    samples = random_samples(cgen.compile(DIGITS, hop=2).inputs, 6).inputs
    compiled, _ = check_model(DIGITS, "cortex-m4", samples, hop=2, io="rows", step=2000)
    assert compiled._artifact.input_rows == 2


def test_c_of_the_users_own_cannot_be_bounded(tmp_path):
    model = EXAMPLES / "custom_operator" / "running_peak.relay"
    compile_it = [sys.executable, "-m", "cgen", "compile", model, "--target", "cortex-m4"]
    compile_it += ["--plugin", model.with_suffix(".py"), "--step", "50000", "-o", tmp_path / "c"]
    refusal = subprocess.run(compile_it, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1 and "calls C of your own" in refusal.stderr
