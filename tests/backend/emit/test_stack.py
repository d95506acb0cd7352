"""The stack stays small however wide a model is, and within the header's bound."""

import functools
import re
from dataclasses import replace

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._tools.runner import RunOptions
from tests.support import layers
from tests.support.running import check_model, run_within_stack

WIDTH = 70


def _inputs(count=WIDTH, shape=(2, 3), dtype="int8"):
    return [relay.var(f"x{at}", shape=shape, dtype=dtype) for at in range(count)]


def _of(xs, body):
    return relay.Function(xs, body)


def concatenation():
    xs = _inputs(300, (2, 1))
    return _of(xs, relay.concatenate(xs, -1))


def stack():
    xs = _inputs()
    return _of(xs, relay.stack(xs, -2))


def split():
    (x,) = _inputs(1, (2, 3 * 129))
    return _of([x], relay.split(x, 129, 1).astuple())


def split_and_joined():
    (x,) = _inputs(1, (2, 3 * WIDTH))
    return _of([x], relay.concatenate(relay.split(x, WIDTH, 1).astuple(), 0))


def long_sum():
    xs = _inputs(dtype="float32")
    return _of(xs, functools.reduce(relay.add, xs))


def many_live_values():
    (x,) = _inputs(1, dtype="int64")
    terms = [x * relay.const(3**at + 2, "int64") for at in range(20)]
    total = functools.reduce(relay.bitwise_xor, terms)
    return _of([x], functools.reduce(relay.maximum, terms, total))


def many_loop_variables():
    xs = _inputs(40, (3,), "int32")
    carried = [relay.var("i", shape=(), dtype="int32"), *_inputs(40, (3,), "int32")]
    loop = relay.loops.while_loop(
        lambda i, *_: i < relay.const(3),
        carried,
        lambda i, first, *rest: [i + relay.const(1), *rest, first + i],
    )
    result = loop(relay.const(0), *xs)
    return _of(xs, relay.Tuple([relay.TupleGetItem(result, at + 1) for at in range(40)]))


WIDE = [
    concatenation,
    stack,
    split,
    split_and_joined,
    long_sum,
    many_live_values,
    many_loop_variables,
]


@pytest.mark.parametrize(("target", "io"), [("rv32imc", "external"), ("cortex-m0", "arena")])
@pytest.mark.parametrize("model", WIDE)
def test_a_wide_model_takes_little_stack(model, target, io):
    compiled, result = check_model(model(), target, io=io)
    stated = re.search(r"#define MODEL_STACK_SIZE (\d+)", compiled.files["model.h"])
    assert result.stack_bytes <= min(int(stated[1]), 512)


def test_a_long_sum_in_many_spans_takes_little_stack():
    conv = layers.conv2d(np.random.default_rng(0), (1, 4, 8, 64), 32, (3, 3))
    _, result = check_model(layers.module_of(conv), "rv32imc", ram="1m")
    assert result.stack_bytes <= 512


def test_run_finds_many_buffers_in_the_arena():
    compiled = cgen.compile(long_sum(), "rv32imc", io="external")
    sample = [np.full((2, 3), at, "float32") for at in range(WIDTH)]
    result = run_within_stack(replace(compiled._artifact, external_io=False), [sample])
    assert (result.outputs[0][0] == sum(range(WIDTH))).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("target", ["cortex-m0", "rv32imc"])
@pytest.mark.parametrize("names", ["sin cos tan", "power erf sinh acosh log10 mod"])
def test_the_bound_counts_the_math_library(names, target, dtype):
    (x,) = _inputs(1, (6,), dtype)
    arguments = {"power": (x, x), "mod": (x, x * x)}
    calls = [getattr(relay, name)(*arguments.get(name, (x,))) for name in names.split()]
    sample = [np.array([1e30, -3e20, 0.3, 1.7, 2.5, 9], dtype)]
    check_model(_of([x], relay.Tuple(calls)), target, [sample], RunOptions("-Os"))


def test_a_pool_named_stack_keeps_its_macro():
    compiled, _ = check_model(stack(), pools={"fast": 500, "stack": 4096})
    assert compiled.files["model.h"].count("MODEL_STACK_SIZE") == 1
