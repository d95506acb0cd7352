"""C for a tensor that drops its first bytes and takes as many new ones, as a sliding window does.

A row need not be whole words. Each stored word is then made of two loaded ones, so no access is
unaligned, and none leaves its tensor.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cgen._backend.kernels.kernel import Routine
from cgen._lowering.layers.positions import is_traceable, trace_positions
from cgen._lowering.layers.program import Layer, Tensor

_WORD = 4
_UNROLLED = 4
# Plain loops do as well for less.
_LEAST_BYTES = 128
# Each has a statement of its own.
_MOST_LINE_END_BYTES = 4
_CALL_INSTRUCTIONS, _LOOP_INSTRUCTIONS, _BYTE_INSTRUCTIONS = 30, 3, 2
_WORD_INSTRUCTIONS, _JOINED_WORD_INSTRUCTIONS = 3, 6
_STATEMENT_BYTES, _LOOP_BYTES, _STACK_BYTES = 12, 96, 40


class Shift(NamedTuple):
    # It is right for a result that lies at or below the first operand.
    routine: Routine
    operands: tuple[Tensor, ...]
    instructions: int


def shift_of(layer: Layer) -> Shift | None:
    """None unless each line of the result is the end of the first input's, then the second's."""
    if len(layer.inputs) != 2 or len(layer.outputs) != 1 or not is_traceable(layer):
        return None
    old, new = layer.inputs
    if not new.nbytes < old.nbytes == layer.outputs[0].nbytes >= _LEAST_BYTES:
        return None
    if not (lines := _shifted_lines(layer)):
        return None
    copies, line_bytes, dropped = _Copies(), old.nbytes // lines, new.nbytes // lines
    if lines > 1 and dropped > _MOST_LINE_END_BYTES:
        return None
    # All lines move as one. Each then ends with the start of the next, which is replaced.
    copies.add(0, "old", range(dropped, old.nbytes))
    if lines == 1:
        copies.add(old.nbytes - dropped, "newest", range(dropped))
    else:
        copies.end_lines(lines, line_bytes, dropped)
    each = "each " * (lines > 1)
    routine = Routine(
        name="shift",
        summary=f"Drops the first {dropped} of {each}{line_bytes} bytes, and appends new ones",
        parameters=("const char *old", "const char *newest", "char *result"),
        body="\n".join(copies.lines),
        code_bytes=_STATEMENT_BYTES * len(copies.lines),
        callees=tuple(dict.fromkeys(copies.callees)),
        stack_bytes=_STACK_BYTES,
    )
    return Shift(routine, layer.inputs, copies.instructions)


def _shifted_lines(layer: Layer) -> int | None:
    old, new = (math.prod(tensor.shape) for tensor in layer.inputs)
    (positions,), shape = trace_positions(layer)[1], layer.outputs[0].shape
    for lines in (math.prod(shape[:axis]) for axis in range(len(shape))):
        if new % lines == 0:
            kept = np.arange(old).reshape(lines, -1)[:, new // lines :]
            appended = np.arange(old, old + new).reshape(lines, new // lines)
            if np.array_equal(positions, np.hstack([kept, appended]).ravel()):
                return lines
    return None


class _Copies:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.callees: list[Routine] = []
        self.instructions = 0

    def add(self, target: int, source: str, part: range) -> None:
        """Copy the last bytes of a source to the result, from its byte `target` on."""
        head = min(-target % _WORD, len(part))
        first, skipped = divmod(part.start + head, _WORD)
        words = max(part.stop // _WORD - first - bool(skipped), 0)
        self._bytes(target, source, part[:head])
        if words:
            self.callees.append(_word_copy(skipped))
            self.lines.append(
                f"{self.callees[-1].name}((cgen_u32 *)(result + {target + head}), "
                f"(const cgen_u32 *)({source} + {first * _WORD}), {words});"
            )
            each = _JOINED_WORD_INSTRUCTIONS if skipped else _WORD_INSTRUCTIONS
            self.instructions += _CALL_INSTRUCTIONS + words * each
        done = head + words * _WORD
        self._bytes(target + done, source, part[done:])

    def end_lines(self, lines: int, line_bytes: int, size: int) -> None:
        self.lines.append(f"for (int32_t i = 0; i < {lines}; ++i) {{")
        for at, to in enumerate(range(line_bytes - size, line_bytes)):
            self.lines.append(f"    result[{line_bytes} * i + {to}] = newest[{size} * i + {at}];")
        self.lines.append("}")
        self.instructions += lines * (_LOOP_INSTRUCTIONS + _BYTE_INSTRUCTIONS * size)

    def _bytes(self, target: int, source: str, part: range) -> None:
        self.lines += [f"result[{to}] = {source}[{at}];" for to, at in enumerate(part, target)]
        self.instructions += _BYTE_INSTRUCTIONS * len(part)


def _word_copy(skipped: int) -> Routine:
    """All loads of a round come before its stores, which lets a compiler pair them."""

    def copies(count: int) -> list[str]:
        loads = [f"const uint32_t w{at + 1} = from[{at}];" for at in range(count)]
        word = f"(w{{0}} >> {8 * skipped}) | (w{{1}} << {32 - 8 * skipped})" if skipped else "w{1}"
        stores = [f"to[{at}] = {word.format(at, at + 1)};" for at in range(count)]
        carry = [f"w0 = w{count};"] * bool(skipped)
        return [f"    {line}" for line in (*loads, *stores, *carry, f"from += {count};")]

    lines = [
        *["uint32_t w0 = *from++;"] * bool(skipped),
        "const cgen_u32 *const end = to + words;",
        f"const cgen_u32 *const rounds_end = end - (words & {_UNROLLED - 1}u);",
        f"for (; to != rounds_end; to += {_UNROLLED}) {{",
        *copies(_UNROLLED),
        "}",
        "for (; to != end; to += 1) {",
        *copies(1),
        "}",
    ]
    return Routine(
        name=f"copy_words_from_byte{skipped}",
        summary=f"Copies words, first to last, that begin at byte {skipped} of the source",
        parameters=("cgen_u32 *to", "const cgen_u32 *from", "uint32_t words"),
        body="\n".join(lines),
        code_bytes=_LOOP_BYTES * (1 + bool(skipped)),
        stack_bytes=_STACK_BYTES,
    )
