"""QEMU plugins that watch the model run. Each is built for the host when first needed."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cgen._base.errors import Error
from cgen._runner import elf, tools
from cgen._runner.processes import run_tool
from cgen._target import Machine

_HERE = Path(__file__).parent
_RETURN_LABEL = "cgen_machine_return"


@dataclass(frozen=True)
class Plugin:
    # For a QEMU that starts in the program's folder.
    emulator_arguments: tuple[str, ...]
    report: Path


def prepare_plugin(name: str, machine: Machine, program: Path, entry: str, **more: str) -> Plugin:
    """Make a plugin ready to watch calls of `entry`. Each further argument names a symbol."""
    folder = program.parent
    library = _build(name, machine, folder)
    symbols = {symbol.name: symbol for symbol in elf.symbols_of(program)}
    settings = []
    for key, wanted in {"start": entry, "stop": _RETURN_LABEL, **more}.items():
        settings += [f"{key}={symbols[wanted].address}", f"{key}_size={symbols[wanted].size}"]
    report = folder / f"{name}.txt"
    return Plugin(("-plugin", ",".join([library, f"report={report.name}", *settings])), report)


def _build(name: str, machine: Machine, folder: Path) -> str:
    if sys.platform == "win32":
        raise Error("cannot build QEMU plugins on Windows", remedy="Run this command in WSL.")
    source, library = _HERE / f"{name}.c", f"./{name}.so"
    command = [tools.locate(tools.HOST_COMPILER), "-O2", "-shared", "-fPIC", str(source)]
    command += [f"-DPLUGIN_VERSION={_interface_version(machine, folder)}", "-o", library]
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]
    build = partial(run_tool, command, folder, "QEMU's plugin does not compile")
    tools.build_once(folder / library, command, [source, *sorted(_HERE.glob("*.h"))], build)
    return library


def _interface_version(machine: Machine, folder: Path) -> int:
    """QEMU 9 dropped version 1 of the interface. The functions used here did not change."""
    printed = run_tool([tools.locate(machine.emulator), "--version"], folder, "QEMU does not start")
    release = re.search(r"version (\d+)", printed)
    return 2 if release and int(release[1]) >= 9 else 1
