"""Generating again into a folder whose files the user has edited."""

import shutil
from pathlib import Path

import pytest

import cgen
from cgen._base.merging import merged
from cgen._tools.package.formats import FORMATS
from tests.support.cli import DIGITS
from tests.tools.package.firmware import float_network, snapshot


@pytest.fixture(scope="module")
def one():
    return [cgen.compile(float_network(), name="net")]


@pytest.fixture(scope="module")
def two():
    return [cgen.compile(float_network(size=9), name=name) for name in ("net", "other")]


def _package(models, format, folder):
    library = cgen.package(models, format, name="zoo")
    library.write(folder)
    return library.files


def _replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("format", FORMATS)
def test_edits_outlast_changes_of_the_models(one, two, tmp_path, format, line_end):
    def edited(name, text):
        return text if name.startswith("src/") else f"mine\n{text}".replace("\n", line_end)

    for name, text in _package(one, format, tmp_path).items():
        (tmp_path / name).write_bytes(edited(name, text).encode())
    for models in (one, two, two, one):
        for name, text in _package(models, format, tmp_path).items():
            assert (tmp_path / name).read_bytes().decode() == edited(name, text)
    assert not list(tmp_path.rglob("*.new"))


def test_a_completed_manifest_takes_in_another_model(one, two, tmp_path):
    _package(one, "arduino", tmp_path)
    manifest = tmp_path / "library.properties"
    _replace(manifest, "1.0.0", "2.3.4")
    _replace(manifest, "maintainer=cgen", "maintainer=us")
    _package(two, "arduino", tmp_path)
    assert all(part in manifest.read_text() for part in ("2.3.4", "=us\n", "net, other"))


def test_a_conflict_leaves_the_file_and_is_told_until_it_is_settled(command):
    shutil.copy(DIGITS, "b.relay")
    options = ("--format=cmake", "--target=generic", "--name=zoo", "-o", "out")
    command("package", DIGITS, *options)
    manifest, offer = Path("out/CMakeLists.txt"), Path("out/CMakeLists.txt.new")
    _replace(manifest, "src/zoo.c", "src/zoo.c mine.c")
    mine = manifest.read_text()
    for _ in range(2):
        outcome = command("package", DIGITS, "b.relay", *options)
        assert outcome.status == 0 and "warning" in outcome.err and offer.name in outcome.err
        assert manifest.read_text() == mine and "src/b.c" in offer.read_text()
    assert Path("out/src/b.c").exists()
    offer.unlink()
    assert command("package", DIGITS, "b.relay", *options).err == ""
    assert manifest.read_text() == mine and not offer.exists()


def test_edits_outlast_the_loss_of_the_record(one, tmp_path):
    _package(one, "arduino", tmp_path)
    _replace(tmp_path / "library.properties", "1.0.0", "2.3.4")
    (tmp_path / ".cgen-package").unlink()
    with pytest.warns(UserWarning, match="library.properties"):
        _package(one, "arduino", tmp_path)
    assert "2.3.4" in (tmp_path / "library.properties").read_text()


@pytest.mark.parametrize("words", [("compile",), ("package", "--format=cmake")])
def test_edited_c_is_renewed_and_each_edit_is_saved(command, words):
    arguments = (*words, DIGITS, "--target=generic", "-o", "out")
    command(*arguments)
    (source,) = Path("out").rglob("digits.c")
    generated = source.read_text()
    for saved in ("digits.c.edited", "digits.c.edited-2"):
        source.write_text(f"{generated}/* {saved} */")
        assert saved in command(*arguments).err
        assert source.read_text() == generated
    for saved in ("digits.c.edited", "digits.c.edited-2"):
        assert source.with_name(saved).read_text() == f"{generated}/* {saved} */"


def test_a_checkout_with_other_line_ends_is_no_edit(one, two, tmp_path):
    _package(one, "zephyr", tmp_path / "used")
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for folder in ("used", "new"):
        _package(two, "zephyr", tmp_path / folder)
    assert snapshot(tmp_path / "used").keys() == snapshot(tmp_path / "new").keys()


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ("Abc", "aBc", "ABc"),
        ("aXc", "aXc", "aXc"),
        ("bc", "abcd", "bcd"),
        ("aXc", "aYc", None),
        ("aXbc", "aYbc", None),
        ("abXc", "a", None),
    ],
)
def test_a_merge_has_both_changes_or_fails(ours, theirs, result):
    def text(letters):
        return letters and "".join(f"{letter}\n" for letter in letters).encode()

    assert merged(text("abc"), text(ours), text(theirs)) == text(result)
