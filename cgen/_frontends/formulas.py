"""Functions of floats that both formats have, and that Relay spells with several operators."""

from __future__ import annotations

import math

from cgen._frontends.graph import GraphBuilder
from cgen._ir.relay.expr import Expr


def gelu(graph: GraphBuilder, x: Expr, approximate: bool) -> Expr:
    call = graph.call
    if approximate:
        square = call("multiply", x, x)
        cubic = call("multiply", x, call("add", call("multiply", square, 0.044715), 1))
        curve = call("tanh", call("multiply", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = call("erf", call("multiply", x, math.sqrt(0.5)))
    return call("multiply", call("multiply", x, 0.5), call("add", curve, 1))


def exact_floor_mod(graph: GraphBuilder, dividend: Expr, divisor: Expr) -> Expr:
    """The remainder with the divisor's sign. Relay's `floor_mod` rounds the quotient first."""
    call = graph.call
    rest = call("mod", dividend, divisor)
    is_opposite = call("less", call("multiply", call("sign", rest), divisor), 0)
    return call("where", is_opposite, call("add", rest, divisor), rest)
