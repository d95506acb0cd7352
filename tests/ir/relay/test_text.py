"""Printing and parsing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cgen
from cgen import relay
from cgen._base.dtypes import DTYPES
from cgen._ir.loops import tir
from cgen._ir.relay.expr import layer_span
from cgen.ir import assert_structural_equal, structural_equal
from tests.support import corpus

VERSION = '#[version = "0.0.5"]\n'
# Surrogates and the characters that mean something in a text or a comment are all likely.
names = st.text(st.sampled_from('ab01_./:*"\\%@ \n\r\té\u2028\ud800=[]#'), max_size=8) | st.text()


def reread(program):
    """Parse the program's text, and check that nothing is lost."""
    text = program.astext()
    again = relay.parse(text)
    assert_structural_equal(again, program, map_free_vars=True)
    assert again.astext() == text
    return again


def typed(expr):
    return relay.transform.InferType()(cgen.IRModule.from_expr(expr))


@pytest.mark.parametrize(
    "entry", corpus.cases("relay", keep=lambda entry: not entry["path"].startswith("errors/"))
)
def test_corpus_text_survives(entry):
    text = entry["file"].read_text(encoding="utf-8")
    program = relay.parse(text)
    reread(program)
    if not entry["path"].startswith("language/"):  # The others were printed by TVM.
        ours, theirs = (t.partition("#[metadata]")[0].strip() for t in (program.astext(), text))
        assert ours == theirs


def test_shared_nodes_are_numbered_and_the_rest_is_inline():
    text = "def @main(%x: int32) { %0 = %x + 1; let %y = %0 * %0; if (%y > 3) { %y } else { -%0 } }"
    assert relay.parse(text).astext(annotate=lambda _: "") == VERSION + (
        "def @main(%x: int32) -> int32 {\n"
        "  %0 = add(%x, 1);\n"
        "  let %y: int32 = multiply(%0, %0);\n"
        "  %1 = greater(%y, 3);\n"
        "  if (%1) {\n"
        "    %y\n"
        "  } else {\n"
        "    negative(%0)\n"
        "  }\n"
        "}\n"
    )


@pytest.mark.parametrize(
    ("value", "dtype", "text"),
    [
        (0.1, "float32", "0.1f"),
        (1 / 3, "float32", "0.33333334f"),
        (1 / 3, "float64", "0.3333333333333333f64"),
        (65504, "float16", "65504f16"),
        (-0.0, "float32", "-0f"),
        (-np.inf, "float64", "-inff64"),
        (np.nan, "float32", "nanf"),
        (np.finfo("float32").max, "float32", "3.402823466e+38f"),
        (-(2**31), "int32", "-2147483648"),
        (-(2**63), "int64", "-9223372036854775808i64"),
        (True, "bool", "True"),
    ],
)
def test_literal(value, dtype, text):
    assert str(reread(relay.const(value, dtype))) == text


@given(st.sampled_from(DTYPES[1:]), st.binary(min_size=8, max_size=8))
def test_every_scalar_keeps_its_bits(dtype, bits):
    scalar = np.frombuffer(bits, dtype)[0]
    assert reread(relay.Constant(scalar)).array.tobytes() == scalar.tobytes()


@given(names)
def test_layer_name_survives(name):
    x = relay.var("x", "float32", span=layer_span(name))
    module = reread(typed(relay.Call(relay.op.get("exp"), [x], span=layer_span(name))))
    assert module["main"].body.span == module["main"].params[0].span == layer_span(name)


@given(names, names)
def test_variable_and_function_names_survive(first, second):
    x = relay.var(f"n{first}", relay.TupleType([relay.scalar_type("int8")]))
    y = relay.var(second, "int8")
    module = cgen.IRModule({first: relay.Function([x, y], relay.TupleGetItem(x, 0) + y)})
    again = reread(relay.transform.InferType()(module))
    assert again[first].params[0].name_hint == x.name_hint


def test_projection_is_told_from_a_name_with_a_dot():
    pair = relay.var("t", relay.TupleType([relay.scalar_type("int8")]))
    module = typed(relay.Tuple([relay.var("t.0", "int32"), relay.TupleGetItem(pair, 0)]))
    assert "(%t).0" in reread(module).astext()


def test_inputs_keep_their_names_when_another_function_has_them_too():
    module = relay.parse("def @a(%x: int32) { %x } def @main(%x: int32) { @a(%x) }")
    assert reread(module)["main"].params[0].name_hint == "x"


@given(st.floats(), st.integers(-(2**63), 2**63 - 1), names)
def test_function_attributes_survive(number, integer, text):
    attributes = {
        "scales": [number, 0.1],
        "sizes": [[integer], []],
        "flags": [True, None],
        "state": [relay.const(np.ones((2, 1), "int8")), relay.const(1.5)],
        "table": {"key": [1, "é"]},
        f"key {text}": [text],
    }
    again = reread(relay.Function([], relay.const(0), attrs=attributes))
    assert repr(again.attrs["scales"]) == repr([number, 0.1])


