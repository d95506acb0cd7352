"""What each seed of each suite stands for: a model, a mode, a target and the C compiler's flags."""

from dataclasses import dataclass

import numpy as np

from cgen import relay
from cgen._base.cores.core import all_targets
from cgen._frontends.onnx import import_onnx
from cgen._frontends.tflite import import_tflite
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions
from tests.differential.cases import MODES, Build, Case
from tests.differential.onnx_networks import random_onnx
from tests.differential.onnx_networks.transformers import random_transformer
from tests.differential.tflite_networks import random_tflite
from tests.support.graphs import random_graph, random_hourglass
from tests.support.graphs.graph import SAMPLES
from tests.support.networks import random_network
from tests.support.oracles import run_onnx_runtime, run_tflite_micro
from tests.support.programs import random_program, random_program_samples
from tests.support.windows import random_hops

# Consecutive seeds that share one firmware image.
BATCH = 10
CORES = tuple(target.name for target in all_targets() if target.machine)
_FLOAT_CORES = ("cortex-m55", "cortex-m4", "cortex-m55", "rv32imafc", "cortex-m55", "cortex-m7")

# Optimizing takes most of the time, so only a share of the batches asks for it.
_HOST_FLAGS = ("-O2", "-O0", "sanitize", "-O0", "-O1", "-O0", "-O0", "-Os", "-O0", "-O0", "-O3")
_CORE_FLAGS = ("-O2", "-O0", "-Os", "-O0", "-O1")


@dataclass(frozen=True)
class Suite:
    # How many seeds run by default, and with --soak.
    quick: int
    soak: int
    # Seed -> the fields of a case.
    draw: object
    # The number of a batch -> its build.
    builds: object

    def case(self, seed):
        fields = {"mode": list(MODES)[seed % len(MODES)]} | self.draw(seed)
        return Case(f"seed{seed}", **fields)

    def build(self, seed):
        return self.builds(seed // BATCH)


def _on_host(batch):
    flags = _HOST_FLAGS[batch % len(_HOST_FLAGS)]
    sanitize = flags == "sanitize"
    return Build(
        "generic", RunOptions(optimization="-O0" if sanitize else flags, sanitize=sanitize)
    )


def _on_cores(batch):
    flags = _CORE_FLAGS[batch % len(_CORE_FLAGS)]
    options = RunOptions(optimization=flags, interrupts=batch % 4 == 1, vlen=128 << batch % 2)
    return Build(CORES[batch % len(CORES)], options)


def _programs(stream, **shares):
    def draw(seed):
        rng = np.random.default_rng([stream, seed])
        family = rng.choice(list(shares), p=np.divide(list(shares.values()), 100))
        module, samples = _program(family, int(rng.integers(1 << 62)))
        fields = {"module": module, "samples": samples}
        return fields | {"mode": "least ram"} if family == "tall" and seed % 2 else fields

    return draw


def _program(family, seed):
    if family == "control":
        module = infer_types(relay.fromtext(random_program(seed, depth=1)))
        return module, random_program_samples(seed, SAMPLES)
    if family == "network":
        module = random_network(seed, blocks=2)
        return module, random_samples(signature_of(module["main"]).inputs, SAMPLES).inputs
    if family == "tall":
        return random_hourglass(seed, ("float", "qnn", "integer")[seed % 3])
    return random_graph(seed, family)


def _tflite(seed):
    data, outputs, samples = random_tflite(seed, SAMPLES)
    expected = run_tflite_micro(data, samples, outputs)
    return {"module": import_tflite(data), "samples": samples, "expected": expected}


def _onnx(seed):
    data, samples, steps = random_onnx(seed, SAMPLES)
    expected = run_onnx_runtime(data, samples)
    return {"module": import_onnx(data), "samples": samples, "expected": expected, "steps": steps}


def _transformers(seed):
    data, samples = random_transformer(seed, SAMPLES)
    expected = run_onnx_runtime(data, samples)
    return {"module": import_onnx(data), "samples": samples, "expected": expected}


def _with_an_fpu(batch):
    return Build(_FLOAT_CORES[batch % len(_FLOAT_CORES)], _on_cores(batch).options)


def _hops(seed):
    module, samples, expected = random_hops(seed, runs=16)
    return {"module": module, "samples": samples, "expected": expected}


def _mostly_on_host(batch):
    return _on_cores(batch // 4) if batch % 4 == 3 else _on_host(batch)


SUITES = {
    "host": Suite(
        60,
        10_000,
        _programs(0, tensor=42, float=16, qnn=16, integer=13, tall=10, network=1, control=2),
        _on_host,
    ),
    "qemu": Suite(
        BATCH * len(CORES),
        2_000,
        _programs(1, tensor=13, float=15, qnn=19, integer=33, tall=15, network=4, control=1),
        _on_cores,
    ),
    "tflite": Suite(20, 1_000, _tflite, _mostly_on_host),
    "onnx": Suite(20, 1_000, _onnx, _mostly_on_host),
    "transformer": Suite(10, 200, _transformers, _with_an_fpu),
    "hop": Suite(10, 1_000, _hops, lambda batch: (_on_host, _on_cores)[batch % 2](batch // 2 + 1)),
}
