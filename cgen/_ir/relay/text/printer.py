"""Prints modules and expressions as TVM does, down to the numbering of graph nodes.

A node's text is composed once, in dataflow order. When a parent then uses the node, that text
becomes a line `%n = ...;` of the current scope, unless the node is an atom or ends its scope.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence

from cgen._base import limits
from cgen._base.collection import collection_paused
from cgen._base.errors import Error
from cgen._ir.relay import adt
from cgen._ir.relay.blocks import enclosing_blocks, outer_operands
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
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.node import Annotate, Node
from cgen._ir.relay.text import spelling
from cgen._ir.relay.text.value_printer import Names, ValuePrinter, tuple_text
from cgen._ir.relay.traversal import post_order
from cgen._ir.relay.types import Type

VERSION_LINE = f'#[version = "{spelling.VERSION}"]\n'

_ATOMS = (Constant, GlobalVar, Op, adt.Constructor)
_DATAFLOW = (Call, Tuple, TupleGetItem)
_COMMENTED = (Constant, Var, Function, *_DATAFLOW)
_REFERENCES: dict[type[Expr], str] = {RefCreate: "ref", RefRead: "ref_read", RefWrite: "ref_write"}


def print_module(module: IRModule) -> str:
    """The whole text, with its version line and metadata."""
    return module.astext()


@collection_paused()
def print_node(node: Node, show_meta_data: bool, annotate: Annotate | None = None) -> str:
    values = ValuePrinter(show_meta_data)
    printer = _Printer(values, annotate)
    if isinstance(node, IRModule):
        text = printer.module(node)
    elif isinstance(node, Expr):
        text = printer.expression(node)
    elif isinstance(node, adt.TypeData):
        text = printer.data_type(node)
    elif isinstance(node, adt.Pattern):
        text = printer.pattern(node)
    else:
        assert isinstance(node, Type)
        text = values.type_(node)
    return f"{text}\n{values.metadata.section()}" if show_meta_data and values.metadata else text


def _indented(opening: str, body: str, closing: str) -> str:
    return f"{opening}\n{body}".replace("\n", "\n  ") + f"\n{closing}"


def _nesting(nodes: Sequence[Expr]) -> int:
    """How deep TVM's text of the last of these nodes, which are in post-order, could be nested."""
    depths: dict[Expr, int] = {}
    for node in nodes:
        below = max((depths[child] for child in node.children()), default=0)
        is_flat = isinstance(node, (Var, Let, *_ATOMS, *_DATAFLOW))
        depths[node] = below if is_flat else below + 1
    return depths[nodes[-1]]


def _too_deep() -> Error:
    return Error(f"the program is nested about {limits.NESTING} deep, which is the limit")


