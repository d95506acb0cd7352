"""The `cgen_device` fixture: a test that takes it runs once for each `--cgen-target`.

pytest loads this in every project, so the compiler itself is imported only when it is needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cgen._tools.checking.device import DeviceUnderTest

__all__ = ["cgen_device"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cgen", "testing models on their targets")
    group.addoption(
        "--cgen-target", action="append", metavar="TARGET", help="a target; may be repeated"
    )
    group.addoption("--cgen-port", metavar="PORT", help="the serial port of a board to run on")
    group.addoption("--cgen-baud", type=int, default=115200, metavar="RATE", help="its baud rate")
    group.addoption(
        "--cgen-flash",
        metavar="COMMAND",
        help="builds and flashes the board; gets the folder of the test firmware's sources",
    )
    parser.addini("cgen_targets", "the default for --cgen-target", type="args")


def _targets(config: pytest.Config) -> list[str]:
    given = config.getoption("--cgen-target") or config.getini("cgen_targets")
    return list(dict.fromkeys(given))


def pytest_configure(config: pytest.Config) -> None:
    targets = _targets(config)
    if config.getoption("--cgen-port") and len(targets) != 1:
        raise pytest.UsageError("--cgen-port needs exactly one --cgen-target: the board's core")
    if config.getoption("--cgen-flash") and not config.getoption("--cgen-port"):
        raise pytest.UsageError("--cgen-flash needs --cgen-port")
    for target in targets:
        from cgen._base.cores.core import find_target
        from cgen._base.errors import Error

        try:
            find_target(target)
        except Error as error:
            raise pytest.UsageError(str(error)) from None


def _parameters(mark: pytest.Mark) -> list[str]:
    names = mark.args[0] if mark.args else mark.kwargs.get("argnames", ())
    return names.replace(",", " ").split() if isinstance(names, str) else list(names)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    chooses_itself = any("cgen_device" in _parameters(mark) for mark in marks)
    if "cgen_device" in metafunc.fixturenames and not chooses_itself:
        metafunc.parametrize("cgen_device", _targets(metafunc.config) or ["generic"], indirect=True)


@pytest.fixture
def cgen_device(request: pytest.FixtureRequest) -> DeviceUnderTest:
    """One target. `cgen_device.check(model)` runs a model there, against the interpreter."""
    from cgen._tools.checking.device import DeviceUnderTest
    from cgen._tools.runner import RunOptions

    config = request.config
    cache = config.cache.mkdir("cgen") if hasattr(config, "cache") else None
    port, baud = config.getoption("--cgen-port"), config.getoption("--cgen-baud")
    options = RunOptions(port=port, baud=baud, build_cache=cache)
    return DeviceUnderTest(request.param, options, config.getoption("--cgen-flash"))
