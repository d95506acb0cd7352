"""Each gets one clear message, the right status, and leaves nothing behind."""

import errno
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._ir.relay.signature import Port
from cgen._ir.samples import read_samples
from tests.support.cli import DIGITS

IMAGE = np.zeros((1, 8, 8, 1), np.int8)


def _assert_refused(outcome, status, *words):
    assert (outcome.status, outcome.out) == (status, "")
    assert outcome.err.startswith("error: ") and all(word in outcome.err for word in words)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("missing.tflite", None, "No such file"),
        ("empty.tflite", b"", "empty"),
        ("cut.tflite", b"\x1c\0\0\0TFL3\x14\0", "damaged"),
        ("cut.relay", DIGITS.read_bytes()[:300], "cut.relay:"),
        ("binary.relay", bytes(range(256)), "binary.relay:1"),
        ("model.h5", b"HDF", "suffix"),
        ("other.relay", b"def @f() { 1 }", "@main"),
        ("new.relay", b"def @main(%x: float32) { frobnicate(%x) }", "frobnicate"),
        ("huge.relay", b"def @main(%x: Tensor[(99999, 99999), int8]) { %x + %x }", "limit"),
    ],
)
def test_a_wrong_model(command, file, content, cause):
    if content is not None:
        Path(file).write_bytes(content)
    _assert_refused(command("compile", file, "--target", "generic", "-o", "out"), 1, file, cause)


@pytest.mark.parametrize(
    ("option", "value", "remedy"),
    [
        ("--target", "cortex_m4", "Did you mean cortex-m4"),
        ("--name", "my model", "my_model"),
        ("--name", "string", "model_string"),
        ("--optimize", "size", "speed or ram or flash"),
        ("--ram", "lots", "24k"),
        ("--flash", "0", "positive"),
        ("--pool", "dtcm", "dtcm=16k"),
        ("--pool", "state=1k", "another name"),
        ("--pool", "ARENA=1k", "another name"),
        ("--input-shapes", "image:[1,8,8,1] image:[2,8,8,1]", "Name it once"),
        ("--io", "dma", "external"),
        ("--weights-section", 'a")', ".ext_flash"),
        ("--input-shapes", "image=1,8", "x:[1,3,32,32]"),
    ],
)
def test_a_wrong_option(command, option, value, remedy):
    outcome = command("compile", DIGITS, "--target", "generic", "-o", "out", option, value)
    _assert_refused(outcome, 2, remedy)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"image": IMAGE[0]}, ["shape [8, 8, 1]", "int8[1, 8, 8, 1]"]),
        ({"image": IMAGE * np.float32("nan")}, ["NaN", "cannot be quantized"]),
        ({"image": IMAGE.astype("int64")}, [".astype('int8')"]),
        ({"image": IMAGE.astype("uint8") + 200}, ["do not fit in -128 to 127", "Quantize"]),
        ({"picture": IMAGE}, ["no array", "picture"]),
        ({"image": IMAGE, "in_1": IMAGE}, ["'in_1' belongs to no input"]),
        ({"image": np.zeros((0, *IMAGE.shape), np.int8)}, ["no sample"]),
        ({"image": np.array([None])}, ["numeric arrays"]),
    ],
)
def test_wrong_input_arrays(command, arrays, words):
    np.savez("in.npz", **arrays)
    outcome = command("eval", DIGITS, "--inputs", "in.npz", "--outputs", "out.npz")
    _assert_refused(outcome, 1, "in.npz", *words)


def test_a_file_that_is_no_npz(command):
    np.save("in.npy", IMAGE)
    _assert_refused(command("eval", DIGITS, "--inputs", "in.npy"), 1, "in.npy", "numpy.savez")


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_npz_is_refused_or_read_right(tmp_path, compression):
    path = tmp_path / "in.npz"
    with zipfile.ZipFile(path, "w", compression) as archive, archive.open("x.npy", "w") as member:
        np.save(member, IMAGE)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with suppress(Error):
            ((image,),) = read_samples(path, [Port("x", IMAGE.shape, "int8")]).inputs
            assert np.array_equal(image, IMAGE)


def test_a_name_of_the_test_firmware(command):
    options = ("--target", "generic", "--name", "cgen_firmware", "--test-firmware", "-o", "out")
    _assert_refused(command("compile", DIGITS, *options), 2, "another --name")


def test_a_missing_toolchain(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = command("run", DIGITS, "--target", "cortex-m4", "--outputs", "out.npz")
    _assert_refused(outcome, 1, "arm-none-eabi-gcc")


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_the_earlier_output_whole(command, monkeypatch, failure):
    command("compile", DIGITS, "--target", "cortex-m4", "-o", "kept")
    before = {file: file.read_bytes() for file in Path("kept").iterdir()}
    write, room = Path.write_bytes, iter(range(2))

    def write_two_files(path, data):
        if next(room, None) is None:
            write(path, data[:9])
            raise failure
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_two_files)
    assert command("compile", DIGITS, "--target", "rv32imc", "-o", "kept").status != 0
    assert {file: file.read_bytes() for file in Path("kept").iterdir()} == before
