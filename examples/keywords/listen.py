"""From samples to a smoothed decision: trains a tiny keyword spotter, and runs it under QEMU.

    python examples/keywords/listen.py [TARGET [FOLDER]]

Its two "words" are whistles that go up or down, which it makes itself. The front end, the network
and a recording are left in FOLDER.
"""

import subprocess
import sys
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cgen
from cgen import features, relay

RATE, HOP, BANDS = 8000, 160, 16
# The network sees this many frames, which is 0.4 seconds.
FRAMES = 20
NAMES = ("nothing", "up", "down")
# A word counts when the running mean of its probability passes the threshold.
SMOOTHING, THRESHOLD = 0.25, 0.7

MELS = features.melspectrogram(sr=RATE, n_fft=256, hop_length=HOP, n_mels=BANDS, center=False)
FRONT_END = features.power_to_db(MELS, top_db=None)


def recording(words: list[int], rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    """The words in noise, as int16, and the sample at which each ends."""
    parts = [np.zeros(FRAMES * HOP)]
    for word in words:
        length = int(rng.uniform(0.2, 0.3) * RATE)
        pitch = np.geomspace(rng.uniform(400, 700), rng.uniform(1600, 2600), length)
        pitch = pitch if NAMES[word] == "up" else pitch[::-1]
        whistle = np.sin(2 * np.pi * np.cumsum(pitch) / RATE) * np.hanning(length) ** 0.3
        parts += [rng.uniform(2000, 12000) * whistle, np.zeros(int(rng.uniform(0.4, 0.5) * RATE))]
    sound = np.concatenate(parts)
    sound += rng.normal(0, rng.uniform(100, 600), len(sound))
    return sound.astype(np.int16), np.cumsum([len(part) for part in parts])[1::2].tolist()


def examples(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Windows of the firmware's own features. One holds a word from when that has ended."""
    windows, labels = [], []
    for _ in range(8):
        words = rng.permutation([1, 1, 2, 2]).tolist()
        pcm, ends = recording(words, rng)
        frames = features.extract(FRONT_END, pcm).T
        classes = np.zeros(len(frames), int)
        for word, end in zip(words, ends):
            classes[end // HOP - 2 : end // HOP + 7] = word
        windows += [frames[first : first + FRAMES] for first in range(len(frames) - FRAMES + 1)]
        labels += classes[FRAMES - 1 :].tolist()
    return np.reshape(windows, (len(labels), -1)), np.array(labels)


def train(windows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The weights and biases of two dense layers, by gradient descent on the cross-entropy."""
    mean, spread = windows.mean(), windows.std()
    x, wanted = (windows - mean) / spread, np.eye(len(NAMES))[labels]
    w1, w2 = rng.normal(0, 0.05, (16, x.shape[1])), rng.normal(0, 0.2, (len(NAMES), 16))
    b1, b2 = np.zeros(len(w1)), np.zeros(len(w2))
    for batch in rng.integers(len(x), size=(1500, 32)):
        hidden = np.maximum(x[batch] @ w1.T + b1, 0)
        odds = np.exp(hidden @ w2.T + b2)
        error = (odds / odds.sum(1, keepdims=True) - wanted[batch]) / len(batch)
        inner = error @ w2 * (hidden > 0)
        gradients = inner.T @ x[batch], inner.sum(0), error.T @ hidden, error.sum(0)
        for value, gradient in zip((w1, b1, w2, b2), gradients):
            value -= 0.03 * gradient
    return [w1 / spread, b1 - w1.sum(1) * mean / spread, w2, b2]


def spotter(parameters: list[np.ndarray]) -> cgen.IRModule:
    """From a window of features to the probability of each word."""
    w1, b1, w2, b2 = (relay.const(each, "float32") for each in parameters)
    window = relay.var("window", shape=(1, FRAMES, BANDS))
    hidden = relay.nn.relu(relay.nn.dense(relay.nn.batch_flatten(window), w1) + b1)
    return cgen.IRModule.from_expr(relay.nn.softmax(relay.nn.dense(hidden, w2) + b2))


def words_in(probabilities: np.ndarray) -> Iterator[int]:
    """What firmware does after each run: smooth, and report a word once, as it becomes sure."""
    mean, last = np.eye(len(NAMES))[0], 0
    # Until the window has filled, the network sees zeros that no recording gave.
    for newest in probabilities[FRAMES:]:
        mean += SMOOTHING * (newest - mean)
        if mean.max() > THRESHOLD and mean.argmax() != last:
            last = int(mean.argmax())
            if NAMES[last] != "nothing":
                yield last


def main(target: str = "cortex-m4", folder: str | Path = "build/keywords") -> None:
    rng, folder = np.random.default_rng(0), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "front_end.relay").write_text(FRONT_END.astext())
    (folder / "spotter.relay").write_text(spotter(train(*examples(rng), rng)).astext())
    played = [1, 2, 2, 1]
    with wave.open(str(folder / "test.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(recording(played, rng)[0].tobytes())

    command = f"cgen run spotter.relay --features front_end.relay --target {target}"
    command += " --inputs test.wav --outputs scores.npz"
    print("$", command, flush=True)
    subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)

    probabilities = np.load(folder / "scores.npz")["out_0"][:, 0]
    print("played:", *(NAMES[word] for word in played))
    print("heard:", *(NAMES[word] for word in words_in(probabilities)))


if __name__ == "__main__":
    main(*sys.argv[1:])