class _Printer:
    def __init__(self, values: ValuePrinter, annotate: Annotate | None) -> None:
        self._values = values
        self._annotate = annotate
        self._names = Names()
        self._reserved: dict[Var, str] = {}
        self._graph_nodes = 0
        self._depth = 0
        self._begin(Tuple(()))

    def _begin(self, root: Expr) -> None:
        nodes = post_order(root)
        self._values.begin_definition()
        self._uses = Counter(child for node in nodes for child in node.children())
        self._uses_left = self._uses.copy()
        # Constants and annotated variables always have a type, so they do not tell.
        self._typed = any(isinstance(n, Call | Function | Let) and n.known_type for n in nodes)
        # TVM prints a node within the first scope that uses it, which nests a long chain of ifs.
        self._block_of = enclosing_blocks(root) if _nesting(nodes) > limits.NESTING // 2 else {}
        if any(block.depth > limits.NESTING for block in self._block_of.values()):
            raise _too_deep()
        self._composed: dict[Expr, str] = {}
        self._labels: dict[Expr, str] = {}
        self._defined: list[Expr] = []
        self._lines: list[str] = []

    def module(self, module: IRModule) -> str:
        # The inputs of a model keep their names, whichever function is printed first.
        if "main" in module and isinstance(module["main"], Function):
            params = module["main"].params
            inputs = {param.name_hint for param in params}
            reserved = {param: self._new_name(param, inputs) for param in params}
        types = sorted(module.type_definitions.values(), key=lambda data: data.header.name_hint)
        definitions = [self.data_type(data) for data in types]
        for variable, function in module.functions_items():
            name = spelling.write_name(variable.name_hint)
            if isinstance(function, Function):
                self._begin(function)
                self._reserved = reserved if variable.name_hint == "main" else {}
                definitions.append(self._function(f"def @{name}", function))
            else:
                definitions.append(f"@{name} = {function}")
        return "\n".join(f"{definition}\n" for definition in definitions)

    def data_type(self, data: adt.TypeData) -> str:
        values = self._values
        values.begin_definition()
        heading = f"type {data.header.name_hint}{values.type_params(data.type_vars)} {{"
        lines = []
        for constructor in data.constructors:
            inputs = ", ".join(map(values.type_, constructor.inputs))
            lines.append(constructor.name_hint + (f"({inputs})," if inputs else ","))
        return _indented(heading, "\n".join(lines), "}")

    def expression(self, expr: Expr) -> str:
        self._begin(expr)
        return self._scope(expr)

    def _scope(self, result: Expr, first_lines: Sequence[str] = ()) -> str:
        """The lines that lead to `result`, with the lets that it starts with."""
        outer_lines, self._lines = self._lines, list(first_lines)
        while isinstance(result, Let) and self._uses[result] <= 1:
            self._lines.append(self._let_line(result))
            result = result.body
        self._lines.append(self._use(result, inline=True))
        lines, self._lines = self._lines, outer_lines
        return "\n".join(lines)

    def _let_line(self, let: Let) -> str:
        return f"let {self._declare(let.var)} = {self._use(let.value, inline=True)};"

    def _use(self, node: Expr, inline: bool = False) -> str:
        """What stands for the node in its parent's text."""
        self._uses_left[node] -= 1
        if node in self._labels:
            return self._labels[node]
        inline = inline and self._uses[node] <= 1
        self._compose_dataflow(node, inline)
        if inline and not isinstance(node, Var):
            return self._labels.get(node) or self._composed.pop(node)
        return self._labels.get(node) or self._define(node)

    def _define(self, node: Expr) -> str:
        self._defined.append(node)
        if isinstance(node, Var):
            self._lines.append(f"free_var {self._declare(node)};")
            self._uses_left[node] += 1  # A free variable's declaration is not one of its uses.
        else:
            self._labels[node] = f"%{self._graph_nodes}"
            self._graph_nodes += 1
            self._lines.append(f"{self._labels[node]} = {self._composed.pop(node)};")
        return self._labels[node]

    def _compose_dataflow(self, root: Expr, inline: bool) -> None:
        stack: list[tuple[Expr, Sequence[Expr] | None]] = [(root, None)]
        while stack:
            node, operands = stack.pop()
            if node in self._labels or node in self._composed or isinstance(node, Var):
                continue
            if isinstance(node, _ATOMS):
                self._labels[node] = self._compose(node)
            elif operands is None:
                operands = self._early_operands(node)
                stack.append((node, operands))
                stack.extend((operand, None) for operand in reversed(operands))
            elif isinstance(node, _DATAFLOW):
                self._composed[node] = self._compose(node)
            else:
                self._compose_nested(node, operands, inline and node is root)

    def _early_operands(self, node: Expr) -> Sequence[Expr]:
        """What is composed before the node, instead of within it."""
        if isinstance(node, _DATAFLOW):
            return node.children()
        is_flattened = self._block_of and not isinstance(node, Let)
        return outer_operands(node, self._block_of) if is_flattened else ()

    def _compose_nested(self, node: Expr, operands: Sequence[Expr], inline: bool) -> None:
        for operand in operands:
            if operand not in self._labels:
                self._define(operand)
        if self._depth >= limits.NESTING - 2:
            raise _too_deep()
        known = len(self._defined)
        self._depth += 1
        self._composed[node] = self._compose(node)
        self._depth -= 1
        # A line within this node's own scopes must come before other lines that use it.
        if not inline and any(self._uses_left[inner] > 0 for inner in self._defined[known:]):
            self._define(node)

    def _compose(self, node: Expr) -> str:
        match node:
            case Call():
                text = self._call(node)
            case Constant():
                text = spelling.write_scalar(node.array) or self._values.metadata.refer(node)
            case Tuple():
                text = tuple_text([self._use(field) for field in node.fields])
            case TupleGetItem():
                text = self._projection(node)
            case GlobalVar():
                text = f"@{spelling.write_name(node.name_hint)}"
            case Op():
                text = node.name
            case adt.Constructor():
                text = node.name_hint
            case Function():
                text = self._function("fn ", node)
            case Let():
                text = _indented("(", self._scope(node.body, [self._let_line(node)]), ")")
            case If():
                text = self._if(node)
            case adt.Match():
                text = self._match(node)
            case _:
                text = f"{_REFERENCES[type(node)]}({', '.join(map(self._use, node.children()))})"
        return text + self._comment(node)

    def _call(self, call: Call) -> str:
        args = [self._use(arg) for arg in call.args]
        if call.operator is not None:
            args += self._values.operator_attributes(call.operator)
            return f"{call.operator.op_name}({', '.join(args)})"
        if isinstance(call.op, adt.Constructor) and not call.op.inputs and not args:
            return call.op.name_hint
        return f"{self._use(call.op)}({', '.join(args)})"

    def _projection(self, node: TupleGetItem) -> str:
        """Brackets tell it from a variable whose name ends in a dot and a number."""
        whole = self._use(node.tuple_value)
        is_plain = whole[0] == "%" and f"{whole[1:]}.{node.index}" not in self._names
        return f"{whole}.{node.index}" if is_plain else f"({whole}).{node.index}"

    def _if(self, node: If) -> str:
        heading = f"if ({self._use(node.cond)}) {{"
        first = _indented(heading, self._scope(node.true_branch), "}")
        return first + _indented(" else {", self._scope(node.false_branch), "}")

    def _function(self, prefix: str, function: Function) -> str:
        values = self._values
        heading = prefix + values.type_params(function.type_params)
        params = [self._declare(param) for param in function.params]
        heading += f"({', '.join(params + values.function_attributes(function.attrs))}) "
        if function.ret_type is not None:
            heading += f"-> {values.type_(function.ret_type)} "
        return _indented(heading + "{", self._scope(function.body), "}")

    def _match(self, node: adt.Match) -> str:
        heading = f"match{'' if node.complete else '?'} ({self._use(node.data)}) {{"
        clauses = [
            _indented(f"{self.pattern(clause.lhs)} => {{", self._scope(clause.rhs), "},")
            for clause in node.clauses
        ]
        return _indented(heading, "\n".join(clauses), "}")

    def pattern(self, pattern: adt.Pattern) -> str:
        if isinstance(pattern, adt.PatternVar):
            return self._declare(pattern.var)
        fields = f"({', '.join(map(self.pattern, pattern.patterns))})"
        if isinstance(pattern, adt.PatternConstructor):
            return pattern.constructor.name_hint + (fields if pattern.patterns else "")
        return fields if isinstance(pattern, adt.PatternTuple) else "_"

    def _new_name(self, variable: Var, taken: Container[str] = ()) -> str:
        name = spelling.local_name(variable.name_hint)
        name = variable.name_hint if name in taken else name
        return "%" + spelling.write_name(self._names.unique(name))

    def _declare(self, variable: Var) -> str:
        self._uses_left[variable] -= 1
        text = self._labels[variable] = self._reserved.get(variable) or self._new_name(variable)
        if variable.type_annotation is not None:
            text += f": {self._values.type_(variable.type_annotation)}"
        return text + self._comment(variable)

    def _comment(self, node: Expr) -> str:
        if self._annotate:
            return self._annotate(node) or ""
        if not isinstance(node, _COMMENTED):
            return ""
        typed = self._typed and node.known_type is not None
        comment = f" ty={self._values.type_(node.checked_type)}" if typed else ""
        if node.span:
            comment += f" span={spelling.write_span(node.span)}"
        return f" /*{comment} */" if comment else ""
