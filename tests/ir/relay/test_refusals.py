"""Wrong input ends in an `Error` that says where."""

import pytest

import cgen
from cgen import relay
from cgen._base import limits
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
