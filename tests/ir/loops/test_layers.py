"""The generic kernels that a layer is offered."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.kernels.generic import loop_kernels
from cgen._lowering.layers.program import Layer, Tensor
from tests.support.running import check_model

SHAPE = (1, 6, 4, 8)


def layer_of(define):
    x = relay.var("x", shape=SHAPE)
    module = relay.transform.InferType()(cgen.IRModule.from_expr(relay.Function([x], define(x))))
    source, result = (Tensor(name, SHAPE, "float32") for name in "xy")
    return Layer("layer", module["main"], (source,), (result,))


@pytest.mark.parametrize(
    ("define", "rows"),
    [
        (relay.exp, 6),
        (relay.nn.softmax, 6),
        (lambda x: relay.nn.log_softmax(x, axis=2) * x, 6),
        (lambda x: relay.nn.softmax(x, axis=1), 1),
        (lambda x: relay.nn.softmax(x, axis=-3), 1),
        (lambda x: relay.nn.bias_add(x, relay.const(np.ones(6, "float32")), axis=1), 1),
        (lambda x: x + relay.const(np.ones((6, 1, 1), "float32")), 1),
    ],
)
def test_a_layer_runs_by_rows_only_if_they_are_independent_and_alike(define, rows):
    assert max(kernel.output.rows for kernel, _ in loop_kernels(layer_of(define))) == rows


def test_a_softmax_needs_scratch_for_one_row_only():
    compiled, _ = check_model(layer_of(relay.nn.softmax).function)
    assert compiled.arena_size < 1.3 * 4 * np.prod(SHAPE)


def test_equal_layers_share_their_kernels():
    def scaled(factor):
        return layer_of(lambda x: x * relay.const(np.full(8, factor, "float32")) + relay.const(1.0))

    known = {}
    layers = scaled(2), scaled(2), layer_of(lambda x: x + relay.const(2.0))
    first, second, other = (loop_kernels(layer, known)[0] for layer in layers)
    assert first[0] is second[0] is not other[0]
    assert second[1][0] is layers[1].inputs[0]
