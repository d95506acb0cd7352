import pytest

from cgen._base.cores.core import find_target
from cgen._base.errors import Error, UsageError
from cgen._tools.runner import run
from cgen._tools.runner.doctor import examine_tools
from tests.tools.runner.models import TARGETS, samples, toy


def test_every_target_has_its_tools():
    findings = examine_tools()
    assert [finding.problem for finding in findings] == [""] * 5
    assert {name for finding in findings for name in finding.targets} == set(TARGETS)
    assert all(finding.version for finding in findings)


def test_missing_and_incomplete_tools_are_told_apart(tmp_path, monkeypatch):
    scripts = {
        "arm-none-eabi-gcc": '[ "$1" = --version ]',
        "qemu-system-arm": "echo mps2-an385 mps2-an386 mps2-an500 mps2-an505",
        "gcc": "exit 1",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert {finding.tool.program: finding.problem for finding in examine_tools()} == {
        "arm-none-eabi-gcc": "has no C library",
        "qemu-system-arm": "is too old for cortex-m55",
        "riscv64-unknown-elf-gcc": "is not installed, or not on PATH",
        "qemu-system-riscv32": "is not installed, or not on PATH",
        "gcc": "does not start",
    }


def test_running_without_a_toolchain_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Error, match=r"(?s)arm-none-eabi-gcc is not installed.*gcc-arm"):
        run(toy("cortex-m4"), samples(1))


def test_an_unknown_target_gets_the_nearest_name_and_the_list():
    with pytest.raises(UsageError, match=r"Did you mean cortex-m4\?.*rv32imc-zve32x, generic"):
        find_target("cortexm4")
