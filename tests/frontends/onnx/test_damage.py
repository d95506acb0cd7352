"""A truncated or mutated file is imported or refused with an `Error`, never with a traceback."""

import functools
import itertools
import random

import numpy as np
import onnx
import pytest

from cgen._base.errors import Error
from cgen._frontends.onnx import import_onnx, supported_operators
from tests.frontends.onnx import quantized
from tests.frontends.onnx.floats import MODELS
from tests.support.onnx_builder import built

SOAK_PART = 5000
INTEGERS = (0, 1, 2, 3, 5, -1, -2, -7, 1000, 2**31, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 1e-30, 3e38, float("inf"), float("nan"))


@functools.cache
def files():
    """The models, and the running sum of their chances. Those of many nodes are slow, so rarer."""
    models = [built(define)[0] for define in MODELS.values()]
    for define in quantized.LAYERS.values():
        models.append(quantized.statically_quantized(define, "qoperator_uint8")[0])
    for define in quantized.QDQ_LAYERS.values():
        models.append(quantized.statically_quantized(define, "qdq_int8")[0])
    for define in quantized.DYNAMIC.values():
        models.append(quantized.dynamically_quantized(define)[0])
    chances = itertools.accumulate(1 / len(model.graph.node) for model in models)
    return [model.SerializeToString() for model in models], list(chances)


def with_other_bytes(data, rng):
    damaged = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        damaged[rng.randrange(len(data))] = rng.randrange(rng.choice((8, 128, 256)))
    return bytes(damaged)


def change_attribute(attribute, rng):
    attribute.i, attribute.f = rng.choice(INTEGERS), rng.choice(FLOATS)
    for numbers, choices in ((attribute.ints, INTEGERS), (attribute.floats, FLOATS)):
        if numbers and rng.random() < 0.7:
            numbers[rng.randrange(len(numbers))] = rng.choice(choices)
        elif numbers:
            del numbers[rng.randrange(len(numbers)) :]


def change_tensor(tensor, rng):
    array = onnx.numpy_helper.to_array(tensor).copy()
    if array.size and rng.random() < 0.6:
        number = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS))
        array.flat[rng.randrange(array.size)] = number.astype(array.dtype)
    else:
        array = rng.choice((array.ravel(), array[None], array.ravel()[:0], array.T, array != 0))
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def with_other_fields(data, rng):
    """Still a well-formed message, so it gets further than a file with other bytes."""
    model = onnx.load_from_string(data)
    graph, kind = model.graph, rng.randrange(9)
    node = rng.choice(graph.node)
    names = ["", *(name for other in graph.node for name in other.input)]
    if kind <= 1 and node.attribute:
        change_attribute(rng.choice(node.attribute), rng)
    elif kind <= 3 and graph.initializer:
        change_tensor(rng.choice(graph.initializer), rng)
    elif kind == 4 and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice(names)
    elif kind == 5 and (dims := rng.choice(graph.input).type.tensor_type.shape.dim):
        rng.choice(dims).dim_value = rng.choice(INTEGERS)
    elif kind == 6:
        model.opset_import[0].version = rng.randint(6, onnx.defs.onnx_opset_version())
    elif kind == 7:
        rng.choice(graph.input).type.tensor_type.elem_type = rng.randrange(17)
    else:
        node.domain, _, node.op_type = rng.choice(supported_operators()).rpartition(".")
    return model.SerializeToString()


def mutated(seed):
    rng = random.Random(seed)
    models, chances = files()
    (data,) = rng.choices(models, cum_weights=chances)
    return rng.choice((with_other_bytes, with_other_fields))(data, rng)


def assert_read_or_refused(seeds):
    read = parsed = 0
    for seed in seeds:
        try:
            import_onnx(mutated(seed))
            read += 1
        except Error as error:
            parsed += error.cause != "it is not an ONNX model"
    # Mutations that all died in the parser, or changed nothing, would test no converter.
    assert min(read, parsed) > len(seeds) / 5


def test_every_truncation_is_refused():
    data = built(MODELS["counted_loop"])[0].SerializeToString()
    # The last bytes name domains that the model does not use.
    for length in range(data.rindex(b"ai.onnx.ml") - 4):
        with pytest.raises(Error):
            import_onnx(data[:length])


def test_mutated_models():
    assert_read_or_refused(range(2000))


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 100_000, SOAK_PART))
def test_many_mutated_models(first):
    assert_read_or_refused(range(first, first + SOAK_PART))
