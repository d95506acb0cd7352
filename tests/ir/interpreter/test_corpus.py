"""Every runnable Relay program of the corpus gives TVM's results."""

import numpy as np
import pytest

from cgen._ir.interpreter import run_model
from cgen._ir.relay.binding import bind_params
from cgen._ir.relay.serialization import decode_params
from cgen._ir.relay.text import parse_module
from tests.support import corpus


@pytest.mark.parametrize("entry", corpus.cases("relay", keep=lambda entry: entry["runnable"]))
def test_results_are_tvms(entry):
    module = parse_module(entry["file"].read_text(encoding="utf-8"), entry["path"])
    if "params" in entry:
        data = (corpus.ROOT / "relay" / entry["params"]).read_bytes()
        module = bind_params(module, decode_params(data))
    inputs, expected = corpus.arrays(entry)
    (outputs,) = run_model(module, [list(inputs.values())])
    for output, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype.kind == "f":
            tolerance = 1e-2 if wanted.dtype == "float16" else 1e-3
            np.testing.assert_allclose(output, wanted, tolerance, tolerance / 100, strict=True)
        else:
            np.testing.assert_array_equal(output, wanted, strict=True)
