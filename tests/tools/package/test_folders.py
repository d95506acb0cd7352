"""Writing into a folder that holds other files, and files of an earlier run."""

import errno
import hashlib
import itertools
from pathlib import Path

import pytest

import cgen
from tests.support.cli import DIGITS
from tests.tools.package.firmware import float_network, snapshot


@pytest.fixture(scope="module")
def plain():
    return cgen.compile(float_network(), name="net")


@pytest.fixture(scope="module")
def full():
    return cgen.compile(float_network(size=9), name="net", api="tvmgen", self_test=True)


def _names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".cgen-")}


def test_unchanged_files_keep_their_timestamps(plain, tmp_path):
    plain.write(tmp_path)
    before = snapshot(tmp_path)
    plain.write(tmp_path)
    assert snapshot(tmp_path) == before


def test_only_files_of_the_same_name_that_are_no_longer_needed_go(plain, full, tmp_path):
    (tmp_path / "net_notes.h").write_text("mine")
    cgen.compile(float_network(), name="net_2", api="tvmgen").write(tmp_path)
    others = snapshot(tmp_path)
    full.write(tmp_path)
    (tmp_path / "copy.c").write_text(full.files["tvmgen_net.c"])
    (tmp_path / "tvmgen_net.h").write_text(full.files["tvmgen_net.h"] + "/* edited */")
    plain.write(tmp_path)
    assert others.items() <= snapshot(tmp_path).items()
    assert _names(tmp_path) - set(others) == {*plain.files, "copy.c", "tvmgen_net.h"}


def test_the_test_firmware_goes_with_its_option(command, tmp_path):
    arguments = ("compile", DIGITS, "--target", "generic", "-o", tmp_path)
    command(*arguments, "--test-firmware")
    assert "cgen_firmware.c" in _names(tmp_path)
    command(*arguments)
    assert _names(tmp_path) == set(cgen.compile(DIGITS).files)


def test_a_package_leaves_no_trace_of_its_last_format_and_name(plain, tmp_path):
    cgen.package(plain, "zephyr", name="old").write(tmp_path / "used")
    for folder in ("used", "new"):
        cgen.package(plain, "arduino").write(tmp_path / folder)
    assert snapshot(tmp_path / "used").keys() == snapshot(tmp_path / "new").keys()


def test_a_tampered_record_deletes_nothing_else(plain, full, tmp_path):
    folder = tmp_path / "out"
    full.write(tmp_path / "outside")
    cgen.compile(float_network(), name="other").write(folder)
    plain.write(folder)
    (folder / "main.c").write_text("mine")
    (folder / "link").symlink_to(tmp_path / "outside")
    victims = ["main.c", "other.c", "../outside/net.c", "link/net.h", tmp_path / "outside/net.h"]
    record = folder / ".cgen-model-net"
    before = snapshot(tmp_path)
    for victim in victims:
        digest = hashlib.sha256((folder / victim).read_bytes()).hexdigest()
        record.write_bytes(f"{digest}  {victim}\n".encode() + b"\xff\0")
        plain.write(folder)
    assert snapshot(tmp_path).keys() == before.keys()


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        (lambda folder: (folder / "tvmgen_net.c").mkdir(), "it is a folder"),
        (lambda folder: (folder / "tvmgen_net.c").write_text("mine"), "not written by cgen"),
        (
            lambda folder: cgen.compile(float_network(), name="tvmgen_net").write(folder),
            "belongs to the model tvmgen_net",
        ),
    ],
)
def test_something_in_the_way_is_an_error_before_any_change(plain, full, tmp_path, obstacle, cause):
    plain.write(tmp_path)
    obstacle(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(cgen.Error, match=cause):
        full.write(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("method", ["write_bytes", "replace"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "disk full")])
def test_a_failure_at_any_step_leaves_the_earlier_output(plain, full, tmp_path, method, failure):
    cgen.package(plain, "cmake").write(tmp_path)
    before, library, original = (
        snapshot(tmp_path),
        cgen.package(full, "zephyr"),
        getattr(Path, method),
    )
    for failing in itertools.count():

        def step(path, argument, left=itertools.count(-failing)):  # noqa: B008
            original(path, argument)
            if next(left) == 0:
                raise failure

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, method, step)
            try:
                library.write(tmp_path)
                break
            except (KeyboardInterrupt, cgen.Error):
                assert snapshot(tmp_path) == before
    assert failing > 10 and (tmp_path / "zephyr" / "Kconfig").exists()
