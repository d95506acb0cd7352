"""Runs an ONNX model both ways that cgen can, and compares each with what is expected."""

import numpy as np

import cgen
from cgen._frontends.onnx import import_onnx
from cgen._ir.interpreter import run_model
from cgen._tools.runner import run
from tests.support.onnx_builder import oracle


def assert_computes(builder, outputs, expected=None, target="generic", rtol=1e-4, atol=1e-5):
    """By default ONNX Runtime's results are expected. NaNs and infinities must lie as they do."""
    model, samples = builder.model(outputs), [list(builder.sample.values())]
    expected = oracle(model, builder.sample) if expected is None else expected
    module = import_onnx(model.SerializeToString())
    compiled = run(cgen.compile(module, target)._artifact, samples).outputs
    for way, (results,) in {"interpreter": run_model(module, samples), "C": compiled}.items():
        for index, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_allclose(
                actual.astype(float),
                np.asarray(wanted, float),
                rtol,
                atol,
                err_msg=f"{way} {index}",
            )
