"""The file-scope names of a model's C: its constants and its routines, each stored once.

All have the model's prefix, so that two models can share a translation unit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgen._backend.kernels.kernel import Routine
from cgen._base.numbers import round_up

_LINE_BYTES = 32
_TABLE = re.compile(r"static const \w+ (\w+)\[")


class ConstantArray(NamedTuple):
    name: str
    comment: str
    c_type: str
    length: int
    lines: list[str]
    data: bytes
    # Such an array is an object of its own, which stays with the code.
    with_code: bool
    # How code names it. The others are members of the model's one object of constants.
    reference: str


class Symbols:
    def __init__(self, model: str, has_wide_elements: bool) -> None:
        self.prefix = f"{model}_"
        self._taken: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._has_wide_elements = has_wide_elements
        self._constants: dict[tuple[bytes, bool], ConstantArray] = {}
        self._routines: dict[Routine, str] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}_{self._numbers[stem]}"
        self._taken.add(name)
        return name

    def constant(self, data: bytes, stem: str, comment: str, *, with_code: bool = False) -> str:
        """The name of an array of these bytes. It is made of words, which aligns it in any C."""
        key = data, with_code
        if key not in self._constants:
            width = 8 if len(data) % 8 == 0 and self._has_wide_elements else 4
            padded = data.ljust(round_up(len(data), 4), b"\0")
            words = np.frombuffer(padded, f"<u{width}")
            digits = words.byteswap().tobytes()
            parts = (digits[at : at + _LINE_BYTES] for at in range(0, len(digits), _LINE_BYTES))
            lines = [f"0x{part.hex(' ', width).replace(' ', ', 0x')}," for part in parts]
            name = self.fresh(self.prefix + stem if with_code else stem)
            reference = name if with_code else f"{self.prefix}rom.{name}"
            self._constants[key] = ConstantArray(
                name, comment, f"uint{8 * width}_t", len(words), lines, padded, with_code, reference
            )
        return self._constants[key].reference

    @property
    def constants(self) -> list[ConstantArray]:
        """Those of the widest words first, so that no padding lies between them."""
        return sorted(self._constants.values(), key=lambda array: array.c_type != "uint64_t")

    def routine(self, routine: Routine) -> str:
        if routine not in self._routines:
            for callee in routine.callees:
                self.routine(callee)
            # The kind keeps routines apart from the model's other names, such as NAME_run.
            kind = "asm" if routine.feature else "c"
            self._routines[routine] = self.fresh(f"{self.prefix}{kind}_{routine.name}")
        return self._routines[routine]

    @property
    def routines(self) -> Iterator[tuple[str, Routine, str]]:
        """Each routine after those that it calls, with the name and body to emit."""
        for routine, name in self._routines.items():
            yield name, routine, self._linked_body(routine)

    def _linked_body(self, routine: Routine) -> str:
        names = {callee.name: self._routines[callee] for callee in routine.callees}
        assert len(names) == len(set(routine.callees)), f"{routine.name} calls two of one name"
        body = routine.body
        if tables := _TABLE.findall(body):
            body = re.sub(rf"\b({'|'.join(tables)})\b", rf"{self.prefix}table_\1", body)
        if not names:
            return body
        return re.sub(rf"\b({'|'.join(names)})(?=\()", lambda call: names[call[0]], body)
