"""Gathers the stored tensors that must share a grid, and gives each group 8 or 16 bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cgen._ir.ops import nn
from cgen._ir.relay.expr import Expr, Var
from cgen._lowering.passes.building import call_of, operator_of, shape_of, size_of
from cgen._lowering.passes.quantized.calls import is_float_tensor
from cgen._tools.quantizer.filters import has_weights
from cgen._tools.quantizer.placement import ARITHMETIC, PRODUCTS, Placement, reachable
from cgen._tools.quantizer.preparation import evens_out_input

# After the last product, tensors of up to this many elements get 16 bits.
_LARGEST_RESULT = 1024


@dataclass(eq=False)
class Group:
    members: list[Expr]
    # The members that bring in new values, and so are rounded.
    origins: list[Expr]
    dtype: str


def groups_of(placement: Placement, dtype: str) -> list[Group]:
    """In the order of the model. `dtype` is for those that have no need of 16 bits."""
    neighbours: dict[Expr, list[Expr]] = defaultdict(list)
    for node, layer in placement.stored.items():
        for source in (
            layer.children() if _keeps_grid(layer, placement) else placement.sources(node)
        ):
            neighbours[node].append(source)
            neighbours[source].append(node)
    order = {node: position for position, node in enumerate(placement.nodes)}
    recurrent = set(_recurrent(placement))
    products = [node for node in placement.nodes if call_of(node, *PRODUCTS, nn.Softmax)]
    # What these read has 8 bits, for their tuned kernels.
    early = reachable((n for each in products for n in each.children()), placement.operands)
    groups, seen = [], set[Expr]()
    for node in sorted(placement.stored, key=order.__getitem__):
        if node not in seen:
            found = reachable([node], neighbours.__getitem__)
            seen |= found
            members = sorted(filter(is_float_tensor, found), key=order.__getitem__)
            origins = [each for each in members if not placement.sources(each)]
            is_result = early.isdisjoint(members) and all(
                _is_small(placement.stored[each]) for each in origins
            )
            readers = (reader for each in members for reader in placement.readers.get(each, ()))
            is_raw = any(map(evens_out_input, readers)) and all(type(n) is Var for n in origins)
            is_wide = is_result or is_raw or not recurrent.isdisjoint(members)
            groups.append(Group(members, origins, "int16" if is_wide else dtype))
    return groups


def _keeps_grid(layer: Expr, placement: Placement) -> bool:
    """An average that leaves out its padding has an integer layer only on its operand's grid."""
    op = operator_of(layer)
    is_partial = isinstance(op, nn.AvgPool2D) and any(op.padding) and not op.count_include_pad
    return is_partial and layer not in placement.floating


def _is_small(layer: Expr) -> bool:
    """Rounding the results to 8 bits would often be the largest error of all."""
    is_image = call_of(layer, nn.Conv2D, nn.Conv2DTranspose) and size_of(layer) > shape_of(layer)[3]
    return size_of(layer) <= _LARGEST_RESULT and not is_image


def _recurrent(placement: Placement) -> Iterator[Expr]:
    """What a state is computed from in each step, where errors would add up over time.

    A state is a parameter of a loop or of the model, or lies between two uses of the same weights.
    """
    sharing: dict[Expr, list[Expr]] = defaultdict(list)
    for node in filter(has_weights, placement.nodes):
        sharing[node.children()[1]].append(node)
    carried = filter(is_float_tensor, [*placement.flows.arguments, *placement.state])
    for starts in [*([each] for each in carried), *(s for s in sharing.values() if len(s) > 1)]:
        later = reachable(starts, placement.users.__getitem__)
        cycle = later & reachable(starts, placement.operands)
        # A buffer of earlier inputs only moves them.
        if any(call_of(node, *ARITHMETIC) or node in placement.arguments for node in cycle):
            yield from cycle
            sums = (node for node in cycle if call_of(node, *ARITHMETIC))
            yield from (operand for node in sums for operand in node.children())
