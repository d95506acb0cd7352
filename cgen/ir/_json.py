"""A module or an expression as JSON. It holds Relay text, not TVM's graph of C++ objects."""

import json

from cgen._base.errors import Error
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.text import parse_program


def save_json(node: IRModule | Expr) -> str:
    if not isinstance(node, IRModule | Expr):
        remedy = "Give it a Relay module or expression."
        raise Error(f"save_json cannot save a {type(node).__name__}", remedy=remedy)
    return json.dumps({"relay": node.astext()})


def load_json(json_str: str | bytes) -> IRModule | Expr:
    """What `save_json` saved, not yet typed."""
    try:
        saved = json.loads(json_str)
    except (ValueError, RecursionError):
        saved = None
    match saved:
        case {"relay": str(text)}:
            return parse_program(text, "load_json")
        case {"nodes": _}:
            remedy = "In TVM, write `module.astext()` to a .relay file, and read that."
            raise Error("load_json cannot read the JSON that TVM saved", remedy=remedy)
    raise Error("this is not a saved module or expression", remedy="Write one with `save_json`.")
