"""Estimates how long a routine waits for its own code to come from flash.

A cache drops what it used least recently. So a loop that fits waits only on its first pass, and one
that outgrows the cache waits for every word on every pass, except inside the loops within it.
"""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.assembly.code import Code, Label, Loop, Region, code_bytes, lines
from cgen._base.cores.core import Flash
from cgen._base.cores.instructions import Instruction, Jump


def fetch_stalls(code: Code, flash: Flash) -> float:
    """The cycles that one call adds to those of the core's timing."""
    # The caller, and the routines that take turns with this one, need the rest of the cache.
    if not flash.wait_states or 2 * code_bytes(code) <= flash.code_cache_bytes:
        return 0
    return _Fetches(code, flash).stalls(code)


class _Fetches:
    def __init__(self, code: Code, flash: Flash) -> None:
        self._flash = flash
        self._subroutines = dict(_subroutines(code))

    def stalls(self, code: Code) -> float:
        """Of one pass, which starts with none of the code in the cache."""
        flash = self._flash
        straight = [item for item in code if isinstance(item, Instruction)]
        total = flash.fetch_stalls(code_bytes([*straight]), len(straight))
        total += sum(self.stalls(callee.body) for callee in self._callees([*straight]))
        for item in code:
            if isinstance(item, Loop):
                total += self._loop_stalls(item)
            elif isinstance(item, Region) and item not in self._subroutines.values():
                total += item.times * self.stalls(item.body)
        return total

    def _loop_stalls(self, loop: Loop) -> float:
        flash = self._flash
        code: Code = [*loop.body, *dict.fromkeys(self._callees(loop.body))]
        # It starts anywhere in a word.
        if code_bytes(code) + flash.word_bytes <= flash.code_cache_bytes:
            return flash.fetch_stalls(code_bytes(code), len(lines(code)))
        # Nothing is read ahead at the target of the branch back.
        return loop.trips * (self.stalls(loop.body) + flash.wait_states)

    def _callees(self, code: Code) -> Iterator[Region]:
        for line in lines(code) if self._subroutines else ():
            if isinstance(line, Instruction) and line.jump is not Jump.NEVER:
                label = line.text.split()[-1].rstrip("fb")
                if label in self._subroutines:
                    yield self._subroutines[label]


def _subroutines(code: Code) -> Iterator[tuple[str, Region]]:
    """Each is a region that starts with its label."""
    for item in code:
        if isinstance(item, Region) and item.body and isinstance(item.body[0], Label):
            yield str(item.body[0].number), item
        if isinstance(item, Loop | Region):
            yield from _subroutines(item.body)
