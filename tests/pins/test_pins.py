"""What must not move by accident. `pytest tests/pins --update-pins` moves it on purpose."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import cgen
from cgen._tools.checking.benchmark import measure
from tests.pins import networks
from tests.tools.runner.models import CORES

HERE = Path(__file__).parent
FIGURES = HERE / "figures.json"
# The figures are those of Debian 12's compilers. This leaves room for their patch releases.
TOLERANCE = 0.005
INSTRUCTION_SETS = [
    *("cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55"),
    *("rv32imc", "rv32imc-zve32x", "generic"),
]


def write_figures(key, figures):
    pinned = json.loads(FIGURES.read_text()) | {key: figures}
    rows = (f" {json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(pinned.items()))
    FIGURES.write_text("{\n" + ",\n".join(rows) + "\n}\n")


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("network", ["separable", "residual", "floating"])
def test_figures(network, core, pytestconfig, tmp_path_factory):
    measured = measure(cgen.compile(getattr(networks, network)(), core, name=network))
    figures = {name: getattr(measured, name) for name in ("instructions", "ram", "flash")}
    key = f"{network} on {core}"
    if pytestconfig.getoption("--update-pins"):
        with FileLock(tmp_path_factory.getbasetemp().parent / "pins.lock"):
            write_figures(key, figures)
    assert figures == pytest.approx(json.loads(FIGURES.read_text())[key], rel=TOLERANCE)


@pytest.mark.parametrize("target", INSTRUCTION_SETS)
def test_golden_c(target, pytestconfig):
    files = cgen.compile(networks.tiny(), target, name="tiny").files
    text = "\n".join(files[name] for name in ("tiny_constants.h", "tiny_kernels.h", "tiny.c"))
    golden = HERE / "golden" / f"{target}.c"
    if pytestconfig.getoption("--update-pins"):
        golden.write_text(text)
    assert text == golden.read_text()


DIGEST = """
import hashlib, cgen
from tests.pins import networks
for network, target in [(networks.residual, "cortex-m4"), (networks.separable, "rv32imc"),
                        (networks.floating, "cortex-m55")]:
    files = cgen.compile(network(), target, optimize="ram").files
    print(hashlib.sha256(repr(files).encode()).hexdigest())
"""


def test_the_c_does_not_depend_on_the_hash_seed():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", DIGEST],
            cwd=HERE.parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in ("1", "2")
    )
    assert len(first.split()) == 3
    assert first == second
