import re

import numpy as np

from cgen._backend.kernels.c_builder import CBuilder
from cgen._backend.kernels.portable import GENERATORS
from tests.support import layers
from tests.support.kernels import check_kernels, offered

LOOP = re.compile(r"for \(int32_t \w+ = (\d+); \w+ < (\d+); (?:\+\+\w+|\w+ \+= (\d+))\)")


def test_a_single_pass_is_written_with_its_counter_as_a_number():
    code = CBuilder()
    with code.loop("x", 5, start=4) as x, code.loop("c", 3) as c:
        code(f"sum += row[{x * 3 + c}];")
    body = code.built("total", "", ()).routine.body
    assert body == "for (int32_t c = 0; c < 3; ++c) {\n    sum += row[c + 12];\n}"


def test_portable_kernels_of_the_smallest_layers_are_right_and_no_loop_runs_once():
    rng = np.random.default_rng(0)
    calls = [
        layers.conv2d(rng, (1, 1, 1, 1), 1),
        layers.conv2d(rng, (1, 2, 3, 1), 4, (1, 3)),
        layers.conv2d(rng, (1, 2, 1, 1), 1, (2, 1), padding=(0, 0, 0, 0)),
        layers.depthwise(rng, (1, 2, 3, 2)),
        layers.add(rng, (1, 1, 1, 1)),
        layers.multiply(rng, (1, 2, 1, 3), (1, 1, 1, 1)),
        layers.lookup(rng, (1, 1, 1, 4)),
        layers.batch_matmul(rng, (1, 1, 1), (1, 5, 1)),
        layers.mean(rng, (1, 2, 1, 1)),
        layers.max_pool((1, 3, 3, 1), (3, 3), padding=(1, 1, 1, 1)),
        layers.max_pool((1, 1, 4, 4), (1, 10), padding=(0, 4, 0, 4)),
    ]
    check_kernels("generic", GENERATORS, calls)
    bindings = [one for call in calls for one in offered("generic", GENERATORS, call)]
    loops = LOOP.findall("".join(routine.body for one in bindings for routine in one.routines))
    trips = [len(range(int(start), int(stop), int(step or 1))) for start, stop, step in loops]
    assert trips and min(trips) > 1
