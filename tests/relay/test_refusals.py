"""Wrong and damaged input ends in an `Error` that says where."""

import random
import re

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base import limits
from cgen._loops import tir
from cgen._relay.serialization import decode_params, encode_params
from tests.support import corpus


def refusal(text):
    with pytest.raises(cgen.error.DiagnosticError) as caught:
        relay.parse(text, "model.relay")
    return caught.value


@pytest.mark.parametrize(
    "entry", corpus.cases("relay", keep=lambda entry: entry["path"].startswith("errors/"))
)
def test_corpus_error_is_refused_at_its_line(entry):
    assert refusal(entry["file"].read_text(encoding="utf-8")).position.line == entry["line"]


def test_message_shows_file_line_source_and_caret():
    assert str(refusal("def @main(%x: float32) {\r\n\tnn.rellu(%x)\r\n}")) == (
        "model.relay:2:2: there is no operator nn.rellu\n"
        "     nn.rellu(%x)\n"
        "     ^\n"
        "Did you mean nn.relu?"
    )


def test_message_names_the_layer():
    error = refusal("def @main(%x: int8) { add(%x, 1) /* span=head/sum:0:0 */ }")
    assert error.place == "model.relay:1:23: layer 'head/sum': add"


def test_excerpt_of_a_long_line_is_short():
    assert len(str(refusal("1 + " * 10_000 + "$" + " + 1" * 10_000))) < 300


def graph_chain(step, length):
    lines = "".join(f"%{i + 1} = {step.replace('#', f'%{i}')};" for i in range(length))
    return f"def @main() {{ %0 = 1; {lines} %{length} }}"


WRONG = {
    "never closed": "/* /* */ 1",
    "out of the range of int16": "32768i16",
    "out of the range of float16": "65505f16",
    "not a 64-bit integer": "9" * 5000,
    "names no type": "1i7",
    "can only end in": "3u8",
    "wrong escape": '%"\\q"',
    "not closed on its line": 'cast(1, dtype="int8)',
    "or is too long": '"' + "\\n" * 200_000 + '"',
    "is not defined here": "let %x = 1; %x" + ".0" * 1000,
    "given twice": "sum(1, axis=[0], axis=[0])",
    "must be a data type": 'cast(1, dtype="int7")',
    "attributes follow the arguments": "sum(axis=[0], 1)",
    "only a call of an operator": "@f(1, axis=0)",
    "no type Lisst": "def @f(%x: Lisst) { 1 }",
    "takes 1 type argument": "type Box[A] { Box(A) } def @f(%x: Box) { 1 }",
    "int4 is not supported": "def @f(%x: int4) { %x }",
    "rank 17": "def @f(%x: Tensor[(" + "1," * 17 + "), int8]) { %x }",
    "@f is defined twice": "def @f() { 1 } def @f() { 2 }",
    "type of %x cannot be inferred": "def @f(%x) { -%x }",
    "contains itself": "def @f(%x) { %x(%x) }",
    "before it has a value": "def @f() { let %x: int32 = %x + 1; %x }",
    "outside its scope": "def @f() { if (True) { let %b = 1; %0 = -%b; %0 } else { 2 }; %0 }",
    "is not bound in @f": "def @f() { free_var %y: int32; %y }",
    "is not a value": "def @f() { let %g = exp; 1 }",
    "argument 1 must be a tensor": "def @f() { exp((1f,)) }",
    "must have B": "def @f[A, B](%a: A) -> B { %a }",
    "no clause fits (Off, On)": "type S { On, Off } def @f(%s: (S, S)) {"
    " match (%s) { (On, _) => 1, (_, Off) => 2 } }",
    "nested over": graph_chain("(#,)", 3000),
    "parts": graph_chain("(#, #)", 60),
    "not JSON": "1 #[metadata] " + "[" * 100_000,
    "is damaged": 'meta[K][0] #[metadata] {"root": 0, "nodes": [{"keys": ["K"], "data": [1]},'
    ' {"type_key": "Array", "data": [1]}]}',
}


@pytest.mark.parametrize("cause", WRONG)
def test_wrong_program(cause):
    assert cause in str(refusal(WRONG[cause]))


