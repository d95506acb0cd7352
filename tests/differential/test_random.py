"""Random programs against the interpreter, and random models against their own runtimes."""

import onnx
import pytest
import tflite

import cgen
from cgen._ir.ops import tensor
from cgen._ir.relay.expr import If, Let
from cgen._ir.relay.traversal import post_order
from cgen._lowering.passes.dataflow import operator_calls
from tests.differential.cases import check
from tests.differential.onnx_networks import random_onnx
from tests.differential.shrinking import describe_shrunk, reduce_case, save
from tests.differential.suites import BATCH, SUITES
from tests.differential.tflite_networks import random_tflite
from tests.support.graphs import random_hourglass
from tests.support.running import least_ram

BATCHES = [
    pytest.param(name, first, marks=[pytest.mark.soak] * (first >= suite.quick))
    for name, suite in SUITES.items()
    for first in range(0, suite.soak, BATCH)
]


def operators(case):
    return [operator for _, operator in operator_calls(case.module["main"])]


@pytest.mark.parametrize(("name", "first"), BATCHES)
def test_the_c_gives_the_expected_outputs(name, first, tmp_path):
    suite = SUITES[name]
    cases, build = [suite.case(seed) for seed in range(first, first + BATCH)], suite.build(first)
    failures = check(cases, build)
    for case in (case for case in cases if case.name in failures):
        print(describe_shrunk(case, build, tmp_path))
    assert not failures


def test_the_programs_are_diverse():
    """A step that never fits would otherwise be redrawn in silence."""
    cases = [SUITES["host"].case(seed) for seed in range(300)]
    mains = [case.module["main"] for case in cases]
    assert len({operator.op_name for case in cases for operator in operators(case)}) > 130
    assert {If, Let} <= {type(node) for main in mains for node in post_order(main)}
    assert any("initial_state" in main.attrs for main in mains)
    assert len({array.dtype for case in cases for array in case.samples[0]}) == 12


def test_the_tflite_networks_are_diverse():
    models = [tflite.Model.GetRootAs(random_tflite(seed, 2)[0]) for seed in range(100)]
    codes = (each.OperatorCodes(at) for each in models for at in range(each.OperatorCodesLength()))
    assert len({code.BuiltinCode() for code in codes}) > 45


def test_the_onnx_networks_are_diverse():
    models = [onnx.load_from_string(random_onnx(seed, 2)[0]) for seed in range(100)]
    assert len({node.op_type for model in models for node in model.graph.node}) > 55


@pytest.mark.parametrize("theme", ["float", "qnn", "integer"])
def test_some_tall_programs_run_row_by_row(theme):
    modules = (random_hourglass(seed, theme)[0] for seed in range(10))
    plans = (cgen.compile(each, ram=least_ram(each, "generic"))._artifact.plan for each in modules)
    assert any(len(step.members) > 1 for plan in plans for step in plan.segments.values())


def test_a_failure_shrinks_to_its_cause(command, tmp_path):
    def transposes(case):
        return any(isinstance(operator, tensor.Transpose) for operator in operators(case))

    cases = map(SUITES["host"].case, range(300))
    large = next(case for case in cases if transposes(case) and len(operators(case)) > 6)
    small = reduce_case(large, transposes)
    assert [operator.op_name for operator in operators(small)] == ["transpose"]
    path = save(small, tmp_path)
    assert (
        command("run", path, "--target", "generic", "--inputs", path.with_suffix(".npz")).status
        == 0
    )
