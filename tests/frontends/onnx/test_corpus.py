"""The conformance corpus in the interpreter, as imported and after printing and parsing."""

import numpy as np
import pytest

from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.text import parse_module, print_module
from tests.support import corpus

pytestmark = corpus.needs_corpus


def assert_matches(entry, outputs, expected):
    for column, wanted in zip(zip(*outputs), expected, strict=True):
        actual = np.stack(column)
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, 1e-4, entry.get("atol", 1e-5))
        else:
            assert abs(actual.astype(np.int64) - wanted).max() <= entry["steps"]


@pytest.mark.parametrize("entry", corpus.cases("onnx"))
def test_case_matches_its_oracle_and_survives_printing(entry):
    inputs, expected = corpus.arrays(entry)
    samples = list(zip(*(inputs[f"in_{position}"] for position in range(len(inputs)))))
    module = load_model(entry["file"])
    assert_matches(entry, run_model(module, samples), expected)

    text = print_module(module)
    parsed = infer_types(parse_module(text))
    assert print_module(parsed) == text
    assert_matches(entry, run_model(parsed, samples), expected)
    before, after = (signature_of(each["main"]) for each in (module, parsed))
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)
