from dataclasses import replace

import numpy as np
import pytest

from cgen._backend.planner.binding import kernels_for
from cgen._backend.planner.checker import check_plan
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.planning import make_plan
from cgen._base.cores.core import find_target
from cgen._lowering.layers.lowering import lower
from tests.support import layers


def _plan(*results):
    target = find_target("cortex-m4")
    return make_plan(lower(layers.module_of(*results), target), Goal("ram"), kernels_for(target))


@pytest.fixture(scope="module")
def fused():
    rng = np.random.default_rng(0)
    return _plan(layers.conv2d(rng, layers.conv2d(rng, (1, 20, 8, 4), 32, (3, 3)), 4, (3, 3)))


def test_a_result_too_close_to_its_input_is_caught():
    plan = _plan(layers.depthwise(np.random.default_rng(0), (1, 20, 8, 8)))
    (source,), (result,) = plan.program.inputs, plan.program.outputs
    with pytest.raises(AssertionError, match=r"overwritten|writes over"):
        check_plan(replace(plan, roots={**plan.roots, result: plan.roots[source]}))


def test_a_ring_that_is_too_short_is_caught(fused):
    ((layer, segment),) = fused.segments.items()
    ((root, offsets),) = segment.rows.items()
    two_slots = tuple(offsets[row % 2] for row in range(len(offsets)))
    with pytest.raises(AssertionError, match="overwritten"):
        check_plan(replace(fused, segments={layer: replace(segment, rows={root: two_slots})}))


def test_a_missing_call_is_caught(fused):
    ((layer, segment),) = fused.segments.items()
    with pytest.raises(AssertionError, match="never written"):
        check_plan(replace(fused, segments={layer: replace(segment, calls=segment.calls[:-1])}))


def test_an_arena_that_is_too_small_is_caught(fused):
    with pytest.raises(AssertionError, match="outside"):
        check_plan(replace(fused, pools={"arena": fused.pools["arena"] - 4}))
