"""Chips as data: a core, a clock and memories. Also what to tell a user whose chip is not listed.

Each instruction set lists its `PARTS`, and its `FAMILIES` of further chips, in its `parts` module.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

KIB = 1 << 10
MIB = 1 << 20


class FlashInterface(NamedTuple):
    """How a part reads its flash, whatever its clock. `Flash` says what the like fields mean."""

    word_bytes: int
    # Millions of reads in a second, which is also the fastest clock without a wait state.
    read_rate: float = math.inf
    # Where the flash's own clock follows the core's.
    least_wait_states: int = 0
    code_cache_bytes: int = 0
    data_cache_bytes: int = 0
    prefetch: bool = False
    # One cache, of the size that both fields give, holds code and constants.
    shares_cache: bool = False
    # The places in a cache where a word may lie. 0 stands for anywhere.
    ways: int = 0
    # The values that no source confirmed.
    assumed: str = ""

    def wait_states(self, megahertz: float) -> int:
        return max(self.least_wait_states, math.ceil(megahertz / self.read_rate) - 1)


def shared_cache(
    size: int,
    word_bytes: int,
    ways: int,
    read_rate: float = math.inf,
    *,
    wait_states: int = 0,
    assumed: str = "",
) -> FlashInterface:
    return FlashInterface(
        word_bytes, read_rate, wait_states, size, size, False, True, ways, assumed
    )


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    # The member of its line whose memories these are. Longer ordering codes begin with it.
    device: str
    # The name of the core whose code it runs.
    core: str
    megahertz: float
    # The largest block without a gap, since an arena is one block.
    ram_bytes: int
    flash_bytes: int
    flash: FlashInterface
    # Its real core, if the code and the timing are those of another.
    real_core: str = ""
    # What no source confirmed about its memories.
    assumed: str = ""
    # As that of a `Timing`, for the whole chip.
    evidence: str = ""


class Family(NamedTuple):
    """Chips without an entry of their own, known by how their numbers begin."""

    pattern: str
    # Such as "a Cortex-M4 without an FPU".
    processor: str
    target: str


# There is no instruction set for these.
_PORTABLE_FAMILIES = (Family(r"esp32(s[23](?!\d)|$|[dsuw]\D|[du]\d|pico)|esp8266|xtensa|lx[67]",
                             "an Xtensa core", "generic"),)  # fmt: skip


def _plain(name: str) -> str:
    """Makers write the same number in either case, and with or without hyphens and dots."""
    return re.sub(r"[-_. ]", "", name.lower())


def part_named(name: str, parts: Sequence[Part]) -> Part | None:
    """By its name, or by an ordering code such as STM32F407VGT6 if that has the same memories."""
    plain = _plain(name)
    named = (part for part in parts if plain == _plain(part.name))
    ordered = (part for part in parts if _is_ordering_code(plain, _plain(part.device)))
    return next(named, None) or next(ordered, None)


def _is_ordering_code(plain: str, device: str) -> bool:
    # One more digit makes another chip, as in ESP32-C6 and ESP32-C61.
    return re.fullmatch(rf"{device}([a-z][a-z\d]{{0,5}})?", plain) is not None


def family_of(name: str, families: Sequence[Family]) -> Family | None:
    return next((each for each in families if re.match(each.pattern, _plain(name))), None)


def advice_on(
    name: str, cores: Sequence[str], parts: Sequence[Part], families: Sequence[Family]
) -> str:
    """What to use in place of a target that is not known."""
    plain = _plain(name)
    known = f"The targets are {', '.join(cores)}, and the parts that `cgen fit` lists."
    for part in parts:
        if re.match(rf"{_plain(part.name)}[a-z]", plain) and part.device != part.name:
            return (
                f"Did you mean {part.name}? It has the memories of the {part.device}, so give "
                "yours with --ram and --flash."
            )
    if family := family_of(name, (*families, *_PORTABLE_FAMILIES)):
        return _family_advice(plain, family, parts)
    names = [*cores, *(part.name for part in parts)]
    endings = [core for core in cores if plain and _plain(core).endswith(plain)]
    nearest = endings or difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {nearest[0]}? {known}" if nearest else known


def _family_advice(plain: str, family: Family, parts: Sequence[Part]) -> str:
    advice = f"That is {family.processor}: use --target {family.target}"
    if family.target == "generic":
        return f"{advice}, which gives portable C."
    alike = [part.name for part in parts if part.core == family.target]
    nearest = difflib.get_close_matches(plain, alike, n=1, cutoff=0.7)
    listed = f" The nearest listed part is {nearest[0]}." if nearest else ""
    return f"{advice}, and --clock MHZ for a time.{listed}"
