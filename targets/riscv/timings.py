"""The timing of a small RV32 core: that of Hazard3, the RP2350's, by its own documentation.

Hazard3 has neither floats nor vectors. A float instruction is taken to cost what an integer one
does, and the vector unit to pass two registers of a group in each cycle. No chip confirms either.
"""

from __future__ import annotations

import re

from cgen._base.cores.instructions import Instruction, Kind
from cgen._base.cores.timing import SingleIssue, Timing

_DIVISION_CYCLES = 18
_VECTOR_TYPE = re.compile(r"\be(\d+), ?m(f?)(\d)")


class Rv32Pipeline(SingleIssue):
    def __init__(self) -> None:
        super().__init__(self._cycles_of, load_use=1)
        self._vector_cycles = 1

    def _cycles_of(self, instruction: Instruction) -> int:
        if instruction.mnemonic[0] != "v":
            return _DIVISION_CYCLES if instruction.kind is Kind.DIVIDE else 1
        if vector_type := _VECTOR_TYPE.search(instruction.text):
            self._vector_cycles = 1 if vector_type[2] else max(1, int(vector_type[3]) // 2)
            return 1
        # A widening instruction writes a group of twice the size.
        return self._vector_cycles * (2 if instruction.mnemonic.startswith("vw") else 1)


HAZARD3 = Timing(Rv32Pipeline, lambda _: 1, c_cycles=1.3, orders_tried=1)
