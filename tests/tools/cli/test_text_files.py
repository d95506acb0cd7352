"""Text as Windows saves it: PowerShell's `>` writes UTF-16 with a byte-order mark."""

from pathlib import Path

import numpy as np
import pytest

from cgen._ir.relay.signature import Port
from cgen._lowering.custom.prototypes import read_function
from cgen._tools.checking.accuracy import read_labels
from tests.support.cli import DIGITS
from tests.support.tflite_builder import Tensor, single

pytestmark = pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])


def _saved(path, text, encoding):
    path.write_text("\ufeff" + text, encoding=encoding, newline="\r\n")
    return path


def test_relay_text(command, encoding):
    path = _saved(Path("model.relay"), "// größer\n" + DIGITS.read_text("utf-8"), encoding)
    assert command("print", path) == command("print", DIGITS)


def test_a_c_array(command, encoding):
    data = single("TANH", [Tensor((1, 4), "float32")], Tensor((1, 4), "float32")).to_bytes()
    Path("model.tflite").write_bytes(data)
    source = f"unsigned char model[] = {{\n{', '.join(map(hex, data))}\n}};\n"
    outcome = command("print", _saved(Path("model.cc"), source, encoding))
    assert outcome.status == 0 and outcome == command("print", "model.tflite")


def test_labels(tmp_path, encoding):
    path = _saved(tmp_path / "labels.txt", "2\n0\n1\n", encoding)
    np.testing.assert_array_equal(read_labels(path, 3, [Port("y", (3,), "int8")]), [2, 0, 1])


def test_the_c_of_a_custom_operator(tmp_path, encoding):
    source = "void twice(float *x)\n{\n    *x *= 2;\n}\n"
    assert read_function(_saved(tmp_path / "twice.c", source, encoding), "twice").source == source
