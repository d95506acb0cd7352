"""Float layers that cores without an FPU sum in integers."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.kernels.portable.soft_float import soft_float_kernels
from tests.support import float_layers
from tests.support.kernels import check_kernels, offered
from tests.support.running import check_model

each_core = pytest.mark.parametrize("core", ["cortex-m0", "rv32imc"])


@each_core
def test_every_geometry(core):
    rng = np.random.default_rng(len(core))
    calls = [float_layers.random_conv2d(rng) for _ in range(12)]
    calls += [float_layers.dense(rng, (2, 33), 5, hybrid=hybrid) for hybrid in (False, True)]
    for hybrid in (False, True):
        calls.append(float_layers.conv2d(rng, (1, 4, 3, 5), 6, (4, 3), (0,) * 4, hybrid=hybrid))
    names = check_kernels(core, [soft_float_kernels], calls)
    assert names == {"portable soft_float", "portable soft_float_rows"}


def dense(weights):
    x = relay.var("x", shape=(1, weights.shape[1]))
    return relay.nn.dense(x, relay.const(weights.astype(np.float32)))


def results(core, weights, inputs):
    samples = [[row[None]] for row in inputs.astype(np.float32)]
    compiled, run = check_model(dense(weights), core, samples)
    assert [layer.kernel for layer in compiled._artifact.layers] == ["portable soft_float"]
    return np.concatenate([output for (output,) in run.outputs])


@each_core
@pytest.mark.parametrize(("terms", "spread"), [(3, 8), (700, 0), (700, 50)])
def test_it_errs_no_more_than_a_float32_sum(core, spread, terms):
    """Features differ in size, and weights undo that or are 0. Half the rows have one sign."""
    rng = np.random.default_rng(terms)
    sizes = 2.0 ** rng.integers(-spread, spread + 1, terms)
    weights = (rng.normal(size=(16, terms)) * (rng.random((16, terms)) < 0.8) / sizes).astype("f4")
    inputs = (abs(rng.normal(size=(8, terms))) * sizes).astype("f4")
    weights[::2] = abs(weights[::2])
    products = inputs[:, None].astype("f8") * weights
    plain = np.cumsum(inputs[:, None] * weights, axis=2, dtype="f4")[..., -1]
    ours, theirs = (
        abs(each - products.sum(2)) / (abs(products).sum(2) + 1e-30)
        for each in (results(core, weights, inputs), plain)
    )
    assert ours.max() <= theirs.max()
    assert ours.mean() <= 1.2 * theirs.mean()


@each_core
def test_single_products_at_the_edges_of_the_range(core):
    tiny, huge = np.finfo("f4").smallest_subnormal, np.finfo("f4").max
    inputs = np.float32([0, 1, -3.3, tiny, -777 * tiny, 1.1e-38, huge, -huge, np.inf, np.nan])
    weights = np.float32([0, 1, -1, 0.5, 2, 2.0**-60, -(2.0**60)])
    with np.errstate(all="ignore"):
        expected = inputs[:, None] * weights
    np.testing.assert_array_equal(results(core, weights[:, None], inputs[:, None]), expected)


@each_core
def test_infinities_of_both_signs_meet_as_in_floats(core):
    inf, nan = np.inf, np.nan
    weights = np.array([[1, 1, 1], [1, 1, -1], [0, 1, -1], [-1, 0, 0]])
    inputs = np.array([[inf, 5, inf], [1, 2, -inf], [3, nan, 1]])
    expected = [[inf, nan, nan, nan], [-inf, inf, inf, nan], [nan] * 4]
    np.testing.assert_array_equal(results(core, weights, inputs), expected)


@pytest.mark.parametrize("odd", [np.inf, 1e-39])
def test_weights_that_a_word_cannot_hold_are_left_to_soft_float(odd):
    call = relay.transform.InferType()(cgen.IRModule.from_expr(dense(np.array([[4, odd]]))))
    assert not offered("rv32imc", [soft_float_kernels], call["main"].body)
