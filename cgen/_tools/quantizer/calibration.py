"""Refuses calibration samples that cannot give ranges, and warns of those that give poor ones."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from cgen._base.dtypes import is_float
from cgen._base.errors import Error
from cgen._base.names import counted
from cgen._ir.relay.signature import Port
from cgen._ir.samples import SampleStream, describe_port

_FEW_SAMPLES = 32
_TYPICAL = "Give 100 to 1,000 real inputs, prepared as for training."


def check_finite(samples: SampleStream, ports: Sequence[Port]) -> None:
    for number, sample in enumerate(samples):
        for port, array in zip(ports, sample):
            if is_float(port.dtype) and not np.isfinite(array).all():
                what = "NaN" if np.isnan(array).any() else "an infinity"
                cause = f"sample {number} holds {what} for the input {describe_port(port)}"
                raise Error(cause, place=samples.place, remedy="Remove or repair that sample.")


def check_calibration(samples: SampleStream, ports: Sequence[Port]) -> None:
    check_finite(samples, ports)
    first = next(iter(samples))
    varies = np.zeros(len(ports), bool)
    for sample in samples:
        varies |= [not np.array_equal(*pair) for pair in zip(first, sample)]
        if varies.all():
            break
    constant = [
        port
        for port, array, is_varied in zip(ports, first, varies)
        if not is_varied and np.unique(array).size == 1
    ]
    if ports and len(constant) == len(ports):
        cause = f"the calibration samples are constant: every value is {first[0].flat[0]:g}"
        raise Error(cause, place=samples.place, remedy=_TYPICAL)
    for port in (each for each in constant if is_float(each.dtype)):
        _warn(f"the input {describe_port(port)} is constant in the calibration samples")
    if len(samples) < _FEW_SAMPLES:
        _warn(f"too few calibration samples to find ranges by: {counted(len(samples), 'sample')}")
    elif not varies.any():
        _warn("the calibration samples are all the same")


def _warn(cause: str) -> None:
    warnings.warn(f"{cause}. {_TYPICAL}", stacklevel=4)
