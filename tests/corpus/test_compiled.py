"""The corpus as compiled C, against its oracles. A fixed sample by default, all with --soak."""

import zlib

import numpy as np
import pytest

import cgen
from cgen._ir.samples import match_samples
from tests.support import corpus
from tests.support.running import run_within_stack

MLPERF = ("kws", "resnet", "vww", "ad", "sww")
ALWAYS = {f"models/{name}{kind}.tflite" for name in MLPERF for kind in ("", "_logits")}
ALWAYS |= {"models/resnet_float.tflite", "models/kws_optimized.relay"}
TARGETS = {
    "tflite": ("cortex-m4", "rv32imc", "cortex-m55"),
    "onnx": ("cortex-m4", "rv32imc", "cortex-m55"),
    "relay": ("cortex-m4", "rv32imc"),
}
SAMPLED_ONE_IN = 12


def _is_quick(entry, target):
    if entry["path"] in ALWAYS:
        return target != "cortex-m55"
    is_large = entry["file"].with_suffix(".npz").stat().st_size > 20_000
    return not is_large and zlib.crc32(f"{entry['path']} {target}".encode()) % SAMPLED_ONE_IN == 0


def _cases():
    for folder, targets in TARGETS.items():
        for entry in corpus.entries(folder):
            if entry.get("runnable", "refused" not in entry) and entry.get("compiles", True):
                for target in targets:
                    marks = () if _is_quick(entry, target) else pytest.mark.soak
                    name = f"{folder}/{entry['path']}-{target}"
                    yield pytest.param(entry, target, id=name, marks=marks)


def _tolerance(entry, expected):
    """Relative and absolute, as each folder's notes give them."""
    if expected.dtype.kind != "f":
        return 0, entry.get("steps", 0)
    if entry["file"].suffix != ".relay":
        return entry.get("rtol", 1e-4), entry.get("atol") or 1e-5
    relative = 1e-2 if expected.dtype == np.float16 else 1e-3
    return relative, relative / 100 * np.abs(expected[np.isfinite(expected)]).max(initial=1)


@corpus.needs_corpus
@pytest.mark.parametrize(("entry", "target"), list(_cases()))
def test_a_case_matches_its_oracle(entry, target):
    params = entry["file"].parent.parent / entry["params"] if "params" in entry else None
    compiled = cgen.compile(entry["file"], target, params=params)
    inputs, expected = corpus.arrays(entry)
    samples = match_samples(compiled.inputs, {f"in_{i}": a for i, a in enumerate(inputs.values())})
    outputs = run_within_stack(compiled._artifact, samples.inputs).outputs
    for column, wanted in zip(zip(*outputs), expected, strict=True):
        actual = np.stack(column) if samples.sequence else column[0]
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        relative, absolute = _tolerance(entry, wanted)
        if relative or absolute:
            np.testing.assert_allclose(
                actual.astype(float), wanted.astype(float), relative, absolute
            )
        else:
            np.testing.assert_array_equal(actual, wanted)
