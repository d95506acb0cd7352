"""Real models reach the same layers in every spelling, and keep their results."""

import numpy as np
import pytest

from cgen._base.cores.core import find_target
from cgen._frontends.loading import load_model
from cgen._lowering.layers.program import Layer, statements
from cgen._lowering.layers.specialization import specialize
from cgen._lowering.passes.dataflow import operator_calls
from cgen._lowering.passes.pipeline import optimize
from tests.support import corpus
from tests.support.rewrites import assert_same_results, operators

pytestmark = corpus.needs_corpus


def subgraphs(path):
    layers = [
        each for each in statements(specialize(load_model(path)).body) if isinstance(each, Layer)
    ]
    return [(each.function, optimize(each.function, find_target("cortex-m4"))) for each in layers]


def integer_layers(function):
    return [name for name in operators(function).split() if name.startswith("integer.")]


@pytest.mark.parametrize("name", ["ad", "kws", "kws_optimized", "resnet", "vww"])
def test_relay_models_reach_the_layers_of_their_tflite_twins(name):
    ((before, after),) = subgraphs(corpus.ROOT / f"relay/models/{name}.relay")
    ((_, twin),) = subgraphs(corpus.ROOT / f"tflite/models/{name.split('_')[0]}.tflite")
    assert integer_layers(after) == [n for n in integer_layers(twin) if n != "integer.softmax"]
    assert_same_results(before, after)


def test_much_of_a_network_with_dead_filters_goes():
    def products(function):
        calls = [c for c, op in operator_calls(function.body) if op.op_name == "integer.conv2d"]
        return sum(np.prod(c.tensor_type.shape[:-1]) * c.args[1].array.size for c in calls)

    ((before, after),) = subgraphs(corpus.ROOT / "tflite/models/vww_logits.tflite")
    assert products(after) < 0.58 * products(before)
    assert_same_results(before, after)
