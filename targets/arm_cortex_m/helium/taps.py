"""The products of a depthwise window. No instruction multiplies, widens and accumulates by lane.

So each product goes through a register into an addition. That addition comes after the next
product, which keeps both pipes busy, but needs a second register. The sums leave only four for
weights, columns and products together, so each is used again as soon as its value is dead.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

FACTORS = ("q4", "q5", "q6", "q7")


class LaggingSums:
    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        # The one that has been free for longest comes first, which lets loads move furthest up.
        self._free = deque(FACTORS)
        self._addition: tuple[str, str, str] | None = None

    def take(self) -> str:
        if not self._free:
            self.flush()
        return self._free.popleft()

    def add_product(
        self, totals: Sequence[str], starts: Sequence[str], *factors: str, dead: Sequence[str]
    ) -> None:
        """Of the even lanes, then the odd. The `dead` factors are not needed after this."""
        for total, start, half in zip(totals, starts, "bt"):
            if half == "t":
                self._free += dead
            product = self.take()
            self._emit(f"vmull{half}.s16 {product}, {', '.join(factors)}")
            self.flush()
            self._addition = total, start, product

    def flush(self) -> None:
        if self._addition:
            self._emit(f"vadd.i32 {', '.join(self._addition)}")
            self._free.append(self._addition[-1])
            self._addition = None
