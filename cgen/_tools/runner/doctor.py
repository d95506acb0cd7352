"""Which of the tools for running are present and working, and how to get the others."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cgen._base.cores.core import Core, Tool, all_targets
from cgen._base.errors import Error
from cgen._tools.runner import tools
from cgen._tools.runner.processes import run_tool, workspace

_PROBE = "#include <math.h>\n#include <stdint.h>\n#include <string.h>\n"


@dataclass(frozen=True)
class Finding:
    tool: Tool
    # The names of the targets that need it.
    targets: tuple[str, ...]
    # The first line of its `--version`.
    version: str = ""
    # Why it cannot be used; empty if it can.
    problem: str = ""


def examine_tools() -> list[Finding]:
    """One finding for each compiler and emulator. Generating C needs none of them."""
    users: dict[Tool, list[Core]] = {}
    for target in all_targets():
        users.setdefault(tools.compiler_of(target), []).append(target)
        if target.machine:
            users.setdefault(target.machine.emulator, []).append(target)
    with workspace() as folder:
        return [_examine(tool, targets, folder) for tool, targets in users.items()]


def _examine(tool: Tool, targets: Sequence[Core], folder: Path) -> Finding:
    names = tuple(target.name for target in targets)
    path = shutil.which(tool.program)
    if path is None:
        return Finding(tool, names, problem="is not installed, or not on PATH")
    try:
        version = run_tool([path, "--version"], folder, "does not start").partition("\n")[0]
    except Error:
        return Finding(tool, names, problem="does not start")
    is_compiler = tool == tools.compiler_of(targets[0])
    check = _compiler_problem if is_compiler else _emulator_problem
    return Finding(tool, names, version.strip(), check(path, targets, folder))


def _compiler_problem(path: str, targets: Sequence[Core], folder: Path) -> str:
    (folder / "probe.c").write_text(_PROBE, encoding="ascii")
    failed = []
    for target in targets:
        try:
            run_tool([path, *target.flags, "-fsyntax-only", "probe.c"], folder, "cannot compile")
        except Error:
            failed.append(target.name)
    if len(failed) == len(targets):
        return "has no C library"
    return f"is too old for {', '.join(failed)}" if failed else ""


def _emulator_problem(path: str, targets: Sequence[Core], folder: Path) -> str:
    boards = run_tool([path, "-M", "help"], folder, "cannot list QEMU's boards").split()
    failed = [each.name for each in targets if each.machine and each.machine.board not in boards]
    return f"is too old for {', '.join(failed)}" if failed else ""
