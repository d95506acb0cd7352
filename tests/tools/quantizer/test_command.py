"""`cgen quantize` on a network from PyTorch, and what it says about bad samples."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import cgen
from cgen._ir.relay.signature import Port
from cgen._ir.samples import SampleStream

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "pytorch"
MODEL, CALIBRATION, TEST = (EXAMPLE / n for n in ("waves.onnx", "calibration.npz", "test.npz"))
SAMPLES = np.load(CALIBRATION)["x"]


@pytest.fixture(scope="module")
def quantized():
    return cgen.quantize(MODEL, SAMPLES, test=TEST)


def test_it_reports_and_writes_the_same_bytes(command, quantized):
    outcome = command("quantize", MODEL, "--inputs", CALIBRATION, "--test", TEST, "-o", "a.relay")
    assert (outcome.status, outcome.err) == (0, "")
    assert all(word in outcome.out for word in ("SNR", "Accuracy before", "Accuracy after"))
    quantized.write("b.relay")
    assert Path("a.relay").read_bytes() == Path("b.relay").read_bytes()
    # The float samples serve the integer input too.
    outcome = command("eval", "a.relay", "--integer-io", "--inputs", TEST, "--labels", TEST)
    assert f"({quantized.comparison.right_after} of 100)" in outcome.out


def test_the_result_is_near_the_floats(quantized):
    found, noise = quantized.comparison, [layer.snr for layer in quantized.layers]
    assert found.snr["scores"] > 35 and found.right_after >= found.right_before - 1
    assert noise == sorted(noise) and not quantized.float_layers


def test_the_plugin_holds_it_to_an_accuracy(cgen_device, quantized):
    compiled = cgen.compile(quantized, cgen_device.target, integer_io=True)
    checked = cgen_device.check(compiled, TEST, min_accuracy=0.9)
    assert checked.accuracy == quantized.comparison.right_after / 100
    with pytest.raises(AssertionError, match="below the minimum"):
        cgen_device.check(compiled, SAMPLES[:8], labels=[0] * 8, min_accuracy=1)
    with pytest.raises(AssertionError, match="needs labelled samples"):
        cgen_device.check(compiled, SAMPLES[:1], min_accuracy=0.5)


def spoiled(value):
    samples = SAMPLES.copy()
    samples[7, 0, 0, 3] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (spoiled(np.nan), "sample 7 holds NaN"),
        (spoiled(-np.inf), "sample 7 holds an infinity"),
        (SAMPLES[..., 1:], "shape [100, 1, 1, 47]"),
        (SAMPLES[:, 0], "array[:, None]"),
        (SAMPLES[:0], "no sample"),
        (SAMPLES * 0 + 1, "constant"),
    ],
)
def test_bad_samples_are_refused(command, samples, words):
    np.savez("bad.npz", x=samples)
    outcome = command("quantize", MODEL, "--inputs", "bad.npz", "-o", "out.relay")
    assert outcome.status == 1 and words in outcome.err and "bad.npz" in outcome.err
    assert not Path("out.relay").exists()


@pytest.mark.parametrize(
    ("samples", "words"), [(SAMPLES[0], "too few"), (SAMPLES[[0] * 32], "all the same")]
)
def test_poor_samples_get_a_warning(samples, words):
    with pytest.warns(UserWarning, match=words):
        cgen.quantize(MODEL, samples)


@pytest.mark.parametrize(
    ("name", "words"),
    [("m.pt2", "torch.export.load"), ("m.PTH", "onnx.export"), ("m.keras", "tf.")],
)
def test_a_frameworks_file_gets_its_export(command, name, words):
    Path(name).write_bytes(b"PK")
    outcome = command("quantize", name, "--inputs", CALIBRATION, "-o", "out.relay")
    assert outcome.status == 1 and words in outcome.err


@pytest.mark.parametrize("order", "CF")
def test_a_file_gives_its_samples_in_turn(tmp_path, order):
    np.savez_compressed(tmp_path / "x.npz", x=np.asarray(SAMPLES, ">f4", order))
    stream = SampleStream(tmp_path / "x.npz", [Port("x", SAMPLES.shape[1:], "float32")])
    assert np.array_equal([sample for (sample,) in stream], SAMPLES)


def test_a_file_is_never_whole_in_memory(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.ones((256, 8192), np.float32))
    tracemalloc.start()
    count = sum(1 for _ in SampleStream(tmp_path / "x.npz", [Port("x", (8192,), "float32")]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 256 and peak < 1 << 20
