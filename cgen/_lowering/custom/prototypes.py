"""Reads the prototype of a user's C function.

Only the function's head goes to pycparser, so its body may use any macro, intrinsic or extension.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cgen._base.dtypes import INTEGERS
from cgen._base.errors import Error
from cgen._base.files import read_text

# For each C type of a number, the element type whose range it has on every target.
NUMBER_TYPES = {
    **{f"{dtype}_t": dtype for dtype in INTEGERS},
    "int": "int32",
    "long": "int32",
    "unsigned": "uint32",
    "unsigned int": "uint32",
    "size_t": "uint32",
    "_Bool": "bool",
    "float": "float32",
    "double": "float64",
}
_TYPEDEFS = "".join(f"typedef int {name};" for name in NUMBER_TYPES if name.endswith("_t"))
_COMMENT_OR_TEXT = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*("[^"\n]*")', re.M)
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_FUNCTION_HEAD = re.compile(r"[^=(]*?\b(\w+)\s*\(.*\)\s*", re.S)
_PLAIN_TYPES = "Write its head with the types of <stdint.h>, float or int, and without macros."


class PrototypeParameter(NamedTuple):
    name: str
    # The type of the number, or of what the pointer points to.
    base: str
    is_pointer: bool
    is_const: bool

    def __str__(self) -> str:
        if self.is_pointer:
            return f"{'const ' * self.is_const}{self.base} *{self.name}"
        return f"{self.base} {self.name}"


@dataclass(frozen=True)
class UserFunction:
    name: str
    parameters: tuple[PrototypeParameter, ...]
    # The file and line of the definition, and the file's whole text.
    place: str
    source: str
    # Every function of the file that is not static.
    externals: tuple[str, ...]
    path: Path

    @property
    def symbol(self) -> str:
        return symbol_of(self.name)


def symbol_of(function: str) -> str:
    """The name in generated C, once the model's prefix is put before it."""
    return f"custom_{function}"


class _Head(NamedTuple):
    name: str
    text: str
    line: int

    @property
    def is_external(self) -> bool:
        return "static" not in self.text.partition("(")[0].split()


def read_function(path: Path, name: str) -> UserFunction:
    source = read_text(path)
    if include := _LOCAL_INCLUDE.search(source):
        raise Error(
            f"{include[1]} would not travel with the generated files",
            place=f"{path}:{_line_at(source, include.start())}",
            remedy="Paste it into this file, or include it as <...> if the toolchain has it.",
        )
    heads = list(_function_heads(source))
    externals = tuple(dict.fromkeys(head.name for head in heads if head.is_external))
    # With #if there may be several definitions.
    definitions = [head for head in heads if head.name == name]
    if not definitions:
        remedy = f"It defines {', '.join(externals)}." if externals else "Define it there."
        raise Error(f"it does not define the function {name}", place=str(path), remedy=remedy)
    found: list[tuple[PrototypeParameter, ...]] = []
    for head in definitions:
        try:
            found.append(_parameters(head))
            if [each[1:] for each in found[-1]] != [each[1:] for each in found[0]]:
                raise Error(f"this definition of {name} has other parameters than the first")
        except Error as error:
            raise error.at(f"{path}:{head.line}") from None
    return UserFunction(name, found[0], f"{path}:{definitions[0].line}", source, externals, path)


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _function_heads(source: str) -> Iterator[_Head]:
    code = source
    for pattern in (_COMMENT_OR_TEXT, _DIRECTIVE, _ATTRIBUTE):
        code = pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), code)
    depth = start = 0
    for mark in re.finditer(r"[{};]", code):
        opens_body = mark[0] == "{" and depth == 0
        if opens_body and (head := _FUNCTION_HEAD.fullmatch(code, start, mark.start())):
            yield _Head(head[1], head[0], _line_at(code, head.start(1)))
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        start = mark.end()


def _parameters(head: _Head) -> tuple[PrototypeParameter, ...]:
    # Loading the parser takes a while, and most runs have no C function to read.
    from pycparser import c_ast, c_parser

    if not head.is_external or "inline" in head.text.split():
        remedy = "Remove static and inline. cgen gives the name the model's prefix."
        raise Error(f"{head.name} cannot be called from another file", remedy=remedy)
    text = re.sub(r"\b__restrict(__)?\b", "restrict", re.sub(r"\bbool\b", "_Bool", head.text))
    try:
        function = c_parser.CParser().parse(f"{_TYPEDEFS}{text};").ext[-1].type
    except c_parser.ParseError:
        raise Error(f"cannot read the prototype of {head.name}", remedy=_PLAIN_TYPES) from None
    if not isinstance(function, c_ast.FuncDecl) or _base_name(function.type) != "void":
        raise Error(f"{head.name} must return void", remedy="Write results through a pointer.")
    parameters = []
    for position, node in enumerate(function.args.params if function.args else (), 1):
        type_ = getattr(node, "type", None)
        is_pointer = isinstance(type_, c_ast.PtrDecl | c_ast.ArrayDecl)
        element: Any = node.type.type if is_pointer else type_
        base = _base_name(element)
        if base not in NUMBER_TYPES and not (base == "void" and is_pointer):
            cause = f"parameter {position} of {head.name} is not a number or a pointer to numbers"
            raise Error(cause, remedy=_PLAIN_TYPES)
        parameters.append(
            PrototypeParameter(node.name or "", base, is_pointer, "const" in element.quals)
        )
    return tuple(parameters)


def _base_name(type_: Any) -> str:
    """The words of a plain type, or "" for a pointer, an array, a structure or the like."""
    return " ".join(getattr(getattr(type_, "type", None), "names", ()))