def test_bound_parameters_survive():
    x, w = relay.var("x", "int8"), relay.var("w", "int8")
    function = reread(relay.Function([x, w], x + w).set_params({w: np.int8(3)}))
    ((param, constant),) = function.get_params().items()
    assert param is function.params[1] and constant.array == 3


def test_array_that_constants_share_is_written_once():
    array = np.zeros(30_000, "int8")
    text = reread(relay.Tuple([relay.Constant(array) for _ in range(9)])).astext()
    assert len(text) < 2 * array.size


def test_attributes_in_the_metadata():
    x = relay.var("x", shape=(4, 3))
    module = typed(relay.split(relay.cumsum(x, axis=1, exclusive=True), [1, 3]).astuple())
    assert "meta[relay.attrs.ScanopAttrs][0]" in reread(module).astext()
    assert "cumsum(%x, axis=1, exclusive=True)" in str(module)


def test_symbolic_dimension_stays_one_symbol():
    n = tir.SizeVar("n", "int32")
    main = reread(typed(relay.var("x", shape=(n, 2)) + relay.var("y", shape=(n, 1))))["main"]
    first, second = (param.checked_type.shape[0] for param in main.params)
    assert first is second and first.name == "n"


def test_node_shared_with_an_inner_scope_is_defined_before_its_use():
    x = relay.var("x", "int32")
    shared = x * x
    reread(relay.Tuple([relay.If(relay.const(True), shared, x), -relay.abs(shared)]))
    y = relay.var("y", "int32")
    reread(relay.Function([y], y + shared)(-shared))


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + VERSION + "def @main(%x: int32) {\r\n\t%x + 1 // größer\r\n}\r\n",
        "// one\rdef @main(%x: int32) {\r%x + 1\r}",
        "def @main(%x:int32){/* a /* nested */ é */%x+1}",
        "def @main(%x: Tensor[(), int32],) -> _ { %7 = 1; add(%x, %7,) }",
    ],
)
def test_spellings_of_one_program(variant):
    assert_structural_equal(relay.parse(variant), relay.parse("def @main(%x: int32) { %x + 1 }"))


@pytest.mark.parametrize(
    ("text", "bracketed"),
    [
        ("1 + 2 * 3 - 4", "(1 + (2 * 3)) - 4"),
        ("1 < 2 == 3 >= 4 / 5", "(1 < 2) == (3 >= (4 / 5))"),
        ("let %t = ((1,),); %t.0.0", "let %t = ((1,),); ((%t).0).0"),
        (
            "if (True) { 1 } else if (False) { 2 } else { 3 }",
            "if (True) {1} else {if (False) {2} else {3}}",
        ),
        ("let %x = 1; let %x = %x + 1; %x", "let %a = 1; let %b = %a + 1; %b"),
    ],
)
def test_grouping(text, bracketed):
    assert structural_equal(relay.parse_expr(text), relay.parse_expr(bracketed))


def test_types_may_be_defined_after_their_use():
    reread(relay.parse("def @main() -> Odd { On(Zero) } type Odd { On(Even) } type Even { Zero }"))


def test_long_chains_need_no_deep_stack():
    x = relay.var("x", "int32")
    builder = relay.ScopeBuilder()
    value = x
    for _ in range(1500):
        value = builder.let("v", value * relay.const(1))
    for _ in range(1500):
        value = value + x
    builder.ret(value)
    module = reread(typed(builder.get()))
    assert relay.create_executor(mod=module).evaluate()(2).numpy() == 3002


@pytest.mark.parametrize(
    "step",
    [
        lambda x: relay.If(relay.const(True), -x, relay.abs(x)),
        lambda x: relay.If(x > relay.const(0), relay.const(1), relay.const(2)),
        lambda x: relay.RefRead(relay.RefCreate(x)),
        lambda x: relay.Function([], x)() + x,
    ],
)
def test_long_chain_of_control_flow_prints_flat(step):
    value = relay.var("x", "int32")
    for _ in range(400):
        value = step(value)
    assert " " * 10 not in reread(typed(value)).astext()


@pytest.mark.parametrize(
    "step",
    [
        lambda x: relay.Let(relay.var("v"), x, relay.const(1)),
        lambda x: relay.If(relay.const(True), x, relay.const(1)),
    ],
)
def test_program_nested_past_the_limit_is_not_printed(step):
    value = relay.const(1)
    for _ in range(2000):
        value = step(value)
    with pytest.raises(cgen.Error, match="nested"):
        value.astext()


@pytest.mark.soak
def test_chain_of_90000_calls():
    value, one = relay.var("x", shape=(3, 2)), relay.const(1.0)
    for _ in range(90_000):
        value = relay.add(value, one)
    reread(typed(value))
