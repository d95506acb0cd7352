"""Random programs give the interpreter's results: once specialized, and as C."""

import numpy as np
import pytest

from cgen import relay
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._lowering.layers.program import Assign, Branch, Break, Layer, Loop
from cgen._lowering.layers.specialization import specialize
from cgen._lowering.passes.dataflow import evaluate_dataflow
from tests.support.programs import random_program, random_program_samples
from tests.support.running import check_model
from tests.support.seeds import seeds


def read(tensors, memory):
    return [memory[each] if each.constant is None else each.constant for each in tensors]


def execute(block, memory):
    """Gives whether a `Break` was reached."""
    for statement in block:
        if isinstance(statement, Layer):
            results = evaluate_dataflow(statement.function, read(statement.inputs, memory))
            memory.update(zip(statement.outputs, map(np.asarray, results), strict=True))
        elif isinstance(statement, Assign):
            memory.update(zip(statement.destinations, read(statement.sources, memory)))
        elif isinstance(statement, Branch):
            (condition,) = read([statement.condition], memory)
            if execute(statement.then if condition else statement.otherwise, memory):
                return True
        elif isinstance(statement, Loop):
            while not execute(statement.body, memory):
                pass
        else:
            assert isinstance(statement, Break)
            return True
    return False


@pytest.mark.parametrize("seed", seeds(30, 400))
def test_the_specialized_program_means_the_same(seed):
    module = load_model(relay.fromtext(random_program(seed)))
    program = specialize(module)
    samples = random_program_samples(seed)
    for sample, expected in zip(samples, run_model(module, samples)):
        memory = dict(zip(program.inputs, sample))
        with np.errstate(over="ignore"):
            execute(program.body, memory)
        for actual, wanted in zip(read(program.outputs, memory), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_the_c_means_the_same(seed):
    module = relay.fromtext(random_program(seed, depth=2))
    target = ("cortex-m4", "rv32imc", *["generic"] * 8)[seed % 10]
    options = {
        "io": ("arena", "arena", "external")[seed % 3],
        "optimize": ("speed", "ram")[seed % 2],
    }
    check_model(module, target, random_program_samples(seed), **options)
