"""What lets code tell its own constants from another build's, when they are programmed apart.

The constants are one object, so no compiler or linker can reorder them. It begins and ends with a
digest of its content and layout, which the code holds too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgen._backend.emit.symbols import ConstantArray

_DIGEST_BYTES = 8
# One word is read in every 4 KiB, the usual sector of an external flash, to notice a missed one.
_SAMPLE_STRIDE = 1024


class Stamp(NamedTuple):
    digest: list[int]
    # The index of the word at which the second digest begins.
    end: int
    stride: int
    # Of every `stride`th word before `end`.
    sample_sum: int


def stamp_of(arrays: Sequence[ConstantArray]) -> Stamp:
    """For arrays that lie back to back in this order."""
    layout = repr([len(array.data) for array in arrays]).encode()
    content = b"".join(array.data for array in arrays)
    digest = hashlib.sha256(layout + content).digest()[:_DIGEST_BYTES]
    words = np.frombuffer(digest + content, "<u4")
    sample_sum = int(words[::_SAMPLE_STRIDE].sum(dtype=np.uint32))
    return Stamp(np.frombuffer(digest, "<u4").tolist(), len(words), _SAMPLE_STRIDE, sample_sum)
