"""QEMU plugins that watch the model run. Each is built for the host when first needed."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cgen._base.cores.core import Machine
from cgen._base.errors import Error
from cgen._tools.runner import elf, tools
from cgen._tools.runner.processes import run_tool

_HERE = Path(__file__).parent
_RETURN_LABEL = "cgen_machine_return"
_END_OF_RUN = "cgen_emulator_end_of_run"
_NEWEST_INTERFACE = 7
PLUGIN_REMEDY = "Use a QEMU from 7.2 to 11.1 that was built with plugins, as Debian's is."


@dataclass(frozen=True)
class Plugin:
    # For a QEMU that starts in the program's folder.
    emulator_arguments: tuple[str, ...]
    report: Path


def prepare_plugin(
    name: str,
    machine: Machine,
    program: Path,
    entry: str,
    numbers: Mapping[str, int] | None = None,
    **more: str,
) -> Plugin:
    """Make a plugin ready to watch calls of `entry`. Each further argument names a symbol."""
    folder = program.parent
    library = _build(name, folder, f"-DPLUGIN_VERSION={_interface_version(machine, folder)}")
    symbols = {symbol.name: symbol for symbol in elf.symbols_of(program)}
    settings = [f"{key}={value}" for key, value in (numbers or {}).items()]
    window = {"start": entry, "stop": _RETURN_LABEL, "end_of_run": _END_OF_RUN}
    for key, wanted in {**window, **more}.items():
        settings += [f"{key}={symbols[wanted].address}", f"{key}_size={symbols[wanted].size}"]
    report = folder / f"{name}.txt"
    return Plugin(("-plugin", ",".join([library, f"report={report.name}", *settings])), report)


def _build(name: str, folder: Path, *flags: str) -> str:
    if sys.platform == "win32":
        raise Error("cannot build QEMU plugins on Windows", remedy="Run this command in WSL.")
    source, library = _HERE / f"{name}.c", f"./{name}.so"
    command = [tools.locate(tools.HOST_COMPILER), "-O2", "-shared", "-fPIC", str(source)]
    command += [*flags, "-o", library]
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]
    remedy = tools.how_to_install(tools.HOST_COMPILER)
    build = partial(run_tool, command, folder, "QEMU's plugin does not compile", remedy)
    tools.build_once(folder / library, command, [source, *sorted(_HERE.glob("*.h"))], build)
    return library


def _interface_version(machine: Machine, folder: Path) -> int:
    """The newest version that both sides know. QEMU tells its own only when it refuses a plugin."""
    command = [tools.locate(machine.emulator), "-M", "none", "-display", "none"]
    command += ["-plugin", _build("too_new", folder)]
    try:
        run_tool(command, folder, "QEMU takes no plugins", PLUGIN_REMEDY)
    except Error as refusal:
        if offered := re.search(r"up to version (\d+)", refusal.cause):
            return min(int(offered[1]), _NEWEST_INTERFACE)
        raise
    raise Error("QEMU ignores plugins", remedy=PLUGIN_REMEDY)
