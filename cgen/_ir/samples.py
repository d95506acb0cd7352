"""Input and output arrays: how they match a model's ports, and their `.npz` files."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from cgen._base import limits
from cgen._base.dtypes import Array, Shape, integer_range, is_float, is_integer
from cgen._base.errors import Error, UsageError
from cgen._base.files import is_same_file, open_file, write_file
from cgen._base.names import shortened
from cgen._ir.ops.qnn.arithmetic import quantized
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
    return _samples(ports, [arrays[key] for key in _input_keys(ports, arrays)])


def _samples(ports: Sequence[Port], arrays: Sequence[Any]) -> Samples:
    found = [_checked(port, array) for port, array in zip(ports, arrays)]
    count, found = _sample_count(ports, found), list(map(_converted, ports, found))
    if count is None:
        return Samples([found], sequence=False)
    return Samples(
        [[array[index, ...] for array in found] for index in range(count)], sequence=True
    )


def _sample_count(ports: Sequence[Port], arrays: Sequence[Array]) -> int | None:
    """None for a single sample without a leading axis."""
    counts = {len(a) if a.ndim > len(port.shape) else None for port, a in zip(ports, arrays)}
    if counts == {0}:
        raise Error("the arrays hold no sample", remedy="Give at least one.")
    if len(counts) > 1:
        raise Error(
            "the arrays' numbers of samples differ",
            remedy="Give every input the same leading axis of samples, or none of them.",
        )
    count = counts.pop() if counts else None
    if count and count > limits.SAMPLES:
        raise Error(f"{count:,} samples are above the limit of {limits.SAMPLES:,}", remedy=_SPLIT)
    return count


def _input_keys(ports: Sequence[Port], arrays: Mapping[str, Any]) -> list[str]:
    if all(port.name != LABELS for port in ports):
        arrays = {name: array for name, array in arrays.items() if name != LABELS}
    return _keys_of(ports, 0, arrays)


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
        is_batch = port.shape == (1, *array.shape[1:])
        raise Error(
            f"the input {describe_port(port)} got an array of shape {list(array.shape)}",
            remedy="Give that shape, or put one axis of samples in front of it."
            + " For a batch of samples, that is array[:, None]." * is_batch,
        )
    if array.dtype.name != port.dtype and not _needs_quantizing(port, array):
        cause = f"the input {describe_port(port)} got an array of {array.dtype.name}"
        raise Error(cause, remedy=_how_to_convert(port, array))
    return array


def _needs_quantizing(port: Port, array: Array) -> bool:
    return bool(port.scale) and is_integer(port.dtype) and array.dtype.kind == "f"


def _converted(port: Port, array: Array) -> Array:
    """In the port's type and the host's byte order. Real values round as the generated C does."""
    if not _needs_quantizing(port, array):
        return array.astype(port.dtype)
    if np.isnan(array).any():
        cause = f"the input {describe_port(port)} got NaN, which cannot be quantized"
        raise Error(cause, remedy="Remove or repair that sample.")
    scale, zero_point = np.array(port.scale, np.float32), np.array(port.zero_point)
    with np.errstate(over="ignore"):
        return quantized(array.astype(np.float32), scale, zero_point, port.dtype)


def _how_to_convert(port: Port, array: Array) -> str:
    if not is_float(port.dtype) and array.dtype.kind in "iuf" and array.size:
        low, high = integer_range(port.dtype)
        # A cast would wrap these, as it does the bright pixels of a uint8 image.
        if array.min().item() < low or array.max().item() > high:
            how = (
                "Quantize them, or give the real values as floats" if port.scale else "Rescale them"
            )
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


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    with open_file(path) as file, decoding(path, _DAMAGED, _SAVE):
        # An archive is read from its end, which a pipe does not allow.
        whole = file if file.seekable() else io.BytesIO(file.read(limits.FILE_BYTES))
        with np.lib.npyio.NpzFile(whole) as stored:
            yield stored


def read_arrays(path: Path, only: str | None = None) -> dict[str, Array]:
    with _archive(path) as stored:
        members = (
            m for m in stored.zip.infolist() if only in (None, m.filename.removesuffix(".npy"))
        )
        if sum(member.file_size for member in members) > limits.SAMPLE_BYTES:
            cause = f"its arrays exceed the limit of {limits.SAMPLE_BYTES >> 20} MiB"
            raise Error(cause, place=str(path), remedy=_SPLIT)
        return {name: np.asarray(stored[name]) for name in stored if only in (None, name)}


class SampleStream:
    """Checked samples that can be gone through again and again. A file's are read one by one.

    The source is a `.wav` or `.npz` file, a mapping like one, or the array of a model's only input.
    """

    def __init__(self, source: Any, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.place = str(self._path or "")
        if self._path and is_recording(self._path):
            source, self._path = read_recording(self._path, ports, None), None
        if self._path:
            arrays = _outlines(self._path)
        else:
            arrays = dict(source) if isinstance(source, Mapping) else {"in_0": source}
        try:
            self._keys = _input_keys(ports, arrays)
            self._arrays = [_checked(port, arrays[key]) for port, key in zip(ports, self._keys)]
            self._count = _sample_count(ports, self._arrays)
        except Error as error:
            raise error.at(self.place) if self.place else error from None
        # The samples' classes or the file that holds them, if there are any.
        is_labelled = LABELS in arrays and LABELS not in self._keys
        self.labels = (self._path or arrays[LABELS]) if is_labelled else None

    def __len__(self) -> int:
        return self._count or 1

    def __iter__(self) -> Iterator[list[Array]]:
        with ExitStack() as stack:
            columns: Sequence[Iterable[Any]] = [a if self._count else [a] for a in self._arrays]
            if self._path:
                stored = stack.enter_context(_archive(self._path))
                columns = [_rows(stored, key, p.shape) for key, p in zip(self._keys, self._ports)]
            rows = list(map(iter, columns))
            for _ in range(len(self)):
                yield [_converted(p, np.asarray(next(row))) for p, row in zip(self._ports, rows)]


def _member(stored: Any, key: str) -> tuple[IO[bytes], Shape, bool, np.dtype[Any]]:
    """An array's file, open after its header; its shape, whether it is transposed, and its type."""
    file = stored.zip.open(key if key in stored.zip.namelist() else f"{key}.npy")
    npy = np.lib.format
    is_short = npy.read_magic(file) == (1, 0)
    return file, *(npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)


def _outlines(path: Path) -> dict[str, Array]:
    """For each array, zeros of its shape and type that take no memory."""
    with _archive(path) as stored:
        headers = {key: _member(stored, key)[1:] for key in stored}
        return {
            key: np.broadcast_to(np.zeros((), t), shape) for key, (shape, _, t) in headers.items()
        }


def _rows(stored: Any, key: str, row: Shape) -> Iterator[Array]:
    file, shape, is_transposed, dtype = _member(stored, key)
    if is_transposed:  # Its samples are interleaved, so it is read whole.
        yield from stored[key].reshape(-1, *row)
        return
    for _ in range(1 if shape == row else shape[0]):
        yield np.frombuffer(file.read(math.prod(row) * dtype.itemsize), dtype).reshape(row)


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
