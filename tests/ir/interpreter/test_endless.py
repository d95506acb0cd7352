"""A run that can be told never to end is stopped at once, and no other is."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._ir.interpreter import run_model

HELPERS = """
type Count { More(Count), Zero }
def @next(%v: int32) { %v + 1 }
def @below(%v: int32) { %v < 10 }
def @apply(%g: fn (int32) -> int32, %v: int32) { %g(%v) }
def @main() {
  let %steps = ref(0);
  let %total = ref(0);
  let %f = fn (%i: int32, %x: int32) -> int32 { BODY };
  %f(0, 0)
}
"""
COUNT_STEP = "ref_write(%steps, ref_read(%steps) + 1)"
COUNT_TOTAL = "ref_write(%total, ref_read(%total) + 1)"

ENDLESS = {
    "no branch": "%f(%i + 1, %x)",
    "no branch, and no tail call": "%f(%i + 1, %x) + 1",
    "the wrong counter": "if (%i < 10) { %f(%i, %x + 1) } else { %x }",
    "through helpers": "if (@below(%i)) { %f(%i, @next(%x)) } else { %x }",
    "a late and long cycle": "if (%i < 999) { %f(if (%i == 90) { 50 } else { %i + 1 }, %x + 1) }"
    " else { %x }",
    "the wrong cell": f"if (ref_read(%steps) < 10) {{ {COUNT_TOTAL}; %f(%i, %x) }} else {{ %x }}",
    "a function as a value": "if (%i < 10) { %f(@apply(@next, %i) - 1, %x) } else { %x }",
}
ENDING = {
    "a counter": "if (%i < 10) { %f(%i + 1, %x) } else { %i }",
    "a counter that arrives late": "if (%i < 10) { %f(%x / 9, %x + 1) } else { %i }",
    "through helpers": "if (@below(%i)) { %f(@next(%x) / 9, @next(%x)) } else { %i }",
    "a cell": f"if (ref_read(%steps) < 10) {{ {COUNT_STEP}; %f(%i, %x) }} else {{ 10 }}",
    "a new cell": "if (ref_read(ref(%x)) < 10) { %f(%i, %x + 1) } else { %x }",
    "a choice of cell": "if (ref_read(%steps) < 10) {"
    " ref_write(if (%x < 9) { %total } else { %steps }, 10); %f(%i, %x + 1) } else { 10 }",
    "a captured value": "let %done = fn () { %x == 10 };"
    " if (%done()) { %x } else { %f(0, %x + 1) }",
    "a function as a value": "if (@apply(fn (%v) { %v + %x }, 0) < 10)"
    " { %f(0, %x + 1) } else { %x }",
    "a pattern": "match ((%i, %x)) { (_, %n) => if (%n < 10) { %f(0, %x + 1) } else { %n } }",
    "a constructor": "match (if (%x < 10) { More(Zero) } else { Zero })"
    " { More(_) => %f(0, %x + 1), Zero => %x }",
    "equal calls that return": "if (%i == 0) { %f(1, 5) + %f(1, 5) + %f(1, 0) } else { %x }",
    "equal tail calls that return": "if (%i == 0) { %f(1, 5) + %f(1, 5) + %f(1, 0) }"
    " else { if (%i == 1) { %f(2, %x) } else { %x } }",
}


def run(body):
    return run_model(relay.parse(HELPERS.replace("BODY", body)), [[]], seconds=5)


@pytest.mark.parametrize("name", ENDLESS)
def test_endless_run_is_stopped(name):
    with pytest.raises(cgen.Error, match="never returns"):
        run(ENDLESS[name])


@pytest.mark.parametrize("name", ENDING)
def test_run_that_ends_is_left_alone(name):
    assert run(ENDING[name]) == [[10]]


def test_tensor_that_stops_changing_short_of_its_goal():
    module = relay.parse("""
        def @main(%x: Tensor[(2), float32]) -> Tensor[(2), float32] {
          if (max(%x) < 1f) { %x } else { @main(sqrt(%x)) }
        }""")
    with pytest.raises(cgen.Error, match="never returns"):
        run_model(module, [[np.array([0.5, 9], "float32")]], seconds=5)


def test_count_that_only_wraps_around_is_left_to_the_time_limit():
    module = relay.parse(
        "def @main(%n: int32) -> int32 { if (%n == 0) { 0 } else { @main(%n + 1) } }"
    )
    with pytest.raises(cgen.Error, match="still running"):
        run_model(module, [[np.int32(1)]], seconds=0.05)
