"""The Python API around the language: building, analysing, comparing and transforming."""

import struct

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base.dtypes import DTYPES
from cgen._ir.loops import stmt, tir
from cgen._ir.relay.expr import layer_span
from cgen._ir.relay.traversal import rewrite
from cgen.ir import assert_structural_equal, structural_equal, structural_hash

PAIRS = [
    ("fn (%a) { let %b = %a; %b }", "fn (%x) { let %y = %x; %y }", True),
    ("fn (%a, %b) { %a - %b }", "fn (%a, %b) { %b - %a }", False),
    ("fn [A](%a: A) { %a }", "fn [B](%a: B) { %a }", True),
    ("fn [A, B](%a: A) { %a }", "fn [A, B](%a: B) { %a }", False),
    ("fn (%a: int8) { %a }", "fn (%a) { %a }", False),
    ("fn (A=1, B=2) { 1 }", "fn (B=2, A=1) { 1 }", True),
    ("fn (A=1) { 1 }", "fn (A=1f) { 1 }", False),
    ("%0 = abs(1); (%0, %0)", "(abs(1), abs(1))", False),
    ("%0 = 1; (%0, %0)", "(1, 1)", True),
    ("((1, 2), 3)", "((1,), 2, 3)", False),
    ("sum(1, axis=[0])", "sum(1, axis=[1])", False),
    ("abs(1) /* span=a:0:0 */", "abs(1)", True),
    ("0f", "-0f", False),
    ("nanf", "nanf", True),
    ("1", "1i64", False),
    ("free_var %x; %x", "free_var %x; %x", False),
]


@pytest.mark.parametrize(("first", "second", "equal"), PAIRS)
def test_equality_and_hash_agree(first, second, equal):
    first, second = relay.parse_expr(first), relay.parse_expr(second)
    assert structural_equal(first, second) == structural_equal(second, first) == equal
    assert (structural_hash(first) == structural_hash(second)) == equal


def test_free_variables_pair_up_one_to_one():
    x, y, z = map(relay.var, "xyz")
    assert structural_equal(x + y, y + z, map_free_vars=True)
    with pytest.raises(ValueError, match="StructuralEqual"):
        assert_structural_equal(x + y, z + z, map_free_vars=True)


def test_loop_ir_compares_by_structure():
    i, j = tir.Var("i", "int32"), tir.Var("j", "int32")
    assert structural_equal(i * 2 + j, i * 2 + j) and not structural_equal(i * 2, i * 3)
    assert not structural_equal(i + 1, j + 1) and structural_equal(i + 1, j + 1, True)
    loops = [stmt.For(v, 0, n, 0, stmt.Evaluate(v + 1)) for v, n in ((i, 4), (j, 4), (j, 5))]
    assert structural_equal(*loops[:2]) and not structural_equal(*loops[1:])


def test_scope_builder():
    x = relay.var("x", "int32")
    builder = relay.ScopeBuilder()
    y = builder.let("y", x * x)
    with builder.if_scope(y > x):
        builder.ret(builder.let(("z", relay.scalar_type("int32")), y - x))
    with pytest.raises(RuntimeError, match="else_scope"):
        builder.get()
    with builder.else_scope():
        builder.ret(x)
    text = """fn (%x: int32) {
      let %y = %x * %x;
      if (%y > %x) { let %z: int32 = %y - %x; %z } else { %x }
    }"""
    assert structural_equal(relay.Function([x], builder.get()), relay.parse_expr(text))


def test_variables_are_listed_in_order_of_appearance():
    expr = relay.parse_expr("free_var %a; free_var %b; %b + fn (%c) { let %d = %a; %c }(%b)")
    analysis = relay.analysis
    lists = (analysis.free_vars(expr), analysis.bound_vars(expr), analysis.all_vars(expr))
    assert ["".join(var.name_hint for var in each) for each in lists] == ["ba", "cd", "bcda"]


def test_type_variables():
    a, b = relay.TypeVar("A"), relay.TypeVar("B")
    x = relay.var("x", a)
    function = relay.Function([x], x, b, [a])
    assert relay.analysis.free_type_vars(function) == [b]
    assert relay.analysis.bound_type_vars(function) == [a]


def test_unmatched_cases():
    module = relay.Prelude().mod
    text = "def @f(%l: List[int32]) { match? (%l) { Cons(_, Nil) => 1 } }"
    match = relay.parse(text, init_module=module)["f"].body
    cases = relay.analysis.unmatched_cases(match, module)
    assert list(map(str, cases)) == ["Cons(_, Cons(_, _))", "Nil"]


def test_counting_analyses():
    module = relay.parse("""
        def @main(%x: Tensor[(1, 4, 5, 5), float32], %w: Tensor[(6, 2, 3, 3), float32], %u) {
          %0 = fn (%p, Primitive=1) { nn.batch_flatten(%p) };
          nn.dense(%0(nn.conv2d(%x, %w, groups=2)), %u, units=10)
        }""")
    assert relay.analysis.get_total_mac_number(module["main"]) == 54 * 18 + 10 * 54
    assert relay.analysis.list_op_freqs(module)["nn.dense"] == 1
    assert len(relay.analysis.extract_fused_functions(module)) == 1


def test_bind_drops_and_gains_parameters():
    x, y, z = map(relay.var, "xyz")
    bound = relay.bind(relay.Function([x, y], x + y), {x: z * z})
    assert bound.params == (y, z) and structural_equal(bound.body, z * z + y)


