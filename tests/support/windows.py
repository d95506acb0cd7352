"""Hops for a model, and what the plain model gives on the windows that they make."""

import numpy as np

from cgen._ir.interpreter import run_model
from cgen._ir.relay.signature import signature_of
from cgen._ir.samples import random_samples
from cgen._tools.interface import Interface
from tests.support.graphs import random_timeline


def on_each_window(plain, samples, axis=1):
    port = signature_of(plain["main"]).inputs[0]
    window, whole = np.full(port.shape, port.zero_point, port.dtype), []
    for newest, *others in samples:
        window = np.concatenate([window, newest], axis).take(range(-port.shape[axis], 0), axis)
        whole.append([window, *others])
    return run_model(plain, whole)


def random_hops(seed, runs):
    """A random model with a random hop, samples for it, and the plain model's outputs."""
    plain, axis = random_timeline(seed, ("integer", "qnn", "float")[seed % 3])
    length = signature_of(plain["main"]).inputs[0].shape[axis]
    rng = np.random.default_rng(seed)
    hops = [hop for hop in (1, 2, 2, 3, 4, 4, 6, 8, 12, 24, 48) if length // 32 < hop < length]
    hop = rng.choice(hops) if rng.random() < 0.9 else rng.integers(1, length + 1)
    module = Interface(hop=hop, time_axis=axis).applied_to(plain)
    samples = random_samples(signature_of(module["main"]).inputs, runs).inputs
    return module, samples, on_each_window(plain, samples, axis)
