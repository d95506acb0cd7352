"""A fault planted in one layer's generated code is traced to that layer, by the model's name."""

import re
from dataclasses import replace

import numpy as np
import pytest

import cgen
from cgen._ir.relay.expr import layer_span
from tests.support import layers

NAMES = ("stem", "spread", "squeeze", "pool", "logits")


@pytest.fixture(scope="module")
def network():
    rng = np.random.default_rng(3)
    stem = layers.conv2d(rng, (1, 16, 8, 2), 16, (3, 3), relu=False)
    spread = layers.depthwise(rng, stem, relu=False)
    squeeze = layers.conv2d(rng, spread, 4, strides=(2, 2), relu=False)
    pool = layers.max_pool(squeeze, (2, 2))
    logits = layers.dense(rng, pool, 12, relu=False)
    for name, call in zip(NAMES, (stem, spread, squeeze, pool, logits)):
        call.span = layer_span(name)
    return layers.module_of(logits)


def _with_a_wrong_constant(compiled, layer):
    files, name = compiled.files, "model_constants.h"
    array = re.search(rf"(?s)layer{layer}_constants = \{{(.*?)\}}", files[name])
    words = re.findall(r"0x\w+", array[1])
    words[len(words) // 2] = hex(int(words[len(words) // 2], 16) ^ 0x40404040)
    files[name] = files[name].replace(array[1], ", ".join(words))
    return cgen.Compiled(replace(compiled._artifact, files=files), compiled._module)


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (0, {"optimize": "ram"}),
        (1, {"optimize": "ram", "io": "external"}),
        (4, {"optimize": "flash"}),
    ],
)
def test_a_planted_fault_is_traced_to_its_layer(cgen_device, network, layer, options):
    compiled = cgen.compile(network, cgen_device.target, **options)
    message = rf"first that differs is layer {layer}, '{NAMES[layer]}'.* the target gives -?\d+"
    with pytest.raises(AssertionError, match=message):
        cgen_device.check(_with_a_wrong_constant(compiled, layer))


def test_a_fault_outside_the_layers_is_not_blamed_on_one(cgen_device, network):
    compiled = cgen.compile(network, cgen_device.target, optimize="ram")
    files = compiled.files
    spoiled = "    *(int8_t *)model_output0(context) ^= 1;\n    return 0;"
    files["model.c"] = files["model.c"].replace("    return 0;", spoiled)
    with pytest.raises(AssertionError, match="Every layer is right"):
        cgen_device.check(cgen.Compiled(replace(compiled._artifact, files=files), compiled._module))
