"""Random operators against TensorFlow Lite Micro itself, from the `tflite-micro` package."""

import numpy as np
import pytest

from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from tests.frontends.tflite.generated import GENERATORS, generated
from tests.support.oracles import run_tflite_micro


@pytest.mark.soak
@pytest.mark.parametrize(("kind", "dtype"), GENERATORS)
def test_equals_tflite_micro(kind, dtype):
    for seed in range(40):
        data, samples = generated(kind, dtype, seed)
        ours = run_model(import_tflite(data), samples)
        for (actual,), (expected,) in zip(ours, run_tflite_micro(data, samples)):
            tolerance = 1e-4 if actual.dtype == np.float32 else 0
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance, err_msg=f"seed {seed}", strict=True
            )
