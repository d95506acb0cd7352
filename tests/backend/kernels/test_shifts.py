"""The shift of a sliding window, at every misalignment."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.kernels.shifts import shift_of
from cgen._frontends.loading import load_model
from cgen._ir.samples import random_samples
from cgen._lowering.layers.program import Layer
from cgen._tools.runner import RunOptions
from tests.differential.batches import run_together
from tests.support.running import check_model
from tests.support.windows import on_each_window

SIZES = [(400, 1), (401, 2), (402, 3), (403, 4), (416, 8), (405, 203), (407, 402)]


def backwards(length):
    x = relay.var("x", shape=(1, length), dtype="int8")
    return load_model(relay.Function([x], relay.reverse(x, 1)))


@pytest.mark.parametrize("target", ["cortex-m0", "generic"])
def test_bytes_shift_in_place_whatever_their_alignment(target):
    plains = [backwards(length) for length, _ in SIZES]
    artifacts = [
        cgen.compile(plain, target, hop=hop, name=f"m{hop}")._artifact
        for plain, (_, hop) in zip(plains, SIZES)
    ]
    for artifact in artifacts:
        layers = (each for each in artifact.plan.program.body if isinstance(each, Layer))
        assert any(map(shift_of, layers))
        assert len(artifact.plan.program.body) == 2
    assert sum(each.layers[0].kernel == "generic shift" for each in artifacts) >= 6
    samples = [random_samples(each.signature.inputs, 4).inputs for each in artifacts]
    outputs = run_together(artifacts, samples, RunOptions(sanitize=target == "generic"))
    for plain, given, actual in zip(plains, samples, outputs):
        np.testing.assert_array_equal(actual, on_each_window(plain, given))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_each_line_shifts_by_itself(dtype):
    old, new = (relay.var(f"x{n}", shape=(21, n), dtype=dtype) for n in (23, 1))
    shifted = relay.concatenate([relay.strided_slice(old, (0, 1), (21, 23)), new], 1)
    compiled, _ = check_model(shifted, "cortex-m0")
    assert compiled._artifact.layers[0].kernel == "generic shift"


def test_a_hop_that_reuses_nothing_costs_little_more_than_the_window():
    x, rng = relay.var("x", shape=(1, 128, 3), dtype="int8"), np.random.default_rng(0)
    weights = relay.const(rng.integers(-99, 99, (32, 384)), "int8")
    sums = relay.qnn.dense(
        relay.reshape(x, (1, -1)), weights, *map(relay.const, (0, 0, 1.0, 1.0)), 32
    )
    plain = relay.qnn.requantize(sums, *map(relay.const, (1.0, 0, 999.0, 0)), out_dtype="int8")
    whole, hop = (check_model(plain, "cortex-m4", hop=n)[1].instructions[0] for n in (None, 1))
    assert hop <= 1.05 * whole
