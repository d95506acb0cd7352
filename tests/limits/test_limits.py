"""Small files that ask for much are refused, or compiled without the work that they ask for."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import cgen
from cgen._base import limits
from cgen._frontends.onnx import import_onnx
from cgen._frontends.tflite import import_tflite
from tests.support.running import check_model
from tests.support.tflite_builder import Model, constant, options

COMPILE = ("compile", "--target", "cortex-m4", "-o", "out")
LARGE = "Tensor[(8000, 8000), float32]"


def model(shape, body, dtype="float32"):
    return f"def @main(%x: Tensor[{shape}, {dtype}]) {{ {body} }}"


def ones(*shape, dtype="float32"):
    return f'ones(shape={list(shape)}, dtype="{dtype}")'


def convolution(shape, *filters):
    layouts = 'data_layout="NHWC", kernel_layout="OHWI"'
    return model(shape, f"nn.conv2d(%x, {ones(*filters)}, {layouts})")


def outcome_of(command, text, name, *more):
    Path("m.relay").write_text(text)
    return command(name, "m.relay", *more)


TOO_LARGE = {
    "an unused input": model((100000, 100000), "1"),
    "an empty input": model((0, 10**9, 10**9), "%x + %x"),
    "all inputs": f"def @main(%a: {LARGE}, %b: {LARGE}, %c: {LARGE}) {{ 1 }}",
    "all outputs": model((8000, 8000), "(%x, %x, %x)"),
    "a tile": model((2,), "sum(tile(%x, reps=[100000, 100000]))"),
    "a split": model((500000,), "split(%x, indices_or_sections=500000).0"),
}


@pytest.mark.parametrize("words", [COMPILE, ("eval",)], ids=["compile", "eval"])
@pytest.mark.parametrize("case", TOO_LARGE)
def test_what_is_too_large_is_refused(command, case, words):
    outcome = outcome_of(command, TOO_LARGE[case], *words)
    assert outcome.status == 1 and "the limit of" in outcome.err
    assert not Path("out").exists()


LONG_TABLES = {
    "upsampling": model((1, 1, 1, 2), "nn.upsampling(%x, scale_h=1f, scale_w=21000000.5f)"),
    "bilinear": model((1, 1, 2, 1), "tflite.resize_bilinear(%x, size=[40000000, 1])"),
    "fourier": model((20000000,), "dft(%x, %x).0"),
}


@pytest.mark.parametrize("case", LONG_TABLES)
def test_a_long_table_is_refused_before_it_is_made(monkeypatch, case):
    monkeypatch.delattr("cgen._ir.loops.te.constant")
    with pytest.raises(cgen.Error, match="a table of more entries"):
        cgen.compile(cgen.relay.parse(LONG_TABLES[case]))


DEMANDING = {
    "rows": model((10**7, 2), "%x + %x"),
    "a transpose": model((16000, 16000), "transpose(%x, axes=[1, 0])", "int8"),
    "a tall image": convolution((1, 4 * 10**6, 2, 1), 1, 3, 1, 1),
    "a wide image": convolution((1, 3, 4 * 10**6, 1), 1, 3, 3, 1),
    "a large batch": convolution((10**6, 3, 3, 1), 1, 2, 2, 1),
    "filters": convolution((1, 2, 2, 1), 10**6, 1, 1, 1),
    "taps": convolution((1, 2, 100000, 1), 1, 1, 50000, 1),
    "weights from nothing": model((1, 8000), f"nn.dense(%x, {ones(8000, 8000)}, units=8000)"),
    "a constant pool": model(
        (1,), f"%x + sum(nn.max_pool2d({ones(1, 1, 1500, 1500)}, pool_size=[700, 700]))"
    ),
    "a constant condition": model(
        (1,),
        f"%0 = {ones(2000, 2000, dtype='int32')}; "
        "if (sum(nn.dense(%0, %0, units=2000)) > 0) { %x } else { -%x }",
    ),
}


@pytest.mark.parametrize("case", DEMANDING)
def test_what_is_demanding_is_left_to_plain_loops(case):
    assert cgen.compile(cgen.relay.parse(DEMANDING[case]), "cortex-m4").flash < 4096


def test_a_layer_past_the_tuned_sizes_is_still_right():
    check_model(cgen.relay.parse(convolution((1, limits.TUNED_ROWS + 1, 2, 1), 2, 3, 1, 1)))


@pytest.mark.parametrize("limit", ["RAM_BYTES", "CONSTANT_BYTES"])
def test_the_totals_are_limited(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    x = cgen.relay.var("x", shape=(1, 4))
    weights = cgen.relay.const(np.arange(4000, dtype="float32").reshape(1000, 4))
    with pytest.raises(cgen.Error, match="above the limit"):
        cgen.compile(cgen.relay.sum(cgen.relay.sort(cgen.relay.nn.dense(x, weights))))


def test_many_large_tensors_are_refused_before_any_kernel_is_made(monkeypatch):
    monkeypatch.delattr("cgen._backend.planner.binding.framings")
    chain = [cgen.relay.var("x", shape=(4000, 4000))]
    for _ in range(60):
        chain.append(cgen.relay.nn.softmax(chain[-1]))
    result = chain[-1]
    for earlier in reversed(chain):
        result = cgen.relay.nn.softmax(result + earlier)
    with pytest.raises(cgen.Error, match="RAM, above the limit"):
        cgen.compile(result)


ROW = "Tensor[(1000,), float32]"
ENDLESS = {
    "never returns": "@f(%x + 1f)",
    "still running after": "if (max(%x) < -9f) { %x } else { @f(%x + 1f) }",
    "holds more than the limit": "if (max(%x) < -9f) { %x } else { @f(%x + 1f) + %x }",
}


@pytest.mark.parametrize("cause", ENDLESS)
def test_the_interpreter_ends_what_does_not_end(command, monkeypatch, cause):
    monkeypatch.setattr(limits, "RAM_BYTES", 100_000)
    text = f"def @f(%x: {ROW}) -> {ROW} {{ {ENDLESS[cause]} }}" + model((1000,), "@f(%x)")
    # On a busy machine a short time limit would come before the other two causes.
    seconds = "0.3" if cause == "still running after" else "600"
    outcome = outcome_of(command, text, "eval", "--time-limit", seconds)
    assert outcome.status == 1 and cause in outcome.err


def test_the_interpreter_does_not_begin_a_result_that_has_no_room(command, monkeypatch):
    monkeypatch.setattr(limits, "RAM_BYTES", 6000)
    monkeypatch.delattr("cgen._ir.ops.tensor.sorting.sorting_order_array")
    assert "holds more" in outcome_of(command, model((1000,), "sort(-%x)"), "eval").err


def test_the_interpreter_does_not_begin_an_endless_operator(command):
    text = model((1, 1, 2000, 2000), "nn.max_pool2d(%x, pool_size=[1000, 1000])")
    assert "products" in outcome_of(command, text, "eval").err


@pytest.mark.parametrize(
    "text", ["1" + " + 1" * 99, "//\n" * 101 + "1", "/*" * 200, f"1 #[metadata] [{'0,' * 101}0]"]
)
def test_long_text_is_refused(monkeypatch, text):
    monkeypatch.setattr(limits, "TOKENS", 100)
    with pytest.raises(cgen.Error, match="the limit of 100"):
        cgen.relay.parse(text)


def test_tflite_subgraphs_that_double_are_refused(monkeypatch):
    main = Model().main
    graphs = [main, *(type(main)(main.model) for _ in range(20))]
    for graph in graphs:
        x = graph.input((1,))
        if graph is not graphs[-1]:
            both = options(
                "If", ThenSubgraphIndex=graph.index + 1, ElseSubgraphIndex=graph.index + 1
            )
            chosen = graph.op("LESS", [x, constant([0], "float32")], x.like(dtype="bool"))
            x = graph.op("IF", [chosen, x], x.like(), both)
        graph.returns(x)
    with pytest.raises(cgen.Error, match="subgraphs repeat"):
        import_tflite(main.model.to_bytes())


def test_onnx_functions_that_double_are_refused():
    functions = "".join(
        f'<domain: "own", opset_import: ["own": 1]> f{depth} (x) => (z) '
        f"{{ y = own.f{depth + 1} (x) z = own.f{depth + 1} (y) }}"
        for depth in range(25)
    )
    text = f"""<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (float[1] x) => (float[1] y) {{ y = own.f0 (x) }} {functions}
        <domain: "own", opset_import: ["": 17]> f25 (x) => (y) {{ y = Neg (x) }}"""
    with pytest.raises(cgen.Error, match="subgraphs repeat"):
        import_onnx(onnx.parser.parse_model(text))


@pytest.mark.parametrize(
    ("shape", "cause"), [((10**12, 0), "samples are above"), ((10**12, 9), "not a whole")]
)
def test_an_npz_that_only_claims_to_be_huge(command, shape, cause):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    assert cause in outcome_of(command, model((0,), "%x"), "eval", "--inputs", "in.npz").err


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = set(re.findall(r"\d[\d,]*\d(?: MiB)?", page))
    for name in filter(str.isupper, vars(limits)):
        value = int(getattr(limits, name))
        assert (f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}") in stated, name
