"""Log-mel and MFCC front ends as Relay modules, with librosa's arguments and results.

A front end takes one hop of int16 samples in each run, and gives one frame of features. Its state
holds the overlap. What needs more than the samples so far is refused.
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._frontends.budget import ImportBudget
from cgen._frontends.graph import GraphBuilder, shape_of
from cgen._frontends.loading import load_model
from cgen._frontends.mel import cosine_transform, mel_filters, window_weights
from cgen._ir.interpreter import run_model
from cgen._ir.loops.tensor import check_table
from cgen._ir.ops.checks import require
from cgen._ir.ops.signal.bands import FilterBank
from cgen._ir.recordings import FULL_SCALE, cut_into_hops
from cgen._ir.relay.expr import Constant, Expr, Function, Tuple, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.types import TensorType

__all__ = ["extract", "melspectrogram", "mfcc", "power_to_db"]

_WHOLE_RECORDING = "depends on the loudest frame of a whole recording, which a stream cannot know"


def melspectrogram(
    *,
    sr: float = 22050,
    n_fft: int = 2048,
    hop_length: int = 512,
    win_length: int | None = None,
    window: str | Sequence[float] | Array | Callable[[int], Array] = "hann",
    center: bool = True,
    pad_mode: str = "constant",
    power: float = 2.0,
    n_mels: int = 128,
    fmin: float = 0.0,
    fmax: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
) -> IRModule:
    """From `pcm`, int16[1, hop_length], to `features`, float32[1, n_mels]. 32768 is 1.0.

    Run `frame_delay + k` gives librosa's frame k. `frame_delay` is an attribute of `@main`.
    """
    win_length = n_fft if win_length is None else win_length
    _require_counts(n_fft=n_fft, hop_length=hop_length, win_length=win_length, n_mels=n_mels)
    _require_positive(sr=sr, power=power)
    require(win_length <= n_fft, f"win_length {win_length} exceeds n_fft {n_fft}")
    require(
        not center or pad_mode == "constant",
        f"pad_mode {pad_mode!r} needs the end of the recording, which a stream cannot know",
        "Use pad_mode='constant', or center=False.",
    )
    n_fft, hop_length, win_length = int(n_fft), int(hop_length), int(win_length)
    span = fmin, sr / 2 if fmax is None else fmax
    filters = mel_filters(np.fft.rfftfreq(n_fft, 1 / sr), n_mels, span, htk, norm)
    if not filters.any(axis=1).all():
        warnings.warn("Some mel filters are empty. Lower n_mels, or raise n_fft.", stacklevel=2)
    weights = window_weights(window, win_length) / FULL_SCALE

    # librosa centres the window in the frame. Its place there changes only the phases.
    padding = n_fft // 2 if center else 0
    first_sample = (n_fft - win_length) // 2 - padding
    delay = max(math.ceil((first_sample + win_length) / hop_length) - 1, 0)
    kept = max(delay * hop_length - first_sample, 0)

    graph = GraphBuilder(ImportBudget())
    pcm = Var("pcm", TensorType((1, hop_length), "int16"))
    overlap = [Var("overlap", TensorType((1, kept), "int16"))] if kept else []
    with graph.layer("window", "melspectrogram"):
        samples = graph.concatenate([*overlap, pcm], 1)
        state = [
            graph.slice_axis(samples, 1, range(hop_length, hop_length + kept)) for _ in overlap
        ]
        start = kept + first_sample - delay * hop_length
        frame = graph.cast(
            graph.slice_axis(samples, 1, range(start, start + win_length)), "float32"
        )
        frame = graph.call("multiply", frame, weights.astype(np.float32))
    with graph.layer("spectrum", "melspectrogram"):
        levels = _levels(graph, graph.call("signal.rfft", frame, length=n_fft), power)
    with graph.layer("mel", "melspectrogram"):
        bank, bands = FilterBank.of_matrix(filters.astype(np.float32))
        require(bands.size, "every mel filter is empty", "Widen fmin to fmax, or raise n_fft.")
        mels = graph.apply(bank, levels, bands)
    attributes = {
        "output_tensor_names": ["features"],
        "input_sample_rates": [float(sr)],
        "initial_state": [Constant(np.zeros((1, kept), np.int16)) for _ in overlap],
        "frame_delay": delay,
        "first_frame_samples": n_fft - 2 * padding,
    }
    return _module(Function([pcm, *overlap], Tuple([mels, *state]), attrs=attributes))


def _levels(graph: GraphBuilder, bins: Expr, power: float) -> Expr:
    energy = graph.call("sum", graph.call("multiply", bins, bins), axis=(2,))
    if power == 1:
        return graph.call("sqrt", energy)
    return energy if power == 2 else graph.call("power", energy, power / 2)


def power_to_db(
    S: IRModule, *, ref: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> IRModule:
    """The front end `S`, followed by `10 * log10(max(S, amin) / ref)`. Give `top_db=None`."""
    require(
        top_db is None,
        f"top_db {_WHOLE_RECORDING}",
        "Give top_db=None, here and in librosa. A larger amin sets a fixed floor.",
    )
    require(not callable(ref), f"a function as ref {_WHOLE_RECORDING}", "Give a number.")
    require(isinstance(ref, Real), f"ref must be a number, not {ref!r}")
    _require_positive(amin=amin)

    def decibels(graph: GraphBuilder, levels: Expr) -> Expr:
        logarithms = graph.call("log", graph.call("maximum", levels, amin))
        scaled = graph.call("multiply", logarithms, 10 / math.log(10))
        offset = 10 * math.log10(max(amin, abs(ref)))
        return graph.call("subtract", scaled, offset) if offset else scaled

    return _followed_by(S, "power_to_db", decibels)


def mfcc(
    *,
    S: IRModule | None = None,
    n_mfcc: int = 20,
    dct_type: int = 2,
    norm: str | None = "ortho",
    lifter: float = 0,
    **unused: Any,
) -> IRModule:
    """The log-mel front end `S`, followed by its cosine transform."""
    if S is None:
        raise Error(
            f"without S, librosa's mfcc uses top_db=80, which {_WHOLE_RECORDING}",
            remedy="Give S=power_to_db(melspectrogram(...), top_db=None), here and in librosa.",
        )
    # librosa ignores these beside S, but only the rate is harmless to repeat.
    stray = ", ".join(sorted(unused.keys() - {"sr"}))
    require(not stray, f"{stray} would have no effect beside S", "Tell melspectrogram instead.")
    _require_counts(n_mfcc=n_mfcc)
    require(isinstance(lifter, Real) and lifter >= 0, f"lifter must be 0 or more, not {lifter!r}")

    def cepstrum(graph: GraphBuilder, levels: Expr) -> Expr:
        bands = shape_of(levels)[-1]
        require(n_mfcc <= bands, f"n_mfcc {n_mfcc} exceeds the {bands} bands")
        matrix = cosine_transform(bands, dct_type, norm)[:n_mfcc]
        if lifter:
            matrix *= 1 + lifter / 2 * np.sin(np.pi * np.arange(1, n_mfcc + 1) / lifter)[:, None]
        return graph.call("nn.dense", levels, matrix.astype(np.float32), units=int(n_mfcc))

    return _followed_by(S, "mfcc", cepstrum)


def extract(
    front_end: IRModule | str | os.PathLike[str], pcm: Array, *, step: int | None = None
) -> Array:
    """Runs a front end over a whole recording on the host. Gives (features, frames), as librosa.

    One from elsewhere gives a frame for each whole input. If it keeps no overlap itself, its
    inputs start `step` samples apart.
    """
    module = load_model(front_end if isinstance(front_end, IRModule) else Path(front_end))
    main, pcm = module["main"], np.asarray(pcm)
    signature = signature_of(main)
    ports = (*signature.inputs, *signature.outputs)
    require(len(signature.inputs) == len(ports) - 1 == 1, "a front end has one input and output")
    require(
        pcm.ndim == 1 and pcm.dtype == np.int16,
        f"the recording must be one channel of int16, not {pcm.dtype}{list(pcm.shape)}",
        "Convert floats with np.round(y * 32768).clip(-32768, 32767).astype('int16').",
    )
    delay = main.attrs.get("frame_delay", 0)
    if "first_frame_samples" in main.attrs:
        require(step is None, "this front end keeps its own overlap", "Leave out step.")
        hop, needed = math.prod(ports[0].shape), main.attrs["first_frame_samples"]
        require(len(pcm) >= needed, f"{len(pcm)} samples are fewer than a frame of {needed}")
        # Silence after the end brings out the last frames.
        total = (delay + 1 + (len(pcm) - needed) // hop) * hop
        pcm = np.pad(pcm, (0, max(total - len(pcm), 0)))[:total]
    runs = run_model(module, ([hop] for hop in cut_into_hops(pcm[:, None], ports[0], step)))
    return np.stack([features.ravel() for (features,) in runs[delay:]], axis=1)


def _followed_by(
    front_end: IRModule, name: str, step: Callable[[GraphBuilder, Expr], Expr]
) -> IRModule:
    is_ours = isinstance(front_end, IRModule) and "frame_delay" in front_end["main"].attrs
    require(
        is_ours, f"S must be a front end that cgen.features made, not {type(front_end).__name__}"
    )
    main, graph = infer_types(front_end)["main"], GraphBuilder(ImportBudget())
    features, *state = graph.fields(main.body)
    with graph.layer(name, name):
        return _module(
            Function(main.params, Tuple([step(graph, features), *state]), attrs=main.attrs)
        )


def _module(main: Function) -> IRModule:
    return infer_types(IRModule({"main": main}))


def _require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        is_count = isinstance(count, Integral) and int(count) > 0
        require(is_count, f"{name} must be a positive whole number, not {count!r}")
        check_table(count)


def _require_positive(**numbers: Any) -> None:
    for name, number in numbers.items():
        is_positive = isinstance(number, Real) and 0 < float(number) < math.inf
        require(is_positive, f"{name} must be a positive number, not {number!r}")
