"""Every mode gives the interpreter's bits. The runner poisons the arena and guards its ends."""

import pytest

import cgen
from cgen._tools.runner import RunOptions
from tests.support.networks import random_network
from tests.support.running import check_model, least_ram

MODES = {
    "speed": {},
    "ram": {"optimize": "ram"},
    "flash": {"optimize": "flash"},
    "external": {"optimize": "ram", "io": "external"},
    "pools": {"pools": {"dtcm": 700, "sram": "1m"}},
}
TARGETS = ("cortex-m4", "rv32imc", "generic")


def _seeds(quick, long):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.soak) for s in range(quick, long))]


@pytest.mark.parametrize("seed", _seeds(15, 600))
def test_a_random_network_matches(seed):
    mode, target = list(MODES)[seed % len(MODES)], TARGETS[seed % len(TARGETS)]
    sanitized = RunOptions(optimization="-O1", sanitize=target == "generic")
    check_model(random_network(seed), target, run_options=sanitized, **MODES[mode])


@pytest.mark.parametrize("seed", _seeds(3, 100))
def test_budgets_between_the_modes_give_plans_between_them(seed):
    network = random_network(1000 + seed)
    least = least_ram(network, "cortex-m4")
    small = cgen.compile(network, "cortex-m4", optimize="ram").ram
    default = cgen.compile(network, "cortex-m4").ram
    assert least <= small <= default
    for budget in {least, small, (small + default) // 2, default}:
        assert least <= cgen.compile(network, "cortex-m4", ram=budget).ram <= budget
    with pytest.raises(cgen.Error, match=f"at least {least} bytes of RAM"):
        cgen.compile(network, "cortex-m4", ram=least - 1)
