"""Input and output arrays: how they match a model's ports, and their `.npz` files."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, integer_range, is_float, is_integer
from cgen._base.errors import Error, UsageError
from cgen._base.files import is_same_file, read_file, write_file
from cgen._base.names import shortened
from cgen._ir.recordings import is_recording, read_recording
from cgen._ir.relay.signature import Port
from cgen._ir.relay.text.spelling import local_name

# The array of each sample's class, which may lie beside the inputs.
LABELS = "labels"

# Unquantized wide integers are mostly counts and indices, so random ones stay small.
_SMALL_INTEGERS = 8
_LONGEST_LIST = 400
_DAMAGED = "this is not a whole .npz file of numeric arrays"
_SAVE = "Write it with numpy.savez(path, in_0=array)."
_SPLIT = "Split the samples over several files."


class Samples(NamedTuple):
    inputs: list[list[Array]]
    # The arrays came with a leading axis of samples, so the outputs get one too.
    sequence: bool


def one_sample(
    ports: Sequence[Port], arrays: Sequence[Any], named: Mapping[str, Any]
) -> list[Array]:
    if len(arrays) > len(ports):
        raise Error(f"the model takes {len(ports)} input(s), not {len(arrays)}")
    keys = _keys_of(ports[len(arrays) :], len(arrays), named)
    samples = _samples(ports, [*arrays, *(named[key] for key in keys)])
    if samples.sequence:
        raise Error("the inputs have an extra leading axis", remedy="Give one sample at a time.")
    return samples.inputs[0]


def match_samples(ports: Sequence[Port], arrays: Mapping[str, Any]) -> Samples:
    """Find each input's array, by `<name>`, `in_<name>` or `in_<position>`, and check it."""
    if all(port.name != LABELS for port in ports):
        arrays = {name: array for name, array in arrays.items() if name != LABELS}
    return _samples(ports, [arrays[key] for key in _keys_of(ports, 0, arrays)])


def _samples(ports: Sequence[Port], arrays: Sequence[Any]) -> Samples:
    found = [_checked(port, array) for port, array in zip(ports, arrays)]
    counts = {len(a) if a.ndim > len(port.shape) else None for port, a in zip(ports, found)}
    if counts == {0}:
        raise Error("the arrays hold no sample", remedy="Give at least one.")
    if len(counts) > 1:
        raise Error(
            "the arrays' numbers of samples differ",
            remedy="Give every input the same leading axis of samples, or none of them.",
        )
    count = counts.pop() if counts else None
    if count is None:
        return Samples([found], sequence=False)
    if count > limits.SAMPLES:
        raise Error(f"{count:,} samples are above the limit of {limits.SAMPLES:,}", remedy=_SPLIT)
    return Samples(
        [[array[index, ...] for array in found] for index in range(count)], sequence=True
    )


def _keys_of(ports: Sequence[Port], first: int, arrays: Mapping[str, Any]) -> list[str]:
    """The key of each port's array. The ports' positions count from `first`."""
    positional = [f"in_{position}" for position in range(first, first + len(ports))]
    names = [port.name for port in ports]
    # Inputs may be named like positions, so a whole set of one kind of key goes before a mixture.
    wanted = {key for key in arrays if not key.startswith("out_")}
    for keys in (names, [f"in_{name}" for name in names], positional):
        if len(wanted) == len(keys) and wanted == set(keys):
            return keys
    # Printing puts a `v` before a name that does not start with a letter.
    printed = {local_name(key.removeprefix("in_")): key for key in arrays}
    unused = dict.fromkeys(arrays)
    keys = []
    for port, by_position in zip(ports, positional):
        choices = (port.name, f"in_{port.name}", by_position, printed.get(port.name))
        key = next((key for key in choices if key is not None and key in unused), None)
        if key is None:
            found = shortened(", ".join(map(repr, arrays)), _LONGEST_LIST) or "none"
            raise Error(
                f"there is no array for the input {describe_port(port)}",
                remedy=f"Name it {port.name!r} or {by_position!r}. Found: {found}.",
            )
        del unused[key]
        keys.append(key)
    if stray := [key for key in unused if key in wanted]:
        raise Error(
            f"the array {stray[0]!r} belongs to no input, or to one that has another",
            remedy=f"Remove it. The inputs are: {', '.join(map(describe_port, ports)) or 'none'}.",
        )
    return keys