def test_rewrite_keeps_sharing_spans_and_types():
    x = relay.var("x", "int8")
    shared = relay.Call(relay.op.get("abs"), [x], span=layer_span("size"))
    expr = shared + shared
    relay.transform.InferTypeLocal(expr)
    result = rewrite(expr, {x: relay.var("y", "int8")}.get)
    assert result.args[0] is result.args[1] is not shared
    assert result.args[0].layer_name == "size" and result.checked_type == x.checked_type


def test_mutator_descends_from_the_root_of_a_long_chain():
    class Flip(relay.ExprMutator):
        order = ()

        def visit_call(self, call):
            self.order += (call,)
            return relay.subtract(*super().visit_call(call).args)

    x = relay.var("x")
    sums, difference = [x], x
    for _ in range(1000):
        sums.append(sums[-1] + x)
        difference = difference - x
    flip = Flip()
    assert structural_equal(flip.visit(sums[-1]), difference)
    assert list(flip.order) == sums[:0:-1]


def test_visitor_sees_each_node_once():
    seen = []

    class Collector(relay.ExprVisitor):
        def visit_op(self, op):
            seen.append(op.name)

        def visit_constant(self, const):
            seen.append(const.data.numpy().item())

    Collector().visit(relay.parse_expr("%0 = abs(1); match (%0) { %v => ref(%0 + 2) }"))
    assert seen == ["abs", 1, "add", 2]


def test_type_mutator():
    class Narrow(relay.TypeMutator):
        def visit_tensor_type(self, typ):
            return relay.TensorType(typ.shape, "int8")

    wide = relay.FuncType([relay.RefType(relay.TensorType([2]))], relay.TupleType([]))
    assert str(Narrow().visit(wide)) == "fn (ref(Tensor[(2), int8])) -> ()"


def test_context_chooses_the_passes_of_a_sequence():
    ran = []

    @relay.transform.function_pass(opt_level=3)
    class Negate:
        def __init__(self, label):
            self.label = label

        def transform_function(self, function, module, context):
            ran.append(self.label)
            return relay.Function(function.params, -function.body)

    @cgen.transform.module_pass(opt_level=1, required=["InferType"])
    def note(module, context):
        ran.append(str(module["main"].ret_type))
        return module

    module = cgen.IRModule.from_expr(relay.const(1))
    sequence = cgen.transform.Sequential([note, Negate("negate")])
    sequence(module)
    with cgen.transform.PassContext(opt_level=3, disabled_pass=["note"]):
        result = sequence(module)
    with cgen.transform.PassContext(opt_level=0, required_pass=["Negate"]):
        sequence(module)
    assert ran == ["int32", "negate", "negate"] and sequence.passes[1].label == "negate"
    assert result["main"].body.op.name == "negative" and module["main"].body.array == 1
    assert cgen.transform.PassContext.current().opt_level == 2


def test_attributes_read_as_in_tvm():
    x = relay.var("x")
    attrs = relay.sum(x, axis=1).attrs
    assert attrs.axis == attrs["axis"] == attrs.get_int_tuple("axis") == (1,)
    assert relay.Call(relay.op.get("max"), [x], attrs).operator.op_name == "max"
    assert relay.exp(x).attrs is None
    assert relay.Function([x], x).with_attr("Primitive", 1).attrs.Primitive == 1


def test_idioms_of_scripts():
    x = relay.var("x", shape=(4 / 2,), dtype="float")
    data = cgen.nd.empty((2,))
    data[:] = [1.5, -2.5]
    relay.backend.te_compiler.get().clear()
    with cgen.target.Target("llvm"):
        module = relay.transform.InferType()(cgen.ir.module.IRModule.from_expr(x.astype("int")))
    assert_structural_equal(
        module, relay.parse('def @main(%x: Tensor[(2), float]) { cast(%x, dtype="int32") }')
    )
    assert relay.create_executor(mod=module).evaluate()(data).numpy().tolist() == [1, -2]


def test_prelude_comes_with_its_types():
    prelude = relay.Prelude()
    assert str(prelude.mod[prelude.length].checked_type) == "fn [A](List[A]) -> int32"


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda x: relay.If(True, x, x), "a bool is not a Relay expression"),
        (lambda x: relay.TupleGetItem(relay.split(x, 2), 0), "astuple"),
        (lambda x: relay.RefWrite(x, 1), "relay.const"),
        (lambda x: relay.Function([-x], x), "only a variable can be bound"),
        (lambda x: relay.Let("y", x, x), "only a variable can be bound"),
        (lambda x: relay.TensorType([2.5]), "whole number"),
    ],
)
def test_node_with_a_wrong_part_is_refused_when_it_is_built(build, cause):
    with pytest.raises(cgen.Error, match=cause):
        build(relay.var("x"))


def test_params_layout():
    array = struct.pack("<QQiiiBBHqq2h", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 0, 16, 1, 2, 4, 1, -2)
    data = struct.pack("<QQQQcQ", 0xF7E58D4F05049CB7, 0, 1, 1, b"w", 1) + array
    assert relay.save_param_dict({"w": cgen.nd.array(np.array([1, -2], "int16"))}) == data


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_params_survive(dtype, shape, tmp_path):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype).T
    cgen.runtime.save_param_dict_to_file({"größe": array}, tmp_path / "w.params")
    loaded = cgen.runtime.load_param_dict_from_file(tmp_path / "w.params")
    np.testing.assert_array_equal(loaded["größe"].numpy(), array, strict=True)
