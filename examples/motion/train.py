"""Trains a small network that tells rest, walking and shaking from a 3-axis accelerometer.

    python examples/motion/train.py motion.relay

It makes up its own recordings. The convolutions stay random, and only the last layer is fitted.
"""

import sys
from pathlib import Path

import numpy as np

import cgen
from cgen import relay

RATE, WINDOW, AXES = 50, 128, 3
# For each activity, the ranges of its frequency in hertz and of its amplitude in g.
ACTIVITIES = (((1, 9), (0, 0.02)), ((1.5, 2.5), (0.3, 0.7)), ((6, 9), (0.5, 1.2)))
RECORDINGS, HELD_OUT = 360, 60


def recording(activity: int, rng: np.random.Generator) -> np.ndarray:
    hertz, amplitude = (rng.uniform(*bounds) for bounds in ACTIVITIES[activity])
    angles = 2 * np.pi * hertz / RATE * np.arange(WINDOW)[:, None] + rng.uniform(0, 7, AXES)
    return amplitude * np.sin(angles) + (0, 0, 1) + rng.normal(0, 0.03, (WINDOW, AXES))


def features(x: relay.Expr, filters: list[np.ndarray]) -> relay.Expr:
    for weights in filters:
        x = relay.nn.conv1d(x, relay.const(weights), data_layout="NWC", kernel_layout="WIO")
        x = relay.nn.max_pool1d(relay.nn.relu(x), pool_size=2, strides=2, layout="NWC")
    return relay.mean(x, axis=1)


def main() -> None:
    rng = np.random.default_rng(0)
    labels = np.arange(RECORDINGS) % len(ACTIVITIES)
    windows = np.array([recording(label, rng) for label in labels], np.float32)
    shapes = ((5, AXES, 16), (5, 16, 24), (5, 24, 24))
    filters = [rng.normal(0, (2 / 5 / shape[1]) ** 0.5, shape) for shape in shapes]

    batch = relay.var("batch", shape=windows.shape)
    extract = cgen.IRModule.from_expr(features(batch, filters))
    found = relay.create_executor(mod=extract).evaluate()(windows).numpy()
    rows = np.c_[found, np.ones(RECORDINGS)]
    wanted = np.eye(len(ACTIVITIES))[labels]
    fitted = np.linalg.lstsq(rows[HELD_OUT:], wanted[HELD_OUT:], rcond=1e-3)[0]
    right = (rows[:HELD_OUT] @ fitted).argmax(1) == labels[:HELD_OUT]
    print(f"Accuracy on {HELD_OUT} held-out recordings: {right.mean():.0%}")

    window = relay.var("acceleration", shape=(1, WINDOW, AXES))
    scores = relay.nn.dense(features(window, filters), relay.const(fitted[:-1].T))
    module = cgen.IRModule.from_expr(scores + relay.const(fitted[-1]))
    Path(sys.argv[1]).write_text(relay.transform.InferType()(module).astext(), encoding="utf-8")


if __name__ == "__main__":
    main()
