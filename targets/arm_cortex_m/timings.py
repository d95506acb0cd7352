"""The timings of the Cortex-M cores that run one instruction at a time.

The cycles are those of each core's technical reference manual. Where it gives a range, as for a
division, they are about its middle.
"""

from __future__ import annotations

from functools import lru_cache, partial

from cgen._base.cores.instructions import Instruction, Kind
from cgen._base.cores.timing import SingleIssue, Timing

_M3_PRODUCTS = {"mla": 2, "mls": 2, "smull": 4, "umull": 4, "smlal": 5, "umlal": 5}


def words_moved(instruction: Instruction) -> int:
    """Of a load or a store of several registers; otherwise 0."""
    several = instruction.kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE)
    return instruction.access.size // 4 if several and instruction.access else 0


@lru_cache(maxsize=1 << 16)
def _m0_cycles(instruction: Instruction) -> int:
    """Of a Cortex-M0+ with the single-cycle multiplier."""
    is_slow = instruction.kind in (Kind.LOAD, Kind.STORE) or instruction.mnemonic == "bl"
    return 1 + is_slow + words_moved(instruction)


@lru_cache(maxsize=1 << 16)
def _m4_cycles(instruction: Instruction) -> int:
    if instruction.kind is Kind.DIVIDE:
        return 14 if instruction.mnemonic[0] == "v" else 7
    if instruction.kind is Kind.FLOAT and instruction.late:
        return 3
    return 1 + (instruction.kind is Kind.LOAD) + words_moved(instruction)


def _m3_cycles(instruction: Instruction) -> int:
    return _M3_PRODUCTS.get(instruction.mnemonic) or _m4_cycles(instruction)


CORTEX_M0 = Timing(partial(SingleIssue, _m0_cycles), lambda _: 1, c_cycles=1.4, orders_tried=0)
CORTEX_M3 = Timing(
    partial(SingleIssue, _m3_cycles, load_overlap=1), lambda _: 2, c_cycles=1.5, orders_tried=2
)
CORTEX_M4 = Timing(partial(SingleIssue, _m4_cycles, load_overlap=1), lambda _: 2, c_cycles=1.4)
