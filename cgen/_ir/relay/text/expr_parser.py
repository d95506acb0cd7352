"""Parses expressions by recursive descent. Methods are named after what they read:

    sequence   = { graph "=" infix ";" | "let" variable "=" infix ";" | "free_var" variable ";"
                 | infix ";" } infix
    infix      = operand { operator operand }
    operand    = { "-" } atom { "(" arguments ")" | "." index }

A long program is a long sequence, which is a loop. Only brackets recurse, up to the nesting limit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.relay import adt
from cgen._ir.relay.attributes import checked_operator
from cgen._ir.relay.diagnostics import ParseError, Position
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Op,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.tokens import Tokens
from cgen._ir.relay.text.value_parser import ValueParser

# Each operator's precedence and name. All associate to the left.
_INFIX = {
    "==": (1, "equal"),
    "!=": (1, "not_equal"),
    "<": (2, "less"),
    "<=": (2, "less_equal"),
    ">": (2, "greater"),
    ">=": (2, "greater_equal"),
    "+": (3, "add"),
    "-": (3, "subtract"),
    "*": (4, "multiply"),
    "/": (4, "divide"),
}
_REFERENCES: dict[str, tuple[Callable[..., Expr], int]] = {
    "ref": (RefCreate, 1),
    "ref_read": (RefRead, 1),
    "ref_write": (RefWrite, 2),
}
_Node = TypeVar("_Node", bound=Expr)


class ExprParser:
    def __init__(self, tokens: Tokens, values: ValueParser) -> None:
        self._tokens = tokens
        self._values = values
        self.globals: dict[str, GlobalVar] = {}
        self.constructors: dict[str, adt.Constructor] = {}
        # Graph nodes and free variables have no scope: they last until they are defined again.
        self._graph: dict[str, Expr] = {}
        self._free: dict[str, Var] = {}
        self._locals: dict[str, Expr | None] = {}
        self._shadowed: list[tuple[str, Expr | None]] = []

    def sequence(self) -> Expr:
        tokens = self._tokens
        lets: list[tuple[Var, Expr, Position]] = []
        with self._scope():
            while True:
                position = tokens.position
                if tokens.kind == "graph" and tokens.following == "=":
                    name = tokens.advance()
                    tokens.advance()
                    self._graph[name] = self._infix()
                elif tokens.accept("free_var"):
                    variable = self._variable()
                    self._free[variable.name_hint] = variable
                elif tokens.accept("let"):
                    lets.append((*self._let(), position))
                else:
                    result = self._infix()
                    if tokens.text != ";":
                        break
                    lets.append((_at(position, Var("")), result, position))
                tokens.expect(";")
        if lets and lets[0][0].name_hint:
            # As in TVM, the first let outlives round brackets. Out there it names its value.
            self._name(lets[0][0].name_hint, lets[0][1])
        for variable, value, position in reversed(lets):
            result = _at(position, Let(variable, value, result))
        return result

    def _let(self) -> tuple[Var, Expr]:
        variable = self._variable()
        self._tokens.expect("=")
        # A function sees itself. Any other value still sees the variable that this one hides.
        if self._tokens.text == "fn" or not self._find(variable.name_hint):
            self._bind(variable)
        value = self._infix()
        return self._bind(variable), value

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = len(self._shadowed)
        yield
        while len(self._shadowed) > outer:
            name, hidden = self._shadowed.pop()
            self._locals[name] = hidden

    def _bind(self, variable: Var) -> Var:
        self._name(variable.name_hint, variable)
        return variable

    def _name(self, name: str, node: Expr) -> None:
        self._shadowed.append((name, self._locals.get(name)))
        self._locals[name] = node

    def _find(self, name: str) -> Expr | None:
        return self._locals.get(name) or self._free.get(name)

    def _variable(self) -> Var:
        position = self._tokens.position
        name = spelling.read_name(self._tokens.take("local", "a variable, such as `%x`"))
        return self._finish(position, Var(name, self._values.annotation(":")))

    def _finish(self, position: Position, node: _Node) -> _Node:
        node.span = self._tokens.take_span() or node.span
        return _at(position, node)

    def _infix(self) -> Expr:
        tokens = self._tokens
        waiting: list[tuple[Expr, int, str, Position]] = []
        tokens.descend()
        while True:
            operand = self._operand()
            precedence, op_name = _INFIX.get(tokens.kind, (0, ""))
            while waiting and waiting[-1][1] >= precedence:
                left, _, name, position = waiting.pop()
                operand = _at(position, Call(Op.get(name), (left, operand)))
            if not precedence:
                return tokens.ascend(operand)
            waiting.append((operand, precedence, op_name, tokens.position))
            tokens.advance()

    def _operand(self) -> Expr:
        tokens = self._tokens
        position = tokens.position
        negated = False
        while tokens.accept("-"):
            negated = not negated
        if tokens.kind == "number":
            return self._finish(position, Constant(spelling.read_scalar(tokens.advance(), negated)))
        node = self._atom(position)
        while tokens.kind in ("(", "projection"):
            if tokens.accept("("):
                node = self._finish(position, self._call(node, position))
            else:
                node = self._finish(position, TupleGetItem(node, int(tokens.advance()[1:])))
        return _at(position, -node) if negated else node

    def _atom(self, position: Position) -> Expr:
        tokens = self._tokens
        match tokens.kind:
            case "graph":
                if tokens.text not in self._graph:
                    raise ParseError(f"{tokens.text} has not been assigned", position=position)
                return self._graph[tokens.advance()]
            case "local":
                return self._local(position)
            case "global":
                return self.global_var()
            case "(":
                tokens.advance()
                return tokens.grouped(self.sequence, lambda f: self._finish(position, Tuple(f)))
            case "{":
                return self._block()
        match tokens.text:
            case "let":
                return self.sequence()
            case "meta":
                node: Expr = self._values.meta_value(Expr, "an expression")
                return self._finish(position, node)
            case "True" | "False":
                return self._finish(position, Constant(np.array(tokens.advance() == "True")))
        match word := tokens.take("identifier", "an expression"):
            case "fn":
                return self.function(position)
            case "if":
                return _at(position, self._if())
            case "match":
                return _at(position, self._match())
        return self._named(word, position)

    def _named(self, name: str, position: Position) -> Expr:
        tokens = self._tokens
        if name in self.constructors:
            constructor = self.constructors[name]
            if constructor.inputs or tokens.text == "(":
                return constructor
            return self._finish(position, constructor())
        if name not in _REFERENCES:
            return Op.get(name)
        make, count = _REFERENCES[name]
        tokens.expect("(")
        args = tokens.listed(self._infix, ")")
        if len(args) != count:
            raise ParseError(
                f"{name} takes {count} argument(s), not {len(args)}", position=position
            )
        return _at(position, make(*args))

    def _local(self, position: Position) -> Expr:
        """A name may end in what looks like a projection. The longest name in scope wins."""
        token = self._tokens.advance()
        name = spelling.read_name(token)
        indices: list[int] = []
        while not (node := self._find(name)):
            stem, dot, index = name.rpartition(".")
            is_projection = dot and index.isdecimal() and len(index) < 10 and token[-1] != '"'
            if not is_projection or len(indices) >= limits.NESTING:
                raise ParseError(f"{token[:80]} is not defined here", position=position)
            name = stem
            indices.append(int(index))
        for number in reversed(indices):
            node = _at(position, TupleGetItem(node, number))
        return self._finish(position, node) if indices else node

    def global_var(self) -> GlobalVar:
        position = self._tokens.position
        name = spelling.read_name(self._tokens.take("global", "a function's name, such as `@main`"))
        return self.globals.setdefault(name, _at(position, GlobalVar(name)))

    def _call(self, callee: Expr, position: Position) -> Call:
        tokens, values = self._tokens, self._values
        args = []
        attributes: dict[str, Any] = {}

        def argument() -> None:
            if values.at_attribute():
                values.attribute(attributes)
            elif isinstance(callee, Op) and self._at_stored_attributes():
                stored = values.metadata.attributes(*values.meta_reference(), callee.definition)
                attributes.update(stored)
            elif attributes:
                raise tokens.unexpected("an attribute, since attributes follow the arguments")
            else:
                args.append(self._infix())

        tokens.listed(argument, ")")
        try:
            if isinstance(callee, Op):
                return Call(callee, args, checked_operator(callee.definition, attributes))
            if attributes:
                raise Error("only a call of an operator takes attributes")
        except Error as error:
            raise tokens.located(error, position) from None
        return Call(callee, args)

    def _at_stored_attributes(self) -> bool:
        tokens = self._tokens
        start = "".join(tokens.texts[tokens.index : tokens.index + 3])
        return start.startswith("meta[") and start.endswith("Attrs")

    def function(self, position: Position) -> Function:
        """All that follows `fn` or `def @name`."""
        tokens, values = self._tokens, self._values
        params = []
        attributes: dict[str, Any] = {}

        def parameter() -> None:
            if values.at_attribute():
                values.attribute(attributes)
            else:
                params.append(self._bind(self._variable()))

        with values.type_params() as type_params, self._scope():
            tokens.expect("(")
            tokens.listed(parameter, ")")
            ret_type = values.annotation("->")
            body = self._block()
        return self._finish(position, Function(params, body, ret_type, type_params, attributes))

    def _block(self) -> Expr:
        self._tokens.expect("{")
        with self._scope():
            body = self.sequence()
        self._tokens.expect("}")
        return body

    def _if(self) -> If:
        condition = self._condition()
        true_branch = self._block()
        self._tokens.expect("else")
        false_branch = self._infix() if self._tokens.text == "if" else self._block()
        return If(condition, true_branch, false_branch)

    def _condition(self) -> Expr:
        self._tokens.expect("(")
        value = self.sequence()
        self._tokens.expect(")")
        return value

    def _match(self) -> adt.Match:
        complete = not self._tokens.accept("?")
        data = self._condition()
        self._tokens.expect("{")
        return adt.Match(data, self._tokens.listed(self._clause, "}"), complete)

    def _clause(self) -> adt.Clause:
        with self._scope():
            pattern = self._pattern()
            self._tokens.expect("=>")
            is_block = self._tokens.kind == "{"
            return adt.Clause(pattern, self._block() if is_block else self.sequence())

    def _pattern(self) -> adt.Pattern:
        tokens = self._tokens
        if tokens.accept("_"):
            return adt.PatternWildcard()
        if tokens.kind == "local":
            return adt.PatternVar(self._bind(self._variable()))
        tokens.descend()
        if tokens.accept("("):
            return tokens.ascend(adt.PatternTuple(tokens.listed(self._pattern, ")")))
        name = tokens.take("identifier", "a pattern")
        if name not in self.constructors:
            raise Error(f"there is no constructor {name}")
        fields = tokens.listed(self._pattern, ")") if tokens.accept("(") else []
        return tokens.ascend(adt.PatternConstructor(self.constructors[name], fields))


def _at(position: Position, node: _Node) -> _Node:
    node.position = position
    return node
