import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.cli import DIGIT_SAMPLES, DIGITS


def _predictions(path):
    return np.load(path)["out_0"].argmax(-1).ravel().tolist()


def test_compile_needs_no_toolchain_and_tells_the_sizes(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, out, _ = command("compile", DIGITS, "--target", "cortex-m4", "-o", "my out")
    arena = Path("my out/digits.h").read_text().split("DIGITS_ARENA_SIZE ")[1].split()[0]
    assert status == 0 and f"RAM    {int(arena):,} bytes" in out and "estimated" in out
    assert all("SPDX-License-Identifier: 0BSD" in f.read_text() for f in Path("my out").iterdir())


@pytest.mark.parametrize(
    ("file", "name"),
    [("my-net.v2.RELAY", "my_net_v2"), ("3d.relay", "model_3d"), ("math.relay", "model_math")],
)
def test_the_name_is_the_stem_made_an_identifier(command, file, name):
    shutil.copy(DIGITS, file)
    assert command("compile", file, "--target", "generic", "-o", "out").status == 0
    assert f"int {name}_run(" in Path(f"out/{name}.h").read_text()


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc", "generic"])
def test_run_classifies_the_digits(command, target):
    arguments = ["--target", target, "--inputs", DIGIT_SAMPLES, "--outputs", "out.npz"]
    status, out, _ = command("run", DIGITS, *arguments)
    assert status == 0 and "matches the interpreter on 10 samples" in out
    assert _predictions("out.npz") == list(range(10))


@pytest.mark.parametrize("key", ["image", "in_image", "in_0"])
def test_an_input_goes_by_its_name_or_position(command, key):
    np.savez("in.npz", **{key: np.load(DIGIT_SAMPLES)["image"][7], "out_0": np.zeros(3)})
    assert command("eval", DIGITS, "--inputs", "in.npz", "--outputs", "out.npz").status == 0
    assert np.load("out.npz")["out_0"].shape == (1, 10) and _predictions("out.npz") == [7]


def test_print_reads_its_own_output_however_it_was_saved(command):
    text = command("print", DIGITS).out
    Path("again.relay").write_text("// größer\n" + text, encoding="utf-8-sig", newline="\r\n")
    assert command("print", "again.relay").out == text


def test_input_shapes_fix_open_dimensions(command):
    Path("open.relay").write_text("def @main(%x: Tensor[(?, 3), float32]) { nn.relu(%x) }")
    refused = command("run", "open.relay", "--target", "generic")
    assert refused.status == 1 and "--input-shapes" in refused.err
    fixed = ["--input-shapes", "x:[5, 3]", "--outputs", "out.npz"]
    assert command("run", "open.relay", "--target", "generic", *fixed).status == 0
    assert np.load("out.npz")["out_0"].shape == (5, 3)


def test_bench_gives_totals_and_layers(command):
    (figures,) = json.loads(command("bench", DIGITS, "--target", "cortex-m4", "--json").out)
    assert figures["ram"] == figures["arena"] + figures["state"] + figures["stack"]
    assert figures["macs"] == 36 * 9 * 8 + 9 * 32 * 16 + 144 * 10
    in_layers = sum(layer["instructions"] for layer in figures["layers"])
    assert in_layers == pytest.approx(figures["instructions"], rel=0.1)
    assert figures["cycles"] > figures["instructions"] and figures["flash"] > 2000
    assert figures["linked"] >= figures["flash"]
    assert "hot loop" in command("bench", DIGITS, "--target", "rv32imc").out


def test_bench_says_why_a_heavy_layer_is_slow(command):
    matrix = "Tensor[(16, 16), float64]"
    Path("m.relay").write_text(
        f"def @main(%a: {matrix}, %b: {matrix}) {{ nn.dense(%a, %b, units=None) }}"
    )
    assert "is slow: tuned kernels need" in command("bench", "m.relay", "--target", "rv32imc").out
    Path("m.relay").write_text(f"def @main(%a: {matrix}) {{ %a * %a }}")
    said = command("bench", "m.relay", "--target", "rv32imc").out
    assert "is slow: no tuned kernel computes multiply to float64" in said


def test_doctor_says_how_to_get_what_is_missing(command, monkeypatch):
    assert command("doctor").status == 0
    monkeypatch.setenv("PATH", "")
    status, out, _ = command("doctor")
    assert status == 1 and all(word in out for word in ("gcc-arm-none-eabi", "macOS", "Windows"))


def test_eval_gives_a_result_whose_size_depends_on_the_data(command):
    row = "Tensor[(?), int8]"
    Path("m.relay").write_text(
        f"def @grow(%v: {row}, %n: int32) -> {row} {{"
        "  if (%n < 1) { %v } else { @grow(concatenate((%v, %v)), %n - 1) } }"
        'def @main(%n: int32) { @grow(ones(shape=[1], dtype="int8"), %n) }'
    )
    words = ("eval", "m.relay", "--inputs", "in.npz", "--outputs", "out.npz")
    np.savez("in.npz", n=np.int32(3))
    assert command(*words).status == 0 and np.load("out.npz")["out_0"].tolist() == [1] * 8
    np.savez("in.npz", n=np.int32([1, 2]))
    assert "differs from sample to sample" in command(*words).err
