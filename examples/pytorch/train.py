"""Trains a small network to tell waveforms apart, and saves what `cgen quantize` needs.

    pip install torch onnx onnxscript
    python examples/pytorch/train.py

The data is synthetic: noisy sine, square, triangle and sawtooth waves.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

HERE = Path(__file__).parent
LENGTH, STEPS, BATCH = 48, 400, 32
RANDOM = np.random.default_rng(0)


def waves(count):
    """Signals of shape [count, 1, LENGTH], and their classes."""
    start, rate = RANDOM.uniform(0, 1, (count, 1)), RANDOM.uniform(0.04, 0.1, (count, 1))
    phase = (start + rate * np.arange(LENGTH)) % 1
    shapes = [
        np.sin(2 * np.pi * phase),
        np.sign(phase - 0.5),
        4 * abs(phase - 0.5) - 1,
        2 * phase - 1,
    ]
    labels = RANDOM.integers(len(shapes), size=count)
    signals = np.choose(labels[:, None], shapes) + RANDOM.normal(0, 0.15, phase.shape)
    return signals[:, None].astype(np.float32), labels


torch.manual_seed(0)
model = nn.Sequential(
    *(nn.Conv1d(1, 8, 5, stride=2), nn.BatchNorm1d(8), nn.ReLU()),
    *(nn.Conv1d(8, 16, 3, dilation=2), nn.BatchNorm1d(16), nn.ReLU()),
    *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 4)),
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(STEPS):
    signals, labels = map(torch.from_numpy, waves(BATCH))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(signals), labels).backward()
    optimizer.step()

samples, (tests, labels) = waves(100)[0], waves(100)
example = (torch.from_numpy(samples[:1]),)
exported = torch.onnx.export(model.eval(), example, input_names=["x"], output_names=["scores"])
proto = exported.model_proto
for node in proto.graph.node:
    del node.metadata_props[:]  # Stack traces, with the paths of this computer.
onnx.save(proto, HERE / "waves.onnx")
np.savez(HERE / "calibration.npz", x=samples[:, None])
np.savez(HERE / "test.npz", x=tests[:, None], labels=labels)
