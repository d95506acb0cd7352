"""`cgen print --stage`: a model before, and its text after each step of the compiler."""

import re
from pathlib import Path

import numpy as np
import pytest

import cgen
from cgen._backend.emit.printing import plan_text
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._ir.relay.signature import signature_of
from cgen._ir.samples import random_samples
from tests.support.cli import DIGITS
from tests.support.rewrites import parsed, printed_layers

COUNTING = """def @main(%x: f32[4]) {
    let %double = fn (%y: f32[4]) -> f32[4] { if (sum(%y) < 9f) { %double(%y * 2f) } else { %y } };
    %double(abs(%x) + 1f) }"""


def _stateful():
    x, state = cgen.relay.var("x", shape=(2,)), cgen.relay.var("old", shape=(2,))
    function = cgen.relay.Function([x, state], cgen.relay.Tuple([state, x + state]))
    return function.with_attr("initial_state", [cgen.relay.const(np.float32([1, 2]))])


@pytest.mark.parametrize("model", [DIGITS, _stateful()], ids=["quantized", "stateful"])
def test_the_optimized_text_is_the_same_model(command, model):
    before = load_model(model)
    Path("before.relay").write_text(before.astext())
    printed = command("print", "before.relay", "--target", "cortex-m4", "--stage", "optimized")
    assert "qnn." not in printed.out
    Path("after.relay").write_text(printed.out)
    after = load_model(Path("after.relay"))
    old, new = (signature_of(each["main"]) for each in (before, after))
    assert (old.inputs, old.outputs) == (new.inputs, new.outputs)
    samples = [random_samples(old.inputs).inputs[0]] * 3
    np.testing.assert_equal(run_model(after, samples), run_model(before, samples))


def test_control_flow_keeps_the_relay_of_each_subgraph(command):
    Path("loop.relay").write_text(parsed(COUNTING).astext())
    printed = command("print", "loop.relay", "--target", "generic", "--stage", "optimized").out
    assert re.search(r"(?s)abs\(%x\).*\nloop:\n.*less\(.*\n    if t\d:\n.*multiply\(", printed)


WINDOWS = """\
input "x": float32[1, 9, 8, 4] = t0
layer "nn.conv2d+nn.relu": t0 -> t1
    nn.conv2d (window 3x2, stride 2x1, dilation 1x2, padding 1x0 before and 2x1 after, 2
      groups), nn.relu
    float32[1, 9, 8, 4] -> float32[1, 5, 7, 6]
layer "nn.max_pool2d": t1 -> t2
    nn.max_pool2d (window 2x3, stride 1x1, no padding)
    float32[1, 5, 7, 6] -> float32[1, 4, 5, 6]
output "output": float32[1, 4, 5, 6] = t2
"""


def test_a_layer_shows_the_padding_and_the_activation_that_it_took_in():
    text = """def @main(%x: f32[1, 9, 8, 4], %w: f32[3, 2, 2, 6]) {
        %0 = nn.pad(%x, 0f, pad_width=[[0, 0], [1, 2], [0, 1], [0, 0]]);
        %1 = nn.conv2d(%0, %w, strides=[2, 1], dilation=[1, 2], groups=2,
                       data_layout="NHWC", kernel_layout="HWIO");
        nn.max_pool2d(nn.relu(%1), pool_size=[2, 3], layout="NHWC") }"""
    assert printed_layers(text) == WINDOWS


def test_a_window_is_found_among_other_arguments():
    text = """def @main(%x: i8[1, 2, 5, 5], %x1: i8[3, 2, 2, 3]) {
        qnn.conv2d(%x, %x1, 1, 2, 1f, 1f, kernel_size=[2, 3], channels=3, out_dtype="int32") }"""
    assert "conv2d (window 2x3, stride 1x1, no padding)" in printed_layers(text)


LOOP = """\
input "x": float32[4] = t0
layer "abs+add": t0 -> t1
    abs, add
    float32[4] -> float32[4]
copy t1 -> t2
loop:
    layer "sum": t2 -> t3
        sum
        float32[4] -> float32[]
    layer "less": t3 -> t4
        less
        float32[] -> bool[]
    if t4:
        layer "multiply": t2 -> t5
            multiply
            float32[4] -> float32[4]
        copy t5 -> t2
    else:
        break
output "output": float32[4] = t2
"""


def test_recursion_becomes_a_loop_of_layers():
    assert printed_layers(COUNTING) == LOOP


PLAN = """\
input "x": float32[2] = input0 + 0
state "state": float32[2] = state + 0
layer 0 "add"
    add
    float32[2], float32[2] -> float32[2]
    input0 + 0, state + 0 -> arena + 0
    kernel: generic loops, 1 call
    0 bytes of constants, about N cycles
copy state + 0 -> output0 + 0
copy arena + 0 -> state + 0
output "output": float32[2] = output0 + 0

arena: 24 bytes
    offset    bytes  layers      holds
         0        8  0           result
         8        8  0           x
        16        8  0           output
state: 8 bytes
    offset    bytes  layers      holds
         0        8  0           float32[2]

In all: 16 bytes of RAM, 8 of constants, about N cycles if each layer runs once
"""


def test_a_plan_shows_where_state_and_the_callers_buffers_lie():
    plan = cgen.compile(_stateful(), io="external")._artifact.plan
    assert re.sub(r"about \d+", "about N", plan_text(plan)) == PLAN


def test_the_plan_follows_the_options_and_is_that_of_the_c(command):
    printed = command("print", DIGITS, "--target", "cortex-m4", "--stage", "plan", "--optimize=ram")
    compiled = cgen.compile(DIGITS, "cortex-m4", optimize="ram")
    assert "chain, whose layers take turns:" in printed.out
    assert f"In all: {compiled.ram} bytes of RAM" in printed.out
    shared = re.findall(r"(?m)^ *((?:layer |kernel: |arena|integer|\d+  ).*)", printed.out)
    assert len(shared) > 12
    assert [line for line in shared if line not in compiled.files["digits.c"]] == []


@pytest.mark.parametrize(
    ("options", "remedy"),
    [(["--stage", "plan"], "--target"), (["--stage", "c", "--target", "generic"], "layers")],
)
def test_a_wrong_request_is_told_the_remedy(command, options, remedy):
    refused = command("print", DIGITS, *options)
    assert (refused.status, refused.out) == (2, "") and remedy in refused.err
