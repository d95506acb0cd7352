"""A `.wav` file as the samples of a model whose one input takes a hop of sound in each run."""

from __future__ import annotations

import io
import math
import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, is_float
from cgen._base.errors import Error, UsageError
from cgen._base.files import read_file
from cgen._base.names import counted
from cgen._ir.ops.checks import require
from cgen._ir.relay.signature import Port

# The 16-bit sample that stands for 1.0.
FULL_SCALE = 32768

_CONVERT = "Save it as plain 16-bit PCM, as `sox IN.wav -b 16 -e signed -t wavpcm OUT.wav` does."
_MOST_CHANNELS = 16


def is_recording(path: Path) -> bool:
    return path.suffix.lower() == ".wav"


def read_recording(path: Path, ports: Sequence[Port], step: int | None) -> Array:
    """One array with a leading axis of samples."""
    data = read_file(path)
    try:
        require(
            len(ports) == 1,
            f"a recording feeds one input, but the model has {len(ports)}",
            "Give the samples in an .npz file.",
        )
        (pcm, rate), wanted = _decoded(data), ports[0].sample_rate
        if wanted and round(wanted) != rate:
            raise Error(
                f"it has {rate} samples a second, but the model's features are for {wanted:g}",
                remedy=f"Resample it, as `sox IN.wav -r {wanted:g} OUT.wav` does.",
            )
        return cut_into_hops(pcm, ports[0], step)
    except Error as error:
        raise error.at(str(path)) from None


def _decoded(data: bytes) -> tuple[Array, int]:
    """The samples as (time, channel), and their rate."""
    try:
        with wave.open(io.BytesIO(data)) as recording:
            channels, width, rate, count, *_ = recording.getparams()
            require(width == 2, f"its samples have {8 * width} bits, not 16", _CONVERT)
            sound = recording.readframes(min(count, len(data)))
    except (wave.Error, EOFError, RuntimeError) as error:
        detail = f" ({error})" if str(error) else ""
        raise Error(f"this is not a .wav file of PCM samples{detail}", remedy=_CONVERT) from None
    require(len(sound) == 2 * count * channels, "it is cut short", "Save or copy it again.")
    return np.frombuffer(sound, np.int16).reshape(count, channels), rate


def cut_into_hops(pcm: Array, port: Port, step: int | None) -> Array:
    """The inputs that int16 (time, channel) fills. They start `step` apart, or else end to end."""
    if step is not None and step < 1:
        raise UsageError(f"the step between inputs cannot be {step}", remedy="Give 1 or more.")
    described = f"the input {port.name!r} ({port.dtype}{list(port.shape)})"
    sizes = [size for size in port.shape if size != 1]
    channels = min(sizes) if len(sizes) == 2 else 1
    is_sound = port.nbytes and len(sizes) <= 2 and channels <= _MOST_CHANNELS
    require(
        is_sound and (is_float(port.dtype) or _takes_raw_samples(port)),
        f"{described} does not take 16-bit samples of sound",
        "If it takes features, name their front end with --features.",
    )
    require(
        pcm.shape[1] == channels,
        f"it has {counted(pcm.shape[1], 'channel')}, but {described} takes {channels}",
        "Mix or pick its channels. If the model takes features, give --features.",
    )
    length = math.prod(sizes) // channels
    require(len(pcm) >= length, f"its {len(pcm):,} samples do not fill {described} once")
    hops = np.lib.stride_tricks.sliding_window_view(pcm, length, axis=0)[:: step or length]
    require(
        len(hops) * port.nbytes <= limits.SAMPLE_BYTES,
        f"its inputs exceed the limit of {limits.SAMPLE_BYTES >> 20} MiB",
        "Use a shorter recording.",
    )
    is_interleaved = sizes[:1] == [length]
    hops = (hops.swapaxes(1, 2) if is_interleaved else hops).reshape(-1, *port.shape)
    return hops.astype(port.dtype) / FULL_SCALE if is_float(port.dtype) else hops


def _takes_raw_samples(port: Port) -> bool:
    """Converters derive the scale from 32767 or from 32768."""
    is_plain = port.scale in (None, 1) or math.isclose(
        port.scale or 0, 1 / FULL_SCALE, rel_tol=1e-4
    )
    return port.dtype == "int16" and is_plain and not port.zero_point
