"""How much work and memory importing one model may take.

A small file can ask for a great deal: by subgraphs that each use the next one twice, by tensors
that share their bytes, or by one number that is the size of a table. Each is counted beforehand.
"""

from __future__ import annotations

import math

from cgen._base import limits
from cgen._base.meter import Meter
from cgen._ir.ops.checks import require
from cgen._ir.relay.sizes import Allowance

# A converter may be written in terms of other operations.
_CONVERSIONS_PER_OPERATION = 32
# With the arrays that it is worked out from.
_BYTES_PER_ENTRY = 32
_USE_LOOPS = "Write repeated parts as loops."
_SHRINK = "Use a smaller input or model."


def require_operations(count: int) -> None:
    require(
        count <= limits.OPERATIONS,
        f"the model has {count:,} operations, above the limit of {limits.OPERATIONS:,}",
        _USE_LOOPS,
    )


def require_short_list(count: int, what: str) -> None:
    """Call this before taking the elements of a tensor as a shape, axes or sizes."""
    require(
        count <= limits.TYPE_PARTS,
        f"its {what} has {count:,} numbers, above the limit of {limits.TYPE_PARTS:,}",
    )


class ImportBudget:
    def __init__(self) -> None:
        self.evaluation = Allowance()
        self.calls = Meter(
            limits.NODES, f"the model has over {limits.NODES} operations", _USE_LOOPS
        )
        self._conversions = Meter(
            limits.REPEATED_OPERATIONS,
            f"its subgraphs repeat over {limits.REPEATED_OPERATIONS:,} operations, the limit",
            _USE_LOOPS,
        )
        self._bytes = Meter(
            limits.IMPORTED_BYTES,
            f"the model's constants take over {limits.IMPORTED_BYTES >> 20} MiB, the limit",
            _SHRINK,
        )

    def expect_operations(self, stored: int) -> None:
        """Take note of how many operations the file holds."""
        require_operations(stored)
        self._conversions.give(_CONVERSIONS_PER_OPERATION * stored)

    def count_operation(self) -> None:
        self._conversions.take()

    def count_bytes(self, size: int) -> None:
        """Of an array that is read, unpacked or copied."""
        self._bytes.take(size)

    def count_table(self, *shape: int) -> None:
        """Call this before working out an array whose size the model chose."""
        entries = math.prod(max(size, 1) for size in shape)
        require(
            entries <= limits.TABLE_ENTRIES,
            f"it needs a table of {entries:,} entries, above the limit of {limits.TABLE_ENTRIES:,}",
            _SHRINK,
        )
        self.count_bytes(entries * _BYTES_PER_ENTRY)
