"""Optimizes a graph, and checks that it still computes the same."""

import re

import numpy as np

from cgen._base.cores.core import find_target
from cgen._ir.relay.binding import bind_params
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.text import parse_module
from cgen._lowering.layers.lowering import lower, optimized_program
from cgen._lowering.layers.printing import layers_text, optimized_text
from cgen._lowering.passes.dataflow import evaluate_dataflow, operator_calls
from cgen._lowering.passes.pipeline import optimize


def random_array(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.uniform(0.2, 1, shape) * rng.choice([-1, 1], shape), dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -2000), min(limits.max, 2000), shape, dtype, endpoint=True)


def parsed(text, **constants):
    """A typed module. `f32[1,2]` is a tensor type, and parameters that do not start with x become
    constants: the given ones, or else random ones, which are positive if they start with p."""
    names = {"f": "float", "i": "int", "u": "uint"}
    text = re.sub(
        r"\b([fiu])(\d+)\[([\d, ?]*)\]", lambda m: f"Tensor[({m[3]}), {names[m[1]]}{m[2]}]", text
    )
    module, rng = parse_module(text), np.random.default_rng(0)
    for param in module["main"].params:
        name, type_ = param.name_hint, param.type_annotation
        if not name.startswith("x"):
            drawn = random_array(rng, type_.concrete_shape, type_.dtype)
            given = constants.get(name, abs(drawn) if name.startswith("p") else drawn)
            constants[name] = np.broadcast_to(given, drawn.shape).astype(type_.dtype)
    return infer_types(bind_params(module, constants))


def assert_same_results(before, after, samples=3):
    rng = np.random.default_rng(1)
    for _ in range(samples):
        types = [param.tensor_type for param in before.params]
        inputs = [random_array(rng, each.concrete_shape, each.dtype) for each in types]
        results = zip(*(evaluate_dataflow(f, inputs) for f in (before, after)), strict=True)
        for expected, actual in results:
            if expected.dtype.kind == "f":
                margin = 1e-5 * max(abs(expected).max(), 1)
                np.testing.assert_allclose(actual, expected, 1e-4, margin, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def optimized(module, target="generic"):
    """The main function after the compiler's passes, with its types and results checked."""
    before = module["main"]
    after = optimize(before, find_target(target))
    retyped = module.clone()
    retyped["main"] = after
    assert infer_types(retyped)["main"].checked_type == before.checked_type
    assert_same_results(before, after)
    return after


def operators(function):
    """The names of the operators in the order of evaluation, as one line."""
    return " ".join(op.op_name for _, op in operator_calls(function.body))


def rewritten(text, **constants):
    """The operators that `--stage optimized` prints. That text is read again, and checked."""
    module = parsed(text, **constants)
    printed = optimized_text(optimized_program(module, find_target("generic")))
    after = infer_types(parse_module(printed))["main"]
    assert_same_results(module["main"], after)
    return operators(after)


def printed_layers(text, **constants):
    """What `--stage layers` prints."""
    return layers_text(lower(parsed(text, **constants), find_target("generic")))
