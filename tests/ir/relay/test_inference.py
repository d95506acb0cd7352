"""Type inference, and the fixing of parameters and shapes."""

import itertools

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base import limits
from cgen._ir.loops import tir
from cgen._ir.relay.binding import bind_params, fix_input_shapes
from cgen._ir.relay.blocks import enclosing_blocks
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.traversal import post_order

LIST = "type List[A] { Cons(A, List[A]), Nil } "
PROGRAMS = {
    "def @main(%x: Tensor[(2, 1), int8], %y: int8) { %x < %y }": "Tensor[(2, 1), bool]",
    "def @main() { let %f = fn (%p) { -%p.1 }; %f((1, 2f)) }": "float32",
    "def @main() { @g(1i16) } def @g(%x) { %x * %x }": "int16",
    "def @main() { (@id(1), @id(())) } def @id[A](%x: A) { %x }": "(int32, ())",
    "def @main() { let %id = fn [A](%x: A) { %x }; (%id(1), %id(2f)) }": "(int32, float32)",
    "def @main(%n: int32) { if (%n < 1) { 1f } else { 2f * @main(%n - 1) } }": "float32",
    "def @main(%f) -> int8 { %f(1) }": "int8",
    "def @main(%x: Tensor[(5, 3), float32], %w) {"
    " nn.dense(%x, %w, units=7); %w }": "Tensor[(7, 3), float32]",
    "def @main(%x: Tensor[(?), int8], %y: Tensor[(2), int8]) {"
    " if (True) { %y } else { %x } }": "Tensor[(?), int8]",
    LIST + "def @main() { let %r = ref(Nil); ref_write(%r, Cons(1, Nil)); %r }": "ref(List[int32])",
}


@pytest.mark.parametrize("text", PROGRAMS)
def test_result_type(text):
    main = relay.parse(text)["main"]
    assert str(main.ret_type) == PROGRAMS[text]
    assert all(node.known_type for node in post_order(main))


def test_inference_leaves_its_input_alone():
    x = relay.var("x")
    body = relay.Let(x, relay.const(1), x + x)
    typed = infer_types(cgen.IRModule.from_expr(body))
    assert typed["main"].body.var.type_annotation == relay.scalar_type("int32")
    assert x.known_type is None and body.known_type is None


def test_local_inference_works_in_place_with_free_variables():
    expr = relay.sum(relay.var("x", shape=(2, 3)), axis=0)
    assert relay.transform.InferTypeLocal(expr) == expr.checked_type == relay.TensorType([3])


def test_a_long_chain_may_wait_for_its_first_type():
    value = x = relay.var("x")
    for _ in range(3000):
        value = -value
    module = infer_types(cgen.IRModule.from_expr(relay.Function([x], value)(relay.const(1))))
    assert module["main"].ret_type == relay.scalar_type("int32")


def test_variable_bound_twice_is_refused():
    x = relay.var("x", "int32")
    twice = relay.Let(x, relay.const(1), relay.Let(x, relay.const(2), x))
    assert not relay.analysis.well_formed(twice)
    with pytest.raises(cgen.Error, match="bound more than once"):
        infer_types(cgen.IRModule.from_expr(twice))


def symbolic_module():
    n = tir.SizeVar("n", "int32")
    x, y = relay.var("x", shape=(n, 3, 8, 8)), relay.var("y", shape=(n, 1))
    features = relay.nn.conv2d(x, relay.const(np.ones((4, 3, 3, 3))))
    scores = relay.nn.batch_flatten(relay.nn.global_avg_pool2d(features))
    return infer_types(cgen.IRModule.from_expr(relay.nn.softmax(scores) * y))


def test_symbol_passes_through_operators_and_is_fixed_everywhere():
    module = symbolic_module()
    assert module["main"].ret_type.shape[0].name == "n"
    with pytest.raises(cgen.Error, match="--input-shapes"):
        signature_of(module["main"])
    signature = signature_of(fix_input_shapes(module, {"x": [5, 3, 8, 8]})["main"])
    assert [port.shape for port in (signature.inputs[1], *signature.outputs)] == [(5, 1), (5, 4)]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"z": [1]}, "no parameter 'z'"),
        ({"x": [1, 4, 8, 8]}, "cannot be a"),
        ({"y": [1]}, "cannot be a"),
        ({"y": [-1, 1]}, "negative"),
        ({"x": [2, 3, 8, 8], "y": [3, 1]}, "both 2 and 3"),
    ],
)
def test_wrong_input_shapes(shapes, cause):
    with pytest.raises(cgen.Error, match=cause):
        fix_input_shapes(symbolic_module(), shapes)