NESTS = {
    "brackets": ("(", "1", ")"),
    "calls": ("abs(", "1", ")"),
    "blocks": ("{", "1", "}"),
    "branches": ("if (True) { 1 } else {", "1", "}"),
    "functions": ("fn () {", "1", "}"),
    "lets": ("(let %a = ", "1", "; 1)"),
    "lets in clauses": ("match (1) { _ => { let %a = ", "1", "; 1 } }"),
    "clauses": ("match (1) { _ => ", "1", "}"),
}


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_works_up_to_the_limit_and_is_refused_beyond(kind):
    def nested(depth):
        opening, core, closing = NESTS[kind]
        return f"def @main() {{ {opening * depth}{core}{closing * depth} }}"

    module = relay.parse(nested(limits.NESTING - 3))
    assert relay.parse(module.astext()).astext() == module.astext()
    assert "nested" in str(refusal(nested(5000)))


@pytest.mark.parametrize("opening", ["let %a: ", "let %a: ref", "sum(1, axis=", "match (1) { "])
def test_deep_types_attributes_and_patterns_are_refused(opening):
    assert "nested" in str(refusal(opening + ("(ref" if "ref" in opening else "(") * 5000))


CONTROL_FLOW = """
type List[A] { Cons(A, List[A]), Nil }
def @fold[A, S](%f: fn (S, A) -> S, %s: S, %l: List[A]) -> S {
  match (%l) { Cons(%h, %t) => @fold(%f, %f(%s, %h), %t), Nil => %s }
}
def @main(%x: Tensor[(?, 3), float32], %n: int32, Label="a", Sizes=[1, 2.5f]) {
  let %cell = ref((%n, 1i64));
  %0 = sum(%x, axis=[1], keepdims=True) /* span=total:1:2 */;
  ref_write(%cell, (%n * 2 - 1, 0i64));
  if (ref_read(%cell).0 > 3) { @fold(fn (%a, %b) { %a + %b }, %0, Cons(%0, Nil)) } else { -%0 }
}
"""
NETWORK = """
def @main(%x: Tensor[(1, 2, 4, 4), float32], %w) {
  %0 = nn.conv2d(%x, %w, strides=[1, 2], padding=[1, 1], channels=2, kernel_size=[3, 3]);
  %1 = reshape(nn.max_pool2d(%0, pool_size=[2, 2], layout="NCHW"), newshape=[2, -1]);
  concatenate(split(cast(%1, dtype="int8"), indices_or_sections=2), axis=1)
}
"""
WORDS = ["0", "1", "-1", "7", "99999999999", "1e99f", "None", "True", "[]", "?", '""', "_", "null"]


def text_with_metadata():
    x = relay.var("x", shape=(tir.SizeVar("n", "int32"), 4)) * relay.const(np.ones(4))
    x = relay.split(relay.cumsum(x, axis=1), 2, axis=1)[1]
    module = relay.transform.InferType()(cgen.IRModule.from_expr(x))
    return module.astext(annotate=lambda _: "")


def mutated(text, rng):
    pieces = re.findall(r"\s+|\w+|.", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place = rng.choice([i for i, piece in enumerate(pieces) if not piece.isspace()])
        other = rng.choice([rng.choice(pieces), rng.choice(WORDS), chr(rng.randrange(1, 300))])
        pieces[place : place + rng.choice([0, 1, 1, 1, 3])] = rng.choice([[other], [other], []])
    text = "".join(pieces)
    return text[: rng.randrange(len(text))] if rng.random() < 0.05 else text


@pytest.mark.parametrize("count", [1500, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_text_is_refused_or_survives_printing(count):
    rng = random.Random(count)
    originals = [CONTROL_FLOW, NETWORK, text_with_metadata()]
    assert all(map(relay.parse, originals))
    accepted = 0
    for _ in range(count):
        try:
            program = relay.parse(mutated(rng.choice(originals), rng))
        except cgen.Error:
            continue
        accepted += 1
        cgen.ir.assert_structural_equal(relay.parse(program.astext()), program, map_free_vars=True)
    assert 0 < accepted < count / 2


@pytest.mark.parametrize("count", [3000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_params_are_refused_or_read(count):
    rng = random.Random(count)
    original = encode_params({"w": np.ones((2, 3), "int16"), "é": np.array(True), "": np.ones(0)})
    refused = 0
    for _ in range(count):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        try:
            decode_params(bytes(data))
        except cgen.Error:
            refused += 1
    assert count / 2 < refused < count
    for length in range(len(original)):
        with pytest.raises(cgen.Error):
            decode_params(original[:length])
