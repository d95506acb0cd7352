"""`cgen.features` against librosa, on the host and as firmware."""

import runpy
from functools import partial
from unittest import mock

import numpy as np
import pytest

import cgen
from cgen import features
from cgen._lowering.tolerance import allowance
from tests.support.cli import EXAMPLES
from tests.support.running import check_model

SPEECH = {"sr": 16000, "n_fft": 512, "hop_length": 320, "win_length": 480, "n_mels": 40}
SMALL = {"sr": 8000, "n_fft": 120, "hop_length": 50, "n_mels": 12}
# The arguments of `melspectrogram`, then those of `power_to_db` and of `mfcc` if they follow.
CASES = {
    "defaults": ({}, {}, {}),
    "log-mel": ({**SPEECH, "center": False, "fmin": 20, "fmax": 7600, "htk": True}, {"ref": 0.1}),
    "magnitudes": ({**SMALL, "power": 1, "window": "hamming", "norm": None},),
    "odd": ({**SMALL, "n_fft": 133, "win_length": 98, "power": 1.5, "norm": 2},),
    "gaps": ({**SMALL, "hop_length": 170, "win_length": 64, "center": False, "window": "boxcar"},),
    "one hop": ({**SMALL, "hop_length": 120, "center": False, "window": np.arange(120.0)},),
    "floor": ({**SMALL, "window": "blackman"}, {"amin": 1e-3}, {"n_mfcc": 9, "lifter": 22}),
    **{
        f"dct {kind} {norm}": (SMALL, {}, {"n_mfcc": 12, "dct_type": kind, "norm": norm})
        for kind in (1, 2, 3)
        for norm in ("ortho", None)
    },
}


def recording(length=4321):
    """Silence, then a rising tone in noise."""
    time, rng = np.arange(length), np.random.default_rng(0)
    sound = 9000 * np.sin(time**2 / 6000) + rng.normal(0, 500, length)
    return np.where(time < length // 6, 0, sound).astype(np.int16)


def chained(melspectrogram, power_to_db, mfcc, arguments):
    result = melspectrogram(**arguments[0])
    if len(arguments) > 1:
        result = power_to_db(result, top_db=None, **arguments[1])
    return mfcc(S=result, **arguments[2]) if len(arguments) > 2 else result


def front_end(*arguments):
    return chained(features.melspectrogram, features.power_to_db, features.mfcc, arguments)


@pytest.fixture(scope="module")
def librosas():
    # Importing librosa would compile ufuncs for many seconds, and these functions use none.
    with mock.patch("numba.guvectorize"), mock.patch("numba.vectorize"):
        from librosa import feature, power_to_db

        steps = partial(feature.melspectrogram, y=recording() / 32768), power_to_db, feature.mfcc
    return {name: chained(*steps, case) for name, case in CASES.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_whole_recording_equals_librosa(name, librosas):
    actual, expected = features.extract(front_end(*CASES[name]), recording()), librosas[name]
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-6 * np.abs(expected).max())


def test_firmware_gives_librosas_frames_after_the_delay(librosas):
    module = cgen.relay.fromtext(front_end(*CASES["log-mel"]).astext())
    hops = recording()[: 13 * 320].reshape(13, 1, 1, 320)
    _, run = check_model(module, "cortex-m4", list(map(list, hops)))
    actual = np.concatenate([frame for (frame,) in run.outputs]).T
    expected = librosas["log-mel"]
    assert module["main"].attrs["frame_delay"] == 1
    assert (np.abs(actual[:, 1:] - expected) <= allowance(expected.astype(np.float32))).all()


def test_a_front_end_from_elsewhere_gives_a_frame_for_each_step():
    pcm = cgen.relay.var("pcm", shape=(1, 3), dtype="int16")
    frames = features.extract(cgen.IRModule.from_expr(-pcm), np.arange(8, dtype="i2"), step=2)
    assert frames.T.tolist() == [[0, -1, -2], [-2, -3, -4], [-4, -5, -6]]


REFUSALS = {
    "top_db depends on the loudest frame": lambda: features.power_to_db(front_end(SMALL)),
    "a function as ref": lambda: front_end(SMALL, {"ref": np.max}),
    "without S, librosa's mfcc uses top_db": lambda: features.mfcc(sr=16000),
    "n_mels would have no effect": lambda: front_end(SMALL, {}, {"n_mels": 3}),
    "n_mfcc 20 exceeds the 12 bands": lambda: front_end(SMALL, {}, {}),
    "pad_mode 'reflect'": lambda: front_end({"pad_mode": "reflect"}),
    "no window 'kaiser'": lambda: front_end({"window": "kaiser"}),
    "window is not 2048 numbers": lambda: front_end({"window": ("kaiser", 4.0)}),
    "win_length 4096 exceeds": lambda: front_end({"win_length": 4096}),
    "hop_length must be a positive whole": lambda: front_end({"hop_length": 1.5}),
    "more entries than the limit": lambda: front_end({"n_fft": 10**12}),
    "not a rising range": lambda: front_end({"fmin": 20000}),
    "S must be a front end": lambda: features.mfcc(S=np.ones((40, 9))),
    "one channel of int16": lambda: features.extract(front_end(SMALL), np.zeros(500)),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_what_cannot_follow_librosa_is_refused(cause):
    with pytest.raises(cgen.Error, match=cause):
        REFUSALS[cause]()


def test_the_example_hears_what_it_plays(tmp_path, capsys):
    runpy.run_path(EXAMPLES / "keywords" / "listen.py")["main"]("cortex-m4", tmp_path)
    *_, played, heard = capsys.readouterr().out.splitlines()
    assert {"up", "down"} <= set(played.split())
    assert heard.removeprefix("heard:") == played.removeprefix("played:")
