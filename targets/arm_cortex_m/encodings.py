"""Which Thumb instructions have a 16-bit encoding, by chapter A5.2 of the Armv7-M manual."""

from __future__ import annotations

import re

_LOW = frozenset(f"r{number}" for number in range(8))
_ALWAYS = re.compile(r"it[te]*|bx|blx|cbn?z|nop")
# Each takes two low registers, of which the first is also the destination.
_IN_PLACE = frozenset(["and", "eor", "adc", "sbc", "orr", "bic", "ror", "lsl", "lsr", "asr", "mul"])
_COMMUTATIVE = frozenset(["and", "eor", "adc", "orr", "mul"])
_ANY_FLAGS = frozenset(["sxtb", "sxth", "uxtb", "uxth", "rev", "cmn", "tst"])
_ELEMENT_BYTES = {"ldr": 4, "str": 4, "ldrh": 2, "strh": 2, "ldrb": 1, "strb": 1}


def is_narrow(word: str, mnemonic: str, flags_suit: bool, operands: list[str]) -> bool:
    """Most 16-bit arithmetic sets the flags only outside an IT block: `flags_suit` says it does."""
    if word.endswith((".w", ".n")):
        return word.endswith(".n")
    if _ALWAYS.fullmatch(mnemonic):
        return True
    if mnemonic == "b":
        # A loop too long for it asks for `.w`. How far a branch goes forward is not known here.
        return operands[0].endswith("b")
    words = re.findall(r"[^\s,\[\]{}!]+", ",".join(operands))
    registers = [each for each in words if each[0] != "#"]
    numbers = [int(each[1:], 0) for each in words if re.fullmatch(r"#-?(0x\w+|\d+)", each)]
    if mnemonic in ("push", "pop"):
        return _LOW.issuperset(set(registers) - {"lr" if mnemonic == "push" else "pc"})
    if mnemonic.startswith(("ldm", "stm")):
        reloads_base = mnemonic[0] == "l" and registers[0] in registers[1:]
        suits = operands[0].endswith("!") != reloads_base and not mnemonic.endswith("db")
        return suits and _LOW.issuperset(registers)
    if mnemonic.startswith(("ldr", "str")):
        plain = len(operands) == 2 and operands[1].endswith("]")
        return plain and _is_narrow_transfer(mnemonic, registers, numbers)
    if numbers:
        return _is_narrow_with_constant(mnemonic, flags_suit, registers, numbers[0])
    return _is_narrow_with_registers(word, mnemonic, flags_suit, registers)


def _is_narrow_transfer(mnemonic: str, registers: list[str], numbers: list[int]) -> bool:
    if len(registers) > 2 or mnemonic not in _ELEMENT_BYTES:
        return len(registers) == 3 and _LOW.issuperset(registers)
    (value, base), size = registers, _ELEMENT_BYTES[mnemonic]
    steps = 32 if base in _LOW else 256 if base == "sp" and size == 4 else 0
    return value in _LOW and sum(numbers) in range(0, steps * size, size)


def _is_narrow_with_constant(
    mnemonic: str, flags_suit: bool, registers: list[str], constant: int
) -> bool:
    if mnemonic in ("add", "sub") and registers[-1] == "sp":
        if registers[0] == "sp":
            return constant in range(0, 512, 4)
        return mnemonic == "add" and registers[0] in _LOW and constant in range(0, 1024, 4)
    if not _LOW.issuperset(registers) or not (flags_suit or mnemonic == "cmp"):
        return False
    if mnemonic in ("mov", "cmp", "add", "sub"):
        return constant in range(256 if len(set(registers)) == 1 else 8)
    return mnemonic in ("lsl", "lsr", "asr") or (mnemonic == "rsb" and constant == 0)


def _is_narrow_with_registers(
    word: str, mnemonic: str, flags_suit: bool, registers: list[str]
) -> bool:
    low = _LOW.issuperset(registers)
    if mnemonic in _ANY_FLAGS:
        return low
    if mnemonic in ("mov", "cmp"):
        return len(registers) == 2 and (low or word != "movs")
    in_place = len(registers) == 2 or (len(registers) == 3 and registers[0] == registers[1])
    if mnemonic in (*_COMMUTATIVE, "add") and len(registers) == 3:
        in_place |= registers[0] == registers[2]
    if word == "add":
        return in_place
    takes_any = mnemonic in ("add", "sub", "mvn", "neg")
    return low and flags_suit and (takes_any or (in_place and mnemonic in _IN_PLACE))
