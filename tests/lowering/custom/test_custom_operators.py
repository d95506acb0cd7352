"""Custom operators: the examples, both kinds from Relay, Python and TFLite, and every mistake."""

import subprocess
import textwrap

import numpy as np
import pytest
from flatbuffers import flexbuffers

import cgen
from cgen import relay
from cgen._base.cores.core import all_targets
from cgen._ir.relay.expr import Op
from cgen._ir.relay.operator import OPERATORS
from cgen._lowering.custom.plugins import load_plugin
from tests.support.cli import EXAMPLES
from tests.support.running import check_model
from tests.support.tflite_builder import Tensor, single

FOLDER = EXAMPLES / "custom_operator"
PLUGINS = [f"--plugin={FOLDER / name}.py" for name in ("soft_threshold", "running_peak")]
MODEL = "def @main(%x: Tensor[(4), int16]) {\n  twice(%x)\n}"
TWICE = "void twice(const int16_t *x, int16_t *y, int n)"


@pytest.fixture(autouse=True)
def _forget_operators():
    before = set(OPERATORS)
    yield
    for name in set(OPERATORS) - before:
        del OPERATORS[name], Op._interned[name]


def write_plugin(folder, head=TWICE, arguments="x, y, x.size", body="", reference="x * 2"):
    (folder / "twice.c").write_text(f"#include <stdint.h>\n{head}\n{{{body}}}\n")
    (folder / "model.relay").write_text(MODEL)
    source = f"""\
        import cgen
        @cgen.register_operator("twice", c_file="twice.c")
        class Twice(cgen.Operator):
            def infer(self, x): return x
            def reference(self, x): return {reference}
            def c_arguments(self, x, y): return {arguments}
        """
    (folder / "twice.py").write_text(textwrap.dedent(source))


@pytest.mark.parametrize("name", ["soft_threshold", "running_peak"])
@pytest.mark.parametrize("target", ["generic", "cortex-m4", "rv32imc"])
def test_an_example_runs(command, name, target):
    outcome = command("run", FOLDER / f"{name}.relay", *PLUGINS, "--target", target)
    assert outcome.status == 0, outcome.err


@pytest.mark.soak
@pytest.mark.parametrize("target", [each.name for each in all_targets()])
def test_the_c_example_runs_everywhere(target):
    load_plugin(FOLDER / "running_peak.py")
    check_model(FOLDER / "running_peak.relay", target)


def test_printed_text_keeps_the_attributes(command):
    printed = command("print", FOLDER / "running_peak.relay", *PLUGINS).out
    assert "window=5" in printed
    assert relay.fromtext(printed)["main"].body.attrs.window == 5


def test_it_stands_for_a_tflite_custom_operator(tmp_path):
    load_plugin(FOLDER / "running_peak.py")
    options = bytes(flexbuffers.Dumps({"window": 2}))
    model = single("running_peak", [Tensor((4,), "int16")], Tensor((3,), "int16"), options)
    (tmp_path / "model.tflite").write_bytes(model.to_bytes())
    (peaks,) = cgen.compile(tmp_path / "model.tflite").run(np.array([1, 5, 2, 3], "int16"))
    assert peaks.tolist() == [5, 5, 3]


