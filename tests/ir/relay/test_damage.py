"""Mutated text, metadata and .params give a result or an `Error`, and nothing else."""

import json
import random
import re
from base64 import b64decode, b64encode

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._ir.loops import tir
from cgen._ir.relay.serialization import decode_params, encode_params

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


def survives_printing(text):
    """False if the text is refused."""
    try:
        program = relay.parse(text)
    except cgen.Error:
        return False
    cgen.ir.assert_structural_equal(relay.parse(program.astext()), program, map_free_vars=True)
    return True


@pytest.mark.parametrize("count", [1500, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_text_is_refused_or_survives_printing(count):
    rng = random.Random(count)
    originals = [CONTROL_FLOW, NETWORK, text_with_metadata()]
    assert all(map(relay.parse, originals))
    accepted = sum(survives_printing(mutated(rng.choice(originals), rng)) for _ in range(count))
    assert 0 < accepted < count / 2


WITH_ATTRIBUTE_NODES = """
def @main(%x: Tensor[(2, 4), float32], %at: Tensor[(2, 4), int32]) {
  %0 = scatter_elements(%x, %at, cumprod(%x, axis=1, exclusive=True), axis=1, reduction="add");
  nn.dilate(trilu(dft(%0, %x, inverse=True).1, 0, upper=False), strides=[1, 2])
}
"""
JSON_VALUES = (None, True, -1, 0, 1e300, float("nan"), 1 << 70, "", "-1", "1e400", "é", [], [1], {})


def places(value):
    """Each container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    return bytes(data)


def mutated_graph(section, rng):
    """Still JSON, so that the mutation reaches the reader of the nodes."""
    graph = json.loads(section)
    if (arrays := graph["b64ndarrays"]) and rng.random() < 0.2:
        arrays[0] = b64encode(mutated_bytes(b64decode(arrays[0]), rng)).decode()
        return json.dumps(graph)
    every, node = list(places(graph)), rng.randrange(len(graph["nodes"]))
    for (container, key), (source, at) in zip(rng.sample(every, 2), rng.sample(every, 2)):
        copy = json.loads(json.dumps(source[at]))
        container[key] = rng.choice([node, str(node), copy, rng.choice(JSON_VALUES)])
    return json.dumps(graph)


@pytest.mark.parametrize("count", [1500, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_metadata_is_refused_or_survives_printing(count):
    rng = random.Random(count)
    originals = [text_with_metadata(), relay.parse(WITH_ATTRIBUTE_NODES).astext()]
    accepted = 0
    for _ in range(count):
        program, mark, section = rng.choice(originals).partition("#[metadata]\n")
        accepted += survives_printing(program + mark + mutated_graph(section, rng))
    assert count / 10 < accepted < count * 9 / 10


@pytest.mark.parametrize("count", [3000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_mutated_params_are_refused_or_read(count):
    rng = random.Random(count)
    original = encode_params({"w": np.ones((2, 3), "int16"), "é": np.array(True), "": np.ones(0)})
    refused = 0
    for _ in range(count):
        try:
            decode_params(mutated_bytes(original, rng))
        except cgen.Error:
            refused += 1
    assert count / 2 < refused < count
    for length in range(len(original)):
        with pytest.raises(cgen.Error):
            decode_params(original[:length])
