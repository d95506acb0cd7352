"""What commands show: results on standard output, progress on a terminal's standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cgen._base.dtypes import Array
    from cgen._ir.relay.signature import Port

_WIDTH_IN_FILES = 200
# In a narrower terminal lines wrap, which is better than figures cut short.
_LEAST_WIDTH = 80
_VALUES_SHOWN = 16
_PREDICTIONS_SHOWN = 20


@contextmanager
def working(message: str) -> Iterator[Callable[..., None]]:
    """Show a spinner. What it gives can be called with the samples done, their total and a task."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.text import Text

    message = printable(message)
    with Console(stderr=True).status(Text(message)) as status:
        yield lambda done, total, task=message: status.update(
            Text(f"{task}: {done} of {total} samples")
        )


def printable(name: str) -> str:
    """A model's name without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers are grouped and aligned right. A column that holds only None is left out."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [list(row) for row in rows]
    kept = [at for at in range(len(headers)) if any(row[at] is not None for row in cells)]
    numeric = {at for at in kept for row in cells if isinstance(row[at], int | float)}
    columns = [
        Column(headers[at], justify="right", no_wrap=True) if at in numeric else Column(headers[at])
        for at in kept
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(Text(_cell(row[at])) for at in kept))
    width = max(Console().width, _LEAST_WIDTH) if sys.stdout.isatty() else _WIDTH_IN_FILES
    Console(width=width).print(table)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
    return printable(str(value or ""))


def print_outputs(ports: Sequence[Port], outputs: Sequence[Sequence[Array]]) -> None:
    """The first sample's outputs, each on a line."""
    import numpy as np

    for port, array in zip(ports, outputs[0]):
        values = np.array2string(array.ravel(), _WIDTH_IN_FILES, 4, threshold=_VALUES_SHOWN)
        is_vector = array.size > 1 and array.size in array.shape
        largest = f", largest at {array.argmax()}" if is_vector else ""
        which = " of the first sample" if len(outputs) > 1 else ""
        print(f"{printable(port.name)}{which}: {values}{largest}")


def print_accuracy(predicted: Array, classes: Array) -> None:
    more = " ..." * (len(predicted) > _PREDICTIONS_SHOWN)
    print(f"Predictions: {' '.join(map(str, predicted[:_PREDICTIONS_SHOWN]))}{more}")
    print(f"Accuracy: {accuracy_text(int((predicted == classes).sum()), len(classes))}")


def accuracy_text(right: int, total: int) -> str:
    return f"{right / total:.1%} ({right:,} of {total:,})"
