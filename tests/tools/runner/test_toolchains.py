"""Other releases of QEMU, the C library and Debian, imitated by stand-ins."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from cgen._base.cores.core import find_target
from cgen._base.errors import Error
from cgen._tools.runner import RunOptions, plugins, profile, run
from tests.support.boards import build_firmware
from tests.support.cli import DIGITS, EXAMPLES
from tests.tools.runner.models import assembled, assert_counted, samples, toy


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a script on PATH that runs some lines of shell, and then the real program."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(program, lines):
        real = shutil.which(program)
        (folder / program).write_text(f'#!/bin/sh\n{lines}\nexec {real} "$@"\n')
        (folder / program).chmod(0o755)

    return install


def refusing(pattern, message):
    return f'case "$*" in {pattern}) echo "{message}" >&2; exit 1;; esac'


@pytest.mark.parametrize("target", ["rv32imc", "rv32imafc", "rv32imc-zve32x"])
def test_risc_v_asks_for_no_core_that_newer_qemus_refuse(target, stand_in):
    stand_in("qemu-system-riscv32", refusing("*,[fd]=false*|*Zve32f*", "no such core"))
    assert_counted(run(toy(target), samples(1)), samples(1))


@pytest.mark.parametrize(
    ("target", "extension", "lines"),
    [
        ("rv32imc", "f", "fadd.s ft0, ft0, ft0"),
        ("rv32imc", "zbb", "max a1, a1, a2"),
        ("rv32imafc", "d", "fadd.d ft0, ft0, ft0"),
        ("rv32imc-zve32x", "f", "fadd.s ft0, ft0, ft0"),
        ("rv32imc-zve32x", "zbb", "max a1, a1, a2"),
        ("rv32imc-zve32x", "v", "vsetivli x0, 2, e32, m1, ta, ma; vfadd.vv v1, v1, v1"),
        ("rv32imc-zve32x", "v", "vsetivli x0, 2, e64, m1, ta, ma; vadd.vv v1, v1, v1"),
    ],
)
def test_an_instruction_that_the_target_lacks_faults(target, extension, lines):
    model = assembled(target, f".option arch, +{extension}", lines, "li a0, 0", "ret")
    with pytest.raises(Error, match="undefined instruction at toy_run"):
        run(model, samples(1))


def test_doctor_blames_the_tool_that_does_not_link_or_boot(command, stand_in, monkeypatch):
    targets = [find_target(name) for name in ("cortex-m0", "cortex-m3", "rv32imc")]
    monkeypatch.setattr("cgen._tools.cli.doctor.all_targets", lambda: targets)
    stand_in("arm-none-eabi-gcc", refusing("*cortex-m0*-lm*", "undefined reference to _sbrk"))
    stand_in("qemu-system-arm", refusing("*-plugin*", "-plugin: invalid option"))
    stand_in("qemu-system-riscv32", refusing("*-kernel*", "Zfa extension requires F extension"))
    status, out, _ = command("doctor")
    assert status == 1
    in_order = (
        *("failed   cortex-m0", "_sbrk", "apt install gcc-arm-none-eabi", "picolibc-arm-none-eabi"),
        *("ok       cortex-m3", "gives only totals", "invalid option"),
        *("failed   rv32imc", "Zfa extension", "apt install qemu-system-riscv32"),
    )
    for words in in_order:
        assert words in out
        out = out.partition(words)[2]


@pytest.mark.parametrize(
    ("program", "pattern", "message"),
    [
        ("gcc", "*", "no compiler here"),
        ("qemu-system-arm", "*-plugin*", "-plugin: invalid option"),
        ("qemu-system-arm", "*count_blocks*", "supports only a minimum version of 8"),
    ],
)
def test_totals_need_no_plugin(program, pattern, message, stand_in):
    stand_in(program, refusing(pattern, message))
    result = profile(assembled("cortex-m4", "movs r0, #0", "bx lr"), samples(1)[0])
    assert (result.instructions, result.cycles, result.layers) == (2, None, ())
    assert message in result.missing


def test_the_commands_say_why_layers_are_missing(command, stand_in):
    stand_in("qemu-system-arm", refusing("*-plugin*", "-plugin: invalid option"))
    model = (DIGITS, "--target", "cortex-m3")
    (figures,) = json.loads(command("bench", *model, "--json").out)
    assert figures["instructions"] > figures["macs"] > 0 and figures["layers"] == []
    status, out, _ = command("bench", *model)
    assert status == 0 and "invalid option" in out and f"{figures['instructions']:,}" in out
    status, _, err = command("report", *model, "--measure", "-o", "page.html")
    assert status == 1 and "invalid option" in err and "Without --measure" in err


@pytest.mark.parametrize(("offered", "chosen"), [(1, 1), (4, 4), (7, 7), (12, 7)])
def test_qemu_is_asked_for_its_plugin_version(offered, chosen, stand_in, tmp_path):
    stand_in("qemu-system-arm", refusing("*", f"this QEMU supports only up to version {offered}"))
    assert plugins._interface_version(find_target("cortex-m4").machine, tmp_path) == chosen


# Plays the part of QEMU 11.1, whose callback takes the block first.
VERSION_7 = """
#include "plugin.h"
static translation *seen;
static void on_translation(translation *block) { seen = block; }
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id id, void (*f)(translation *, void *), void *p)
{
    f((translation *)&seen, p);
}
int main(void) { watch_translations(1); return seen != (translation *)&seen; }
"""


def test_plugins_take_the_callback_of_version_7(tmp_path):
    (tmp_path / "host.c").write_text(VERSION_7)
    build = ["gcc", "-Werror", "-DPLUGIN_VERSION=7", "-I", Path(plugins.__file__).parent, "host.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


# As in newlib 4.5, where `errno` brings along members with functions that nothing calls.
UNUSED_STDIO = """
int _write(void);
__attribute__((section(".text.unused_stdio"))) int unused_stdio(void) { return _write(); }
"""


def test_unused_parts_of_the_c_library_need_no_system_calls(tmp_path):
    model = toy("cortex-m4")
    options = RunOptions(extra_sources={"stdio.c": UNUSED_STDIO})
    assert_counted(run(model, samples(1), options), samples(1))
    ported = replace(model, files={**model.files, "stdio.c": UNUSED_STDIO})
    assert build_firmware(ported, tmp_path / "port").exists()


def test_only_missing_packages_are_installed(stand_in, tmp_path):
    known = ["installed picolibc", "installed qemu-misc qemu-avr, qemu-riscv32 (= 7)", "removed cc"]
    stand_in("dpkg-query", "".join(f"echo '{line}'\n" for line in known) + "exit")
    stand_in("apt-get", f'printf "%s\\n" "$@" >{tmp_path}/asked; exit')
    stand_in("sudo", 'exec "$@"')
    script = "source ci/packages; install_packages qemu-riscv32 'newlib | picolibc' cc 'a | qemu'"
    subprocess.run(["bash", "-euc", script], cwd=EXAMPLES.parent, check=True)
    assert (tmp_path / "asked").read_text().endswith("--no-install-recommends\ncc\na | qemu\n")
