"""Parses a whole text: the version line, then definitions or one bare expression."""

from __future__ import annotations

from cgen._base import limits
from cgen._base.collection import collection_paused
from cgen._base.errors import Error
from cgen._ir.relay.adt import Constructor, TypeData
from cgen._ir.relay.diagnostics import ParseError, SourceFile
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.expr_parser import ExprParser
from cgen._ir.relay.text.metadata_reader import Metadata, MetaTable
from cgen._ir.relay.text.tokens import Tokens
from cgen._ir.relay.text.value_parser import ValueParser
from cgen._ir.relay.types import GlobalTypeVar


@collection_paused()
def parse_program(
    text: str, file_name: str, base: IRModule | None = None, meta_table: MetaTable | None = None
) -> IRModule | Expr:
    """What the text holds, not yet typed. It may use, and adds to, the definitions of `base`."""
    if len(text) > limits.FILE_BYTES:
        raise ParseError(f"the text is longer than {limits.FILE_BYTES} bytes", place=file_name)
    tokens = Tokens(SourceFile(file_name, text.removeprefix("\ufeff")))
    metadata = Metadata(tokens.source, tokens.metadata_offset, meta_table or {})
    try:
        return _ProgramParser(tokens, metadata, base or IRModule()).program()
    except Error as error:
        raise tokens.located(error) from None
    except RecursionError:  # The nesting limit leaves little room for a caller's own deep stack.
        raise tokens.located(Error("this is nested too deep for Python's stack")) from None


def parse_module(text: str, file_name: str = "from_string") -> IRModule:
    """A module, not yet typed. A bare expression becomes `@main`."""
    program = parse_program(text, file_name)
    return program if isinstance(program, IRModule) else IRModule.from_expr(program)


class _ProgramParser:
    def __init__(self, tokens: Tokens, metadata: Metadata, base: IRModule) -> None:
        self._tokens = tokens
        self._module = base.clone()
        self._values = ValueParser(tokens, metadata)
        self._exprs = ExprParser(tokens, self._values)
        self._exprs.globals.update((var.name_hint, var) for var in base.functions)
        for header, data in base.type_definitions.items():
            self._values.data_types[header.name_hint] = header
            self._exprs.constructors.update((c.name_hint, c) for c in data.constructors)

    def program(self) -> IRModule | Expr:
        tokens = self._tokens
        self._version()
        if tokens.kind != "end" and tokens.text not in ("def", "type", "extern"):
            expr = self._exprs.sequence()
            tokens.take("end", "the end of the program")
            return expr
        start = tokens.index
        type_ends = self._data_types()
        tokens.seek(start)
        while tokens.kind != "end":
            tokens.accept("extern")
            if tokens.index in type_ends:
                tokens.seek(type_ends[tokens.index])
            else:
                self._function()
        return self._module

    def _version(self) -> None:
        tokens = self._tokens
        if tokens.accept("#[version"):
            tokens.expect("=")
            version = spelling.read_string(tokens.take("string", "a version"))
            if version != spelling.VERSION:
                raise Error(f"only version {spelling.VERSION} is known, not {version!r:.40}")
            tokens.expect("]")

    def _data_types(self) -> dict[int, int]:
        """Read all type definitions first, so that order does not matter. Gives where each ends."""
        tokens = self._tokens
        pairs = enumerate(zip(tokens.texts, tokens.kinds[1:]))
        starts = [index for index, pair in pairs if pair == ("type", "identifier")]
        for start in starts:
            tokens.seek(start + 1)
            name = tokens.advance()
            if name in self._values.data_types:
                raise Error(f"the type {name} is defined twice")
            self._values.data_types[name] = GlobalTypeVar(name)
        ends = {}
        for start in starts:
            tokens.seek(start + 1)
            self._data_type(self._values.data_types[tokens.advance()])
            ends[start] = tokens.index
        return ends

    def _data_type(self, header: GlobalTypeVar) -> None:
        constructors = []
        with self._values.type_params() as type_vars:
            if self._tokens.accept("{"):
                constructors = self._tokens.listed(lambda: self._constructor(header), "}")
        self._module[header] = TypeData(header, type_vars, constructors)

    def _constructor(self, header: GlobalTypeVar) -> Constructor:
        tokens = self._tokens
        name = tokens.take("identifier", "a constructor")
        if name in self._exprs.constructors:
            raise Error(f"the constructor {name} is defined twice")
        inputs = tokens.listed(self._values.type_, ")") if tokens.accept("(") else []
        self._exprs.constructors[name] = Constructor(name, inputs, header)
        return self._exprs.constructors[name]

    def _function(self) -> None:
        position = self._tokens.position
        if not self._tokens.accept("def"):
            raise self._tokens.unexpected("`def` or `type`")
        variable = self._exprs.global_var()
        if variable in self._module:
            raise Error(f"@{variable.name_hint} is defined twice")
        self._module[variable] = self._exprs.function(position)
