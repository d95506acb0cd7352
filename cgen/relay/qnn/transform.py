"""Passes over `qnn` operators. `cgen.compile` needs neither to be run first."""

from dataclasses import replace

from cgen._ir.ops import qnn
from cgen._ir.relay.passes import ModulePass
from cgen._lowering.passes.integers import averages, elementwise, epilogues, products
from cgen._lowering.passes.rewriting import apply_rules
from cgen.relay.transform import InferType, _on_functions

__all__ = ["CanonicalizeOps", "Legalize"]


def CanonicalizeOps() -> ModulePass:
    """Turn each `qnn` operator that has an `integer.*` layer into that. The others stay."""
    rules = [
        replace(rule, kinds=tuple(kind for kind in rule.kinds if kind in vars(qnn).values()))
        for rule in (*products.RULES, *epilogues.RULES, *elementwise.RULES, *averages.RULES)
    ]
    return _on_functions("QnnCanonicalize", 1, lambda f, *_: apply_rules(f, rules))


def Legalize() -> ModulePass:
    """Every `qnn` operator is legal on every target, so this only checks types."""
    return InferType()
