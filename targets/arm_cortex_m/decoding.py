"""Reads Thumb instructions, in unified syntax, as the kernels and `objdump` write them."""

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
    Registers,
)

from .encodings import is_narrow

# The condition flags, those that parallel arithmetic sets for SEL, the FPU's, and Helium's mask.
FLAGS, LANE_FLAGS, FLOAT_FLAGS, PREDICATE = "nzcv", "ge", "fpscr", "vpr"

_CONDITIONS = "eq ne cs hs cc lo mi pl vs vc hi ls ge lt gt le"
_MAY_SET_FLAGS = "add adc sub sbc rsb and orr orn eor bic mov mvn neg lsl lsr asr ror rrx mul"
_COMPARISONS = frozenset({"cmp", "cmn", "tst", "teq"})
_READS_CARRY = frozenset({"adc", "sbc", "rrx"})
_PARALLEL = [
    f"{sign}{name}" for sign in "su" for name in ["add8", "add16", "sub8", "sub16", "asx", "sax"]
]
_LONG_PRODUCTS = ("smull", "umull", "smlal", "umlal", "smlsld", "umaal")
_TRANSFER_BYTES = {"b": 1, "sb": 1, "h": 2, "sh": 2, "": 4, "w": 4, "d": 8}
_SCALAR = {
    **dict.fromkeys([*_MAY_SET_FLAGS.split(), *_COMPARISONS, "addw", "subw", "movw"], Kind.ALU),
    **dict.fromkeys(["movt", "adr", "nop"], Kind.ALU),
    **dict.fromkeys(["mul", "mla", "mls", *_LONG_PRODUCTS], Kind.MULTIPLY),
    **dict.fromkeys(["sdiv", "udiv", "vdiv", "vsqrt"], Kind.DIVIDE),
    **dict.fromkeys([*_PARALLEL, "sel", "ssat", "usat", "ubfx", "sbfx", "bfi", "bfc"], Kind.DSP),
    **dict.fromkeys(["clz", "rbit", "rev", "sxtb", "sxth", "uxtb", "uxth"], Kind.DSP),
    **dict.fromkeys(["vldr", *(f"ldr{size}" for size in ("", "b", "sb", "h", "sh"))], Kind.LOAD),
    **dict.fromkeys(["vstr", "str", "strb", "strh"], Kind.STORE),
    **dict.fromkeys(
        ["ldrd", "ldm", "ldmia", "ldmdb", "pop", "vldm", "vldmia", "vldmdb", "vpop"],
        Kind.LOAD_MULTIPLE,
    ),
    **dict.fromkeys(
        ["strd", "stm", "stmia", "stmdb", "push", "vstm", "vstmia", "vstmdb"], Kind.STORE_MULTIPLE
    ),
    "vpush": Kind.STORE_MULTIPLE,
    **dict.fromkeys(
        ["b", "bl", "bx", "blx", "cbz", "cbnz", "tbb", "tbh", "le", "letp", "wls", "wlstp"],
        Kind.BRANCH,
    ),
    **dict.fromkeys(
        ["vmov", "vadd", "vsub", "vmul", "vneg", "vabs", "vcvt", "vcmp", "vcmpe", "vfma", "vfms"],
        Kind.FLOAT,
    ),
}
# Each spelling -> the mnemonic, whether it sets the flags, and whether it is conditional.
_SPELLINGS = {
    mnemonic + suffix + condition: (mnemonic, bool(suffix), bool(condition))
    for mnemonic in _SCALAR
    for suffix in (("", "s") if mnemonic in _MAY_SET_FLAGS.split() else ("",))
    for condition in ("", *_CONDITIONS.split())
}
# What the rest are, by how they begin.
_FAMILIES = (
    (("vld",), Kind.LOAD),
    (("vst",), Kind.STORE),
    (("sm", "um"), Kind.MULTIPLY),
    (("sxt", "uxt", "pkh", "q", "uq", "sh", "uh", "usad", "ssat", "usat", "rev"), Kind.DSP),
)
_ACCUMULATES = ("vfm", "vfnm", "vmla", "vmls", "vnml", "vaddva", "vaddlva", "vrmlal", "vqrdmla")
_LONG_SHIFTS = (
    "asrl",
    "lsll",
    "lsrl",
    "sqshll",
    "uqshll",
    "srshrl",
    "urshrl",
    "sqrshrl",
    "uqrshll",
)
_LONG_SUMS = ("vmlaldav", "vmlalv", "vmlsldav", "vaddlv", "vrmlal", "vrmlsl")
# These change only a part of their destination.
_INSERTS = (
    *("movt", "bfi", "bfc", "vsli", "vsri"),
    *("vqmovn", "vmovn", "vqrshrn", "vqshrn", "vshrn", "vrshrn"),
)
# The scalar instructions of Armv8.1-M that neither table above has.
_CONDITIONAL_SELECTS = ("cs", "cin", "cneg")
_SATURATING_SHIFTS = ("sqshl", "sqrshr", "srshr", "urshr")
# These use state that the fields leave out, or write more than their first operands.
_OPAQUE = re.compile(r"v(ld|st)[1-4]|v[id]w?dup|vshlc|vadc|vsbc|vmsr|vl[ls][ds]m|vscclrm|adr|nop")
# So does what names the program counter, or a register by another name than the decoder's.
_OTHER_NAMES = re.compile(r"\b(pc|ip|fp|sl|sb|r1[345]|p0|vpr|rrx)\b")

