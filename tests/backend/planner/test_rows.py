"""`--io rows`. The test firmware fails a run that asks for rows wrongly, or at odd addresses."""

from dataclasses import replace

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.planner.checker import check_plan
from cgen._ir.ops import tensor
from cgen._ir.relay.expr import apply
from cgen._tools.runner.linking import linked_bytes
from tests.support import layers
from tests.support.running import check_model, least_step

RNG = np.random.default_rng
FRAME = (1, 40, 33, 3)


def _small_network(x=FRAME):
    rng = RNG(0)
    first = layers.conv2d(rng, x, 8, (3, 3), strides=(2, 2))
    return layers.mean(rng, layers.depthwise(rng, first))


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_the_frame_is_never_whole(target):
    model = layers.module_of(_small_network())
    compiled, _ = check_model(model, target, io="rows", optimize="ram")
    assert compiled.arena_size < 40 * 33 * 3 / 2
    assert linked_bytes(compiled._artifact) <= compiled.flash
    header = compiled.files["model.h"]
    assert "_ROWS 40\n" in header and "_ROW_BYTES 99\n" in header
    assert "model_input0(" not in header and "model_run(" not in header


def test_rows_that_a_stride_passes_by_are_still_asked_for():
    x = layers.conv2d(RNG(0), (1, 12, 5, 4), 4, strides=(5, 1), padding=(0, 0, 0, 0))
    compiled, _ = check_model(layers.module_of(x), io="rows")
    assert not compiled._artifact.plan.collects_rows


def _quantized(x):
    return relay.cast(relay.clip(relay.round(x * relay.const(40.0)), -128, 127), "int8")


_MEANS = relay.const(np.float32([0.1, 0.2, 0.3]))
CONVERSIONS = {
    "type": (FRAME, "float32", lambda x: _quantized(x - _MEANS)),
    "flat": ((1, 40 * 33 * 3), "float32", lambda x: relay.reshape(_quantized(x), FRAME)),
    "channel order": (FRAME, "int8", lambda x: relay.reverse(x, 3)),
    "planes in a row": ((1, 40, 3, 33), "int8", lambda x: relay.transpose(x, (0, 1, 3, 2))),
    "crop": (FRAME, "float32", lambda x: _quantized(relay.strided_slice(x, [2], [30], axes=[2]))),
    "more channels": (FRAME, "int8", lambda x: relay.nn.pad(x, [(0, 0)] * 3 + [(0, 1)], 5)),
    "grey to colour": ((1, 40, 33, 1), "int8", lambda x: relay.concatenate([x, x, x], 3)),
}


def _converted(shape, dtype, convert):
    x = relay.var("x", shape=shape, dtype=dtype)
    typed = relay.transform.InferType()(cgen.ir.IRModule.from_expr(convert(x)))
    return layers.module_of(_small_network(typed["main"].body))


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_conversion_runs_row_by_row(name):
    compiled, _ = check_model(_converted(*CONVERSIONS[name]), io="rows")
    assert compiled._artifact.input_rows == 40
    assert not compiled._artifact.plan.collects_rows


_BY_ROW = relay.const(np.arange(40, dtype=np.int8).reshape(40, 1, 1))
MIXING = {
    "flip": (FRAME, "int8", lambda x: relay.reverse(x, 1)),
    "square": ((1, 33, 33, 3), "int8", lambda x: relay.transpose(x, (0, 2, 1, 3))),
    "by row": (FRAME, "int8", lambda x: relay.reverse(x + _BY_ROW, 3)),
    "planes": ((1, 3, 40, 33), "int8", lambda x: relay.transpose(x, (0, 2, 3, 1))),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_model_that_needs_its_input_whole_collects_odd_rows(name):
    compiled, _ = check_model(_converted(*MIXING[name]), io="rows")
    assert compiled._artifact.plan.collects_rows
    assert "collected in the arena" in compiled.files["model.h"]


def test_planes_are_collected_after_their_conversion():
    def convert(x):
        return relay.transpose(_quantized(x), (0, 2, 3, 1))

    compiled, _ = check_model(_converted((1, 3, 40, 32), "float32", convert), io="rows")
    assert compiled._artifact.plan.collects_rows
    assert compiled.arena_size < 2.2 * 3 * 40 * 32


def test_long_odd_rows_are_collected_within_the_least_step():
    model = relay.fromtext("def @main(%x: Tensor[(5, 701), int8], %y: int8) { (%x, %y + %y) }")
    check_model(model, "cortex-m0", io="rows", step=least_step(model, "cortex-m0"))


def test_a_model_without_an_input_is_refused():
    with pytest.raises(cgen.Error, match="needs an input"):
        cgen.compile(relay.fromtext("def @main() { 1 }"), io="rows")


def test_the_checker_wants_each_row_once_in_order():
    plan = cgen.compile(layers.module_of(_small_network()), io="rows")._artifact.plan
    step = plan.segments[plan.program.arrival]
    swapped = replace(step, calls=(step.calls[1], step.calls[0], *step.calls[2:]))
    with pytest.raises(AssertionError, match="in order"):
        check_plan(replace(plan, segments={**plan.segments, plan.program.arrival: swapped}))


def test_rows_and_steps_keep_to_their_pools():
    pools = {"fast": 600, "slow": "64k"}
    model = layers.module_of(_small_network())
    compiled, _ = check_model(model, "cortex-m4", io="rows", step=3000, pools=pools)
    assert compiled.arena_size <= 600


def test_rows_are_aligned_where_only_a_scratch_needs_eight_bytes():
    flat = apply(tensor.Reshape(newshape=(1, -1)), layers.operand((7, 6, 17), "int16"))
    dense = layers.dense(RNG(0), flat, 4, dtype="int16", rounding="wide")
    compiled, _ = check_model(layers.module_of(dense), io="rows", step=2000)
    assert "#define MODEL_ALIGNMENT 8" in compiled.files["model.h"]