def test_fixed_shapes_reach_lets_and_callees():
    module = relay.parse(
        "def @twice(%v: Tensor[(?), int8]) { concatenate((%v, %v)) }"
        "def @main(%x: Tensor[(?), int8]) { let %y = @twice(%x); -%y }"
    )
    assert fix_input_shapes(module, {"x": [3]})["main"].ret_type.shape == (6,)


def test_params_bind_by_their_unprinted_names():
    module = relay.parse("def @main(%x: int8, %v_w: Tensor[(2), int8]) { %x + %v_w }")
    main = infer_types(bind_params(module, {"_w": np.array([1, 2], "int8")}))["main"]
    assert [param.name_hint for param in main.params] == ["x"]
    assert main.body.args[1].array.tolist() == [1, 2]
    for params in ({"_w": np.ones(2, "int32")}, {"_w": np.ones(3, "int8")}, {"u": np.ones(1)}):
        with pytest.raises(cgen.Error, match="parameter"):
            bind_params(module, params)


def test_results_settle_the_open_dimensions_of_the_outputs():
    main = relay.parse("def @main(%x: Tensor[(2), int8]) { let %y: Tensor[(?), int8] = %x; %y }")
    with pytest.raises(cgen.Error, match="the result has an open dimension"):
        signature_of(main["main"])
    assert signature_of(main["main"], [relay.TensorType([2], "int8")]).outputs[0].shape == (2,)


def quantized_with_state():
    module = relay.parse("""
        def @main(%p: (int8, int8), %w: int8, %x: int8, %s: int8, input_scales=[1f, 2f, 3f, 4f]) {
          (%p.0 + %w * %s, %x)
        }""")
    module["main"] = module["main"].with_attr("initial_state", [relay.const(1, "int8")])
    return module


def test_inputs_keep_their_scales_when_another_is_bound():
    main = infer_types(bind_params(quantized_with_state(), {"w": np.int8(1)}))["main"]
    assert [port.scale for port in signature_of(main).inputs] == [1, 2, 4]


def test_state_cannot_be_bound():
    with pytest.raises(cgen.Error, match="s is state"):
        bind_params(quantized_with_state(), {"s": np.int8(1)})


def test_limit_on_parts_holds_for_inputs_and_outputs_each(monkeypatch):
    def identity(count):
        params = [relay.var("x", "int8") for _ in range(count)]
        return infer_types(cgen.IRModule.from_expr(relay.Function(params, relay.Tuple(params))))

    monkeypatch.setattr(limits, "TYPE_PARTS", 10)
    assert len(signature_of(identity(10)["main"]).outputs) == 10
    with pytest.raises(cgen.Error, match="limit of 10"):
        identity(11)


def test_shared_node_lives_in_the_innermost_block_around_its_uses():
    def nested(core, depth):
        for _ in range(depth):
            core = relay.If(relay.const(True), core, relay.const(0))
        return core

    shared = -relay.const(1)
    for above, left, right in itertools.product([0, 1, 6, 14], [0, 3, 7, 20], [1, 7, 8]):
        fork = nested(shared, left) + nested(shared, right)
        homes = enclosing_blocks(nested(fork, above))
        assert homes[shared] is homes[fork]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def @main(%x: int8, input_scales=[nanf]) { %x }", "finite"),
        ("def @main(%x: int8, output_zero_points=[99999999999999999999]) { %x }", "64 bits"),
        ("def @main() { ref(1) }", "tensors and tuples"),
        ("def @main(%x: int8, initial_state=1) { %x }", "must be a list"),
        ('def @main(%x: int8, input_scales=["a"]) { %x }', "must be a list"),
        ("def @main(%x: int8, input_scales=[1f, 2f]) { %x }", "need 1 numbers"),
    ],
)
def test_wrong_signature(text, cause):
    with pytest.raises(cgen.Error, match=cause):
        signature_of(relay.parse(text)["main"])
