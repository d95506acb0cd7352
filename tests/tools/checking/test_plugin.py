import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cgen
from cgen._tools.checking.device import DeviceUnderTest
from cgen._tools.runner import RunOptions
from tests.support.boards import booted, build_firmware
from tests.support.cli import DIGIT_SAMPLES, DIGITS

USER_TESTS = """
def test_model(cgen_device):
    cgen_device.check("model.relay", max_ram="2k", max_flash="20k", max_instructions=100_000)

def test_too_tight(cgen_device):
    cgen_device.check("model.relay", max_instructions=10)
"""


def _pytest(folder, tests, *arguments):
    shutil.copy(DIGITS, folder / "model.relay")
    (folder / "test_user.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "-q", "-rA", *arguments]
    environment = {key: value for key, value in os.environ.items() if "PYTEST" not in key}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_users_tests_run_in_parallel_on_each_target(tmp_path):
    targets = ["--cgen-target", "cortex-m4", "--cgen-target", "rv32imc"]
    out = _pytest(tmp_path, USER_TESTS, "-n", "2", *targets).stdout
    assert "PASSED test_user.py::test_model[cortex-m4]" in out
    assert "PASSED test_user.py::test_model[rv32imc]" in out
    assert "2 failed, 2 passed" in out and "is over the budget of 10" in out
    assert any((tmp_path / ".pytest_cache" / "d" / "cgen").iterdir())


def test_a_wrong_target_is_a_usage_error(tmp_path):
    result = _pytest(tmp_path, USER_TESTS, "--cgen-target", "cortex-m5")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR and "Did you mean" in result.stderr


def test_workers_take_turns_on_a_board(tmp_path):
    tests = (
        "import pytest\n"
        "@pytest.mark.parametrize('turn', range(4))\n"
        "def test_board(cgen_device, turn):\n"
        "    assert cgen_device.check('model.relay').instructions is None\n"
    )
    # The command fails if another worker is between flashing and the end of its run.
    flash = "sh -c " + shlex.quote(
        'test -f "$0/cgen_firmware.c" && mkdir busy && sleep .2 && rmdir busy'
    )
    artifact = cgen.compile(DIGITS, "cortex-m4", name="model")._artifact
    with booted(build_firmware(artifact, tmp_path / "board")) as port:
        board = ["--cgen-target", "cortex-m4", "--cgen-port", port, "--cgen-flash", flash]
        assert "4 passed" in _pytest(tmp_path, tests, "-n", "2", "test_user.py", *board).stdout


def test_check_gives_the_outputs_and_the_figures(cgen_device):
    checked = cgen_device.check(DIGITS, DIGIT_SAMPLES, optimize="ram")
    assert [int(scores.argmax()) for (scores,) in checked.outputs] == list(range(10))
    assert checked.ram == checked.compiled.ram + checked.stack
    one = cgen_device.check(checked.compiled, np.load(DIGIT_SAMPLES)["image"][3])
    assert one.outputs[0][0].argmax() == 3 and one.instructions == pytest.approx(
        checked.instructions, rel=0.01
    )


@pytest.mark.parametrize("cgen_device_role", ["sensor"])
def test_a_parameter_of_a_similar_name_leaves_the_targets(cgen_device, cgen_device_role, request):
    assert cgen_device.target in request.node.name and cgen_device_role in request.node.name


def test_a_budget_that_cannot_be_measured_fails():
    with pytest.raises(AssertionError, match="max_instructions cannot be checked here"):
        DeviceUnderTest("generic", RunOptions()).check(DIGITS, max_instructions=10**9)
