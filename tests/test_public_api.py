"""What is public only grows. To add: python -m tests.test_public_api > tests/public_api.txt"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import typer

import cgen
from cgen._tools.checking import benchmark, device
from cgen._tools.cli import app
from tests.support.cli import DIGITS

LISTED = Path(__file__).with_name("public_api.txt")


def _public_modules(package=cgen):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_") and found.name not in ("targets", "runtime_c"):
            yield from _public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def _members(kind):
    fields = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    return [name for name in (*fields, *vars(kind)) if not name.startswith("_")]


def public_api():
    """Each group's names."""
    groups = {module.__name__: module.__all__ for module in _public_modules()}
    for function in (
        cgen.compile,
        cgen.package,
        cgen.register_operator,
        device.DeviceUnderTest.check,
    ):
        groups[f"{function.__name__}()"] = inspect.signature(function).parameters
    for kind in (
        cgen.Compiled,
        cgen.Package,
        device.Checked,
        benchmark.Figures,
        benchmark.LayerFigures,
    ):
        groups[kind.__name__] = _members(kind)
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        groups[f"$ cgen {name}".strip()] = [
            o for p in command.params for o in p.opts if o[0] == "-"
        ]
    header = cgen.compile(DIGITS, name="m", io="external", self_test=True).files["m.h"]
    groups["m.h"] = re.findall(r"\b[mM]_\w+", header)
    return {group: sorted(set(names)) for group, names in groups.items()}


def test_the_public_names_are_exactly_those_listed():
    lines = (line.partition(": ") for line in LISTED.read_text().splitlines())
    assert public_api() == {group.rstrip(":"): names.split() for group, _, names in lines}


def test_every_public_name_exists():
    assert all(hasattr(module, name) for module in _public_modules() for name in module.__all__)


if __name__ == "__main__":
    for group, names in public_api().items():
        print(f"{group}: {' '.join(names)}".strip())
