"""Reads a linked program back as instructions, with the compiler's own `objdump`."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Instruction
from cgen._tools.runner import tools
from cgen._tools.runner.processes import run_tool

# An address and an instruction, up to a symbol or a comment.
_LINE = re.compile(r"^ *([0-9a-f]+):\t(\S+)\t?(.*?)\s*(?:[<@;].*|# .*)?$", re.MULTILINE)


def instructions_at(
    addresses: Collection[int], program: Path, target: Core
) -> dict[int, Instruction]:
    assert target.instruction_set
    ask = [tools.locate(tools.compiler_of(target)), "-print-prog-name=objdump"]
    objdump = run_tool(ask, program.parent, "the compiler does not start").strip()
    command = [objdump, "-d", "--no-show-raw-insn", *target.instruction_set.disassembler_flags]
    listing = run_tool([*command, program.name], program.parent, "objdump cannot read the firmware")
    return {
        int(address, 16): target.instruction_set.decode(f"{word} {operands}".strip())
        for address, word, operands in _LINE.findall(listing)
        if int(address, 16) in addresses
    }