_OPERAND = re.compile(r"\[[^\]]*\]!?|\{[^}]*\}|[^,\s][^,]*")
_REGISTER = re.compile(r"\b(?:([rsdq])(\d+)(?:-[rsdq](\d+))?|(sp|lr|pc))\b")
_SINGLE = (Kind.LOAD, Kind.STORE)
_PARTS = {"s": 1, "d": 2, "q": 4}
_SHIFTS = ("lsl", "lsr", "asr", "ror", "rrx", "uxtw")


@lru_cache(maxsize=1 << 16)
def decode(text: str) -> Instruction:
    word, _, rest = text.partition(" ")
    spelling = word.partition(".")[0]
    mnemonic, sets_flags, conditional = _SPELLINGS.get(spelling, (spelling, False, False))
    operands = _OPERAND.findall(rest)
    kind = _kind(mnemonic, rest)
    if kind in _SINGLE or mnemonic in ("ldrd", "strd"):
        fields = _transfer(word, mnemonic, kind, operands)
    elif kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE):
        fields = _list_transfer(mnemonic, kind, operands)
    elif kind is Kind.BRANCH:
        fields = _branch(mnemonic, rest)
    else:
        fields = _computation(mnemonic, kind, operands, sets_flags)
    if kind is Kind.BRANCH or "pc" in fields.get("writes", ()):
        always = not conditional and not mnemonic.startswith(("cb", "le", "wls"))
        fields["jump"] = Jump.ALWAYS if always else Jump.SOMETIMES
    if conditional:
        # If the condition fails, the destination keeps its value.
        fields["operands"] = (*fields.get("operands", ()), FLAGS, *fields.get("writes", ()))
    narrow = is_narrow(word, mnemonic, sets_flags != conditional, operands)
    opaque = _is_opaque(mnemonic, kind, rest)
    return Instruction(text, mnemonic, kind, 2 if narrow else 4, is_opaque=opaque, **fields)


def _is_opaque(mnemonic: str, kind: Kind, operands: str) -> bool:
    if _OPAQUE.match(mnemonic) or _OTHER_NAMES.search(operands):
        return True
    if mnemonic.startswith(("vld", "vst")):
        # A vector of addresses that is written back, or a list that is no plain `vldm` or `vstm`.
        return bool(re.search(r"\[q.*!", operands)) or ("{" in operands and kind in _SINGLE)
    others = ("it", *_CONDITIONAL_SELECTS, *_LONG_SHIFTS, *_SATURATING_SHIFTS)
    return kind is Kind.ALU and mnemonic not in _SCALAR and not mnemonic.startswith(others)


