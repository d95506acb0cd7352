"""Constants, algebraic clean-ups and common subexpressions, in the compiler's pipeline."""

import numpy as np

from cgen import IRModule, relay
from cgen._base.cores.core import find_target
from cgen._lowering.passes.pipeline import optimize
from tests.support.rewrites import operators, optimized, parsed, rewritten


def test_constants_are_computed():
    text = "def @main(%x: f32[40], %a: f32[40], %b: f32[40]) { %x + exp(%a * %b) }"
    assert rewritten(text) == "add"


def test_a_small_constant_is_not_expanded():
    text = """def @main(%x: f32[50, 40], %a: f32[40]) {
        power(abs(%x), broadcast_to(%a, shape=[50, 40])) }"""
    assert rewritten(text) == "abs broadcast_to power"


def test_a_mask_that_hides_nothing_takes_no_tensor():
    text = """def @main(%x: f32[50, 40]) {
        %0 = zeros(shape=[50, 1], dtype="bool");
        where(%0, 0f, %x + full(0f, shape=[50, 40], dtype="float32")) }"""
    assert rewritten(text) == "add"


def test_a_large_step_towards_a_small_constant_is_folded():
    text = 'def @main(%x: f32[], %a: i8[500]) { %x + sum(cast(%a, dtype="float32")) }'
    assert rewritten(text) == "add"


def test_evaluation_is_bounded():
    module = parsed('def @main() { sum(ones(shape=[1000000, 1000000], dtype="float32")) }')
    assert operators(optimize(module["main"], find_target("generic"))) == "ones sum"


def test_hybrid_weights_stay_narrow_through_layouts_and_scales():
    function = optimized(
        parsed("""def @main(%x: f32[1, 8, 20], %w: i8[6, 8, 3], %s: f32[6], %g: f32[6, 1]) {
            %0 = qnn.dequantize(%w, %s, 0, out_dtype="float32", axis=0);
            nn.conv1d(%x, %0) * %g }""")
    )
    assert operators(function) == "transpose reshape cast multiply nn.conv2d reshape transpose"


def test_weights_of_another_kind_become_one_constant():
    text = """def @main(%x: f32[1, 30], %w: f16[9, 30]) {
        nn.dense(%x, cast(%w, dtype="float32"), units=9) }"""
    assert rewritten(text) == "nn.dense"


def test_weights_are_not_made_out_of_nothing():
    text = """def @main(%x: f32[1, 30]) {
        nn.dense(%x, ones(shape=[90, 30], dtype="float32"), units=90) }"""
    assert rewritten(text) == "ones nn.dense"


def test_a_fixed_shape_needs_no_data():
    function = optimized(parsed('def @main(%x: f32[2, 3]) { shape_of(exp(%x), dtype="int32") }'))
    np.testing.assert_array_equal(function.body.array, [2, 3])


def test_operators_that_cancel_are_gone():
    text = """def @main(%x: i8[2, 3, 4]) {
        %0 = transpose(transpose(%x, axes=[1, 2, 0]), axes=[2, 0, 1]);
        %1 = reshape(nn.batch_flatten(copy(%0)), newshape=[2, 3, 4]);
        %2 = cast(cast(%1, dtype="int32") + 0, dtype="int8");
        clip(%2, a_min=-128f, a_max=300f) }"""
    assert rewritten(text) == ""


def test_a_cast_that_loses_bits_stays():
    text = 'def @main(%x: i32[9]) { cast(cast(%x, dtype="int8"), dtype="int32") }'
    assert rewritten(text) == "cast cast"


def test_bounds_merge_even_where_they_do_not_overlap():
    text = """def @main(%x: f32[9]) {
        minimum(clip(nn.relu(%x), a_min=-3f, a_max=-1f), 0.5f) }"""
    assert rewritten(text) == "clip"


def test_equal_calls_are_shared():
    assert rewritten("def @main(%x: f32[9]) { exp(%x + 2f) * exp(%x + 2f) }") == "add exp multiply"


def test_constants_with_equal_bytes_and_other_shapes_are_not_shared():
    x, values = relay.var("x", shape=(2, 2)), np.array([1, 2], "float32")
    powers = [relay.power(x, relay.const(values.reshape(shape))) for shape in ((2, 1), (1, 2))]
    module = relay.transform.InferType()(IRModule.from_expr(relay.Tuple(powers)))
    assert operators(relay.transform.EliminateCommonSubexpr()(module)["main"]) == "power power"


def test_a_long_chain_needs_no_deep_recursion():
    steps = "".join(f"%{i + 1} = nn.relu(%{i} + 1f);" for i in range(1500))
    text = f"def @main(%x: f32[2, 3]) {{ %0 = transpose(%x, axes=None); {steps} %1500 }}"
    assert rewritten(text) == "add nn.relu " * 1500 + "transpose"
