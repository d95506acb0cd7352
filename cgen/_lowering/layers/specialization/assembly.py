"""Makes a program of a draft: drops what no result needs, and gathers dataflow into layers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cgen._ir.relay.expr import Constant, Expr, Function, Tuple, Var
from cgen._ir.relay.signature import Signature
from cgen._ir.relay.traversal import post_order, with_children
from cgen._lowering.layers.program import (
    Assign,
    Block,
    Branch,
    Fail,
    Layer,
    Loop,
    Program,
    Statement,
    Tensor,
)
from cgen._lowering.layers.specialization.draft import Copies, Draft, DraftLoop, Fork, Section
from cgen._lowering.layers.splitting import constant_tensor

# The dataflow between two statements of a section, which becomes one layer. It is known by the
# section, and by how many of its needed statements come first.
_Subgraph = tuple[Section, int]


def assemble(
    draft: Draft,
    signature: Signature,
    inputs: Sequence[Expr],
    outputs: Sequence[Expr],
    state: Sequence[Expr],
) -> Program:
    assembler = _Assembler(draft, [*outputs, *state])
    return Program(
        signature,
        tuple(map(assembler.tensor, inputs)),
        tuple(assembler.tensor(node, port.name) for node, port in zip(outputs, signature.outputs)),
        tuple(map(assembler.tensor, state)),
        assembler.block(draft.root),
    )


def _sections(section: Section) -> Iterator[Section]:
    yield section
    for statement in section.statements:
        for inner in statement.sections if isinstance(statement, Fork | DraftLoop) else ():
            yield from _sections(inner)


def _needed(draft: Draft, results: Sequence[Expr]) -> dict[object, None]:
    """The nodes, sections, branches and loops on which the results or a failure depend."""
    causes: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = list(results)
    for section in _sections(draft.root):
        causes[section] = [section.parent, section.owner]
        for statement in section.statements:
            if isinstance(statement, Copies):
                for slot, value in statement.pairs:
                    causes[slot] += [value, section]
            elif isinstance(statement, Fork):
                causes[statement] = [statement.condition]
            elif isinstance(statement, DraftLoop) and statement.exits:
                causes[statement] = list(statement.exits)
            elif isinstance(statement, DraftLoop):
                pending += statement.sections
            elif isinstance(statement, Fail):
                pending.append(section)
    needed: dict[object, None] = {}
    while pending:
        item = pending.pop()
        if item not in needed:
            needed[item] = None
            pending += causes.get(item, ())
            if isinstance(item, Expr) and _is_computed(item, draft):
                pending += [draft.places[item].section, *item.children()]
    return needed


def _is_computed(node: Expr, draft: Draft) -> bool:
    return not isinstance(node, Var) and not draft.is_static(node)


class _Assembler:
    def __init__(self, draft: Draft, results: Sequence[Expr]) -> None:
        self._draft = draft
        self._needed = _needed(draft, results)
        self._tensors: dict[Expr, Tensor] = {}
        self._subgraphs = self._find_subgraphs()
        used = [*results, *self._read_by_statements()]
        for node, subgraph in self._subgraphs.items():
            used += [each for each in node.children() if self._subgraphs.get(each) != subgraph]
        self._results: dict[_Subgraph, list[Expr]] = defaultdict(list)
        for node in dict.fromkeys(used):
            if node in self._subgraphs:
                self._results[self._subgraphs[node]].append(node)

    def _is_needed(self, statement: object) -> bool:
        if isinstance(statement, Copies):
            return any(slot in self._needed for slot, _ in statement.pairs)
        return statement in self._needed or not isinstance(statement, Fork | DraftLoop)

    def _find_subgraphs(self) -> dict[Expr, _Subgraph]:
        before = {
            section: [0, *itertools.accumulate(map(self._is_needed, section.statements))]
            for section in _sections(self._draft.root)
        }
        return {
            node: (place.section, int(before[place.section][place.position]))
            for node, place in self._draft.places.items()
            if node in self._needed and not isinstance(node, Var)
        }

    def _read_by_statements(self) -> Iterator[Expr]:
        for section in _sections(self._draft.root):
            for statement in filter(self._is_needed, section.statements):
                if isinstance(statement, Copies):
                    yield from (value for slot, value in statement.pairs if slot in self._needed)
                elif isinstance(statement, Fork):
                    yield statement.condition

    def tensor(self, node: Expr, name: str = "") -> Tensor:
        if node not in self._tensors:
            type_ = node.tensor_type
            own_name = node.name_hint if isinstance(node, Var) else node.layer_name
            made = Tensor(name or own_name or "result", type_.concrete_shape, type_.dtype)
            self._tensors[node] = constant_tensor(node) if isinstance(node, Constant) else made
        return self._tensors[node]

    def block(self, section: Section) -> Block:
        block: list[Statement] = [*self._layer((section, 0))]
        for count, statement in enumerate(filter(self._is_needed, section.statements), 1):
            if isinstance(statement, Copies):
                slots, values = zip(*(p for p in statement.pairs if p[0] in self._needed))
                block.append(Assign(*(tuple(map(self.tensor, side)) for side in (slots, values))))
            elif isinstance(statement, Fork):
                then, otherwise = map(self.block, statement.sections)
                block.append(Branch(self.tensor(statement.condition), then, otherwise))
            elif isinstance(statement, DraftLoop):
                block.append(Loop(self.block(statement.sections[0])))
            else:
                block.append(statement)
            block += self._layer((section, count))
        return tuple(block)

    def _layer(self, subgraph: _Subgraph) -> Iterator[Layer]:
        results = self._results.get(subgraph)
        if not results:
            return
        body = results[0] if len(results) == 1 else Tuple(results)

        def is_input(node: Expr) -> bool:
            return isinstance(node, Var) or self._subgraphs.get(node, subgraph) != subgraph

        params: dict[Expr, Var] = {}
        copies: dict[Expr, Expr] = {}
        for node in post_order(body, lambda node: () if is_input(node) else node.children()):
            if is_input(node):
                given = node if isinstance(node, Var) else None
                copies[node] = params[node] = given or Var(self.tensor(node).name, node.known_type)
            else:
                copies[node] = with_children(node, [copies[each] for each in node.children()])
        function = Function(params.values(), copies[body], body.known_type)
        inputs, outputs = (tuple(map(self.tensor, nodes)) for nodes in (params, results))
        yield Layer("main", function, inputs, outputs)
