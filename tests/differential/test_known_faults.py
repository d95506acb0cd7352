"""Faults that other compilers and kernel libraries have shipped, tried on the tuned kernels.

Where a result can be worked out by hand it is, so that the interpreter is not the only witness.
Reads beyond a buffer are tried in `test_reads.py`.
"""

import functools
import math

import numpy as np
import pytest

import cgen
from cgen._frontends.tflite import import_tflite
from cgen._ir.relay.expr import Constant
from cgen._ir.relay.signature import signature_of
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions
from tests.differential.cases import Build, Case, check
from tests.differential.suites import CORES
from tests.support import float_layers, layers
from tests.support.graphs.graph import call
from tests.support.running import check_model
from tests.support.tflite_builder import Tensor, constant, options, single

# These store each sum as it is.
UNSCALED = {"bias": 0, "multiplier": 1 << 30, "shift": 1, "output_zero_point": 0, "relu": False}
FAULTS = {}


def fault(draw):
    """Register `draw(rng)`, which gives a module, or that with one sample and its outputs."""
    FAULTS[draw.__name__] = draw
    return draw


def image(rows, channels, dtype="int8"):
    return np.array(rows, dtype)[None, :, :, None].repeat(channels, 3)


@fault
def padding_with_0_instead_of_the_zero_point(rng):
    x = layers.operand((1, 3, 3, 4))
    fields = {**UNSCALED, "input_zero_point": -100}
    conv = layers.conv2d(rng, x, 4, (3, 3), weights=np.ones((4, 3, 3, 4), "int8"), **fields)
    depthwise = layers.depthwise(rng, x, weights=np.ones((4, 3, 3, 1), "int8"), **fields)
    taps = image([[4, 6, 4], [6, 9, 6], [4, 6, 4]], 4)
    return layers.module_of(conv, depthwise), [image([[-99] * 3] * 3, 4)], [4 * taps, taps]


@fault
def same_padding_with_stride_2_on_even_sizes(rng):
    """All of the padding is below and to the right."""
    x = Tensor((1, 4, 4, 4), "int8", 1.0)
    ones = constant(np.ones((4, 3, 3, 4)), "int8", scale=[0.25] * 4)
    bias, result = constant([0] * 4, scale=[0.25] * 4), x.like(shape=(1, 2, 2, 4))
    table = options("Conv2D", Padding=0, StrideH=2, StrideW=2)
    module = import_tflite(single("CONV_2D", [x, ones, bias], result, table).to_bytes())
    return module, [image(np.arange(16).reshape(4, 4), 4)], [image([[45, 39], [66, 50]], 4)]


@fault
def average_pool_rounding_at_borders_and_below_zero(rng):
    """Padding is not counted, and halves go away from zero."""
    x = layers.operand((1, 2, 4, 4))
    module = layers.module_of(
        layers.average_pool(x, (2, 2), padding=(0, 0, 1, 1)),
        layers.average_pool(x, (2, 2), padding=(0, 0, 0, 1)),
        layers.average_pool(x, (2, 4)),
    )
    means = [[-2, -1, 1, 2], [-2, 0, 2, 2]]
    expected = [image(means, 4), image(means[:1], 4), image([[0]], 4)]
    return module, [image([[-1, -2, 0, 1], [-2, -1, 1, 2]], 4)], expected


@fault
def more_than_256_channels(rng):
    wide = layers.depthwise(rng, layers.conv2d(rng, (1, 2, 2, 259), 261), relu=False)
    return layers.module_of(wide, layers.mean(rng, wide))


@fault
def accumulators_near_overflow(rng):
    """The sums come within 1,000 of both ends of int32."""
    depth = 520
    weights = np.array([127, -127] * 2, "int8")[:, None].repeat(depth, 1)
    bias = np.array([1, -1] * 2) * (2**31 - 1000 - 255 * 127 * depth)
    fields = {**UNSCALED, "input_zero_point": -128, "bias": bias, "shift": -24}
    x = layers.operand((1, 1, 3, depth))
    conv = layers.conv2d(rng, x, 4, weights=weights[:, None, None], **fields)
    dense = layers.dense(rng, (1, depth), 4, weights=weights, **fields)
    sample = [np.full(shape, 127, "int8") for shape in ((1, 1, 3, depth), (1, depth))]
    row = [64, -64] * 2
    expected = [np.array([[[row] * 3]], "int8"), np.array([row], "int8")]
    return layers.module_of(conv, dense), sample, expected


@fault
def a_multiplier_above_1(rng):
    x, times_3 = layers.operand((1, 1, 5, 4)), {"multiplier": 3 << 29, "shift": 2}
    fields = {**UNSCALED, **times_3, "input_zero_point": 0}
    conv = layers.conv2d(rng, x, 4, weights=np.eye(4, dtype="int8")[:, None, None], **fields)
    depthwise = layers.depthwise(rng, x, (1, 1), weights=np.ones((4, 1, 1, 1), "int8"), **fields)
    expected = [image([[-128, -21, 0, 126, 127]], 4)] * 2
    return layers.module_of(conv, depthwise), [image([[-43, -7, 0, 42, 43]], 4)], expected


