"""What a hop saves, what it keeps, and what the compiler says of it."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._frontends.loading import load_model
from cgen._ir.samples import random_samples
from cgen._tools.checking.comparison import difference
from cgen._tools.runner import run
from tests.support import corpus
from tests.support.running import check_model, least_ram
from tests.support.windows import on_each_window

LENGTH, CHANNELS = 48, 8


def weights(*shape):
    values = np.random.default_rng(shape).normal(0, np.prod(shape[1:]) ** -0.5, shape)
    return relay.const(values, "float32")


def conv(x, taps=3, inputs=CHANNELS, **fields):
    return relay.nn.relu(relay.nn.conv1d(x, weights(CHANNELS, inputs, taps), **fields))


def model(define, shape=(1, CHANNELS, LENGTH)):
    x = relay.var("x", shape=shape)
    return load_model(relay.Function([x], define(x)))


def valid(x):
    return relay.mean(conv(conv(conv(x), 5)), axis=2)


def padded(x):
    return relay.mean(conv(conv(x, padding=1), padding=1), axis=2)


def causal(x):
    for dilation in (1, 2, 4):
        x = x + conv(x, dilation=dilation, padding=(2 * dilation, 0))
    return relay.take(x, relay.const(LENGTH - 1), axis=2)


def gated(x):
    value, gate = relay.split(conv(x), 2, axis=1)
    return relay.max(conv(value * relay.sigmoid(gate), inputs=CHANNELS // 2), axis=2)


def strided(x):
    return relay.mean(conv(relay.nn.max_pool1d(conv(x, strides=2), 2, 2)), axis=2)


def flat(x):
    return valid(relay.transpose(relay.reshape(x, (1, LENGTH, CHANNELS)), (0, 2, 1)))


def spectra(x):
    frames = relay.stft(x, 16, 8, 16, weights(16), False, True)
    return relay.mean(conv(relay.sum(frames * frames, axis=3), inputs=9), axis=2)


def macs(compiled):
    return sum(layer.macs for layer in compiled._artifact.layers)


def assert_right(plain, compiled, axis, runs=LENGTH + 4):
    samples = random_samples(compiled.inputs, runs).inputs
    outputs = run(compiled._artifact, samples).outputs
    for actual, wanted in zip(outputs, on_each_window(plain, samples, axis), strict=True):
        assert not any(difference(*pair, 0) for pair in zip(actual, wanted, strict=True))


@pytest.mark.parametrize(
    ("define", "shape", "hop", "gain"),
    [
        (valid, (1, CHANNELS, LENGTH), 1, 40),
        # The first layer is so light that computing its edges again beats shifting its rows.
        (padded, (1, CHANNELS, LENGTH), 2, 6),
        (causal, (1, CHANNELS, LENGTH), 1, 40),
        (gated, (1, CHANNELS, LENGTH), 1, 40),
        (strided, (1, CHANNELS, LENGTH), 4, 10),
        (flat, (1, CHANNELS * LENGTH), CHANNELS, 40),
        (spectra, (1, 256), 8, 25),
    ],
)
def test_only_new_and_padded_rows_are_computed(define, shape, hop, gain):
    plain = model(define, shape)
    compiled = cgen.compile(plain, hop=hop, time_axis=-1)
    assert compiled.inputs[0].shape == (*shape[:-1], hop)
    assert macs(compiled) * gain <= macs(cgen.compile(plain))
    assert_right(plain, compiled, len(shape) - 1)


def test_kept_rows_shift_in_place_and_start_from_one_stored_row():
    plain = model(lambda x: valid(relay.sigmoid(x)))
    compiled = cgen.compile(plain, "cortex-m4", hop=1, time_axis=2)
    assert compiled.arena_size < compiled.state_size / 8
    assert max(map(len, compiled._artifact.plan.initial_patterns)) == 4 * CHANNELS


def test_a_budget_trades_kept_rows_for_time():
    def wide(x):
        x = relay.nn.relu(relay.nn.conv1d(conv(x, inputs=1), weights(64, CHANNELS, 3)))
        return relay.max(x, axis=2)

    plain, options = model(wide, (1, 1, LENGTH)), {"hop": 1, "time_axis": 2}
    fast = cgen.compile(plain, **options)
    least = least_ram(fast._module, "generic")
    with pytest.raises(cgen.Error, match=f"at least {least} bytes"):
        cgen.compile(plain, ram=least - 1, **options)
    between, small = (cgen.compile(plain, ram=ram, **options) for ram in (fast.ram // 2, least))
    assert small.ram == least < fast.ram // 4
    assert between.ram <= fast.ram // 2
    assert macs(fast) < macs(between) <= macs(small)
    assert_right(plain, between, 2)


def test_the_compiler_names_hops_that_strides_divide():
    plain = model(strided)
    with pytest.warns(UserWarning, match=r"do not divide a hop of 3.* 4 \(about"):
        compiled = cgen.compile(plain, hop=3, time_axis=2)
    assert_right(plain, compiled, 2)


def test_it_combines_with_the_self_test_pools_and_external_buffers():
    options = {"self_test": True, "io": "external", "pools": {"fast": 64, "slow": "8k"}}
    check_model(model(padded), "cortex-m4", hop=2, time_axis=2, **options)


@pytest.mark.parametrize("options", [{"io": "rows"}, {"step": 3000}, {"io": "rows", "step": 3000}])
def test_it_combines_with_rows_and_steps(options):
    plain = model(lambda x: padded(relay.transpose(x, (0, 2, 1))), (1, LENGTH, CHANNELS))
    assert_right(plain, cgen.compile(plain, hop=2, **options), 1)


@corpus.needs_corpus
@pytest.mark.parametrize("target", ["cortex-m4", pytest.param("rv32imc", marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    ("name", "hop", "gain"),
    [("sww", 1, 9), pytest.param("arm_kws_cnn_s", 20, 8, marks=pytest.mark.soak),
     pytest.param("kws", 2, 2, marks=pytest.mark.soak)],
)  # fmt: skip
def test_keyword_models_gain_with_the_same_bits(name, hop, gain, target):
    plain = load_model(corpus.ROOT / "tflite" / "models" / f"{name}.tflite")
    compiled = cgen.compile(plain, target, hop=hop)
    samples = random_samples(compiled.inputs, 36).inputs
    result = run(compiled._artifact, samples)
    np.testing.assert_array_equal(result.outputs, on_each_window(plain, samples))
    assert max(result.instructions) * gain <= check_model(plain, target)[1].instructions[0]
