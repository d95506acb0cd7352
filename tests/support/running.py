"""Compiles a module, runs it, and compares it with the interpreter."""

import re

import pytest

import cgen
from cgen._ir.samples import random_samples
from cgen._tools.checking.verification import check_outputs
from cgen._tools.runner import RunOptions, run


def run_within_stack(artifact, samples, options=None):
    """Runs, and holds the stack to the header's bound wherever that is promised."""
    options = options or RunOptions()
    result = run(artifact, samples, options)
    is_plain = not (options.interrupts or options.extra_flags or artifact.custom_sources)
    if result.stack_bytes and is_plain and options.optimization in ("-O2", "-Os"):
        assert result.stack_bytes <= artifact.stack_bound
    return result


def check_model(model, target="generic", samples=None, run_options=None, **options):
    """Gives the compiled model and the run. `samples` defaults to two random ones."""
    compiled = cgen.compile(model, target, **options)
    samples = random_samples(compiled.inputs, 2).inputs if samples is None else samples
    result = run_within_stack(compiled._artifact, samples, run_options)
    check_outputs(compiled, samples, result.outputs, run_options)
    return compiled, result


def least_step(model, target, **options):
    """The figure that the refusal of an impossible `step` states."""
    with pytest.raises(cgen.Error) as refusal:
        cgen.compile(model, target, step=1, **options)
    return int(re.search(r"at least (\d+) instructions", str(refusal.value))[1])


def least_ram(model, target):
    """The figure that the refusal of an impossible budget states."""
    with pytest.raises(cgen.Error) as refusal:
        cgen.compile(model, target, ram=1)
    return int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])
