"""Reads Relay's text format."""

from typing import Any

from cgen._ir.relay.diagnostics import ParseError
from cgen._ir.relay.expr import Expr, SourceName
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.text import parse_program
from cgen._ir.relay.text.metadata_reader import MetaTable

__all__ = ["ParseError", "fromtext", "parse", "parse_expr"]


def parse(
    source: str,
    source_name: str | SourceName | None = "from_string",
    init_module: IRModule | None = None,
    init_meta_table: MetaTable | None = None,
) -> Any:
    """The typed module that `source` defines, or else the bare expression that it is."""
    name = source_name.name if isinstance(source_name, SourceName) else source_name
    program = parse_program(source, name or "from_string", init_module, init_meta_table)
    return infer_types(program) if isinstance(program, IRModule) else program


def fromtext(source: str, source_name: str | SourceName | None = "from_string") -> Any:
    return parse(source, source_name)


def parse_expr(source: str) -> Expr:
    """An expression, not yet typed."""
    program = parse_program(source, "from_string")
    if isinstance(program, IRModule):
        raise ParseError("this text is a module, not an expression", remedy="Use `parse`.")
    return program