def _checked(port: Port, given: Any) -> Array:
    try:
        array = np.asarray(given)
    except ValueError:
        cause = f"the input {describe_port(port)} got rows of different lengths"
        raise Error(cause, remedy="Give a numpy array.") from None
    if port.shape not in (array.shape, array.shape[1:]):
        raise Error(
            f"the input {describe_port(port)} got an array of shape {list(array.shape)}",
            remedy="Give that shape, or put one axis of samples in front of it.",
        )
    if array.dtype.name != port.dtype:
        cause = f"the input {describe_port(port)} got an array of {array.dtype.name}"
        raise Error(cause, remedy=_how_to_convert(port, array))
    return array.astype(port.dtype)  # in the host's byte order


def _how_to_convert(port: Port, array: Array) -> str:
    quantize = f"round(x / {port.scale or 1:.9g}) + {port.zero_point}, clamped"
    if port.scale and array.dtype.kind == "f":
        return f"Quantize it: {quantize}."
    if not is_float(port.dtype) and array.dtype.kind in "iuf" and array.size:
        low, high = integer_range(port.dtype)
        # A cast would wrap these, as it does the bright pixels of a uint8 image.
        if array.min().item() < low or array.max().item() > high:
            how = f"Quantize the real values: {quantize}" if port.scale else "Rescale them"
            return f"Its values do not fit in {low} to {high}. {how}."
    return f"Convert it with .astype({port.dtype!r})."


def describe_port(port: Port) -> str:
    return f"{port.name!r} ({port.dtype}{list(port.shape)})"


def random_samples(ports: Sequence[Port], count: int = 1) -> Samples:
    rng = np.random.default_rng(0)
    return Samples([[_random(rng, port) for port in ports] for _ in range(count)], count > 1)


def _random(rng: np.random.Generator, port: Port) -> Array:
    if is_float(port.dtype):
        return np.asarray(rng.uniform(-1, 1, port.shape), port.dtype)
    low, high = integer_range(port.dtype)
    if is_integer(port.dtype) and high > 255 and not port.scale:
        low, high = 0, _SMALL_INTEGERS
    return np.asarray(rng.integers(low, high, port.shape, endpoint=True), port.dtype)


@contextmanager
def decoding(path: Path, cause: str, remedy: str) -> Iterator[None]:
    """For a damaged file, numpy, zipfile and their decompressors raise all kinds of exception."""
    try:
        yield
    except Error:
        raise
    except Exception:
        raise Error(cause, place=str(path), remedy=remedy) from None


def read_arrays(path: Path) -> dict[str, Array]:
    with (
        decoding(path, _DAMAGED, _SAVE),
        np.lib.npyio.NpzFile(io.BytesIO(read_file(path))) as stored,
    ):
        assert stored.zip is not None
        if sum(member.file_size for member in stored.zip.infolist()) > limits.SAMPLE_BYTES:
            cause = f"its arrays exceed the limit of {limits.SAMPLE_BYTES >> 20} MiB"
            raise Error(cause, place=str(path), remedy=_SPLIT)
        return {name: np.asarray(stored[name]) for name in stored}


def read_samples(path: Path, ports: Sequence[Port], wav_step: int | None = None) -> Samples:
    is_sound = is_recording(path)
    arrays = {"in_0": read_recording(path, ports, wav_step)} if is_sound else read_arrays(path)
    try:
        return match_samples(ports, arrays)
    except Error as error:
        raise error.at(str(path)) from None


def given_samples(path: Path | None, ports: Sequence[Port], wav_step: int | None) -> Samples:
    """Those of `--inputs`, or else a random one."""
    if wav_step is not None and not (path and is_recording(path)):
        raise UsageError("--wav-step needs a .wav file as --inputs")
    return read_samples(path, ports, wav_step) if path else random_samples(ports)


def write_outputs(
    path: Path, outputs: Sequence[Sequence[Array]], sequence: bool, inputs: Path | None
) -> None:
    """If the file is also that of the `inputs`, it keeps all but its earlier outputs."""
    if any(len({array.shape for array in column}) > 1 for column in zip(*outputs)):
        cause = "an output's shape differs from sample to sample"
        raise Error(cause, place=str(path), remedy="Evaluate one sample at a time.")
    columns = [np.stack(column) if sequence else column[0] for column in zip(*outputs)]
    arrays: dict[str, Any] = {f"out_{index}": array for index, array in enumerate(columns)}
    stored = io.BytesIO()
    np.savez(stored, **arrays)
    if is_same_file(path, inputs):
        with decoding(path, _DAMAGED, _SAVE), ZipFile(path) as old, ZipFile(stored, "a") as new:
            for member in old.infolist():
                if not re.fullmatch(r"out_\d+\.npy", member.filename):
                    new.writestr(member, old.read(member))
    write_file(path, stored.getvalue())
