"""`--features`: a front end runs first, and its one output feeds input 0 of a network."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._base.errors import Error
from cgen._ir.ops.integer.output import STORED
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Expr, GlobalVar
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import Port
from cgen._ir.relay.traversal import rewrite
from cgen._lowering.interface.ends import Ends, Input
from cgen._lowering.interface.hop import time_axis_of, with_hop
from cgen._lowering.passes.building import reshaped
from cgen._lowering.passes.quantized.grids import Grid, QuantizedTensor, emit

_PREFIX = "features_"


def with_features(network: Ends, front_end: IRModule, hop: int | None, time_axis: int) -> Ends:
    """`hop` is what the user expects. The front end's output tells it too."""
    front = Ends.of(_renamed(front_end, network.library))
    if len(front.outputs) != 1:
        raise Error(f"the front end must have one output, not {len(front.outputs)}")
    ((made, features),) = front.outputs
    is_whole = network.inputs and math.prod(made.shape) == math.prod(network.ports[0].shape)
    if hop is not None or not is_whole:
        network = with_hop(network, _hop(made, *time_axis_of(network, time_axis), hop), time_axis)
    (wanted, fed), *others = network.inputs
    _check_order(made, wanted)
    converted = _converted(features, made, wanted)
    network = network.replacing({fed: reshaped(converted, wanted.shape)})
    library = network.library.clone()
    library.update(front.library)
    taken = {each.port.name for each in others}
    inputs = [
        Input(replace(port, name=_unused(port.name, taken)), node) for port, node in front.inputs
    ]
    return Ends(library, (*inputs, *others), network.outputs, (*front.state, *network.state))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name = _PREFIX + name
    return name


def _renamed(module: IRModule, other: IRModule) -> IRModule:
    """So that only @main is in both."""
    taken = {variable.name_hint for variable in other.functions} - {"main"}
    own = {variable.name_hint for variable in module.functions}
    names = {name: _unused(name, taken | own) for name in own & taken}

    def renamed(node: Expr) -> Expr | None:
        if isinstance(node, GlobalVar) and node.name_hint in names:
            return GlobalVar(names[node.name_hint], node.known_type)
        return None

    functions = {
        names.get(variable.name_hint, variable.name_hint): rewrite(function, renamed)
        for variable, function in module.functions.items()
    }
    return IRModule(functions, module.type_definitions)


def _hop(made: Port, window: Port, axis: int, expected: int | None) -> int:
    entry = math.prod(replaced(window.shape, axis, 1))
    hop, rest = divmod(math.prod(made.shape), max(entry, 1))
    if rest or not 0 < hop <= window.shape[axis]:
        raise Error(
            f"the front end gives {list(made.shape)}, which is no part of the input "
            f"{list(window.shape)} along axis {axis}",
            remedy=f"It must give 1 to {window.shape[axis]} entries of {entry} values. "
            "If time is another axis, name that with --time-axis.",
        )
    if expected not in (None, hop):
        cause = f"the front end gives a hop of {hop}, not {expected}"
        raise Error(cause, remedy="Leave out --hop.")
    return hop


def _check_order(made: Port, wanted: Port) -> None:
    """A flat side takes the other's order. Other shapes must agree but for axes of length 1."""
    given, taken = ([size for size in port.shape if size > 1] for port in (made, wanted))
    if given != taken and min(len(given), len(taken)) > 1:
        raise Error(
            f"the front end gives {list(made.shape)}, but the model takes {list(wanted.shape)}",
            remedy="Make the front end give its axes in the model's order.",
        )


def _converted(features: Expr, made: Port, wanted: Port) -> Expr:
    """Integers without a scale pass as they are to their own type, and else mean themselves."""
    if made.dtype == wanted.dtype and not (made.scale and wanted.scale):
        return features
    if is_float(wanted.dtype):
        if made.scale:
            features = emit("qnn.dequantize", features, *_parameters(made), out_dtype="float32")
        return emit("cast", features, dtype=wanted.dtype)
    if wanted.scale and is_float(made.dtype):
        real = emit("cast", features, dtype="float32")
        return emit("qnn.quantize", real, *_parameters(wanted), out_dtype=wanted.dtype)
    if wanted.scale and made.dtype in STORED:
        source, target = (Grid.of(p.dtype, p.scale or 1, p.zero_point) for p in (made, wanted))
        return (
            features if source == target else QuantizedTensor(features, source).requantized(target)
        )
    raise Error(
        f"the front end gives {made.dtype}, which has no known conversion to the {wanted.dtype} "
        f"of the input {wanted.name!r}",
        remedy=f"Make the front end give {wanted.dtype}, or floats for an input with a scale.",
    )


def _parameters(port: Port) -> tuple[Array, Array]:
    return np.array(port.scale, np.float32), np.array(port.zero_point, np.int32)
