"""Checks the options of a compilation, as they come from Python or from the command line."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from cgen._backend.planner.goal import OPTIMIZE, Goal
from cgen._base.cores.core import Core
from cgen._base.errors import UsageError
from cgen._base.names import KEYWORDS, check_name

Size = int | str
APIS = ("cgen", "tvmgen")

_SIZE = re.compile(r"(\d{1,12})\s*(?:([km])i?)?b?", re.IGNORECASE)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_SECTION = re.compile(r"[\w.$]+", re.ASCII)
_STEP = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)\s*(us|ms|s)?", re.IGNORECASE | re.ASCII)
_MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}
IO = ("arena", "external", "rows")


def parse_size(size: Size, what: str) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    if not match or not int(match[1]):
        raise UsageError(
            f"{size!r} is not a size for {what}",
            remedy="Give a positive number of bytes, such as 20000 or 24k (k is 1024).",
        )
    return int(match[1]) * _UNITS[(match[2] or "").lower()]


def make_goal(
    optimize: str, ram: Size | None, flash: Size | None, pools: Mapping[str, Size], io: str
) -> Goal:
    require_choice(optimize, OPTIMIZE, "--optimize")
    require_choice(io, IO, "--io")
    _check_pool_names(list(pools))
    return Goal(
        optimize,
        None if ram is None else parse_size(ram, "--ram"),
        None if flash is None else parse_size(flash, "--flash"),
        tuple((name, parse_size(size, f"the pool {name}")) for name, size in pools.items()),
        external_io=io == "external",
        by_rows=io == "rows",
    )


def parse_step(step: int | str) -> tuple[float, str]:
    """The number and its unit of time. Instructions have none."""
    match = _STEP.fullmatch(str(step).strip())
    if not match or not float(match[1]) or ("." in match[1] and not match[2]):
        raise UsageError(
            f"--step cannot be {step!r}",
            remedy="Give a positive number of instructions, or a time such as 2ms or 500us.",
        )
    return float(match[1]), (match[2] or "").lower()


def with_step(goal: Goal, step: int | str | None, core: Core) -> Goal:
    if step is None:
        return goal
    amount, unit = parse_step(step)
    if not unit:
        return replace(goal, step=int(amount))
    if core.megahertz is None:
        raise UsageError(
            f"--step {step} needs a clock",
            remedy="Name a part with --target, add --clock, or give a number of instructions.",
        )
    cycles = amount * _MICROSECONDS[unit] * core.megahertz
    return replace(goal, step_cycles=cycles)


def _check_pool_names(names: list[str]) -> None:
    """A name becomes a field of the context and, in capitals, part of a macro."""
    taken = {"state", *KEYWORDS}
    # The first pool is the arena, so it alone may say so.
    if names[:1] != ["arena"]:
        taken.add("arena")
    for name in names:
        check_name(name, "the pool's name")
        if name.lower() in taken:
            raise UsageError(f"a pool cannot be named {name}", remedy="Choose another name.")
        taken.add(name.lower())


def require_choice(value: str, choices: tuple[str, ...], option: str) -> None:
    if value not in choices:
        raise UsageError(f"{option} cannot be {value!r}", remedy=f"Use {' or '.join(choices)}.")


def check_section(name: str | None) -> None:
    if name is not None and not _SECTION.fullmatch(name):
        raise UsageError(
            f"{name!r} is not the name of a linker section",
            remedy="Use letters, digits, _ and dots, such as .ext_flash.",
        )
