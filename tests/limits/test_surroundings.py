"""The command among pipes, terminals and files as users have them."""

import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base.folders import update_folder
from tests.support.cli import DIGITS
from tests.support.tflite_builder import Tensor, single
from tests.tools.package.firmware import snapshot

MODEL = 'def @main(%x: Tensor[(2,), int8], output_tensor_names=["größe→"]) {\n  -%x // é\n}\n'
COMPILE = ("--target", "generic", "-o")


def in_process_of_its_own(*arguments, stdout=subprocess.PIPE, flags=(), **environment):
    words = [sys.executable, *flags, "-m", "cgen", *map(str, arguments)]
    env = {**os.environ, "PYTHONUNBUFFERED": "", **environment}
    return subprocess.run(words, stdout=stdout, stderr=subprocess.PIPE, env=env, check=False)


def test_help_loads_no_stage():
    imported = in_process_of_its_own("compile", "--help", flags=["-X", "importtime"]).stderr
    assert b"typer" in imported
    assert not any(name in imported for name in (b"numpy", b"cgen._ir.ops", b"elftools", b"jinja2"))


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    ended = in_process_of_its_own("--version", stdout=writer)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_an_ascii_terminal_gets_escapes(tmp_path):
    path = tmp_path / "größe.relay"
    path.write_text(MODEL, encoding="utf-8")
    ended = in_process_of_its_own("eval", path, PYTHONIOENCODING="ascii")
    assert ended.returncode == 0 and ended.stdout.startswith(rb"gr\xf6\xdfe\u2192: ")


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 1, "out of memory"),
        (OSError(28, "No space left"), 1, "error: No space left"),
        (cgen.Error("a\x1b[2J", remedy="b"), 1, ": a\\x1b[2J\nb\n"),
        (KeyError("k"), 1, "internal error in test_surroundings.py"),
    ],
)
def test_any_failure_is_a_message(command, monkeypatch, failure, status, message):
    def fail(*_):
        raise failure

    monkeypatch.setattr("cgen._tools.compiler.optimized_program", fail)
    outcome = command("compile", DIGITS, *COMPILE, "out")
    assert outcome.status == status and message in outcome.err


@pytest.mark.parametrize("folder", ["file", "file/below", "x" * 300, "loop"])
def test_an_output_that_cannot_be_a_folder(command, folder):
    Path("m.relay").write_text(MODEL, encoding="utf-8")
    Path("file").write_text("kept")
    Path("loop").symlink_to("loop")
    outcome = command("compile", "m.relay", *COMPILE, folder)
    assert outcome.status == 1 and "cannot write it" in outcome.err
    assert Path("file").read_text() == "kept" and Path("loop").is_symlink()


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "--target=generic", "-o", "m.relay"],
        ["report", "--target=generic", "-o", "link"],
        ["run", "--target=generic", "--outputs", "m.relay"],
    ],
)
def test_an_output_never_replaces_an_input(command, tmp_path, arguments):
    Path("m.relay").write_text(MODEL, encoding="utf-8")
    Path("link").symlink_to("m.relay")
    before = snapshot(tmp_path)
    outcome = command(*arguments, "m.relay")
    assert outcome.status == 1 and "would destroy an input" in outcome.err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("words", [["eval"], ["run", "--target=generic"]])
def test_outputs_join_the_inputs_in_their_file(command, words):
    Path("m.relay").write_text("def @main(%x: Tensor[(2,), int8]) { -%x }", encoding="utf-8")
    np.savez_compressed("both.npz", x=np.int8([1, 2]), out_0=0, out_1=0)
    assert command(*words, "m.relay", "--inputs", "both.npz", "--outputs", "./both.npz").status == 0
    arrays = {name: array.tolist() for name, array in np.load("both.npz").items()}
    assert arrays == {"x": [1, 2], "out_0": [-1, -2]}


def test_an_output_keeps_its_link_and_its_permissions(command):
    Path("m.relay").write_text(MODEL, encoding="utf-8")
    Path("private.npz").touch(0o600)
    Path("link.npz").symlink_to("private.npz")
    assert command("eval", "m.relay", "--outputs", "link.npz").status == 0
    assert "out_0" in np.load("private.npz") and Path("link.npz").is_symlink()
    assert Path("private.npz").stat().st_mode & 0o777 == 0o600


