"""The clamp of every core that has `ssat` and `usat`."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._base.dtypes import integer_range

from .thumb import Thumb


@dataclass(frozen=True)
class Saturation:
    """Clamps by saturating, which takes no register and no branch."""

    dtype: str
    low: int
    high: int

    @property
    def _is_signed_range(self) -> bool:
        return self.low < 0 and (self.low, self.high) == integer_range(self.dtype)

    @property
    def origin(self) -> int:
        """What the value must be counted from."""
        return 0 if self._is_signed_range else self.low

    def emit(self, asm: Thumb, value: str, shift: int = 0) -> None:
        """Shifts right, adds the origin and clamps."""
        shifted = f"{value}, asr #{shift}" if shift else value
        span = self.high - self.low
        bits = span.bit_length()
        if self._is_signed_range:
            if bits < 32 or shift:
                asm(f"ssat {value}, #{bits}, {shifted}")
            return
        asm(f"usat {value}, #{bits}, {shifted}")
        excess = (1 << bits) - 1 - span
        if excess:
            asm.add(value, value, excess)
            asm(f"usat {value}, #{bits}, {value}")
        asm.add(value, value, self.low - excess)
