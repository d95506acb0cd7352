"""Which operators compute each element from the matching elements of their operands alone."""

from __future__ import annotations

from cgen._ir.ops import integer, nn, qnn, tensor
from cgen._ir.ops.qnn.binary import QuantizedBinary
from cgen._ir.ops.qnn.tables import Tabulated
from cgen._ir.ops.tensor.elementwise import Elementwise
from cgen._ir.relay.expr import Call, Expr
from cgen._lowering.passes.building import size_of

# All their arguments broadcast against each other.
_BROADCASTING = (
    Elementwise,
    tensor.Cast,
    tensor.Reinterpret,
    tensor.Where,
    nn.Relu,
    nn.LeakyRelu,
    integer.IntegerQuantize,
    integer.IntegerRequantize,
    integer.IntegerAdd,
    integer.IntegerMultiply,
)
# The arguments after the first are tables or numbers.
_PARAMETRIC = (integer.IntegerLookup, Tabulated, qnn.QnnLeakyRelu)
# The arguments after the first are numbers, or vectors along the attribute `axis`.
PER_AXIS = (qnn.QnnQuantize, qnn.QnnDequantize, qnn.QnnRequantize, nn.Prelu, nn.BiasAdd)

POINTWISE = (*_BROADCASTING, *_PARAMETRIC, *PER_AXIS, QuantizedBinary)


def pointwise_operands(node: Expr) -> tuple[Expr, ...]:
    """The leading arguments that broadcast to the result, if places matter to no others."""
    if not isinstance(node, Call) or isinstance(node.operator, tensor.StopFusion):
        return ()
    if isinstance(node.operator, _BROADCASTING):
        return node.args
    if isinstance(node.operator, _PARAMETRIC):
        return node.args[:1]
    if isinstance(node.operator, (*PER_AXIS, QuantizedBinary)):
        count = 2 if isinstance(node.operator, QuantizedBinary) else 1
        if all(size_of(parameter) == 1 for parameter in node.args[count:]):
            return () if isinstance(node.operator, nn.Prelu | nn.BiasAdd) else node.args[:count]
    return ()
