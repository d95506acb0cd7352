"""`cgen doctor`."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import indent
from typing import TYPE_CHECKING

import typer

from cgen._base.cores.core import Core, all_targets

if TYPE_CHECKING:
    from cgen._tools.runner.doctor import Finding

_MARGIN = " " * 9


def doctor() -> None:
    """Check the tools that running needs, try them on each target, and say how to mend them."""
    from cgen._tools.runner.doctor import examine_tools

    findings = examine_tools()
    for finding in findings:
        _print_tool(finding)
    unequipped = {name for finding in findings if finding.problem for name in finding.targets}
    all_run = _try_targets(target for target in all_targets() if target.name not in unequipped)
    if unequipped or not all_run:
        print("`cgen compile`, `eval` and `print` need none of these.")
        raise typer.Exit(1)


def _print_tool(finding: Finding) -> None:
    tool = finding.tool
    if not finding.problem:
        print(f"ok       {tool.program}: {finding.version}")
        return
    print(f"missing  {tool.program} {finding.problem}")
    print(f"{_MARGIN}It is needed to run {', '.join(finding.targets)}.")
    print(f"{_MARGIN}Debian, Ubuntu: {tool.debian}")
    print(f"{_MARGIN}macOS:          {tool.macos}")
    print(f"{_MARGIN}Windows:        {tool.windows}")


def _try_targets(targets: Iterable[Core]) -> bool:
    """Print how each one fares, and return whether all run. Each emulator tries a plugin once."""
    from cgen._tools.checking.trials import try_target

    all_run, profiled = True, {""}
    for target in targets:
        emulator = target.machine.emulator.program if target.machine else ""
        trial = try_target(target, profiled=emulator not in profiled)
        if trial.failure:
            print(f"failed   {target.name}:\n{indent(trial.failure, _MARGIN)}")
            all_run = False
            continue
        profiled.add(emulator)
        print(f"ok       {target.name}: a model builds and runs")
        if trial.missing:
            print(f"limited  {emulator}: `bench` gives only totals")
            print(indent(trial.missing, _MARGIN))
    return all_run
