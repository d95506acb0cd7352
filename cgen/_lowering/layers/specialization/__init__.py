"""Turns a module into a program whose layers are whole straight-line graphs.

This is a partial evaluator. It runs the module with tensors left symbolic, so calls, tuples,
closures, constructors and references vanish, and it drafts what must wait until run time.
"""

from __future__ import annotations

from cgen._base.errors import Error
from cgen._ir.relay.expr import Expr, Var
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import check_results, initial_state, input_ports, signature_of
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Program
from cgen._lowering.layers.specialization.assembly import assemble
from cgen._lowering.layers.specialization.draft import Draft
from cgen._lowering.layers.specialization.evaluator import PartialEvaluator
from cgen._lowering.layers.specialization.loops import Policy
from cgen._lowering.layers.specialization.tasks import complete
from cgen._lowering.layers.specialization.values import UnboundedError

__all__ = ["specialize"]


def specialize(module: IRModule) -> Program:
    """The module must be typed. Raises `Error` if its memory cannot be bounded."""
    try:
        return _specialize(module, Policy())
    except UnboundedError as refusal:
        # The size in question may be the result of a loop over constants.
        try:
            return _specialize(module, Policy(unrolls_counted_loops=True))
        except Error:
            raise refusal from None


def _specialize(module: IRModule, policy: Policy) -> Program:
    main = module["main"]
    draft = Draft()
    inputs = [draft.slot(TensorType(p.shape, p.dtype), p.name) for p in input_ports(main)]
    state = [
        draft.slot(TensorType(value.shape, value.dtype.name), "state")
        for value in initial_state(main)
    ]
    results = complete(PartialEvaluator(module, draft, policy).main([*inputs, *state]))
    types = [result.tensor_type for result in results]
    check_results(main, types)
    signature = signature_of(main, types)
    count = len(signature.outputs)
    outputs = [draft.pinned(result) for result in results[:count]]
    copies: dict[Expr, Var] = {
        old: draft.slot(old.tensor_type, "old state") for old in state if old in outputs
    }
    draft.assign([(copy, old) for old, copy in copies.items()])
    draft.assign(list(zip(state, results[count:])))
    outputs = [copies.get(each, each) for each in outputs]
    return assemble(draft, signature, inputs, outputs, state)
