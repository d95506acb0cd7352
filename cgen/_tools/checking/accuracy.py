"""How often a classifier's first output names the right class."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cgen._base.dtypes import Array, is_float
from cgen._base.errors import Error
from cgen._base.files import read_file, read_text
from cgen._ir.relay.signature import Port
from cgen._ir.samples import LABELS, SampleStream, decoding, read_arrays

_FORMATS = (
    f"Give one class number for each sample: in a .npy file, in an .npz as `{LABELS}`, or as text "
    "with one on each line."
)
# A float64 holds every whole number below this.
_MOST_CLASSES = 2**53


def read_labels(source: Any, samples: int, outputs: Sequence[Port]) -> Array:
    """`source` is a file, or the labels themselves."""
    if not outputs or not outputs[0].nbytes:
        raise Error("the model has no first output to predict with", remedy="Leave out --labels.")
    is_file = isinstance(source, str | os.PathLike)
    path = Path(source if is_file else LABELS)
    with decoding(path, "cannot read labels from it", _FORMATS):
        labels = np.asarray(_stored_labels(path) if is_file else source, float).ravel()
    if len(labels) != samples:
        cause = f"it holds {len(labels)} labels for {samples} samples"
        raise Error(cause, place=str(path), remedy=_FORMATS)
    output = outputs[0]
    classes = _MOST_CLASSES if _is_class_number(output) else max(math.prod(output.shape), 2)
    valid = (labels == np.floor(labels)) & (labels >= 0) & (labels < classes)
    if not valid.all():
        index = valid.argmin()
        raise Error(
            f"the label of sample {index} is {labels[index]:g}, which is no class of the model",
            place=str(path),
            remedy="Classes are whole numbers, counted from 0.",
        )
    return labels.astype(int)


def labels_beside(samples: SampleStream, outputs: Sequence[Port]) -> Array | None:
    """Those that lie with the inputs, if any do."""
    return None if samples.labels is None else read_labels(samples.labels, len(samples), outputs)


def _stored_labels(path: Path) -> Array:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return read_arrays(path, only=LABELS)[LABELS]
    if suffix == ".npy":
        return np.lib.format.read_array(io.BytesIO(read_file(path)))
    return np.array(read_text(path).replace(",", " ").split())


def _is_class_number(output: Port) -> bool:
    return math.prod(output.shape) == 1 and not output.scale and not is_float(output.dtype)


def predictions(output: Port, outputs: Sequence[Sequence[Array]]) -> Array:
    """The largest score's position. A single score is class 1 above 0.5."""
    scores = np.stack([sample[0].ravel() for sample in outputs])
    if scores.shape[1] > 1:
        return np.asarray(scores.argmax(1))
    if _is_class_number(output):
        return scores[:, 0].astype(int)
    real = (scores[:, 0].astype(float) - output.zero_point) * (output.scale or 1)
    return np.asarray(real > 0.5, int)
