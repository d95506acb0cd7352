import numpy as np
import pytest

import cgen
from cgen._ir.ops import tensor
from cgen._ir.relay.expr import Tuple, TupleGetItem, apply
from tests.support import layers
from tests.support.running import check_model, least_ram


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def _names(compiled):
    return [layer.operators for layer in compiled._artifact.layers]


def _hourglass(rng):
    """8 KB in and out, with 32 KB between the layers."""
    wide = layers.conv2d(rng, (1, 32, 32, 8), 32)
    return layers.module_of(layers.conv2d(rng, layers.depthwise(rng, wide), 8))


def test_two_layers_run_through_a_ring_of_rows(rng, cgen_device):
    between = layers.conv2d(rng, (1, 40, 12, 4), 32, (3, 3))
    model = layers.module_of(layers.conv2d(rng, between, 4, (3, 3)))
    compiled = cgen_device.check(model, optimize="ram").compiled
    assert "layer0_rows[" in compiled.files["model.c"]
    assert compiled.arena_size < between.tensor_type.nbytes // 2


def test_a_long_chain_works_in_place_without_drifting(rng):
    x = start = layers.operand((1, 24, 8, 8))
    for _ in range(12):
        x = layers.depthwise(rng, x)
    compiled, _ = check_model(layers.module_of(x), "cortex-m4", optimize="ram")
    assert compiled.arena_size < 1.4 * start.tensor_type.nbytes


def test_rows_flow_across_a_residual_and_into_a_global_pool(rng):
    x = layers.conv2d(rng, (1, 48, 16, 1), 16, (3, 3))
    summed = layers.add(rng, x, layers.conv2d(rng, x, 16, (3, 3)))
    compiled, _ = check_model(
        layers.module_of(layers.mean(rng, summed)), "cortex-m4", optimize="ram"
    )
    assert compiled.arena_size < x.tensor_type.nbytes // 3


def test_rows_flow_into_a_final_dense_layer(rng):
    x = layers.conv2d(rng, (1, 48, 16, 1), 16, (3, 3))
    logits = layers.dense(rng, apply(tensor.Reshape(newshape=(1, -1)), x), 4)
    compiled, _ = check_model(layers.module_of(logits), "cortex-m4", optimize="ram")
    assert compiled.arena_size < x.tensor_type.nbytes // 3


def test_a_one_dimensional_model_is_fused_along_its_width(rng):
    wide = layers.conv2d(rng, (1, 1, 200, 2), 32, (1, 5))
    model = layers.module_of(layers.conv2d(rng, wide, 2, (1, 3)))
    compiled, _ = check_model(model, "cortex-m4", optimize="ram")
    assert compiled.arena_size < wide.tensor_type.nbytes // 3


def test_an_elementwise_layer_works_in_place():
    x = layers.operand((64, 16), "float32")
    compiled, _ = check_model(layers.module_of(apply(tensor.Exp(), x)))
    assert compiled.arena_size == x.tensor_type.nbytes


def test_reshape_split_and_concatenate_copy_nothing(rng):
    x = layers.operand((1, 8, 4, 4))
    halves = apply(tensor.Split(indices_or_sections=2, axis=1), x)
    arms = [layers.conv2d(rng, TupleGetItem(halves, index), 4) for index in range(2)]
    joined = apply(tensor.Concatenate(axis=1), Tuple(arms))
    compiled, _ = check_model(layers.module_of(apply(tensor.Reshape(newshape=(1, -1)), joined)))
    assert _names(compiled) == [("integer.conv2d",)] * 2
    assert "memcpy" not in compiled.files["model.c"]


def test_independent_layers_are_reordered_to_lower_the_peak():
    x = layers.operand((1, 64), "float32")
    large = apply(tensor.Sort(), apply(tensor.Tile(reps=(16, 1)), x))
    larger = apply(tensor.Sort(), apply(tensor.Tile(reps=(32, 1)), x))
    compiled, _ = check_model(layers.module_of(large, apply(tensor.Sum(axis=(0,)), larger)))
    assert compiled._artifact.layers[-1].output_shape == (16, 64)


def test_a_budget_that_is_too_small_names_the_least_and_the_peak(rng):
    model = _hourglass(rng)
    least = least_ram(model, "cortex-m4")
    assert cgen.compile(model, "cortex-m4", ram=least).ram == least
    with pytest.raises(cgen.Error, match=rf"(?s)at least {least} bytes.*integer\.conv2d"):
        cgen.compile(model, "cortex-m4", ram="4k")


@pytest.mark.parametrize("budget", [{"ram": "8k"}, {"pools": {"dtcm": "8k"}}])
def test_a_budget_leaves_out_the_callers_own_buffers(rng, budget):
    compiled, _ = check_model(_hourglass(rng), "cortex-m4", io="external", **budget)
    assert compiled.ram <= 8 * 1024
    assert compiled.arena_size == compiled.ram + 2 * 8 * 1024
    assert f"#define MODEL_RUN_IO_ARENA_SIZE {compiled.ram}\n" in compiled.files["model.h"]
    assert f"#define MODEL_ARENA_SIZE {compiled.arena_size}\n" in compiled.files["model.h"]


def test_a_flash_budget_is_met_or_refused(rng):
    model = _hourglass(rng)
    least = cgen.compile(model, "cortex-m4", optimize="flash").flash
    assert least <= cgen.compile(model, "cortex-m4").flash
    assert cgen.compile(model, "cortex-m4", flash=least).flash == least
    with pytest.raises(cgen.Error, match=f"at least {least} bytes of flash"):
        cgen.compile(model, "cortex-m4", flash=least - 1)


def test_the_hottest_buffers_go_into_the_first_pool(rng):
    compiled, _ = check_model(_hourglass(rng), "cortex-m4", pools={"dtcm": "6k", "sram": "12k"})
    artifact = compiled._artifact
    assert artifact.pools["arena"] <= 6 * 1024 and artifact.pools["sram"] <= 12 * 1024
    assert {buffer.pool for buffer in artifact.buffers if buffer.is_workspace} == {"arena"}
    assert "void *sram;" in compiled.files["model.h"]


def test_pools_that_are_too_small_are_refused(rng):
    with pytest.raises(cgen.Error, match=r"at least \d+ bytes in the pool sram"):
        cgen.compile(_hourglass(rng), "cortex-m4", pools={"dtcm": "1k", "sram": "2k"})


def test_the_callers_own_buffers_take_no_room_in_a_pool():
    negated = layers.module_of(cgen.relay.negative(layers.operand((64,))))
    compiled = cgen.compile(negated, io="external", pools={"fast": 8, "slow": 8})
    assert compiled.ram <= 16 < 2 * 64 <= compiled.arena_size


@pytest.mark.parametrize("io", ["arena", "external"])
def test_outputs_may_be_inputs_constants_or_repeated(rng, io):
    x = layers.operand((1, 4, 4, 4))
    y = layers.conv2d(rng, x, 4)
    model = layers.module_of(y, x, y, cgen.relay.const(np.arange(3)))
    compiled, _ = check_model(model, "cortex-m4", io=io)
    assert ("model_run_io(" in compiled.files["model.h"]) == (io == "external")
