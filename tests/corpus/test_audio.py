"""What the audio cases of the field promise beyond their results."""

import re

import numpy as np
import pytest

import cgen
from cgen._tools.checking.benchmark import measure
from cgen._tools.runner.elf import symbols_of
from cgen._tools.runner.linking import link_alone
from tests.support import corpus
from tests.support.oracles import run_tflite_micro

pytestmark = corpus.needs_corpus

FIELD = corpus.ROOT / "field"
PREPROCESSOR = FIELD / "audio_preprocessor.tflite"
MICRO_SPEECH = corpus.ROOT / "tflite" / "models" / "micro_speech.tflite"
WORDS = ("silence", "unknown", "yes", "no")


@pytest.mark.parametrize(
    ("name", "figure", "most"),
    [
        pytest.param("stft512", "instructions", 30_000, marks=pytest.mark.soak),
        ("mfcc_frame", "cycles", 100_000),
    ],
)
def test_a_frame_is_cheap_on_cortex_m4(name, figure, most):
    assert getattr(measure(cgen.compile(FIELD / f"{name}.onnx", "cortex-m4")), figure) <= most


def test_the_integer_front_end_links_no_floating_point(tmp_path):
    linked = link_alone(cgen.compile(PREPROCESSOR, "cortex-m0")._artifact, tmp_path)
    names = [symbol.name for symbol in symbols_of(linked)]
    assert "audio_preprocessor_run" in names
    assert not [name for name in names if re.match(r"__aeabi_(c?[fd]|\w+2[fd])|__\w+[sd]f", name)]


@pytest.mark.parametrize("word", ["yes", pytest.param("no", marks=pytest.mark.soak)])
def test_micro_speech_hears_a_recording_with_tflite_micros_bits(word, command):
    recording = FIELD / f"{word}.wav"
    files = ["--features", PREPROCESSOR, "--inputs", recording, "--outputs", "out.npz"]
    outcome = command("run", MICRO_SPEECH, "--target", "cortex-m0", *files, "--wav-step", "320")
    assert outcome.status == 0, outcome.err
    scores = np.load("out.npz")["out_0"][-1]
    assert WORDS[scores.argmax()] == word

    pcm = np.frombuffer(recording.read_bytes()[-32000:], np.int16)
    frames = [[pcm[None, start : start + 480].copy()] for start in range(0, 49 * 320, 320)]
    window = np.reshape(run_tflite_micro(PREPROCESSOR.read_bytes(), frames), (1, -1))
    ((expected,),) = run_tflite_micro(MICRO_SPEECH.read_bytes(), [[window]])
    np.testing.assert_array_equal(scores, expected)
