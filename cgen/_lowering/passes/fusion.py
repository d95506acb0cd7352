"""Groups operators that can be computed in one loop nest, with no tensor between them.

Nodes are visited from the result backwards. A node joins a group when all its users are in that
group and the patterns allow it, so diamonds need no special case.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cgen._ir.ops.tensor import StopFusion
from cgen._ir.relay.expr import Call, Constant, Expr, Function, Tuple, Var
from cgen._ir.relay.operator import Pattern
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.building import call_of, operator_of

MAX_GROUP = 64
# A layer's kernel gets a pointer for each tensor that it reads, on the stack.
MAX_OPERANDS = 12


@dataclass(eq=False)
class FusionGroup:
    # Each node stands before those that it uses, so the first is the result.
    nodes: list[Expr]
    # Takes no further operator.
    sealed: bool = False
    has_anchor: bool = False
    # Nodes whose elements reach the result one to one, and nodes that a heavy operator reads.
    aligned: set[Expr] = field(default_factory=set)
    reread: set[Expr] = field(default_factory=set)
    # The tensors that it reads from outside.
    operands: set[Expr] = field(default_factory=set)


def find_groups(
    order: Sequence[Expr], fixed: Iterable[Sequence[Expr]] = (), max_size: int = MAX_GROUP
) -> dict[Expr, FusionGroup]:
    """The group of each operator among the typed nodes `order`, which are in post order.

    `fixed` lists groups that are already decided, each with its result first.
    """
    groups: dict[Expr, FusionGroup] = {}
    for nodes in fixed:
        groups.update(dict.fromkeys(nodes, FusionGroup(list(nodes), sealed=True)))
    users: dict[Expr, list[Expr]] = defaultdict(list)
    from_constants: set[Expr] = set()
    for node in order:
        for child in node.children():
            users[child].append(node)
        if isinstance(node, Constant) or (
            _pattern(node) <= Pattern.INJECTIVE and from_constants.issuperset(node.children())
        ):
            from_constants.add(node)
    for node in reversed(order):
        if node in groups or not (operator_of(node) or isinstance(node, Tuple)):
            continue
        user_groups = {groups.get(user) for user in users[node]}
        group = user_groups.pop() if len(user_groups) == 1 else None
        if group and not group.sealed and len(group.nodes) < max_size:
            free = isinstance(node, Tuple) or node in from_constants
            count = len(_operands_with(node, group))
            has_room = count <= max(MAX_OPERANDS, len(group.operands))
            if has_room and (free or _may_join(node, users[node], group)):
                _join(node, users[node], group, groups)
        if node not in groups and operator_of(node):
            _join(node, [], FusionGroup([], sealed=call_of(node, StopFusion) is not None), groups)
    return groups


def _pattern(node: Expr) -> Pattern:
    if isinstance(node, Call) and node.operator is not None:
        return node.operator.pattern
    return Pattern.INJECTIVE if isinstance(node, Tuple) else Pattern.OPAQUE


def _shape(node: Expr) -> tuple[object, ...] | None:
    return node.known_type.shape if isinstance(node.known_type, TensorType) else None


def _is_aligned(node: Expr, users: Sequence[Expr], group: FusionGroup) -> bool:
    return all(
        user in group.aligned
        and _pattern(user) <= Pattern.BROADCAST
        and _shape(user) == _shape(node)
        for user in users
    )


def _is_reread(users: Sequence[Expr], group: FusionGroup) -> bool:
    return any(user in group.reread or _pattern(user) > Pattern.COMM_REDUCE for user in users)


def _may_join(node: Expr, users: Sequence[Expr], group: FusionGroup) -> bool:
    pattern = _pattern(node)
    if _is_reread(users, group):
        return False
    if pattern == Pattern.OUT_ELEMWISE_FUSABLE:
        return not group.has_anchor and _is_aligned(node, users, group)
    # Arithmetic that is then broadcast would be done again for every copy.
    repeated = pattern <= Pattern.BROADCAST and any(_size(user) > _size(node) > 1 for user in users)
    return pattern <= Pattern.INJECTIVE and not repeated


def _size(node: Expr) -> int:
    return math.prod(size for size in _shape(node) or () if isinstance(size, int))


def _operands_with(node: Expr, group: FusionGroup) -> set[Expr]:
    """The group's operands once the node has joined. A single number is written into the code."""
    parts = post_order(node, lambda n: n.children() if n is node or isinstance(n, Tuple) else ())
    tensors = {part for part in parts if not isinstance(part, Tuple)}
    numbers = {part for part in tensors if isinstance(part, Constant) and part.array.size == 1}
    return (group.operands | (tensors - numbers)) - {node}


def _join(
    node: Expr, users: Sequence[Expr], group: FusionGroup, groups: dict[Expr, FusionGroup]
) -> None:
    groups[node] = group
    group.nodes.append(node)
    group.operands = _operands_with(node, group)
    group.has_anchor |= _pattern(node) > Pattern.INJECTIVE
    if _is_aligned(node, users, group):
        group.aligned.add(node)
    if _is_reread(users, group):
        group.reread.add(node)


def outline(group: FusionGroup, keep_constants: bool) -> tuple[Function, list[Expr]]:
    """The group as a function, and its arguments. Scalar constants always stay inside.

    The arguments keep the order in which they were evaluated, as they may touch references.
    """
    inside, result = set(group.nodes), group.nodes[0]
    copies: dict[Expr, Expr] = {}
    params: dict[Expr, Var] = {}
    for node in post_order(result, lambda node: node.children() if node in inside else ()):
        if node in inside:
            copies[node] = with_children(node, [copies[child] for child in node.children()])
        elif isinstance(node, Constant) and (keep_constants or node.array.ndim == 0):
            copies[node] = node
        else:
            copies[node] = params[node] = Var(f"p{len(params)}", node.checked_type)
    function = Function(
        params.values(), copies[result], result.checked_type, attrs={"Primitive": 1}
    )
    return function, list(params)


def fuse_operators(expr: Expr, max_size: int = MAX_GROUP) -> Expr:
    """Replace each group of a typed expression by a call of a primitive function."""
    nodes = post_order(expr)
    fused = {
        inner
        for node in nodes
        if isinstance(node, Function) and node.attrs.get("Primitive")
        for inner in post_order(node.body)
        if not isinstance(inner, Constant)
    }
    groups = find_groups([node for node in nodes if node not in fused], max_size=max_size)
    rebuilt: dict[Expr, Expr] = {}
    for node in nodes:
        group = groups.get(node)
        if group is None:
            rebuilt[node] = with_children(node, [rebuilt[child] for child in node.children()])
        elif call_of(node, StopFusion):
            rebuilt[node] = rebuilt[node.children()[0]]
        elif node is group.nodes[0]:
            function, arguments = outline(group, keep_constants=False)
            rebuilt[node] = Call(function, [rebuilt[each] for each in arguments], span=node.span)
    return rebuilt[expr]
