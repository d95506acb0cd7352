"""What floats, division, 64-bit integers and libm cost in compiled C, on each core.

`ci/operation_prices.py` measures them under QEMU, on ordinary numbers, and names them.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cgen._base.cores.core import Core


class Price(NamedTuple):
    instructions: float
    # With memory that never waits.
    cycles: float
    # The code that it usually runs through, which takes room in a cache.
    code_bytes: int


# A function of libm that has no price of its own is taken to cost as much as this one.
_TYPICAL_FUNCTION = "log"
# Without a table the core is unknown, and a price only ranks kernels.
_UNKNOWN_OPERATION, _UNKNOWN_FUNCTION = Price(1, 1.4, 0), Price(30, 42, 0)
_ARITHMETIC = ("add", "multiply", "divide", "compare", "maximum", "from", "to")


@cache
def _table(path: Path) -> dict[str, Price]:
    rows = json.loads(path.read_text(encoding="utf-8"))
    return {name: Price(*figures) for name, figures in rows.items()}


def price_of(operation: str, core: Core) -> Price:
    if core.operation_table is None:
        is_function = operation.startswith("float") and operation.split()[1] not in _ARITHMETIC
        return _UNKNOWN_FUNCTION if is_function else _UNKNOWN_OPERATION
    table = _table(core.operation_table)
    return table.get(operation) or table[f"{operation.split()[0]} {_TYPICAL_FUNCTION}"]