@fault
def a_shift_beyond_31(rng):
    """The factors are 2^-30 to 2^-33 and far less, so only the zero point is left."""
    x, scales = Tensor((1, 1, 3, 4), "int8", 1.0), [2.0**-n for n in (30, 31, 32, 33, 40, 70)]
    weights = constant(rng.integers(-127, 128, (6, 1, 1, 4)), "int8", scale=scales)
    bias = constant([-(10**6), 10**6] * 3, scale=scales)
    result, table = (
        x.like(shape=(1, 1, 3, 6), zero_point=5),
        options("Conv2D", StrideH=1, StrideW=1),
    )
    module = import_tflite(single("CONV_2D", [x, weights, bias], result, table).to_bytes())
    return module, [image([[-128, 3, 127]], 4)], [image([[5, 5, 5]], 6)]


@fault
def int16_without_bias(rng):
    x = Tensor((1, 1, 2, 4), "int16", 1.0)
    weights = constant(np.full((4, 1, 1, 4), 127), "int8", scale=[1 / 512] * 4)
    table = options("Conv2D", StrideH=1, StrideW=1)
    module = import_tflite(single("CONV_2D", [x, weights, None], x.like(), table).to_bytes())
    return module, [image([[-32768, 1024]], 4, "int16")], [image([[-32512, 1016]], 4, "int16")]


@fault
def an_output_that_is_an_input_or_a_constant_or_appears_twice(rng):
    x = layers.operand((1, 3, 3, 4))
    y = layers.conv2d(rng, x, 4, relu=False)
    return layers.module_of(
        y, x, Constant(np.arange(5, dtype="int16")), y, layers.lookup(rng, y), x
    )


@fault
def an_unused_input(rng):
    conv = layers.module_of(layers.conv2d(rng, (1, 2, 2, 4), 4, relu=False))["main"]
    before, after = layers.operand((3,), "int32", "before"), layers.operand((40,), name="after")
    return cgen.IRModule.from_expr(cgen.relay.Function([before, *conv.params, after], conv.body))


@fault
def an_empty_tensor(rng):
    nothing, something = layers.operand((0, 4), name="nothing"), layers.operand((2, 4))
    joined = cgen.relay.concatenate([nothing, layers.dense(rng, something, 4), nothing], 0)
    results = layers.dense(rng, nothing, 4), layers.add(rng, nothing, nothing)
    return layers.module_of(joined, *results, call("sum", nothing, axis=(0,)))


@fault
def inf_and_nan_constants(rng):
    specials = np.array([math.inf, -math.inf, math.nan, 1], "float32")
    x = layers.operand((1, 4), "float32")
    sums = call("nn.dense", x, Constant(np.ones((4, 4), "float32")), units=4)
    biased = call("nn.bias_add", sums, Constant(specials))
    masked = call("minimum", x, Constant(np.array(-math.inf, "float32")))
    module = layers.module_of(biased, masked, call("multiply", x, Constant(specials)))
    expected = [specials[None] + 4, np.full((1, 4), -math.inf, "float32"), specials[None]]
    return module, [np.ones((1, 4), "float32")], expected


@fault
def names_that_collide_as_c_identifiers(rng):
    results = []
    for name in ("a.b", "a/b", "a_b", "A_B", "int", "arena", "1", ""):
        results.append(float_layers.dense(rng, layers.operand((1, 3), "float32", name or "_"), 2))
        results[-1].span = cgen.ir.Span(cgen.ir.SourceName(name), 0, 0, 0, 0)
    return layers.module_of(*results)


def case_of(name):
    drawn = FAULTS[name](np.random.default_rng(0))
    if isinstance(drawn, tuple):
        module, sample, expected = drawn
        return Case(name, module, [sample] * 2, expected=[expected] * 2)
    inputs = signature_of(cgen.relay.transform.InferType()(drawn)["main"]).inputs
    return Case(name, drawn, random_samples(inputs, 2).inputs)


@functools.cache
def failures_on(target):
    return check(list(map(case_of, FAULTS)), Build(target))


QUICK = ("cortex-m4", "cortex-m55", "rv32imc")
TARGETS = [
    pytest.param(t, marks=[] if t in QUICK else pytest.mark.soak) for t in ("generic", *CORES)
]


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("target", TARGETS)
def test_the_fault_is_absent(target, name):
    assert failures_on(target).get(name) is None


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_tried_on_a_tuned_kernel(name):
    artifact = cgen.compile(case_of(name).module, "cortex-m4")._artifact
    assert artifact.features
    assert not any(layer.fallback_reason for layer in artifact.layers)


def test_gcc_keeps_the_call_of_every_layer():
    """GCC 12 can take a layer that stores through one `char *` for pure, and delete its call."""
    scores = Tensor((5, 21), "int8", 0.1, 3)
    model = single("LOG_SOFTMAX", [scores], scores.like(scale=1 / 16, zero_point=127))
    check_model(import_tflite(model.to_bytes()), run_options=RunOptions(optimization="-O2"))
