"""Conversions between floats and bytes, by tables."""

import numpy as np
import pytest

import cgen
from cgen._ir.ops.integer import IntegerQuantize
from cgen._lowering.passes.dataflow import evaluate_dataflow
from tests.support.operators import assert_compute_matches_reference, edge_values
from tests.support.rewrites import parsed

SPELLINGS = {
    "tflite": 'cast(clip(round(%x / 0.0173f) + 11f, a_min=-128f, a_max=127f), dtype="int8")',
    "onnx": """cast(reinterpret(clip(%x / 0.0173f, a_min=-100f, a_max=155f) + 12582912f,
        dtype="int32") + -28, dtype="int8")""",
    "relay": 'qnn.quantize(%x, 0.0173f, 3, out_dtype="uint8")',
}
OTHERS = {
    "wraps": 'cast(round(%x / 0.0173f), dtype="int8")',
    "truncates": 'cast(clip(%x / 0.0173f, a_min=-128f, a_max=127f), dtype="int8")',
    "is_moved": 'cast(clip(round(%x / 0.0173f + 0.01f), a_min=-128f, a_max=127f), dtype="int8")',
}


def around_every_step(scale):
    halves = np.arange(-260, 260, 0.5, dtype=np.float32) * np.float32(scale)
    near = abs(halves).view(np.int32) + np.arange(4, dtype=np.int32)[:, None] - 2 * (halves != 0)
    floats = np.copysign(near.astype(np.int32).view(np.float32), halves)
    return np.concatenate([floats.ravel(), edge_values("float32")])


def operators(compiled):
    return [name for layer in compiled._artifact.layers for name in layer.operators]


def module_of(body, size, dtype="f32"):
    return parsed(f"def @main(%x: {dtype}[{size}]) {{ {body} }}")


def test_the_thresholds_give_what_the_division_does():
    rng, cases = np.random.default_rng(0), []
    for number, scale in enumerate([2.0**-60, 1 / 255, 0.5, 2.0**60, *2 ** rng.uniform(-20, 9, 6)]):
        fields = {"zero_point": int(rng.integers(-90, 90)), "a_min": -128 + number, "a_max": 127}
        fields |= {"out_dtype": "int8", "halves_to_even": number % 2 == 0, "nan_result": number}
        cases.append((IntegerQuantize(scale=float(scale), **fields), around_every_step(scale)))
    assert_compute_matches_reference(cases)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("target", ["rv32imc", "cortex-m55"])
def test_each_spelling_needs_no_division(spelling, target):
    data = around_every_step(0.0173)
    module = module_of(SPELLINGS[spelling], len(data))
    compiled = cgen.compile(module, target=target)
    assert operators(compiled) == ["integer.quantize"]
    np.testing.assert_array_equal(compiled.run(data), evaluate_dataflow(module["main"], [data]))


def test_a_few_floats_are_divided_where_there_is_an_fpu():
    module = module_of(SPELLINGS["tflite"], 100)
    assert "divide" in operators(cgen.compile(module, target="cortex-m4"))


@pytest.mark.parametrize("kind", OTHERS)
def test_other_roundings_stay(kind):
    assert "divide" in operators(cgen.compile(module_of(OTHERS[kind], 100), target="rv32imc"))


def test_a_dequantized_result_is_looked_up():
    module = module_of('qnn.dequantize(%x, 0.3f, 5, out_dtype="float32")', 100, "i8")
    assert operators(cgen.compile(module, target="rv32imc")) == ["integer.lookup"]
