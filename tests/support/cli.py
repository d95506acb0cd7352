"""Runs the `cgen` command in this process."""

from pathlib import Path
from typing import NamedTuple

import pytest

from cgen._tools.cli import main

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DIGITS = EXAMPLES / "digits" / "digits.relay"
DIGIT_SAMPLES = DIGITS.with_name("samples.npz")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Call it with the arguments. It works in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        monkeypatch.setattr("sys.argv", ["cgen", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return invoke
