"""Cases from the field against their oracles, in the interpreter and as compiled C."""

import json
import re

import numpy as np
import pytest

import cgen
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._tools.runner import run
from tests.support import corpus

# The kinds of `index.json` that are checked here.
KINDS = {
    *("numerics", "fast-math", "stack", "header", "detection", "audio", "import"),
    *("size", "speed"),
}
CORES = ("cortex-m4", "rv32imc")
# A sample larger than this runs on the host.
MOST_BYTES_ON_A_CORE = 100_000

pytestmark = corpus.needs_corpus
each_case = pytest.mark.parametrize("entry", corpus.cases("field", lambda e: e["kind"] in KINDS))


def samples_of(entry):
    columns = corpus.arrays(entry)[0].values()
    return [[np.asarray(array) for array in sample] for sample in zip(*columns)]


def shapes_of(entry):
    """Those of its samples, where the model leaves them open."""
    given = re.findall(r"(\w+):(\[.*?\])", entry.get("options", ""))
    return {name: json.loads(shape) for name, shape in given}


def assert_matches_oracle(entry, outputs):
    for column, wanted in zip(zip(*outputs), corpus.arrays(entry)[1], strict=True):
        actual = np.stack(column)
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        floats = entry.get("rtol", 1e-4), entry.get("atol", 1e-5)
        tolerance = floats if wanted.dtype.kind == "f" else (0, entry["steps"])
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), *tolerance)


@each_case
def test_the_interpreter_matches_the_oracle(entry):
    assert_matches_oracle(
        entry, run_model(load_model(entry["file"], None, shapes_of(entry)), samples_of(entry))
    )


@each_case
@pytest.mark.parametrize("core", CORES)
def test_compiled_code_matches_the_oracle(entry, core):
    samples = samples_of(entry)
    fits = sum(array.nbytes for array in samples[0]) <= MOST_BYTES_ON_A_CORE
    compiled = cgen.compile(
        entry["file"], core if fits else "generic", input_shapes=shapes_of(entry)
    )
    assert_matches_oracle(entry, run(compiled._artifact, samples).outputs)


@pytest.mark.parametrize(
    "entry", corpus.cases("field", lambda e: e["kind"] == "audio", lambda e: "mfcc" in e["path"])
)
def test_audio_matches_the_oracle_with_helium(entry):
    test_compiled_code_matches_the_oracle(entry, "cortex-m55")
