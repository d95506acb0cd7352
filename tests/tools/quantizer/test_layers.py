"""What small networks hold becomes integers alone, and stays near the floats."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._lowering.passes.dataflow import operator_calls
from cgen.relay import nn

SHAPE = (1, 4, 6, 6)
SAMPLES = np.random.default_rng(0).normal(size=(36, *SHAPE)).astype(np.float32)


def numbers(*shape, scale=1.0, mean=0.0):
    random = np.random.default_rng(shape)
    return relay.const(random.normal(mean, scale, shape).astype(np.float32))


def conv(x, filters=4, groups=1):
    weights = numbers(filters, 4 // groups, 3, 3, scale=0.2)
    return nn.bias_add(nn.conv2d(x, weights, padding=(1, 1), groups=groups), numbers(filters))


def dense(x, depth, units):
    return nn.dense(x, numbers(units, depth, scale=depth**-0.5)) + numbers(units, scale=0.1)


def batch_norm(x):
    vectors = (numbers(4, scale=0.2, mean=mean) for mean in (1, 0, 0.5, 2))
    return nn.batch_norm(x, *vectors)[0]


def gated(x):
    y = conv(x)
    return y * relay.sigmoid(nn.global_avg_pool2d(y))


def attention(x):
    q, k, v = relay.split(dense(relay.reshape(x, (1, 6, 24)), 24, 24) + numbers(6, 24), 3, 2)
    mask = relay.const(np.triu(np.full((6, 6), -np.inf, np.float32), 1))
    shares = nn.softmax(nn.batch_matmul(q * relay.const(0.2), k) + mask)
    return dense(nn.batch_matmul(shares, v, transpose_b=False), 8, 4)


def keras_layer_norm(x):
    y = dense(relay.reshape(x, (6, 24)), 24, 8)
    mean = relay.mean(y, 1, keepdims=True)
    variance = relay.mean((y - mean) * (y - mean), 1, keepdims=True)
    factor = relay.rsqrt(variance + relay.const(1e-3)) * numbers(8)
    return dense(y * factor + (numbers(8) - mean * factor), 8, 4)


def with_let(x):
    y = relay.var("y", shape=SHAPE)
    return relay.Let(y, conv(x), conv(nn.relu(y)) + y)


def unrolled(x):
    state, weights = relay.zeros((1, 8), "float32"), numbers(8, 8, scale=0.3)
    for row in relay.split(relay.reshape(x, (4, 36)), 4):
        state = relay.tanh(dense(row, 36, 8) + nn.dense(state, weights))
    return state


MODELS = {
    "separable": lambda x: conv(relay.clip(conv(nn.relu(conv(x)), groups=4), 0, 6), 6),
    "residual": lambda x: nn.relu(x + batch_norm(nn.relu(conv(x)))),
    "pools": lambda x: nn.avg_pool2d(nn.relu(nn.max_pool2d(conv(x), (2, 2))), (2, 2)),
    "partial_pool": lambda x: nn.avg_pool2d(conv(x), (3, 3), (2, 2), ceil_mode=True),
    "gate": gated,
    "join": lambda x: conv(relay.concatenate([conv(x, 2), relay.tanh(conv(x, 2))], 1)),
    "transposed": lambda x: nn.conv2d_transpose(conv(x), numbers(4, 3, 2, 2), strides=(2, 2)),
    "upsampled": lambda x: conv(nn.upsampling(conv(x), 2, 2)),
    "bilinear": lambda x: conv(relay.image.resize2d(conv(x), (9, 12))),
    "prelu": lambda x: conv(nn.prelu(conv(x), numbers(4, scale=0.3))),
    "swish": lambda x: conv((y := conv(x)) * relay.sigmoid(y)),
    "softmax": lambda x: nn.softmax(dense(nn.batch_flatten(x), 144, 5)),
    "log_softmax": lambda x: nn.log_softmax(dense(nn.batch_flatten(x), 144, 5)),
    "layer_norm": lambda x: conv(nn.layer_norm(conv(x), numbers(6), numbers(6))),
    "keras_layer_norm": keras_layer_norm,
    "group_norm": lambda x: conv(nn.group_norm(conv(x), numbers(4), numbers(4), 2)),
    "l2_norm": lambda x: nn.l2_normalize(dense(nn.batch_flatten(x), 144, 8), 1e-12, [1]),
    "attention": attention,
    "branch": lambda x: conv(relay.If(relay.const(True), conv(x), nn.relu(x))),
    "multiplier": lambda x: conv(x, 8, groups=4) * numbers(8, 1, 1),
    "sequence": lambda x: nn.max_pool1d(
        nn.conv1d(relay.reshape(x, (1, 4, 36)), numbers(3, 4, 5)), 2
    ),
    "let": with_let,
    "unrolled": unrolled,
}


def model_of(define):
    x = relay.var("x", shape=SHAPE)
    return load_model(relay.Function([x], define(x)))


def decibels(before, after, samples):
    runs = (run_model(each, [[sample] for sample in samples]) for each in (before, after))
    exact, rounded = (np.stack([outputs[0] for outputs in run]) for run in runs)
    return 10 * np.log10(np.square(exact).sum() / np.square(exact - rounded).sum())


def operators(module):
    functions = module.relay_functions().values()
    return [op.op_name for function in functions for _, op in operator_calls(function)]


@pytest.mark.parametrize(
    ("name", "activations"),
    [(name, "int8") for name in MODELS]
    + [(name, "int16") for name in ("swish", "softmax", "layer_norm", "attention", "pools")],
)
def test_no_float_is_left(name, activations):
    model = model_of(MODELS[name])
    result = cgen.quantize(model, SAMPLES[:32], activations=activations)
    assert not result.float_layers
    assert decibels(model, result, SAMPLES[32:]) > {"int8": 27, "int16": 38}[activations]


def test_what_has_no_integer_form_is_listed_with_its_cost():
    model = model_of(lambda x: conv(relay.cumsum(conv(x), 2)))
    result = cgen.quantize(model, SAMPLES[:32])
    costs = {layer.operators: layer.operations for layer in result.float_layers}
    assert costs[("cumsum",)] == 144
    assert operators(result).count("integer.conv2d") == 2
    assert decibels(model, result, SAMPLES[32:]) > 27


def test_a_partly_quantized_model_is_completed():
    half = cgen.quantize(model_of(lambda x: nn.relu(conv(x))), SAMPLES[:32])["main"]
    model = load_model(relay.Function(half.params, conv(half.body)))
    result = cgen.quantize(model, SAMPLES[:32])
    assert not result.float_layers and operators(result).count("integer.conv2d") == 2
    assert decibels(model, result, SAMPLES[32:]) > 35


def test_state_is_kept_in_16_bits():
    x, state = relay.var("x", shape=SHAPE), relay.var("state", shape=(1, 8))
    after = relay.tanh(dense(nn.batch_flatten(x), 144, 8) + dense(state, 8, 8))
    function = relay.Function([x, state], relay.Tuple([dense(after, 8, 3), after]))
    model = load_model(function.with_attr("initial_state", [numbers(1, 8, scale=0.1)]))
    result = cgen.quantize(model, SAMPLES[:32])
    assert not result.float_layers and result["main"].params[1].checked_type.dtype == "int16"
    assert decibels(model, result, SAMPLES[32:]) > 30


LOOP = """#[version = "0.0.5"]
def @repeat(%count: float32, %h: Tensor[(1, 8), float32], %x: Tensor[(1, 8), float32],
            %w: Tensor[(8, 8), float32]) -> Tensor[(1, 8), float32] {
  if (less(%count, 3f)) {
    %0 = nn.dense(%h, %w, units=8);
    %1 = add(%0, %x);
    %2 = sigmoid(%1);
    %3 = add(%count, 1f);
    @repeat(%3, %2, %x, %w)
  } else { %h }
}
def @main(%x: Tensor[(1, 8), float32], %w: Tensor[(8, 8), float32]) {
  @repeat(0f, %x, %x, %w)
}"""


def test_a_loop_carries_integers_and_counts_as_before():
    model = load_model(relay.fromtext(LOOP), {"w": numbers(8, 8, scale=0.3).data.numpy()})
    samples = SAMPLES.reshape(-1, 1, 8)[:36]
    result = cgen.quantize(model, samples[:32])
    carried = [param.checked_type.dtype for param in result["repeat"].params]
    assert carried[:3] == ["float32", "int16", "int16"] and "nn.dense" not in operators(result)
    assert decibels(model, result, samples[32:]) > 35


def test_weak_channels_are_not_lost():
    gains = np.array([1, 0.01, 0.1, 1], np.float32).reshape(4, 1, 1)
    weights = relay.const(numbers(4, 1, 3, 3).data.numpy() / gains[..., None])
    model = model_of(lambda x: nn.conv2d(nn.relu(conv(x) * relay.const(gains)), weights, groups=4))
    assert decibels(model, cgen.quantize(model, SAMPLES[:32]), SAMPLES[32:]) > 27


def test_uneven_features_are_normalized_from_16_bits():
    sizes = np.array([1, 300, 0.5, 20], np.float32).reshape(4, 1, 1)
    model = model_of(lambda x: conv((x - relay.const(2 * sizes)) / relay.const(sizes)))
    samples = (SAMPLES + 2) * sizes
    assert decibels(model, cgen.quantize(model, samples[:32]), samples[32:]) > 30


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_integer_inputs_keep_their_type(dtype):
    x = relay.var("x", shape=(6,), dtype=dtype)
    rows = (
        relay.cast(x, "float32") / relay.const(9.0)
        if dtype == "uint8"
        else relay.take(numbers(9, 6), x, 0)
    )
    model = load_model(relay.Function([x], dense(relay.reshape(rows, (-1, 6)), 6, 4)))
    samples = np.random.default_rng(0).integers(9, size=(36, 6)).astype(dtype)
    result = cgen.quantize(model, samples[:32])
    assert not result.float_layers and decibels(model, result, samples[32:]) > 30
