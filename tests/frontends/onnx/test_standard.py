"""The cases that come with the `onnx` package: each is right in the interpreter, or refused."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from cgen._base.errors import Error
from cgen._frontends.onnx import import_onnx
from cgen._frontends.onnx.layer import NotFixedError
from cgen._ir.interpreter import run_model
from tests.support.onnx_builder import oracle

# It counts the taps that `ceil_mode` adds beyond the padding. ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outputs_of(model, inputs):
    """Inputs that decide a shape become constants, from the last one on."""
    try:
        module = import_onnx(model)
    except NotFixedError:
        if not inputs:
            raise
        name = model.graph.input[len(inputs) - 1].name
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(inputs[-1]), name))
        return outputs_of(model, inputs[:-1])
    return run_model(module, [list(map(np.asarray, inputs))])[0]


def valid_part(padded, count, shape):
    """A selection has room for the most entries along one axis, and says how many are valid."""
    cut = [size for size, room in zip(shape, padded.shape, strict=True) if size != room]
    assert cut == [count.item()] or (not cut and count.item() in shape)
    return padded[tuple(map(slice, shape))]


@pytest.mark.soak
def test_every_case_is_right_or_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    right = 0
    for case in cases:
        inputs, expected = (list(map(as_array, side)) for side in case.data_sets[0])
        if case.name == DISPUTED:
            expected = oracle(case.model, {"x": inputs[0]})
        try:
            outputs = outputs_of(case.model, inputs)
        except Error:
            continue
        if len(outputs) > len(expected):
            outputs = [valid_part(*outputs, expected[0].shape)]
        for actual, wanted in zip(outputs, expected, strict=True):
            rtol, atol = (1e-2, 2e-3) if actual.dtype == np.float16 else (case.rtol, 1e-5)
            np.testing.assert_allclose(actual, wanted, rtol, atol, err_msg=case.name, strict=True)
        right += 1
    assert right > len(cases) * 2 / 3
