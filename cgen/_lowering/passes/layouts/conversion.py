"""Gives chosen operators the layouts that the caller wants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from cgen._base.errors import Error
from cgen._ir.ops import nn, tensor
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.operator import find_operator
from cgen._lowering.passes.algebra import bias_as_add
from cgen._lowering.passes.building import altered, build, shape_of
from cgen._lowering.passes.layouts import sinking
from cgen._lowering.passes.rewriting import Graph, Rule, rule

_KERNEL_LAYOUTS = {
    "NCW": "OIW",
    "NWC": "WIO",
    "NCHW": "OIHW",
    "NHWC": "HWIO",
    "NCDHW": "OIDHW",
    "NDHWC": "DHWIO",
}
_SEVERAL_IMAGES = (nn.Correlation, nn.DeformableConv2D)


def conversion_rules(desired: Mapping[str, Sequence[str]]) -> list[Rule]:
    """`desired` has, by operator name, the data's layout and then the kernel's or "default"."""
    kinds = [find_operator(name) for name in desired]
    for kind in kinds:
        if not {"layout", "data_layout"} & set(kind.defaults()) or issubclass(
            kind, _SEVERAL_IMAGES
        ):
            raise Error(f"the layout of {kind.op_name} cannot be converted")
        if isinstance(desired[kind.op_name], str) or not desired[kind.op_name]:
            remedy = 'Give a list such as ["NHWC", "default"].'
            raise Error(f"the layouts of {kind.op_name} are not a list of names", remedy=remedy)

    @rule(*kinds)
    def convert(call: Call, op: Any, graph: Graph) -> Expr | None:
        if op.op_name not in desired:
            return None
        layouts = _layouts(call, op, desired[op.op_name])
        if all(op[name] == layout for name, layout in layouts.items()):
            return None
        operands = (_transformed(x, op[n], layouts[n]) for x, n in zip(call.args, layouts))
        result_layout = getattr(op, "out_layout", "")
        attributes = {**layouts, "out_layout": ""} if result_layout else layouts
        name = next(iter(layouts))
        converted = altered(call, *operands, **attributes)
        return _transformed(converted, layouts[name], result_layout or op[name])

    def unless_chosen(follow: Rule) -> Rule:
        """An operator with a layout of its own does not follow that of its operand."""

        def rewrite(node: Expr, op: Any, graph: Graph) -> Expr | None:
            return None if op and op.op_name in desired else follow.rewrite(node, op, graph)

        return Rule(rewrite, follow.kinds)

    return [convert, bias_as_add, *map(unless_chosen, sinking.TRANSPOSES)]


def _layouts(call: Call, op: Any, wanted: Sequence[str]) -> dict[str, str]:
    """The new attributes, in the order of the arguments that they describe."""
    data, kernel = (*wanted, "default")[:2]
    if not hasattr(op, "kernel_layout"):
        return {"layout": data}
    if kernel == "default":
        kernel = _KERNEL_LAYOUTS.get(data, op.kernel_layout)
        channels = shape_of(call.args[0])[op.data_layout.index("C")]
        if "transpose" in op.op_name:
            kernel = kernel.replace("OI", "IO")
        elif data == "NHWC" and getattr(op, "groups", 1) == channels > 1:
            kernel = "HWOI"
    return {"data_layout": data, "kernel_layout": kernel}


def _transformed(node: Expr, source: str, target: str) -> Expr:
    if sorted(source) != sorted(target):
        remedy = "Choose a layout with the same letters and no blocks."
        raise Error(f"the layout {source} cannot become {target}", remedy=remedy)
    if source == target:
        return node
    return build(tensor.LayoutTransform(src_layout=source, dst_layout=target), node)