def test_python_calls_a_c_function_with_constants_and_several_results(tmp_path):
    (tmp_path / "mix.c").write_text(
        """#include <stdbool.h>
        #include <stddef.h>
        #define EACH(i, n) for (size_t i = 0; i < (n); i++) /* void mix(int decoy) { */
        float scaled(float value, float gain) { return value * gain; }
        __attribute__((noinline)) void
        mix(const float a[], const float *__restrict b, const float *bias, void *sums, float *signs,
            size_t n, float gain, bool flip)
        {
            EACH(i, n) {
                ((float *)sums)[i] = scaled(a[i] + b[i], gain) + *bias;
                signs[i] = flip ? -a[i] : a[i];
            }
        }"""
    )

    @cgen.register_operator("audio.mix", c_file=tmp_path / "mix.c")
    class Mix(cgen.Operator):
        gain: float
        flip: bool = False

        def infer(self, a, b, bias):
            return relay.TupleType([a, a])

        def reference(self, a, b, bias):
            return (a + b) * np.float32(self.gain) + bias, -a if self.flip else a

        def c_arguments(self, a, b, bias, sums, signs):
            return a, b, bias, sums, signs, a.size, self.gain, self.flip

    x = relay.var("x", shape=(2, 3))
    both = Mix(gain=2, flip=True)(relay.exp(x), relay.const(np.ones((2, 3))), relay.const(0.5))
    result = relay.TupleGetItem(both, 0) * relay.TupleGetItem(both, 1)
    compiled, _ = check_model(relay.Function([x], result), name="kws")
    compiled.write(tmp_path / "out")
    subprocess.run(["gcc", "-c", "kws_custom_scaled.c"], cwd=tmp_path / "out", check=True)
    listing = subprocess.check_output(
        ["nm", "-gj", tmp_path / "out/kws_custom_scaled.o"], text=True
    )
    assert listing.split() == ["kws_custom_mix", "kws_custom_scaled"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"head": "void other(void)"}, "twice.c: it does not define the function twice"),
        ({"head": f"static {TWICE}"}, "twice.c:2: twice cannot be called from another file"),
        ({"head": TWICE.replace("void", "int")}, "twice.c:2: twice must return void"),
        ({"head": TWICE.replace("int n", "count n")}, "twice.c:2: cannot read the prototype"),
        ({"head": TWICE.replace("*y", "**y")}, "parameter 2 of twice is not a number or"),
        ({"head": TWICE.replace("int n", "...")}, "parameter 3 of twice is not a number or"),
        ({"head": f'#include "mine.h"\n{TWICE}'}, 'twice.c:2: "mine.h" would not travel'),
        ({"head": TWICE.replace("const int16", "const int8")}, "needs `const int16_t *`"),
        ({"head": TWICE.replace("const ", "")}, "gets an input of int16"),
        ({"arguments": "y, x, 4"}, "gets a result of int16, which needs `int16_t *`"),
        ({"arguments": "x, y"}, "has 3 parameters, and the call has 2"),
        ({"arguments": "x, y, x"}, "model.relay:2:3: twice: parameter 3 of twice (twice.c:2)"),
        ({"arguments": "x, 0, 4"}, "it gets the number 0"),
        ({"arguments": "x, y, 0.5"}, "0.5, which that type cannot hold"),
        ({"arguments": "x, y, 2**31"}, "2147483648, which that type cannot hold"),
        ({"arguments": "x, y, 'four'"}, "it gets a str"),
        ({"arguments": "x, y, x.length"}, "twice.py:6: AttributeError"),
        ({"head": "void twice(const int16_t *x)", "arguments": "(x,)"}, "is not given result 1"),
        ({"reference": "x *"}, "twice.py:5: SyntaxError"),
    ],
)
def test_a_mistake_is_told_with_its_place(command, tmp_path, changes, message):
    write_plugin(tmp_path, **changes)
    outcome = command("compile", "model.relay", "--plugin=twice.py", "--target=generic", "-oout")
    assert outcome.status == 1
    assert message in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (
            "x * 0.5",
            "reference gives a Tensor[(4), float64], but infer promises a Tensor[(4), int16]",
        ),
        ("None", "reference gives a NoneType"),
        ("1 // 0", "twice.py:5: ZeroDivisionError"),
        ("x * 3", "is wrong"),
    ],
)
def test_a_wrong_reference_is_found_by_a_run(command, tmp_path, reference, message):
    body = "for (int i = 0; i < n; i++) y[i] = (int16_t)(2 * x[i]);"
    write_plugin(tmp_path, body=body, reference=reference)
    outcome = command("run", "model.relay", "--plugin=twice.py", "--target=generic")
    assert outcome.status == 1
    assert message in outcome.err


METHODS = {name: lambda self, x: x for name in ("infer", "reference", "compute")}


@pytest.mark.parametrize(
    ("name", "members", "message"),
    [
        ("add", METHODS, "there is an operator add already, built in"),
        ("my-op", METHODS, "cannot be the name"),
        ("mine", {"infer": METHODS["infer"]}, "has no method reference"),
        ("mine", {**METHODS, "__annotations__": {"size": list}}, "size of mine has the type"),
        ("mine", {**METHODS, "__annotations__": {"pattern": int}}, "cannot be called pattern"),
    ],
)
def test_a_wrong_definition_is_refused(name, members, message):
    with pytest.raises(cgen.Error, match=message):
        cgen.register_operator(name)(type("Mine", (cgen.Operator,), dict(members)))


def test_a_tensor_expression_is_held_to_the_type_rule():
    members = {**METHODS, "compute": lambda self, x: cgen.te.compute((2,), lambda i: x[i])}
    cgen.register_operator("twice")(type("Twice", (cgen.Operator,), members))
    with pytest.raises(cgen.Error, match=r":2:3: twice: compute gives a Tensor\[\(2\)"):
        cgen.compile(relay.fromtext(MODEL))


def test_a_reference_may_change_its_argument():
    @cgen.register_operator("twice")
    class Twice(cgen.Operator):
        def infer(self, x):
            return x

        def reference(self, x):
            x *= 2
            return x

        def compute(self, x):
            return cgen.te.compute(x.shape, lambda i: x[i] * 2)

    x, weights = relay.var("x", shape=(2,)), relay.const(np.float32([1, 2]))
    compiled = cgen.compile(relay.Function([x], x * Twice()(weights) + weights))
    assert compiled.run(np.float32([1, 1]))[0].tolist() == [3, 6]


def test_a_subclass_may_replace_a_c_function_by_a_tensor_expression():
    load_plugin(FOLDER / "running_peak.py")
    members = {**METHODS, "compute": lambda self, x: cgen.te.compute((4,), lambda i: x[i])}
    cgen.register_operator("twice")(type("Same", (OPERATORS["running_peak"],), members))
    (result,) = cgen.compile(relay.fromtext(MODEL)).run(np.int16([4, 1, 3, 2]))
    assert result.tolist() == [4, 1, 3, 2]