def test_unbuffered_printing_to_a_full_disk_fails(tmp_path):
    with (tmp_path / "printed").open("wb") as printed:
        ended = subprocess.run(
            [sys.executable, "-Bu", "-m", "cgen", "print", DIGITS],
            stdout=printed,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert ended.returncode == 1 and ended.stderr.startswith(b"error: ")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_kill_between_two_files_leaves_the_earlier_output(tmp_path, monkeypatch, number):
    update_folder(tmp_path, "model", {"a.c": "old", "b.c": "old"})
    before, replace = snapshot(tmp_path), Path.replace

    def replace_and_be_killed(draft, path):
        monkeypatch.undo()
        replace(draft, path)
        assert signal.getsignal(number) != signal.SIG_DFL
        signal.raise_signal(number)

    monkeypatch.setattr(Path, "replace", replace_and_be_killed)
    inherited = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit):
            update_folder(tmp_path, "model", {"a.c": "new", "b.c": "new"})
    finally:
        signal.signal(number, inherited)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_as_editors_save_it(command, newline):
    Path("plain.relay").write_text(MODEL, encoding="utf-8")
    saved = Path("my models/NET 2.RELAY")
    saved.parent.mkdir()
    saved.write_text(MODEL.replace("  ", "\t"), encoding="utf-8-sig", newline=newline)
    assert command("print", saved) == command("print", "plain.relay")
    assert command("compile", saved, *COMPILE, "my output").status == 0


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_c_array_as_editors_save_it(command, newline):
    data = single("NEG", [Tensor((2,))], Tensor((2,))).to_bytes()
    Path("M.TFLITE").write_bytes(data)
    items = ",\n\t".join(map(hex, data))
    source = f'#include "m.h"\n// größe\nconst char m[] = {{\n\t{items},\n}};\n'
    Path("M.CC").write_text(source, encoding="utf-8-sig", newline=newline)
    assert command("print", "M.CC") == command("print", "M.TFLITE")


@pytest.mark.parametrize(
    "names", [["0", "_x", "", "a b", 'é"*/\n', "in/put:0"], ["0", "v0"], ["in_1", "in_0"]]
)
@pytest.mark.parametrize("prefix", ["", "in_"])
def test_the_same_npz_serves_a_printed_model(command, names, prefix):
    inputs = [relay.var(name, shape=(), dtype="int32") for name in names]
    module = cgen.IRModule.from_expr(relay.Function(inputs, relay.Tuple(inputs)))
    Path("m.relay").write_text(module.astext(), encoding="utf-8")
    np.savez("in.npz", **{prefix + name: np.int32(at) for at, name in enumerate(names)})
    outcome = command("eval", "m.relay", "--inputs", "in.npz", "--outputs", "out.npz")
    assert outcome.status == 0, outcome.err
    assert list(np.load("out.npz").values()) == list(range(len(names)))


def test_positional_inputs_ignore_names_that_look_like_positions():
    first, second = (relay.var(name, shape=(), dtype="int32") for name in ("in_1", "in_0"))
    compiled = cgen.compile(relay.Function([first, second], first - second))
    assert compiled.run(np.int32(5), np.int32(3)) == [2]


def test_parallel_writers_leave_every_model_whole(tmp_path):
    models = [cgen.compile(relay.parse(MODEL), name=name) for name in ("a", "b")]
    for attempt in range(20):
        folder = tmp_path / str(attempt) / "out"
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(cgen.Compiled.write, models * 3, [folder] * 6))
        found = {path.name: path.read_text() for path in folder.glob("[!.]*")}
        assert found == models[0].files | models[1].files
        assert len(list(folder.glob(".*"))) == len(models)


def test_parallel_writers_of_one_name_do_not_mix_their_files(tmp_path, monkeypatch):
    replace = Path.replace
    second = threading.Thread(
        target=update_folder, args=(tmp_path, "model", {"a.c": "second", "b.c": "second"})
    )

    def replace_and_let_the_second_try(draft, path):
        monkeypatch.undo()
        replace(draft, path)
        second.start()
        second.join(0.2)

    update_folder(tmp_path, "model", {"a.c": "earlier", "b.c": "earlier"})
    monkeypatch.setattr(Path, "replace", replace_and_let_the_second_try)
    update_folder(tmp_path, "model", {"a.c": "first", "b.c": "first"})
    second.join()
    assert [path.read_text() for path in tmp_path.glob("*.c")] == ["second", "second"]
