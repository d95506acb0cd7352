"""Says where and in which order a function's nodes are evaluated.

A block is the body of a function, a branch or a clause. A node is evaluated once, in the innermost
block that encloses all its uses, just before the first step there that needs it. This order is the
meaning of a program with references.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from cgen._ir.relay.adt import Constructor, Match
from cgen._ir.relay.analysis import binders
from cgen._ir.relay.expr import Constant, Expr, Function, GlobalVar, If, Let, Op, Var, error_at
from cgen._ir.relay.traversal import post_order

# These need no step: their values are at hand.
ATOMS = (Var, Constant, GlobalVar, Constructor, Op)


class LetBinding(Expr):
    """The step between a let's value and its body, at which the variable gets the value."""

    def __init__(self, let: Let) -> None:
        self.var = let.var
        self.value = let.value
        self.position = let.position


class Block:
    def __init__(self, result: Expr, parent: Block | None, is_function: bool = False) -> None:
        # A `Let` among the steps takes the value of its body. The last step is a tail call if it
        # is a call and the result.
        self.steps: list[Expr] = []
        self.result = result
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.function: Block = self if is_function or parent is None else parent.function
        # An ancestor for searches to leap to. The leaps' lengths form a skew-binary number, so a
        # search takes logarithmic time even where each of a chain of ifs lies within the next.
        self.leap: Block = parent or self
        if parent and parent.depth + parent.leap.leap.depth == 2 * parent.leap.depth:
            self.leap = parent.leap.leap


def evaluation_order(expr: Expr) -> list[Expr]:
    """Like `post_order`, but with a `LetBinding` in the place of each let's variable."""

    def operands(node: Expr) -> Sequence[Expr]:
        return (
            (node.value, LetBinding(node), node.body) if isinstance(node, Let) else node.children()
        )

    return post_order(expr, operands)


def schedule(function: Function) -> dict[Expr, tuple[Block, ...]]:
    """The blocks of this function and of each function, `If` and `Match` in it.

    Raises `Error` if a variable is bound twice or is used outside its scope.
    """
    return _Scheduler(function).blocks


def enclosing_blocks(expr: Expr) -> dict[Expr, Block]:
    """The block in which each node is evaluated."""
    return _Scheduler(Function((), expr)).block_of


def outer_operands(node: Expr, block_of: Mapping[Expr, Block]) -> list[Expr]:
    """The steps outside the node's own blocks that it needs, also from within these blocks."""

    def is_inner(part: Expr) -> bool:
        return part is node or (
            not isinstance(part, ATOMS) and block_of[part].depth > block_of[node].depth
        )

    reached = post_order(node, lambda part: part.children() if is_inner(part) else ())
    return [part for part in reached if not is_inner(part) and not isinstance(part, ATOMS)]


class _Scheduler:
    def __init__(self, function: Function) -> None:
        self.blocks: dict[Expr, tuple[Block, ...]] = {}
        self.block_of: dict[Expr, Block] = {function: Block(function, None)}
        self._scope: dict[Expr, Block] = {}
        order = evaluation_order(function)
        for node in reversed(order):
            if not isinstance(node, (LetBinding, *ATOMS)):
                self._place_operands(node)
        self._unbound: set[Expr] = {node.var for node in order if isinstance(node, LetBinding)}
        for node in order:
            self._add_step(node)
        for blocks in self.blocks.values():
            for block in blocks:
                while isinstance(block.result, Let) and block.steps[-1:] == [block.result]:
                    block.steps.pop()
                    block.result = block.result.body

    def _place_operands(self, node: Expr) -> None:
        outer = self.block_of[node]
        if bodies := _bodies(node):
            is_function = isinstance(node, Function)
            self.blocks[node] = tuple(Block(body, outer, is_function) for body in bodies)
        for variable, block in self._bindings(node):
            if variable in self._scope:
                raise error_at(variable, f"%{variable.name_hint} is bound more than once")
            self._scope[variable] = block
        for operand, block in self._uses(node):
            self.block_of[operand] = _common_block(self.block_of.get(operand, block), block)

    def _bindings(self, node: Expr) -> Iterator[tuple[Var, Block]]:
        if isinstance(node, Match):
            for clause, block in zip(node.clauses, self.blocks.get(node, ())):
                yield from ((variable, block) for variable in clause.lhs.variables())
        else:
            block = self.blocks[node][0] if isinstance(node, Function) else self.block_of[node]
            yield from ((variable, block) for variable in binders(node))

    def _uses(self, node: Expr) -> list[tuple[Expr, Block]]:
        operands = node.children()
        if isinstance(node, Function | If | Match):
            operands = () if isinstance(node, Function) else operands[:1]
        elif isinstance(node, Let):
            operands = (node.value, node.body)
        uses = [(operand, self.block_of[node]) for operand in operands]
        return uses + [(block.result, block) for block in self.blocks.get(node, ())]

    def _add_step(self, node: Expr) -> None:
        if isinstance(node, LetBinding):
            self._check_bound(node.value, self._scope[node.var])
            self._unbound.remove(node.var)
            self._scope[node.var].steps.append(node)
        elif not isinstance(node, ATOMS):
            for operand, block in self._uses(node):
                self._check_bound(operand, block)
            self.block_of[node].steps.append(node)

    def _check_bound(self, operand: Expr, block: Block) -> None:
        scope = self._scope.get(operand)
        if scope is None or not isinstance(operand, Var):
            return
        if _common_block(scope, block) is not scope:
            raise error_at(operand, f"%{operand.name_hint} is used outside its scope")
        if operand in self._unbound and block.function is scope.function:
            raise error_at(
                operand,
                f"%{operand.name_hint} is used before it has a value",
                "Only a function can refer to itself.",
            )


def _bodies(node: Expr) -> Sequence[Expr]:
    match node:
        case Function():
            return (node.body,)
        case If():
            return (node.true_branch, node.false_branch)
        case Match():
            return [clause.rhs for clause in node.clauses]
    return ()


def _common_block(first: Block, second: Block) -> Block:
    """The innermost block that encloses both."""
    while first is not second:
        if first.depth < second.depth:
            first, second = second, first
        parent = first.parent
        assert parent
        if first.depth > second.depth:
            first = first.leap if first.leap.depth >= second.depth else parent
        elif first.leap is not second.leap:
            first, second = first.leap, second.leap
        else:
            first = parent
    return first
