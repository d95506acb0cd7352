from pathlib import Path

import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._ir.relay.signature import Port
from cgen._ir.samples import match_samples
from cgen._tools.checking.accuracy import predictions, read_labels
from cgen._tools.checking.device import DeviceUnderTest
from cgen._tools.runner import RunOptions
from tests.support import corpus
from tests.support.cli import DIGIT_SAMPLES, DIGITS

RUN = ("run", DIGITS, "--target", "generic", "--inputs", DIGIT_SAMPLES, "--labels")
ONE_WRONG = [0, 1, 2, 3, 4, 5, 6, 7, 8, 0]


@pytest.mark.parametrize("file", ["labels.npy", "labels.npz", "LABELS.TXT"])
def test_run_reports_the_accuracy(command, file):
    np.save("labels.npy", ONE_WRONG)
    np.savez("labels.npz", labels=ONE_WRONG)
    Path("LABELS.TXT").write_text("\r\n".join(map(str, ONE_WRONG)), encoding="utf-8-sig")
    assert "Accuracy: 90.0% (9 of 10)" in command(*RUN, file).out


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 2", "2 labels for 10 samples"), ("cat", "cannot read"), ("10 " * 10, "no class")],
)
def test_wrong_labels_are_refused(command, text, cause):
    Path("labels.txt").write_text(text)
    status, _, err = command(*RUN, "labels.txt")
    assert status == 1 and "labels.txt" in err and cause in err


def test_the_labels_may_lie_beside_the_samples(command):
    np.savez("both.npz", **np.load(DIGIT_SAMPLES), labels=ONE_WRONG)
    both = ("--inputs", "both.npz", "--labels", "both.npz")
    assert "Accuracy: 90.0%" in command("run", DIGITS, "--target", "generic", *both).out


def test_a_model_without_outputs_has_no_accuracy():
    with pytest.raises(Error, match="no first output"):
        read_labels(DIGITS.with_name("labels.npy"), 10, [])


def test_a_single_score_is_a_yes_or_a_no():
    outputs = [[np.array([value], np.int8)] for value in (-100, 100)]
    assert predictions(Port("p", (1,), "int8", 1 / 256, -128), outputs).tolist() == [0, 1]


@pytest.mark.soak
@corpus.needs_corpus
def test_a_thousand_samples_run_through_one_boot(command):
    np.savez(
        "in.npz", in_0=np.random.default_rng(0).integers(-128, 128, (1000, 1, 49, 10, 1), "int8")
    )
    model = corpus.ROOT / "tflite" / "models" / "kws.tflite"
    assert (
        "on 1,000 samples"
        in command("run", model, "--target", "cortex-m4", "--inputs", "in.npz").out
    )


def test_every_reader_of_samples_passes_over_their_labels(command):
    np.savez("both.npz", **np.load(DIGIT_SAMPLES), labels=ONE_WRONG)
    for words in (("eval", DIGITS), ("run", DIGITS, "--target", "generic")):
        assert command(*words, "--inputs", "both.npz") == command(*words, "--inputs", DIGIT_SAMPLES)
    for inputs in ("both.npz", dict(np.load("both.npz"))):
        assert len(DeviceUnderTest("generic", RunOptions()).check(DIGITS, inputs).outputs) == 10


def test_an_input_may_be_named_labels():
    samples = match_samples([Port("labels", (2,), "int8")], {"labels": np.int8([4, 5])})
    assert samples.inputs[0][0].tolist() == [4, 5]
