"""A mutated model that is still read must also print, evaluate and compile, or give an `Error`."""

import functools
import json
import random
import re
from base64 import b64decode, b64encode
from contextlib import suppress

import numpy as np
import pytest

import cgen
from cgen._base.cores.core import all_targets
from cgen._frontends.onnx import import_onnx
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.text import parse_module, print_module
from cgen._ir.samples import random_samples, read_arrays
from tests.frontends.onnx import test_damage as onnx_damage
from tests.frontends.tflite import test_damage as tflite_damage
from tests.support import corpus

INTEGERS = (0, 1, 2, 3, -1, -2, 31, 32, -31, -32, 127, 128, -129, 256, 70000, 2**31 - 1, -(2**31))
FLOATS = ("0f", "-0f", "-1f", "1e-38f", "1e-12f", "1e12f", "3e38f", "inff", "-inff", "nanf")
NUMBER = re.compile(r"(?<![\w%.])(?<!Constant]\[)-?\d+(?P<float>[.\de+-]*f)?(?![\w.])")

QUANTIZED = """
def @main(%x: Tensor[(1, 4, 4, 2), int8], %y: Tensor[(1, 2, 2, 4), int8]) {
  %0 = qnn.conv2d(%x, full(3, shape=[4, 3, 3, 2], dtype="int8"), 1, 0, 0.1f, 0.2f, channels=4,
    padding=[1, 1], kernel_size=[3, 3], data_layout="NHWC", kernel_layout="OHWI",
    out_dtype="int32");
  %1 = qnn.requantize(%0, 0.02f, 0, 0.5f, 3, out_dtype="int8");
  %2 = nn.max_pool2d(clip(%1, a_min=3f, a_max=90f), pool_size=[2, 2], strides=[2, 2],
    layout="NHWC");
  %3 = qnn.add(%2, %y, 0.5f, 3, 0.25f, 1, 0.75f, 2);
  %4 = qnn.mul(%3, %y, 0.75f, 2, 0.25f, 1, 4f, 5);
  qnn.quantize(tanh(qnn.dequantize(%4, 4f, 5, out_dtype="float32")), 0.01f, 0, out_dtype="int8")
}
"""


@functools.cache
def texts():
    imported = [print_module(import_tflite(data)) for data in tflite_damage.built_models()]
    stored = [entry["file"] for entry in corpus.entries("relay")]
    small = [path.read_text() for path in stored if path.parent.name == "ops"]
    return [imported, [QUANTIZED], small or imported]


def mutated_text(rng):
    program, mark, metadata = rng.choice(rng.choice(texts())).partition("#[metadata]")
    # Without its comments and its result's type, the program need not agree with them.
    program = re.sub(r"/\*.*?\*/|#\[version.*|-> [^{]*(?={\n)", "", program)
    for _ in range(rng.choice([1, 1, 2])):
        if numbers := list(NUMBER.finditer(program)):
            old = rng.choice(numbers)
            new = rng.choice(FLOATS if old["float"] else INTEGERS)
            program = f"{program[: old.start()]}{new}{program[old.end() :]}"
    return program + mark + metadata


def relay(rng):
    return infer_types(parse_module(mutated_text(rng)))


def metadata(rng):
    """Another number in a node, or other bytes in a stored array."""
    stored = [text for group in texts() for text in group if "#[metadata]" in text]
    program, mark, section = rng.choice(stored).partition("#[metadata]")
    graph = json.loads(section)
    if (arrays := graph.get("b64ndarrays")) and rng.random() < 0.7:
        at = rng.randrange(len(arrays))
        arrays[at] = b64encode(tflite_damage.mutated(b64decode(arrays[at]), rng)).decode()
    elif attrs := rng.choice(graph["nodes"]).get("attrs"):
        attrs[rng.choice(sorted(attrs))] = str(rng.choice(INTEGERS))
    return infer_types(parse_module(program + mark + json.dumps(graph)))


def tflite(rng):
    return import_tflite(tflite_damage.mutated(rng.choice(tflite_damage.built_models()), rng))


def onnx(rng):
    return import_onnx(onnx_damage.mutated(rng.getrandbits(32)))


def goes_through(read, seed):
    """Whether it was compiled."""
    rng = random.Random(seed)
    try:
        module = read(rng)
        inputs = signature_of(module["main"]).inputs
    except cgen.Error:
        return False
    printed = infer_types(parse_module(print_module(module)))
    assert len(signature_of(printed["main"]).inputs) == len(inputs)
    with suppress(cgen.Error):
        run_model(module, random_samples(inputs).inputs, seconds=1)
    with suppress(cgen.Error):
        cgen.compile(module, rng.choice(all_targets()).name)
        return True
    return False


@pytest.mark.parametrize("read", [relay, metadata, tflite, onnx])
@pytest.mark.parametrize("count", [40, pytest.param(5000, marks=pytest.mark.soak)])
def test_what_is_read_goes_through_every_command(read, count):
    assert 0 < sum(goes_through(read, seed) for seed in range(count)) < count


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("count", [500, pytest.param(50_000, marks=pytest.mark.soak)])
def test_a_mutated_npz_is_read_or_refused(tmp_path, save, count):
    path, rng, read = tmp_path / "in.npz", random.Random(count), 0
    save(path, x=np.ones((2, 3), "int8"), y=np.float32(1))
    original = path.read_bytes()
    for _ in range(count):
        path.write_bytes(tflite_damage.mutated(original, rng))
        with suppress(cgen.Error):
            read_arrays(path)
            read += 1
    assert 0 < read < count
