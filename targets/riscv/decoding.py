"""Reads RV32 instructions, as the kernels and `objdump` write them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from cgen._base.cores.instructions import (
    Access,
    Increment,
    Instruction,
    InstructionSet,
    Jump,
    Kind,
)

# Which registers a vector operand covers depends on the last `vsetvli`. So the whole unit counts
# as one register, which every vector instruction reads and writes.
VECTOR_UNIT = "vectors"

_REGISTER = re.compile(r"\b(?:ra|sp|gp|tp|f?[ast]\d+)\b")
_PLACE = re.compile(r"(-?\d*)\((\w+)\)")
_TRANSFER = re.compile(r"f?([ls])([bhwd])u?|v([ls]).*")
# What uses state that the fields leave out, or a register by another name than the decoder's.
_OPAQUE = re.compile(
    r"^(\.|csr|f[rs](csr|rm|flags)|fence|auipc|amo|lr\.|sc\.|e|wfi)|[ ,(](fp|[xf]\d+)\b"
)
_BYTES = {"b": 1, "h": 2, "w": 4, "d": 8}
# The longest group of vector registers that the architecture allows.
_MOST_VECTOR_BYTES = 1 << 16
_JUMPS = frozenset({"j", "jr", "jal", "jalr", "ret", "call", "tail"})
# The eight registers that most compressed instructions can name.
_POPULAR = frozenset({"s0", "s1", *(f"a{number}" for number in range(6))})


@lru_cache(maxsize=1 << 16)
def decode(text: str) -> Instruction:
    word, _, rest = text.partition(" ")
    mnemonic = word.partition(".")[0] or word
    texts = [each.strip() for each in rest.split(",")]
    kind, fields = _decoded(word, mnemonic, texts)
    if mnemonic[0] == "v" or mnemonic == ".insn":
        fields["writes"] = (*fields.get("writes", ()), VECTOR_UNIT)
        fields["late"] = (*fields.get("late", ()), VECTOR_UNIT)
    size = 2 if _is_compressed(word, texts) else 4
    return Instruction(text, mnemonic, kind, size, is_opaque=bool(_OPAQUE.search(text)), **fields)


@lru_cache(maxsize=1 << 14)
def displaced(instruction: Instruction, amount: int) -> Instruction | None:
    access = instruction.access
    if not access or access.offset is None or instruction.mnemonic[0] == "v":
        return None
    offset = access.offset + amount
    moved = decode(_PLACE.sub(f"{offset}({access.base})", instruction.text))
    return moved if -2048 <= offset < 2048 and moved.size == instruction.size else None


def _decoded(word: str, mnemonic: str, texts: list[str]) -> tuple[Kind, dict[str, Any]]:
    first, others = (tuple(_REGISTER.findall(" ".join(part))) for part in (texts[:1], texts[1:]))
    transfer = _TRANSFER.fullmatch(mnemonic)
    if transfer and (place := _PLACE.fullmatch(texts[1])):
        stores = "s" in (transfer[1], transfer[3])
        offset = int(place[1] or 0) if len(texts) == 2 else None
        access = Access(place[2], offset, _BYTES.get(transfer[2], _MOST_VECTOR_BYTES))
        fields = {"late" if stores else "writes": first, "address": others, "access": access}
        return Kind.STORE if stores else Kind.LOAD, fields
    if mnemonic in _JUMPS or re.fullmatch(r"b(eq|ne|lt|ge|gt|le)[zu]?", mnemonic):
        jump = Jump.ALWAYS if mnemonic in _JUMPS else Jump.SOMETIMES
        if mnemonic == "jal":
            return Kind.BRANCH, {"writes": first or ("ra",), "jump": jump}
        return Kind.BRANCH, {"operands": first + others or ("ra",), "jump": jump}
    # Only the fused multiply-adds have a third source.
    fields = {"writes": first, "operands": others[:2], "late": others[2:]}
    if mnemonic in ("add", "addi") and first == others and re.fullmatch(r"-?\d+", texts[-1]):
        fields["increment"] = Increment(first[0], int(texts[-1]))
    return _kind(mnemonic), fields


def _kind(mnemonic: str) -> Kind:
    if mnemonic.startswith(("div", "rem", "fdiv", "fsqrt")):
        return Kind.DIVIDE
    if mnemonic.startswith("mul"):
        return Kind.MULTIPLY
    return {"f": Kind.FLOAT, "v": Kind.VECTOR}.get(mnemonic[0], Kind.ALU)


def _is_compressed(word: str, operands: list[str]) -> bool:
    """Whether the C extension has an encoding for it. A branch is taken to go too far for one."""
    if word in ("mv", "ret", "j", "jr"):
        return True
    if word in ("lw", "sw", "flw", "fsw") and (place := _PLACE.fullmatch(operands[1])):
        popular = {place[2], operands[0].removeprefix("f")} <= _POPULAR
        reach = 256 if place[2] == "sp" else 128 if popular else 0
        return int(place[1] or 0) in range(0, reach, 4)
    constant = int(operands[-1], 0) if re.fullmatch(r"-?(0x\w+|\d+)", operands[-1]) else None
    if word in ("li", "lui"):
        return constant in (range(-32, 32) if word == "li" else range(1, 32))
    if len(operands) != 3:
        return False
    result, first, second = operands
    if word == "addi" and first == "sp" and result in (*_POPULAR, "sp"):
        return constant in (range(-512, 512, 16) if result == "sp" else range(4, 1024, 4))
    if word in ("add", "and", "or", "xor", "sub"):
        in_place = result == first or (result == second and word != "sub")
        return in_place and (word == "add" or _POPULAR.issuperset(operands))
    is_small = word in ("addi", "slli", "srli", "srai", "andi") and constant in range(-32, 32)
    return is_small and result == first and (word in ("addi", "slli") or result in _POPULAR)


_SAVED = ("ra", *(f"{bank}{number}" for bank in ("s", "fs") for number in range(12)))

RV32 = InstructionSet(decode, displaced, callee_saved={name: name for name in _SAVED})
