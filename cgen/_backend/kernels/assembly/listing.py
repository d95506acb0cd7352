"""Writes code as text, and follows the stack pointer through it for debuggers and unwinders."""

from __future__ import annotations

from typing import NamedTuple

from cgen._backend.kernels.assembly.code import Code, Label, lines
from cgen._base.cores.instructions import Instruction, InstructionSet, Jump


class Listing(NamedTuple):
    text: str
    stack_bytes: int


def listing(code: Code, instruction_set: InstructionSet) -> Listing:
    frame, text = _Frame(instruction_set), []
    for line in lines(code):
        if isinstance(line, Instruction):
            text.append(f"    {line.text}")
            if frame.in_prologue or (line.increment and line.increment.register == "sp"):
                text += (f"    {directive}" for directive in frame.directives_after(line))
        elif isinstance(line, Label):
            text += (f"    {directive}" for directive in frame.directives_at_label())
            text.append(f"{line.number}:")
        else:
            text.append(f"    /* {line.text} */")
    return Listing("\n".join(text), frame.deepest)


class _Frame:
    def __init__(self, instruction_set: InstructionSet) -> None:
        self.deepest = 0
        self._depth = 0
        # Register -> the caller's value in it that is not saved yet, by its name for an unwinder.
        self._unsaved = dict(instruction_set.callee_saved)

    @property
    def in_prologue(self) -> bool:
        return bool(self._unsaved)

    def directives_at_label(self) -> list[str]:
        """A label after the return starts a subroutine, which runs in the routine's frame."""
        self._unsaved.clear()
        if self._depth or not self.deepest:
            return []
        self._depth = self.deepest
        return [f".cfi_def_cfa_offset {self._depth}"]

    def directives_after(self, instruction: Instruction) -> list[str]:
        directives, before = [], self._depth
        if instruction.increment and instruction.increment.register == "sp":
            self._depth -= instruction.increment.amount
            self.deepest = max(self.deepest, self._depth)
            if instruction.jump is Jump.NEVER:
                directives.append(f".cfi_def_cfa_offset {self._depth}")
        access = instruction.access
        if instruction.stores and access and access.base == "sp" and access.offset is not None:
            for index, register in enumerate(instruction.late):
                if name := self._unsaved.pop(register, None):
                    directives.append(f".cfi_offset {name}, {access.offset + 4 * index - before}")
        elif instruction.mnemonic == "mov" and self._unsaved.keys() & instruction.reads:
            # Armv6-M can push a high register only by way of a low one.
            self._unsaved[instruction.writes[0]] = self._unsaved.pop(instruction.reads[0])
        return directives
