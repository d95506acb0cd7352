"""The public passes, on programs with lets, branches, closures and references."""

import numpy as np
import pytest

import cgen
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._ir.relay.expr import Function
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.dataflow import operator_calls
from cgen.relay import transform
from tests.support import corpus
from tests.support.rewrites import assert_same_results, operators, parsed


def assert_becomes(pass_, before, after):
    cgen.ir.assert_structural_equal(pass_(parsed(before)), parsed(after))


def test_constants_fold_through_lets_and_branches():
    assert_becomes(
        transform.FoldConstant(),
        """def @main(%x: f32[]) {
            let %a = 1f + 2f;
            let %f = fn (%y: f32[]) { %y * (%a, %y).0 };
            if (%a > 0f) { %f(%x) } else { %x } }""",
        "def @main(%x: f32[]) { let %f = fn (%y: f32[]) { %y * 3f }; %f(%x) }",
    )


def test_a_projection_keeps_the_effects_of_other_fields():
    text = """def @main(%x: f32[]) {
        let %r = ref(%x); let %a = (1f, ref_write(%r, 2f)).0; ref_read(%r) }"""
    assert_becomes(transform.FoldConstant(), text, text)


@pytest.mark.parametrize(
    ("pass_", "body"),
    [
        (transform.FuseOps(), "%0 = ref_read(%r); %0 + -(let %u = ref_write(%r, 5); 1)"),
        (
            transform.FoldConstant(),
            "%0 = ref_read(%r); let %a = (%x, %0).0; let %u = ref_write(%r, 5); %0 + %a",
        ),
        (
            transform.DeadCodeElimination(),
            "%0 = ref_read(%r); let %f = fn () { %0 }; let %u = ref_write(%r, 5); %0",
        ),
    ],
)
def test_a_read_stays_before_a_write(pass_, body):
    module = parsed(f"def @main(%x: int32) {{ let %r = ref(%x); {body} }}")
    before, after = (run_model(load_model(m), [[np.int32(2)]]) for m in (module, pass_(module)))
    assert list(before) == list(after)


def test_quantized_constants_fold_on_request():
    module = parsed('def @main(%w: i8[3]) { qnn.dequantize(%w, 0.5f, 0, out_dtype="float32") }')
    assert operators(transform.FoldConstant()(module)["main"]) == "qnn.dequantize"
    assert operators(transform.FoldConstant(fold_qnn=True)(module)["main"]) == ""


def test_dead_lets_go_but_effects_stay():
    assert_becomes(
        transform.DeadCodeElimination(),
        """def @main(%x: f32[]) {
            let %a = exp(%x);
            let %f = fn (%y: f32[]) -> f32[] { %f(%y + %a) };
            let %r = ref(%x);
            let %u = ref_write(%r, 2f);
            ref_read(%r) }""",
        "def @main(%x: f32[]) { let %r = ref(%x); let %u = ref_write(%r, 2f); ref_read(%r) }",
    )


def test_a_value_that_is_read_once_is_inlined_but_not_into_a_function():
    closure = "let %b = log(%x); let %f = fn () { %b };"
    assert_becomes(
        transform.DeadCodeElimination(inline_once=True),
        f"def @main(%x: f32[]) {{ let %a = exp(%x); {closure} %a + %f() + %f() }}",
        f"def @main(%x: f32[]) {{ {closure} exp(%x) + %f() + %f() }}",
    )


def test_common_subexpressions_can_be_skipped():
    module = parsed("def @main(%x: f32[?]) { (exp(%x), exp(%x), log(%x), log(%x)) }")
    shared = transform.EliminateCommonSubexpr(lambda call: call.op.name == "log")(module)
    assert operators(shared["main"]) == "exp log log"


@pytest.mark.parametrize(
    "body",
    [
        "nn.batch_norm(%x, %a, %b, %a, %p).0",
        "nn.layer_norm(%x, %a, %b, axis=1)",
        "nn.instance_norm(%x, %a, %b, center=False)",
        "nn.group_norm(%x, %a, %b, num_groups=2)",
        "nn.l2_normalize(nn.dropout(%x).0, eps=0.001f, axis=[1])",
    ],
)
def test_normalizations_become_plain_operators(body):
    module = parsed(f"def @main(%x: f32[2, 4, 3], %a: f32[4], %b: f32[4], %p: f32[4]) {{ {body} }}")
    simplified = transform.SimplifyInference()(module)["main"]
    assert "nn." not in operators(simplified)
    assert_same_results(module["main"], simplified)


def test_scales_fold_into_weights_that_are_inputs():
    module = parsed("""def @main(%x: f32[1, 2, 5, 5], %x1: f32[3, 2, 3, 3], %p: f32[3, 1, 1]) {
        nn.relu(nn.conv2d(%x, %x1)) * %p }""")
    with transform.PassContext(opt_level=3):
        folded = transform.FoldScaleAxis()(module)["main"]
    assert operators(folded) == "multiply nn.conv2d nn.relu"
    assert_same_results(module["main"], folded)


@pytest.mark.parametrize(("level", "count"), [(0, 3), (2, 1)])
def test_fusion_follows_its_level(level, count):
    module = parsed("def @main(%x: f32[4]) { exp(%x + 1f) * %x }")
    nodes = post_order(transform.FuseOps(level)(module)["main"].body)
    assert sum(isinstance(node, Function) for node in nodes) == count


NETWORK = """def @main(%x: f32[1, 2, 6, 6], %x1: f32[2, 2, 3, 3]) {
    nn.max_pool2d(nn.relu(nn.conv2d(nn.conv2d(%x, %x1), %x1)), pool_size=[2, 2]) }"""


@pytest.mark.parametrize(("pool", "layout"), [({}, "NHWC"), ({"nn.max_pool2d": ["NCHW"]}, "NCHW")])
def test_operators_follow_a_converted_layout_unless_they_have_their_own(pool, layout):
    module = parsed(NETWORK)
    converted = transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"], **pool})(module)["main"]
    assert operators(converted).count("layout_transform") == 3
    assert [op.layout for _, op in operator_calls(converted) if "pool" in op.op_name] == [layout]
    assert_same_results(module["main"], converted)


@pytest.mark.parametrize(
    ("desired", "cause"),
    [
        ({"nn.conv2d": ["NCHW4c", "default"]}, "cannot become NCHW4c"),
        ({"nn.conv2d": "NHWC"}, "not a list"),
        ({"nn.relu": ["NHWC"]}, "cannot be converted"),
    ],
)
def test_impossible_layouts_are_refused(desired, cause):
    with pytest.raises(cgen.Error, match=cause):
        transform.ConvertLayout(desired)(parsed(NETWORK))


@pytest.mark.parametrize(
    "entry", corpus.cases("relay", lambda e: e["runnable"] and e["path"].startswith("language"))
)
def test_all_passes_keep_the_meaning_of_the_language(entry):
    passes = [
        transform.SimplifyInference(),
        transform.FoldConstant(),
        transform.FoldScaleAxis(),
        transform.EliminateCommonSubexpr(),
        transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]}),
        transform.DeadCodeElimination(inline_once=True),
        transform.FuseOps(),
    ]
    with transform.PassContext(opt_level=3):
        module = transform.Sequential(passes)(load_model(entry["file"]))
    inputs, expected = corpus.arrays(entry)
    (outputs,) = run_model(module, [list(inputs.values())])
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
