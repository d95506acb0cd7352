"""Reads portable C with pycparser, and holds it to what firmware is promised."""

import graphlib
import re
import subprocess

import pytest
from pycparser import c_ast, c_parser

import cgen
from cgen import relay
from tests.support import corpus
from tests.support.cli import DIGITS
from tests.support.programs import random_program

_TYPES = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPEDEFS = "".join(
    f"typedef int {name};" for name in (*_TYPES, "size_t", "uintptr_t", "ptrdiff_t")
)
_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf exp exp2 expm1 fabs floor
    fma fmax fmin fmod hypot ldexp log log10 log1p log2 lrint nearbyint nextafter pow rint round sin
    sinh sqrt tan tanh trunc
"""
# Nothing else may be called, which leaves no way to the heap.
_LIBRARY = {"memcpy", "memmove", "memset", "isnan", "isinf", "isfinite", "signbit"}
_LIBRARY |= {f"{name}f" for name in _MATH.split()}
_CONSTANT_MACRO = re.compile(r"U?INT\d+_C")


def parse(files, folder):
    """The model's C as an ISO compiler sees it, with empty standard headers."""
    for name, text in files.items():
        (folder / name).write_text(re.sub(r"#\s*include <.*>", "", text))
    command = ["gcc", "-std=c99", "-undef", "-nostdinc", "-E", "-P", "model.c"]
    text = subprocess.check_output(command, cwd=folder, text=True)
    return c_parser.CParser().parse(_TYPEDEFS + text)


def walk(root):
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node


def is_read_only(type_):
    return (
        is_read_only(type_.type) if isinstance(type_, c_ast.ArrayDecl) else "const" in type_.quals
    )


def broken_promises(unit, has_doubles=False):
    calls = {
        function.decl.name: {n.name.name for n in walk(function) if isinstance(n, c_ast.FuncCall)}
        for function in unit.ext
        if isinstance(function, c_ast.FuncDef)
    }
    allowed = {*calls, *_LIBRARY, *(_MATH.split() if has_doubles else ())}
    for callee in sorted(set().union(*calls.values()) - allowed):
        if not _CONSTANT_MACRO.fullmatch(callee):
            yield f"call of {callee}"
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        yield "recursion"
    for node in walk(unit):
        if isinstance(node, c_ast.Decl) and not isinstance(node.type, c_ast.FuncDecl):
            lasts = "static" in node.storage or node in unit.ext
            if node.name and lasts and not is_read_only(node.type):
                yield "writable global"
        length = walk(node.dim) if isinstance(node, c_ast.ArrayDecl) and node.dim else ()
        if any(isinstance(part, c_ast.ID) for part in length):
            yield "variable-length array"
        words = [node.type] if isinstance(node, c_ast.Constant) else getattr(node, "names", ())
        if not has_doubles and any("double" in word for word in words):
            yield "double"


def check(model, folder, **options):
    compiled = cgen.compile(model, "generic", name="model", **options)
    has_doubles = "float64" in compiled._module.astext(show_meta_data=False)
    assert list(broken_promises(parse(compiled.files, folder), has_doubles)) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("void *f(void) { return malloc(4); }", "call of malloc"),
        ("void g(void); void f(void) { g(); } void g(void) { f(); }", "recursion"),
        ("int counter;", "writable global"),
        ("static const char *name;", "writable global"),
        ("void f(void) { static int table[2]; }", "writable global"),
        ("void f(int n) { int a[n + 1]; }", "variable-length array"),
        ("float f(float x) { return x * 0.5; }", "double"),
        ("float f(float x) { return (double)x; }", "double"),
        ("float f(float x) { return exp(x); }", "call of exp"),
    ],
)
def test_the_reader_finds_each_broken_promise(source, expected, tmp_path):
    assert list(broken_promises(parse({"model.c": source}, tmp_path))) == [expected]


FLOAT_OPERATORS = """
    exp(%x); log(%x); sqrt(%x); rsqrt(%x); sigmoid(%x); tanh(%x); erf(%x); sin(%x); atan(%x);
    round(%x); floor(%x); power(%x, %x); mod(%x, 0.3f); floor_divide(%x, 0.7f); nn.softmax(%x);
    nn.log_softmax(%x); nn.leaky_relu(%x, alpha=0.1f); clip(%x, a_min=0.1f, a_max=0.7f);
    mean(%x, axis=[1]); argmax(%x, axis=[2]); cumsum(%x); sort(%x); argsort(%x, dtype="int32");
    nn.lrn(%x); nn.l2_normalize(%x, eps=0.001f, axis=[1]); nn.avg_pool2d(%x, pool_size=[2, 2]);
    nn.max_pool2d(%x, pool_size=[3, 3], padding=[1, 1, 1, 1]); nn.global_avg_pool2d(%x);
    nn.conv2d(%x, %x, channels=1, kernel_size=[4, 4], padding=[1, 1, 1, 1]);
    image.resize2d(%x, size=[7, 5], roi=[0f, 0f, 0f, 0f], method="cubic", rounding_method="");
    cast(%x, dtype="float16"); cast(%x, dtype="int64"); isnan(%x); where(%x > 0f, %x, %x * 0.1f);
    qnn.dequantize(qnn.quantize(%x, 0.1f, 3, out_dtype="int8"), 0.1f, 3, out_dtype="float32")
"""


def test_many_operators(tmp_path):
    results = FLOAT_OPERATORS.replace(";", ",")
    check(
        relay.fromtext(f"def @main(%x: Tensor[(1, 2, 4, 4), float32]) {{ ({results}) }}"), tmp_path
    )


@pytest.mark.parametrize("optimize", ["speed", "ram", "flash"])
def test_a_network(optimize, tmp_path):
    check(DIGITS, tmp_path, optimize=optimize)


@pytest.mark.parametrize("seed", range(3))
def test_control_flow(seed, tmp_path):
    check(
        relay.fromtext(random_program(seed, depth=2)), tmp_path, io=("arena", "external")[seed % 2]
    )


def corpus_cases():
    for folder in ("relay", "tflite", "onnx"):
        for number, entry in enumerate(corpus.entries(folder)):
            is_small = entry["path"].startswith(("ops/", "language/"))
            if (
                is_small
                and entry.get("runnable", "refused" not in entry)
                and entry.get("compiles", True)
            ):
                marks = pytest.mark.soak if number % 20 else ()
                yield pytest.param(entry["file"], id=f"{folder}/{entry['path']}", marks=marks)


@corpus.needs_corpus
@pytest.mark.parametrize("model", list(corpus_cases()))
def test_the_corpus(model, tmp_path):
    check(model, tmp_path)
