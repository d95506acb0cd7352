"""The table of rules that turn an operator on quantized tensors into an integer layer."""

from __future__ import annotations

from collections.abc import Callable

from cgen._frontends.onnx.forms import Pending, Steps
from cgen._frontends.onnx.layer import OnnxLayer
from cgen._ir.relay.expr import Expr

Rule = Callable[[OnnxLayer, Expr], Pending | None]
StepsRule = Callable[[OnnxLayer, Steps, Expr], Pending | None]

LAYER_RULES: dict[str, Rule] = {}


def rule(*kinds: str) -> Callable[[StepsRule], StepsRule]:
    """Register a rule for operators whose first input is quantized. It also gets their result."""

    def register(function: StepsRule) -> StepsRule:
        def apply(layer: OnnxLayer, result: Expr) -> Pending | None:
            data = layer.forms.steps(layer.input(0))
            return function(layer, data, result) if data else None

        LAYER_RULES.update(dict.fromkeys(kinds, apply))
        return function

    return register
