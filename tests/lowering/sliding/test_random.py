"""Every choice of kept rows, in the interpreter, against the plain model on each window."""

import pytest

from cgen._base.cores.core import find_target
from cgen._ir.interpreter import run_model
from cgen._ir.relay.text import parse_module
from cgen._lowering.layers.lowering import optimized_program
from cgen._lowering.layers.printing import optimized_text
from cgen._lowering.layers.program import Loop
from cgen._lowering.sliding.windows import find_window
from cgen._tools.checking.comparison import difference
from tests.support.seeds import seeds
from tests.support.windows import random_hops

CORE = find_target("cortex-m4")


@pytest.mark.parametrize("seed", seeds(12, 1000))
def test_every_choice_gives_the_plain_outputs(seed):
    module, samples, expected = random_hops(seed, runs=14)
    window = find_window(optimized_program(module, CORE))
    modules = [module]
    # What loops cannot be printed as one module. The differential tests compile it.
    if window and not any(isinstance(each, Loop) for each in window.program.body):
        programs = map(window.rewritten, [*window.choices, window.only_window])
        modules += map(parse_module, dict.fromkeys(map(optimized_text, programs)))
    for each in modules:
        for actual, wanted in zip(run_model(each, samples), expected, strict=True):
            assert not any(difference(*pair, 0) for pair in zip(actual, wanted, strict=True))


def test_the_random_models_keep_rows_and_meet_padding():
    programs = (optimized_program(random_hops(seed, runs=1)[0], CORE) for seed in range(48))
    choices = [window.choices[0] for window in map(find_window, programs) if window]
    assert sum(any(stream.rule for stream in each.kept) for each in choices) >= 16
    assert sum(any(len(rows) > 1 for rows in each.computed.values()) for each in choices) >= 5
