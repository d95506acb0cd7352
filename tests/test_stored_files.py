"""What users stored with a release must open in every later one, and mean the same.

The files in `stored/` are never rewritten. A new operator adds its line to `operators.txt`.
"""

from dataclasses import MISSING
from pathlib import Path

import numpy as np

import cgen._ir.ops  # noqa: F401 (registers the operators)
from cgen._ir.relay.operator import OPERATORS

STORED = Path(__file__).with_name("stored")


def test_operators_keep_their_attributes_and_defaults():
    """Printed text leaves out an attribute that has its default."""
    lines = (line.split("; ") for line in (STORED / "operators.txt").read_text().splitlines())
    stored = {name: set(attributes) for name, *attributes in lines}
    built_in = {
        name for name, each in OPERATORS.items() if each.__module__.startswith("cgen._ir.ops")
    }
    assert set(stored) == built_in
    for name, attributes in stored.items():
        defaults = OPERATORS[name].defaults().items()
        required = {key for key, default in defaults if default is MISSING}
        optional = {f"{key}={default!r}" for key, default in defaults if default is not MISSING}
        assert required <= attributes <= required | optional, name


def test_files_stored_with_the_first_format_still_open(command):
    expected = np.load(STORED / "first.npz")
    files = ["--params", STORED / "first.params", "--inputs", STORED / "first.npz"]
    assert command("eval", STORED / "first.relay", *files, "--outputs", "out.npz").status == 0
    for name, actual in np.load("out.npz").items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-5)