@lru_cache(maxsize=1 << 14)
def displaced(instruction: Instruction, amount: int) -> Instruction | None:
    access, mnemonic = instruction.access, instruction.mnemonic
    head, bracket, _ = instruction.text.partition("[")
    if not bracket or not access or access.offset is None or instruction.increment:
        return None
    offset = access.offset + amount
    if mnemonic in ("ldrd", "strd", "vldr", "vstr"):
        fits = offset in range(-1020, 1024, 4) and ".16" not in head
    elif mnemonic[0] == "v":
        size = _TRANSFER_BYTES[mnemonic[4]]
        fits = offset in range(-127 * size, 128 * size, size)
    else:
        fits = -256 < offset < 4096
    moved = decode(f"{head}[{access.base}{f', #{offset}' if offset else ''}]")
    return moved if fits and moved.size == instruction.size and ".n" not in head else None


def _kind(mnemonic: str, operands: str) -> Kind:
    families = (kind for starts, kind in _FAMILIES if mnemonic.startswith(starts))
    kind = _SCALAR.get(mnemonic) or next(families, Kind.FLOAT if mnemonic[0] == "v" else Kind.ALU)
    is_vector = "q" in operands or mnemonic.startswith(("vctp", "vpst", "vpnot"))
    return Kind.VECTOR if kind is Kind.FLOAT and is_vector else kind


@lru_cache(maxsize=1 << 12)
def _registers(operand: str) -> Registers:
    found: list[str] = []
    for bank, first, last, special in _REGISTER.findall(operand):
        if special:
            found.append(special)
        else:
            parts = _PARTS.get(bank, 1)
            numbers = range(int(first) * parts, (int(last or first) + 1) * parts)
            found += (f"{'r' if bank == 'r' else 's'}{number}" for number in numbers)
    return tuple(found)


def _immediate(operand: str) -> int | None:
    number = operand.partition("#")[2].rstrip("]!")
    return int(number, 0) if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", number) else None


def _transfer(word: str, mnemonic: str, kind: Kind, operands: list[str]) -> dict[str, Any]:
    at = next((index for index, each in enumerate(operands) if each[0] == "["), len(operands) - 1)
    data = _registers(", ".join(operands[:at]))
    address = _registers(operands[at]) or ("pc",)
    offset = (_immediate(operands[at]) or 0) if len(address) == 1 else None
    step = _immediate(operands[-1]) if at + 1 < len(operands) else None
    step = offset if operands[at].endswith("!") else step
    size = 4 * len(data)
    if mnemonic[0] != "v":
        size = _TRANSFER_BYTES[mnemonic[3:]]
    elif lane_bits := re.search(r"\.\D?(\d+)", word) if len(data) == 4 else None:
        size = 128 // int(lane_bits[1]) * _TRANSFER_BYTES.get(mnemonic[4], 4)
    return {
        "late" if kind in (Kind.STORE, Kind.STORE_MULTIPLE) else "writes": data,
        "address": address,
        "access": Access(address[0], offset, size),
        "increment": Increment(address[0], step) if step else None,
    }


def _list_transfer(mnemonic: str, kind: Kind, operands: list[str]) -> dict[str, Any]:
    data, on_stack = _registers(operands[-1]), len(operands) == 1
    base, size = "sp" if on_stack else operands[0].rstrip("!"), 4 * len(data)
    descends = mnemonic.endswith(("db", "push"))
    writes_back = on_stack or operands[0].endswith("!")
    return {
        "late" if kind is Kind.STORE_MULTIPLE else "writes": data,
        "address": (base,),
        "access": Access(base, -size if descends else 0, size),
        "increment": Increment(base, -size if descends else size) if writes_back else None,
    }


def _branch(mnemonic: str, operands: str) -> dict[str, Any]:
    links = mnemonic in ("bl", "blx") or mnemonic.startswith(("le", "wls"))
    # A disassembly gives the destination as a bare hexadecimal number, which may look like `d8`.
    named = tuple(each for each in _registers(operands) if each[0] != "s")
    return {"operands": named, "writes": ("lr",) * links}


