"""Runs every kernel that a set of generators offers for some layers, against the interpreter.

    calls = [conv2d(rng, (1, 5, 7, 12), filters=9, size=(3, 3)), add(rng, (1, 4, 4, 6))]
    check_kernels("cortex-m4", GENERATORS, calls)

A call is any typed Relay expression over `Var`s that is one layer; see `tests.support.layers`.
All kernels go into one program, so a check costs one build and one boot.
"""

from dataclasses import replace

import numpy as np

from cgen._backend.emit.model import emit_model
from cgen._backend.planner.binding import tuned_bindings
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.planning import make_plan
from cgen._base.cores.core import find_target
from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.expr import Function
from cgen._ir.relay.signature import Port, Signature
from cgen._lowering.layers.framings import framings
from cgen._lowering.layers.program import Layer, Program, Tensor
from cgen._lowering.layers.splitting import split_layer
from cgen._lowering.passes.dataflow import evaluate_dataflow
from cgen._tools.runner import RunOptions
from tests.support.running import run_within_stack


def layer_of(call):
    params = free_vars(call)
    inputs = tuple(_tensor(param.name_hint, param) for param in params)
    (layer,) = split_layer(Layer("", Function(params, call), inputs, (_tensor("y", call),)))
    return layer


def offered(target, generators, call):
    """The kernels that the generators offer for a call, bound to its layer."""
    core, layer = find_target(target), layer_of(call)
    return [one for way in framings(layer) for one in tuned_bindings(core, layer, way, generators)]


def check_kernels(target, generators, calls, options=None, samples=3, seed=0):
    """Asserts that each call gets a kernel, and that all are right. Gives the kernels' names."""
    artifact, bindings = build_kernels(target, generators, calls)
    inputs = _samples(bindings, samples, seed)
    result = run_within_stack(
        artifact, inputs, options or RunOptions(watch_alignment=target != "generic")
    )
    for sample, outputs in zip(inputs, result.outputs):
        arrays = iter(sample)
        for binding, actual in zip(bindings, outputs):
            layer = binding.layer
            (expected,) = evaluate_dataflow(layer.function, [next(arrays) for _ in layer.inputs])
            where = f"{layer.name}: {binding.kernel.name}, {binding.kernel.output}"
            if expected.dtype.kind == "f":
                size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
                np.testing.assert_allclose(actual, expected, 1e-4, 1e-5 * size, err_msg=where)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=where)
    return {binding.kernel.name for binding in bindings}


def _tensor(name, node):
    return Tensor(name, node.tensor_type.concrete_shape, node.tensor_type.dtype)


def build_kernels(target, generators, calls):
    bindings = []
    for number, call in enumerate(calls):
        found = offered(target, generators, call)
        shapes = " ".join(str(list(tensor.shape)) for tensor in layer_of(call).inputs)
        assert found, f"no kernel is offered for call {number}: {shapes} {call.operator}"
        assert all(one.kernel.constants_layout for one in found if one.kernel.constants)
        bindings += [
            _on_new_tensors(one, f"call {number}.{i} {shapes}") for i, one in enumerate(found)
        ]
    layers = {binding.layer: [binding] for binding in bindings}
    inputs = tuple(tensor for layer in layers for tensor in layer.inputs)
    outputs = tuple(layer.outputs[0] for layer in layers)
    ports = (tuple(Port(t.name, t.shape, t.dtype) for t in side) for side in (inputs, outputs))
    program = Program(Signature(*ports), inputs, outputs, (), tuple(layers))
    plan = make_plan(program, Goal(optimize="ram"), layers.__getitem__)
    return emit_model(plan, "checked", find_target(target), Goal()), bindings


def _on_new_tensors(binding, name):
    layer = binding.layer
    new = {tensor: replace(tensor) for tensor in layer.inputs}
    layer = Layer(name, layer.function, tuple(new.values()), (replace(layer.outputs[0]),))
    return replace(binding, layer=layer, operands=tuple(new.get(t, t) for t in binding.operands))


def _samples(bindings, count, seed):
    """Uniform values; then only the type's two extremes, which stress the accumulators."""
    rng = np.random.default_rng(seed)
    tensors = [tensor for binding in bindings for tensor in binding.layer.inputs]
    return [[_values(rng, t, extreme=index % 3 == 1) for t in tensors] for index in range(count)]


def _values(rng, tensor, extreme):
    if tensor.dtype.startswith("float"):
        return rng.normal(size=tensor.shape).astype(tensor.dtype)
    limits = np.iinfo(tensor.dtype)
    if extreme:
        share = rng.choice([0, 0.5, 1])
        return np.where(rng.random(tensor.shape) < share, limits.min, limits.max).astype(
            tensor.dtype
        )
    return rng.integers(limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True)
