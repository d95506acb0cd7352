"""Imported models as C on the host, against the interpreter."""

import numpy as np
import pytest

import cgen
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from tests.frontends.tflite.generated import GENERATORS, generated

# Operators that the importer composes from many steps. The others run with --soak.
COMPOSED = {
    ("ADD_N", "int8"),
    ("DIV", "int8"),
    ("L2_NORMALIZATION", "int8"),
    ("LEAKY_RELU", "int16"),
    ("LOG_SOFTMAX", "int8"),
    ("QUANTIZE", "float32"),
    ("RESIZE_BILINEAR", "float32"),
    ("SOFTMAX", "int16"),
    ("SVDF", "int8"),
}
CASES = [
    pytest.param(*key, marks=() if key in COMPOSED else pytest.mark.soak) for key in GENERATORS
]


@pytest.mark.parametrize(("kind", "dtype"), CASES)
def test_compiled_model_equals_the_interpreter(kind, dtype):
    data, samples = generated(kind, dtype, seed=1)
    module = import_tflite(data)
    ((expected,),) = run_model(module, samples[:1])
    (actual,) = cgen.compile(module, "generic").run(*samples[0])
    tolerance = 1e-4 if actual.dtype == np.float32 else 0
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
