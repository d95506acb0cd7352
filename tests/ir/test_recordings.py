"""`.wav` files as the inputs of `run` and `eval`."""

import wave
from pathlib import Path

import numpy as np
import pytest

import cgen

SOUND = np.arange(-700, 700, 100, dtype=np.int16)


def save(name="sound.wav", channels=1, width=2):
    with wave.open(name, "wb") as file:
        file.setparams((channels, width, 16000, 0, "NONE", ""))
        file.writeframes(SOUND.tobytes())
    return name


def copying(shape, dtype="int16", **attributes):
    pcm = cgen.relay.var("pcm", shape=shape, dtype=dtype)
    main = cgen.relay.Function([pcm], cgen.relay.copy(pcm)).with_attr(attributes)
    Path("model.relay").write_text(cgen.IRModule.from_expr(main).astext())
    return "model.relay"


@pytest.mark.parametrize(
    ("shape", "dtype", "channels", "options", "expected"),
    [
        ((1, 4), "int16", 1, [], SOUND[:12]),
        ((4, 1), "float32", 1, [], SOUND[:12] / 32768),
        ((6,), "int16", 1, ["--wav-step", "8"], [SOUND[:6], SOUND[8:]]),
        ((9,), "int16", 1, ["--wav-step", "5"], [SOUND[:9], SOUND[5:]]),
        ((3, 2), "int16", 2, [], SOUND[:12]),
        ((1, 2, 3), "int16", 2, [], SOUND[:12].reshape(2, 3, 2).swapaxes(1, 2)),
    ],
)
def test_a_recording_is_cut_into_inputs(command, shape, dtype, channels, options, expected):
    files = ["--inputs", save("SOUND.WAV", channels), "--outputs", "out.npz"]
    assert command("eval", copying(shape, dtype), *files, *options).status == 0
    np.testing.assert_array_equal(np.load("out.npz")["out_0"], np.reshape(expected, (-1, *shape)))


def test_run_takes_a_recording(command):
    outcome = command("run", copying((1, 7)), "--target", "generic", "--inputs", save())
    assert "matches the interpreter on 2 samples" in outcome.out


def edited(change):
    Path("sound.wav").write_bytes(change(Path(save()).read_bytes()))
    return "sound.wav"


MISFITS = {
    "it has 2 channels, but the input 'pcm'": lambda: (copying((4,)), save(channels=2)),
    "it has 1 channel, but": lambda: (copying((4, 2)), save()),
    "its samples have 8 bits": lambda: (copying((4,)), save(width=1)),
    "unknown format: 3": lambda: (copying((4,)), edited(lambda b: b[:20] + b"\3" + b[21:])),
    "not a .wav file": lambda: (copying((4,)), edited(lambda b: b[:30])),
    "it is cut short": lambda: (copying((4,)), edited(lambda b: b[:-3])),
    "its 14 samples do not fill": lambda: (copying((15,)), save()),
    "(int8[4]) does not take 16-bit": lambda: (copying((4,), "int8"), save()),
    "(int16[4]) does not take": lambda: (
        copying((4,), input_scales=[0.3], input_zero_points=[0]),
        save(),
    ),
    "name their front end with --features": lambda: (copying((49, 40), "float32"), save()),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_a_recording_that_does_not_fit_is_refused(command, cause):
    model, recording = MISFITS[cause]()
    outcome = command("eval", model, "--inputs", recording)
    assert outcome.status == 1
    assert "sound.wav" in outcome.err
    assert cause in " ".join(outcome.err.split())


def test_a_step_needs_a_recording(command):
    assert "needs a .wav file" in command("eval", copying((4,)), "--wav-step", "2").err
    assert (
        "cannot be 0" in command("eval", "model.relay", "--inputs", save(), "--wav-step", "0").err
    )


@pytest.mark.parametrize(("rate", "status"), [(16000, 0), (8000, 1)])
def test_a_front_end_takes_only_recordings_of_its_own_rate(command, rate, status):
    front_end = cgen.features.melspectrogram(sr=rate, n_fft=8, hop_length=4, n_mels=1)
    Path("front.relay").write_text(front_end.astext())
    network = copying((1, 1), "float32")
    outcome = command("eval", network, "--features", "front.relay", "--inputs", save())
    assert outcome.status == status
    assert ("sox IN.wav -r 8000" in outcome.err) == bool(status)
