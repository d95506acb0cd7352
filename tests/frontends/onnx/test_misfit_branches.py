"""An If with a branch for each size of input, as in Silero VAD."""

import numpy as np
import pytest

import cgen
from cgen._frontends.loading import load_model
from tests.support.onnx_builder import built, oracle
from tests.support.running import check_model


def by_rate(b, other=lambda inner, x: inner.MatMul(x, inner.weights(8, 4))):
    x, rate = b.input(1, 12), b.given(np.int64(16000))
    fits, misfits = b.inner(), b.inner()
    fitting = fits.graph(fits.MatMul(x, fits.weights(12, 4)))
    return b.If(
        b.Equal(rate, 8000), then_branch=misfits.graph(other(misfits, x)), else_branch=fitting
    )


@pytest.fixture
def saved(tmp_path):
    model, sample = built(by_rate)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    return tmp_path / "model.onnx", sample


def test_only_a_run_that_takes_the_other_branch_fails(saved):
    path, sample = saved
    with pytest.warns(UserWarning, match="does not fit the input shapes"):
        module = cgen.relay.fromtext(load_model(path).astext())
    x, rate = sample.values()
    compiled, _ = check_model(module, "cortex-m4", [[x, rate]])
    with pytest.raises(cgen.Error, match="returned 1"):
        compiled.run(x, np.int64(8000))


@pytest.mark.filterwarnings("error")
def test_a_bound_input_folds_the_branch_away(saved, tmp_path):
    path, sample = saved
    (_, x), (name, rate) = sample.items()
    np.savez(tmp_path / "rate.npz", **{name: rate})
    compiled = cgen.compile(path, params=tmp_path / "rate.npz")
    assert len(compiled.inputs) == 1
    assert "return 1" not in compiled.files["model.c"]
    with pytest.raises(cgen.Error, match="cannot multiply"):
        cgen.compile(path, params={name: np.int64(8000)})
    only = built(lambda b: by_rate(b, lambda inner, x: inner.MatMul(x, inner.weights(12, 4))))
    np.testing.assert_allclose(compiled.run(x), oracle(*only), 1e-5)


def test_what_cgen_lacks_is_refused_in_either_branch(tmp_path):
    model, _ = built(lambda b: by_rate(b, lambda inner, x: inner.Reshape(x, b.given([3, 4]))))
    with pytest.raises(cgen.Error, match="must be a constant"):
        cgen.relay.frontend.from_onnx(model)
