import runpy

from tests.support.cli import EXAMPLES


def test_the_example_finds_what_it_draws(capsys):
    runpy.run_path(EXAMPLES / "detector" / "detect.py")["main"]("cortex-m4")
    _, drawn, found = capsys.readouterr().out.splitlines()
    assert drawn.count(" at ") == 2
    assert found.removeprefix("found:") == drawn.removeprefix("drawn:")
