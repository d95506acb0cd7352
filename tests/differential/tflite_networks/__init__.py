"""Random .tflite networks in float32, int8 and int16, of layers that TFLite Micro accepts.

Nothing discontinuous reads a rounded float, so integer outputs must be exact.
"""

import math

from tests.differential.tflite_networks import arithmetic, images, movement  # noqa: F401 (layers)
from tests.differential.tflite_networks.network import Network
from tests.support.tflite_builder import Tensor, constant


def random_tflite(seed, samples):
    """The file's bytes, its number of outputs, and samples for it."""
    network = Network(seed, samples)
    x, outputs = _entrance(network), []
    for _ in range(network.int(2, 5)):
        x = network.extend(x)
        if network.one_in(8):
            outputs.append(x)
    if network.one_in(3):
        x = arithmetic.dense(network, network.reshaped(x, (x.shape[0], math.prod(x.shape[1:]))))
    main = network.main.returns(*dict.fromkeys([*outputs, _exit(network, x)]))
    return main.model.to_bytes(), len(main.outputs), network.samples()


def _entrance(n):
    shape = (n.pick(1, 1, 1, 2), *n.shape(n.pick(0, 1, 1, 2, 2, 2), 10), n.channels())
    reach = 10 ** n.rng.uniform(-7, 3) if n.is_extreme and n.one_in(2) else 4
    x = n.result(shape, reach)
    if x.scale is None or not n.one_in(4):
        return n.input(x)
    sources = [Tensor(shape)] if reach == 4 else []
    if x.dtype == "int8":
        sources.append(_unsigned(x))
    return n.op("QUANTIZE", [n.input(n.pick(*sources, n.result(shape, reach, "int8")))], x)


def _exit(n, x):
    if x.scale is None or not n.one_in(3):
        return x
    if x.dtype == "int16" or n.one_in(3):
        return n.op("DEQUANTIZE", [x], Tensor(x.shape))
    if n.one_in(2):
        return n.op("QUANTIZE", [x], _unsigned(x))
    axis, spelled = n.axis(x)
    result = Tensor((*x.shape[:axis], *x.shape[axis + 1 :]), "int32")
    return n.op(n.pick("ARG_MAX", "ARG_MIN"), [x, constant(spelled)], result)


def _unsigned(x):
    return x.like(dtype="uint8", zero_point=x.zero_point + 128)
