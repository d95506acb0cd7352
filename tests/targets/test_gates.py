"""The kernels for the gates of a recurrent cell, in each instruction set."""

from functools import partial

import numpy as np
import pytest

from cgen._backend.kernels.gates.assembly import gate_kernels
from cgen._backend.kernels.generic import loop_kernels
from cgen._backend.kernels.portable import gates as portable
from cgen._ir.loops.c.syntax import memory_type
from cgen._ir.ops.integer import IntegerRequantize
from cgen._ir.ops.tensor import Take
from cgen._ir.relay.expr import Constant, apply
from cgen._lowering.passes.integers.sums import stored_as
from cgen.targets.arm_cortex_m import dsp
from cgen.targets.arm_cortex_m.armv7m.gates import ThumbGates
from cgen.targets.arm_cortex_m.helium.gates import HeliumGates
from cgen.targets.riscv.vector.gates import VectorGates
from tests.support.kernels import check_kernels, layer_of, offered
from tests.support.layers import add, cell, dense, module_of, multiply, operand, pick, sigmoid
from tests.support.running import check_model
from tests.support.seeds import seeds

GENERATORS = {
    "cortex-m0": [portable.gate_kernels],
    "rv32imc": [portable.gate_kernels],
    "cortex-m3": [partial(gate_kernels, ThumbGates)],
    "cortex-m7": [partial(gate_kernels, ThumbGates)],
    "cortex-m55": [partial(gate_kernels, HeliumGates)],
    "rv32imc-zve32x": [partial(gate_kernels, VectorGates)],
}


def random_cell(rng, rows, units):
    shapes = {"first": (rows, 3 * units), "second": (rows, 3 * units), "state": (rows, units)}
    return cell(rng, *(operand(shape, "int16", name) for name, shape in shapes.items()))


def random_gates(rng):
    for rows, units in ((1, 150), (3, pick(rng, 1, 4, 7)), (1, 21)):
        yield random_cell(rng, rows, units)
    x = operand((1, 3, int(rng.integers(1, 200))), "int16")
    gate = sigmoid(rng, x, is_tanh=pick(rng, True, False))
    to_bytes = {**stored_as("int8"), "output_zero_point": -5, "shift": -22}
    widening = IntegerRequantize(**stored_as("int16"), input_zero_point=3, shift=8)
    yield from (
        sigmoid(rng, gate),
        multiply(rng, gate, x, relu=True, dtype="int16"),
        multiply(rng, gate, gate, **to_bytes),
        add(rng, Constant(np.int16(32767)), gate, subtract=True),
        multiply(rng, gate, x, dtype="int16", multiplier=0),
        sigmoid(rng, apply(widening, operand((1, 9)))),
    )


@pytest.mark.parametrize("seed", seeds(1, 20))
@pytest.mark.parametrize("target", GENERATORS)
def test_random_gates(target, seed):
    rng = np.random.default_rng([seed, list(GENERATORS).index(target)])
    check_kernels(target, GENERATORS[target], list(random_gates(rng)))


def test_what_may_wrap_is_left_to_generic_loops():
    rng = np.random.default_rng(0)
    x = operand((1, 40), "int16")
    call = multiply(rng, sigmoid(rng, x), x, shift=5)
    assert not offered("generic", [portable.gate_kernels], call)
    check_model(module_of(call))


def test_a_long_chain_is_cut_into_layers():
    rng, x = np.random.default_rng(1), operand((1, 6), "int16")
    for number in range(30):
        x = sigmoid(rng, x if number < 20 else add(rng, x, operand((1, 6), "int16", f"y{number}")))
    check_model(module_of(x), "cortex-m4")


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_a_step_cuts_a_row_of_gates(target):
    module = module_of(random_cell(np.random.default_rng(2), 2, 101))
    compiled, _ = check_model(module, target, step=4000)
    assert [" gates in " in layer.kernel for layer in compiled._artifact.layers] == [True]


def test_the_filters_of_a_gate_share_their_scaling():
    rng = np.random.default_rng(3)

    def product(units):
        factors = {"multiplier": rng.integers(1 << 30, 1 << 31, 4), "shift": [-2, -3, -1, -2]}
        factors = {name: np.repeat(values, units) for name, values in factors.items()}
        return dense(rng, (1, 12), 4 * units, False, **stored_as("int16"), **factors)

    calls = {units: product(units) for units in (3, 6, 8, 20)}
    check_kernels("cortex-m4", dsp.GENERATORS, list(calls.values()))
    kernels = (each.kernel for each in offered("cortex-m4", dsp.GENERATORS, calls[20]))
    assert all(kernel.constants_layout.endswith("for each 4") for kernel in kernels)


@pytest.mark.parametrize(("columns", "type_"), [(6, "uint32"), (5, "int16")])
def test_a_step_takes_its_row_by_words_if_it_can(columns, type_):
    call = apply(Take(axis=1), operand((2, 7, columns), "int16"), operand((3,), "int32", "at"))
    ((kernel, _),) = loop_kernels(layer_of(call))
    assert memory_type(type_) in kernel.entry.parameters[0]
    rows = np.arange(14 * columns, dtype="int16").reshape(2, 7, columns)
    check_model(module_of(call), samples=[[rows, np.array([-1, 4, 9], "int32")]])
