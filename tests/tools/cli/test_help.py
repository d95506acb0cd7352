import re
import shlex

import pytest
import typer

from cgen._tools.cli import app

COMMANDS = typer.main.get_command(app).commands


def test_each_summary_is_a_whole_sentence(command):
    text = " ".join(command("--help").out.split())
    for name, each in COMMANDS.items():
        assert f"{name} {each.help.partition('. ')[0].rstrip('.')}." in text


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_gives_a_valid_example_and_no_python_types(command, name):
    text = command(name, "--help").out
    assert not re.search(r"[<>{}]|\b(Path|PATH|TEXT|INTEGER|FLOAT|None|str|list\[)", text)
    program, shown, *arguments = shlex.split(text.partition("\nExample:\n")[2])
    assert (program, shown) == ("cgen", name)
    COMMANDS[name].make_context(name, arguments)  # Raises for a missing or unknown option.