def _computation(mnemonic: str, kind: Kind, texts: list[str], sets_flags: bool) -> dict[str, Any]:
    if re.fullmatch(r"it[te]*", mnemonic):
        return {"operands": (FLAGS,), "guards": len(mnemonic) - 1}
    if guarded := re.fullmatch(r"vps?(t[te]*)", mnemonic):
        compared = _registers(", ".join(texts)) or (PREDICATE,)
        return {"operands": compared, "writes": (PREDICATE,), "guards": len(guarded[1])}
    if mnemonic == "vmrs":
        return {"operands": (FLOAT_FLAGS,), "writes": _registers(texts[0]) or (FLAGS,)}
    named = [
        found for each in texts if not each.startswith(_SHIFTS) and (found := _registers(each))
    ]
    results = _result_count(mnemonic, kind, named)
    writes, reads, late = sum(named[:results], ()), sum(named[results:], ()), tuple[str, ...]()
    if mnemonic.startswith(_ACCUMULATES) or (results == 2 and "la" in mnemonic):
        late = writes
    elif kind is Kind.MULTIPLY and results == 1 and len(named) == 4:
        reads, late = reads[:-1], reads[-1:]
    elif _reads_destination(mnemonic, kind, texts):
        reads = writes + reads
    shifts = any(each.startswith(_SHIFTS) for each in texts) or mnemonic.startswith(
        ("sxta", "uxta", "pkh", "bfi", "ubfx", "sbfx", "rev", "rbit", "ssat", "usat")
    )
    fields = {"late": late, "shifted": named[-1] if shifts else ()}
    if mnemonic in _READS_CARRY or mnemonic.startswith((*_CONDITIONAL_SELECTS, "vsel")):
        reads += (FLAGS,)
    reads += (LANE_FLAGS,) * (mnemonic == "sel")
    reads += (PREDICATE,) * mnemonic.startswith(("vpsel", "vpnot"))
    amount = _immediate(texts[-1]) if mnemonic in ("add", "sub", "addw", "subw") else None
    increment = None
    if amount is not None and len(texts) <= 3 and reads == writes:
        increment = Increment(writes[0], amount if mnemonic[0] == "a" else -amount)
    writes += _status_written(mnemonic, kind, sets_flags)
    return {**fields, "writes": writes, "operands": reads, "increment": increment}


def _result_count(mnemonic: str, kind: Kind, named: list[Registers]) -> int:
    if mnemonic in _COMPARISONS or mnemonic.startswith(("vcmp", "vctp")):
        return 0
    if mnemonic.startswith((*_LONG_PRODUCTS, *_LONG_SUMS, *_LONG_SHIFTS)):
        return 2
    # Two core registers to or from two lanes, or from a double.
    pair = mnemonic == "vmov" and len(named) > 2 and len(named[0]) == len(named[1])
    return 2 if pair and (len(named) == 4 or named[0][0][0] == "r") else 1


def _reads_destination(mnemonic: str, kind: Kind, texts: list[str]) -> bool:
    if mnemonic.startswith((*_INSERTS, *_LONG_SHIFTS)) or (texts and texts[0][-1] == "]"):
        return True
    two_operand_form = len(texts) == 2 and mnemonic in _MAY_SET_FLAGS.split()
    return two_operand_form and mnemonic not in ("mov", "mvn", "neg", "rrx")


def _status_written(mnemonic: str, kind: Kind, sets_flags: bool) -> Registers:
    if sets_flags or mnemonic in _COMPARISONS:
        return (FLAGS,)
    if mnemonic in _PARALLEL:
        return (LANE_FLAGS,)
    if mnemonic.startswith(("vcmp", "vctp", "vpnot")):
        return (PREDICATE if kind is Kind.VECTOR else FLOAT_FLAGS,)
    return ()


THUMB = InstructionSet(
    decode,
    displaced,
    callee_saved={
        **{name: name for name in (*(f"r{number}" for number in range(4, 12)), "lr")},
        **{f"s{2 * number}": f"d{number}" for number in range(8, 16)},
    },
    directives=(".syntax unified", ".thumb"),
    disassembler_flags=("-M", "reg-names-std", "-m", "armv8.1-m.main"),
)
