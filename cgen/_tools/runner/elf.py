"""Reads sizes, symbols and code from ELF files."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int


def object_sizes(objects: Iterable[Path]) -> tuple[int, int] | None:
    """Bytes of flash (text and data) and of writable data; None unless the objects are ELF."""
    flash = writable = 0
    for path in objects:
        with path.open("rb") as stream:
            try:
                headers = [section.header for section in ELFFile(stream).iter_sections()]
            except ELFError:
                return None
        for header in headers:
            if not header.sh_flags & SH_FLAGS.SHF_ALLOC:
                continue
            if header.sh_type != "SHT_NOBITS":
                flash += header.sh_size
            if header.sh_flags & SH_FLAGS.SHF_WRITE:
                writable += header.sh_size
    return flash, writable


def symbols_of(program: Path) -> list[Symbol]:
    """The functions and the global symbols. Bit 0 of a function is no part of its address."""
    symbols = []
    with program.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        for symbol in table.iter_symbols():
            kind = symbol["st_info"]
            if kind["type"] == "STT_FUNC":
                symbols.append(Symbol(symbol.name, symbol["st_value"] & ~1, symbol["st_size"]))
            elif kind["bind"] != "STB_LOCAL":
                symbols.append(Symbol(symbol.name, symbol["st_value"], symbol["st_size"]))
    return symbols


def code_of(program: Path) -> tuple[int, bytes]:
    """The address and the bytes of the text section."""
    with program.open("rb") as stream:
        text = ELFFile(stream).get_section_by_name(".text")
        assert text is not None
        return text["sh_addr"], text.data()


def read_only_span(program: Path) -> tuple[int, int]:
    """Where code and constants begin and end. The linker scripts put them side by side."""
    with program.open("rb") as stream:
        sections = map(ELFFile(stream).get_section_by_name, (".text", ".rodata"))
        spans = [(each["sh_addr"], each["sh_size"]) for each in sections if each]
    return min(start for start, _ in spans), max(start + size for start, size in spans)


def describe_address(program: Path, address: int) -> str:
    """Such as `kws_run+0x1c`, or the bare address if it lies outside the code."""
    start, code = code_of(program)
    earlier = [symbol for symbol in symbols_of(program) if start <= symbol.address <= address]
    if not earlier or address >= start + len(code):
        return f"{address:#010x}"
    nearest = max(earlier, key=lambda symbol: symbol.address)
    return f"{nearest.name}+{address - nearest.address:#x}"
