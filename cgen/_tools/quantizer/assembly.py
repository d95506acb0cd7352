"""Writes the chosen grids and weights into the model, and has `lower_quantized` make its layers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cgen._ir.relay.expr import Call, Expr, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.types import TensorType
from cgen._lowering.interface.ends import Ends, State
from cgen._lowering.passes.building import altered
from cgen._lowering.passes.folding import project_tuple
from cgen._lowering.passes.quantized import lower_quantized
from cgen._lowering.passes.quantized.grids import Grid, emit
from cgen._lowering.passes.rewriting import apply_rules
from cgen._lowering.passes.sharing import share_common
from cgen._lowering.passes.weights import Hybrid
from cgen._tools.quantizer.filters import has_weights, weights_of
from cgen._tools.quantizer.placement import Placement
from cgen._tools.quantizer.preparation import rebuilt
from cgen._tools.quantizer.rounding import Rounded


def assembled(
    module: IRModule,
    placement: Placement,
    grids: Mapping[Expr, Grid],
    weights: Mapping[Expr, Rounded],
) -> IRModule:
    spelled = {old: Hybrid(new.stored, new.scales).spelled() for old, new in weights.items()}

    def converted(old: Expr, new: Expr) -> Expr:
        if has_weights(old) and weights_of(old) in weights and isinstance(new, Call):
            layer = altered(new, new.args[0], spelled[weights_of(old)])
            new = emit("add", layer, weights[weights_of(old)].correction)
            new.span = old.span
        # What only passes values on gets no conversion, so that a loop's call stays its last step.
        if old in grids and (old in placement.readers or not placement.sources(old)):
            stored = grids[old].quantized(new)
            new = grids[old].dequantized(stored)
            stored.span = new.span = old.span
        return new

    result = rebuilt(module, converted)
    state = [grids.get(param) for param in module["main"].params if param in placement.state]
    result = _with_integer_state(Ends.of(infer_types(result)), state)
    result = lower_quantized(result, approximate=True)
    for name, function in result.relay_functions().items():
        result[name] = share_common(apply_rules(function, [project_tuple]))
    return infer_types(result)


def _with_integer_state(ends: Ends, grids: list[Grid | None]) -> IRModule:
    state, reals = list(ends.state), dict[Expr, Expr]()
    for at, ((initial, before, after), grid) in enumerate(zip(ends.state, grids)):
        if grid:
            stored = Var(before.name_hint, TensorType(initial.shape, grid.dtype))
            stored.known_type = stored.type_annotation
            state[at] = State(grid.quantize(initial), stored, grid.quantized(after))
            reals[before] = grid.dequantized(stored)
    return replace(ends, state=tuple(state)).replacing(reals).module()
