"""Channels that are constant or unread go, and no result changes."""

import numpy as np
import pytest

from cgen._ir.ops import integer
from cgen._ir.relay.expr import Function, Tuple
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.building import altered, reshaped
from cgen._lowering.passes.channels.ranges import channel_ranges
from cgen._lowering.passes.dataflow import evaluate_dataflow, operator_calls
from tests.support import layers
from tests.support.networks import random_network
from tests.support.rewrites import optimized, random_array


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def saturated(layer, filters, bias):
    """The layer, with a bias that holds some filters at one end of its clamp."""
    biases = layer.args[2].array.copy()
    biases[filters] = bias
    return altered(layer, *layer.args[:2], biases)


def reading(producer, consumer):
    return altered(consumer, input_zero_point=producer.operator.output_zero_point)


def filter_counts(*results, target="cortex-m4"):
    calls = operator_calls(optimized(layers.module_of(*results), target).body)
    kinds = integer.IntegerConv2D | integer.IntegerDense
    return [call.tensor_type.shape[-1] for call, op in calls if isinstance(op, kinds)]


@pytest.mark.parametrize(("bias", "size", "kept"), [(-1, 3, 8), (1, 1, 8), (1, 3, 16)])
def test_a_constant_folds_unless_padding_differs_from_it(rng, bias, size, kept):
    first = saturated(layers.conv2d(rng, (1, 5, 5, 4), 16), slice(1, 10), bias << 24)
    second = reading(first, layers.conv2d(rng, first, 6, (size, size)))
    assert filter_counts(second) == [kept, 6]


def test_constants_pass_depthwise_layers_pools_and_a_flatten(rng):
    first = saturated(layers.conv2d(rng, (1, 6, 6, 4), 12), slice(0, 8), -1 << 24)
    pooled = layers.max_pool(reading(first, layers.depthwise(rng, first)), (2, 2))
    flat = reshaped(layers.average_pool(pooled, (2, 2)), (1, 4 * 4 * 12))
    assert filter_counts(layers.dense(rng, flat, 3)) == [4, 4, 3]


@pytest.mark.parametrize(("other", "kept"), [(slice(0, 8), 4), (slice(4, 12), 8)])
def test_a_sum_is_constant_where_both_operands_are(rng, other, kept):
    x = layers.operand((1, 3, 3, 4))
    arms = [saturated(layers.conv2d(rng, x, 12), at, 1 << 24) for at in (slice(0, 8), other)]
    assert filter_counts(layers.conv2d(rng, layers.add(rng, *arms), 5)) == [kept, kept, 5]


def test_unread_channels_go_and_so_do_those_that_only_they_read(rng):
    first = layers.dense(rng, (1, 6), 8)
    second = layers.dense(rng, first, 8)
    second = altered(second, first, second.args[1].array * np.tri(8, dtype=np.int8))
    third = layers.dense(rng, second, 3)
    third = altered(third, second, third.args[1].array * (np.arange(8) < 4))
    assert filter_counts(third) == [4, 4, 3]


def test_a_result_keeps_all_its_channels(rng):
    first = saturated(layers.conv2d(rng, (1, 5, 5, 4), 16), slice(0, 9), -1 << 24)
    assert filter_counts(layers.conv2d(rng, first, 6), first) == [16, 6]


@pytest.mark.parametrize(
    ("target", "filters", "size", "count"),
    [
        ("cortex-m4", 30, 3, 32),
        ("cortex-m4", 30, 1, 30),
        ("cortex-m4", 5, 3, 5),
        ("rv32imc", 30, 3, 30),
    ],
)
def test_counts_grow_to_whole_words_only_where_that_pays(rng, target, filters, size, count):
    last = layers.conv2d(rng, layers.conv2d(rng, (1, 4, 4, 8), filters), 6, (size, size))
    assert filter_counts(last, target=target) == [count, 6]


@pytest.mark.parametrize("seed", range(10))
def test_every_value_lies_in_its_range(rng, seed):
    main = random_network(seed)["main"]
    ranges = channel_ranges(post_order(main.body))
    inputs = [random_array(rng, p.tensor_type.shape, p.tensor_type.dtype) for p in main.params]
    values = evaluate_dataflow(Function(main.params, Tuple(ranges)), inputs)
    for (low, high), value in zip(ranges.values(), values, strict=True):
        assert ((low <= value) & (value <= high)).all()
