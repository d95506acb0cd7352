"""Counts the use of something that `limits` bounds: bytes, operations or steps."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._base.errors import Error


@dataclass
class Meter:
    """Past the limit, `take` refuses the model, while `grants` lets the caller do without."""

    left: int
    cause: str = ""
    remedy: str = ""

    def grants(self, amount: int) -> bool:
        """Take the amount if that much is left."""
        if amount > self.left:
            return False
        self.left -= amount
        return True

    def take(self, amount: int = 1) -> None:
        """Once this has failed it always does, so catching the error buys no more work."""
        self.left -= amount
        if self.left < 0:
            raise Error(self.cause, remedy=self.remedy)

    def give(self, amount: int) -> None:
        self.left += amount
