"""The conformance corpus in the interpreter, as imported and after printing and parsing."""

import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.text import parse_module, print_module
from tests.support import corpus

pytestmark = corpus.needs_corpus


def assert_matches(entry, outputs, expected):
    for position, stored in enumerate(expected):
        actual = np.stack([sample[position] for sample in outputs])
        wanted = stored[: len(outputs)]
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, entry["rtol"], entry["atol"])
        else:
            assert abs(actual.astype(np.int64) - wanted).max() <= entry.get("steps", 0)


@pytest.mark.parametrize("entry", corpus.cases("tflite", lambda entry: "refused" not in entry))
def test_case_matches_its_oracle_and_survives_printing(entry):
    inputs, expected = corpus.arrays(entry)
    samples = list(zip(*(inputs[f"in_{position}"] for position in range(len(inputs)))))
    module = import_tflite(entry["file"].read_bytes())
    assert_matches(entry, run_model(module, samples), expected)

    text = print_module(module)
    parsed = infer_types(parse_module(text))
    assert print_module(parsed) == text
    assert_matches(entry, run_model(parsed, samples[:2]), expected)
    before, after = (signature_of(each["main"]) for each in (module, parsed))
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)


@pytest.mark.parametrize("entry", corpus.cases("tflite", lambda entry: "refused" in entry))
def test_refusal_names_every_operator(entry):
    with pytest.raises(Error, match=r"docs/custom-operators\.md") as refusal:
        import_tflite(entry["file"].read_bytes())
    assert all(name in str(refusal.value) for name in entry["refused"])
