"""`--step`. Every run under QEMU fails by itself if a step is over its limit."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.planner.checker import check_plan
from cgen._ir.samples import random_samples
from cgen._tools.checking.benchmark import measure
from cgen._tools.checking.tracing import first_wrong_layer
from cgen._tools.runner import RunOptions, run
from cgen._tools.runner.linking import linked_bytes
from tests.support import float_layers, layers
from tests.support.running import check_model, least_step

RNG = np.random.default_rng


def _kernels(compiled):
    return [layer.kernel for layer in compiled._artifact.layers]


def _with_plan(artifact, **changes):
    return replace(artifact, plan=replace(artifact.plan, **changes))


# A layer, and a limit that one of its rows is well over.
SLICED = {
    "dense": (lambda: layers.dense(RNG(0), (1, 101), 150), 7000),
    "wide rows": (lambda: layers.conv2d(RNG(1), (1, 4, 41, 3), 8, (3, 3), strides=(1, 2)), 4000),
    "deep pixels": (lambda: layers.conv2d(RNG(2), (1, 2, 5, 33), 40, (3, 3)), 14_000),
    "depthwise": (lambda: layers.depthwise(RNG(3), (2, 3, 40, 8), dilation=(1, 2)), 3500),
    "pool": (lambda: layers.max_pool((1, 4, 90, 6), (3, 3), padding=(1, 1, 1, 1)), 3000),
    "add": (lambda: layers.add(RNG(4), (1, 1, 1, 3001)), 2000),
    "float": (lambda: float_layers.conv2d(RNG(5), (1, 2, 30, 4), 6, (1, 3)), 3000),
}


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imafc"])
@pytest.mark.parametrize("name", SLICED)
def test_a_long_row_keeps_its_tuned_kernel_in_slices(name, target):
    build, step = SLICED[name]
    compiled, result = check_model(layers.module_of(build()), target, step=step)
    (kernel,) = _kernels(compiled)
    assert "slices" in kernel and "generic" not in kernel
    assert step / 5 < result.longest_step <= step < result.instructions[0]
    assert linked_bytes(compiled._artifact) <= compiled.flash


def test_slices_of_a_dense_layer_cost_little_time_or_save_ram():
    model = layers.module_of(layers.dense(RNG(0), (1, 256), 512))
    plain, balanced, fastest = (
        measure(cgen.compile(model, "cortex-m4", **options))
        for options in ({}, {"step": 20_000}, {"step": 20_000, "ram": 4096})
    )
    assert fastest.instructions < 1.03 * plain.instructions
    # Without a budget, the planner gives a little time for the RAM of the scratch.
    assert balanced.cycles < 1.06 * plain.cycles and balanced.ram < 0.85 * plain.ram


GENERIC = {
    "sums": "(%x: Tensor[(3, 200), int32]) { (sum(%x, axis=[1]), cumsum(%x, axis=1), argmax(%x)) }",
    "sorting": "(%x: Tensor[(2, 40), int16]) { argsort(%x) }",
    "softmax": "(%x: Tensor[(3, 20), float32]) { nn.softmax(%x) }",
    "division": """(%x: Tensor[(40), int64], %y: Tensor[(40), int64]) {
        (floor_divide(%x, %y), cast(%x, dtype="int32") / cast(%y, dtype="int32")) }""",
    "control": """(%x: Tensor[(600), int32], %n: int32) {
        let %repeat = fn (%i: int32, %a: Tensor[(600), int32], %b: Tensor[(600), int32])
            -> Tensor[(600), int32] {
          if (%i < 1) { %a } else {
            if (%i == 2) { %repeat(%i - 1, %b, %a) } else { %repeat(%i - 1, %a + %b, %a) }
          }
        };
        %repeat(floor_mod(%n, 3) + 3, %x, %x) }""",
}


@pytest.mark.parametrize(("target", "flags"), [("cortex-m0", "-Os"), ("rv32imc", "-O2")])
@pytest.mark.parametrize("name", GENERIC)
def test_generic_loops_keep_to_the_least_step(name, target, flags):
    model = relay.fromtext(f"def @main{GENERIC[name]}")
    step = least_step(model, target)
    compiled, result = check_model(model, target, None, RunOptions(optimization=flags), step=step)
    assert result.longest_step <= step < result.instructions[0]
    assert linked_bytes(compiled._artifact) <= compiled.flash


def _hard_numbers(dtype):
    """Those on which emulated floats and libm take their longest paths, against each other."""
    info = np.finfo(dtype)
    some = [info.smallest_subnormal * 3, info.tiny, 1e-4, 0.7, 1.3, 2.9, 5.5, 70, 1e9, info.max]
    values = np.array([*some, *(-each for each in some), np.inf, np.nan], dtype)
    return [[x.copy() for x in np.meshgrid(values, values)]]


UNARY = ["exp", "log", "tanh", "erf", "sqrt", "sin", "tan", "atan", "asinh", "cosh", "round"]
BINARY = ["add", "multiply", "divide", "maximum", "power", "floor_mod"]
_QUICK = {("cortex-m0", "float32", name) for name in ("divide", "sin", "floor_mod")}


@pytest.mark.parametrize(
    ("target", "dtype", "name"),
    [
        pytest.param(*case, marks=[pytest.mark.soak] * (case not in _QUICK))
        for case in product(
            ["cortex-m0", "cortex-m3", "cortex-m4", "rv32imc"],
            ["float32", "float64"],
            UNARY + BINARY,
        )
    ],
)
def test_the_slowest_numbers_keep_to_the_least_step(target, dtype, name):
    x, y = (relay.var(each, shape=(22, 22), dtype=dtype) for each in "xy")
    model = relay.Function([x, y], getattr(relay, name)(*[x, y][: 1 + (name in BINARY)]))
    step = least_step(model, target)
    result = run(cgen.compile(model, target, step=step)._artifact, _hard_numbers(dtype))
    assert result.longest_step <= step


def test_subnormal_inputs_keep_to_the_step_of_a_float_layer():
    model = layers.module_of(float_layers.dense(RNG(0), (12, 30), 1))
    sample = [np.full((12, 30), np.finfo(np.float32).smallest_subnormal)]
    assert check_model(model, "rv32imc", [sample], step=12_000)[1].longest_step <= 12_000


def test_a_step_that_cannot_be_met_names_the_least_and_the_layer():
    model = relay.fromtext("def @main(%x: Tensor[(8), float32]) { erf(%x) }")
    least = least_step(model, "cortex-m0")
    with pytest.raises(cgen.Error, match=rf"at least {least} instructions.*'erf' \[8\]"):
        cgen.compile(model, "cortex-m0", step=least - 1)
    assert least_step(model, "cortex-m4") < least


def test_a_run_that_breaks_the_limit_fails():
    compiled = cgen.compile(layers.module_of(SLICED["dense"][0]()), "cortex-m4", step=7000)
    samples = random_samples(compiled.inputs).inputs
    with pytest.raises(cgen.Error, match="over its limit of 3,000"):
        run(_with_plan(compiled._artifact, step_limit=3000), samples)
    with pytest.raises(AssertionError, match="too long"):
        check_plan(_with_plan(compiled._artifact, step_limit=3000).plan)


def test_the_trace_follows_slices_and_batches():
    x = layers.conv2d(RNG(0), SLICED["depthwise"][0](), 4)
    compiled = cgen.compile(layers.module_of(x), step=20_000)
    assert any("slices" in kernel for kernel in _kernels(compiled))
    samples = random_samples(compiled.inputs).inputs
    assert first_wrong_layer(compiled._artifact, samples, RunOptions()) is None


@pytest.mark.parametrize("step", ["", "0", "-5", "1.5", "2 hours", "0ms", True])
def test_a_step_that_is_no_count_or_time_is_refused(step):
    with pytest.raises(cgen.Error, match="--step cannot be"):
        cgen.compile(layers.module_of(SLICED["add"][0]()), step=step)


def test_a_time_needs_a_clock_and_grows_with_it():
    model = layers.module_of(SLICED["add"][0]())
    with pytest.raises(cgen.Error, match="needs a clock"):
        cgen.compile(model, "cortex-m4", step="2ms")
    slow, fast = (
        cgen.compile(model, "cortex-m4", clock=clock, step=time)._artifact.step_limit
        for clock, time in ((10, "0.5ms"), (40, "500us"))
    )
    assert 1000 < slow < 5000 and fast == pytest.approx(4 * slow, abs=4)


def test_a_time_allows_for_slow_flash_and_is_refused_as_a_time():
    model = layers.module_of(layers.dense(RNG(0), (1, 256), 64))
    bare, part = (
        cgen.compile(model, target, clock=80, step="100us")._artifact.step_limit
        for target in ("cortex-m4", "stm32l4r5")
    )
    assert part < bare
    with pytest.raises(cgen.Error) as refusal:
        cgen.compile(model, "stm32l4r5", step="1us")
    cgen.compile(model, "stm32l4r5", step=re.search(r"--step (\d+us)", str(refusal.value))[1])
