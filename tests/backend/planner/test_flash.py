"""The bound on flash, against real links."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._backend.planner.flash import FlashTable
from cgen._backend.planner.library_calls import library_calls
from cgen._base.cores.core import all_targets
from cgen._tools.runner.linking import linked_bytes
from tests.support.networks import random_network
from tests.support.rewrites import parsed
from tests.support.running import check_model

CORES = [target.name for target in all_targets() if target.machine]


def _float_classifier():
    rng = np.random.default_rng(0)
    x = relay.var("x", shape=(1, 48))
    first, second = (relay.const(rng.random(shape, "float32")) for shape in ((40, 48), (10, 40)))
    hidden = relay.tanh(relay.nn.dense(x, first))
    return relay.Function([x], relay.nn.softmax(relay.nn.dense(hidden, second)))


@pytest.mark.parametrize("core", CORES)
def test_the_bound_holds_soft_float_and_libm_within_a_tenth(core):
    compiled = cgen.compile(_float_classifier(), core)
    linked = linked_bytes(compiled._artifact)
    assert linked <= compiled.flash <= 1.1 * linked


@pytest.mark.parametrize(
    ("core", "optimize"), [("cortex-m0", "ram"), ("cortex-m4", "speed"), ("rv32imc", "flash")]
)
def test_the_bound_holds_a_quantized_network(core, optimize):
    compiled = cgen.compile(random_network(3), core, optimize=optimize)
    linked = linked_bytes(compiled._artifact)
    assert linked <= compiled.flash <= 1.1 * linked + 512


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float64"])
def test_the_bound_holds_the_compilers_own_routines(dtype):
    x, y = (relay.var(name, shape=(50,), dtype=dtype) for name in "xy")
    compiled = cgen.compile(relay.Function([x, y], x / y + x * y), "cortex-m0")
    assert linked_bytes(compiled._artifact) <= compiled.flash


@pytest.mark.parametrize("options", [{"self_test": True}, {"api": "tvmgen"}, {"io": "external"}])
def test_a_budget_holds_what_options_add(options):
    model = _float_classifier()
    least = cgen.compile(model, "cortex-m0", optimize="flash", **options).flash
    compiled = cgen.compile(model, "cortex-m0", flash=least, **options)
    assert linked_bytes(compiled._artifact) <= compiled.flash <= least
    with pytest.raises(cgen.Error, match=f"at least {least} bytes of flash"):
        cgen.compile(model, "cortex-m0", flash=least - 1, **options)


def test_a_part_that_library_routines_share_counts_once():
    table = FlashTable({}, {"expf": 100, "logf": 20, "expf, logf": 3, "sinf": 4000})
    assert table.library_bytes({"expf", "logf"}) == 123


def test_arithmetic_on_indices_needs_no_soft_float():
    assert set(library_calls("float x = in[2 * i + 1] * scale;")) == {"float multiply"}


def test_a_reciprocal_needs_no_integer_division():
    assert "divide" not in set(library_calls("uint32_t n = bits; float x = 1.0f / sum;"))


@pytest.mark.parametrize("core", ["cortex-m0", "rv32imc"])
def test_the_bounds_hold_for_many_long_products(core):
    module = parsed("def @main(%x: i32[2,5,2]) { signal.irfft(%x) }")
    compiled, _ = check_model(module, core)
    assert linked_bytes(compiled._artifact) <= compiled.flash
