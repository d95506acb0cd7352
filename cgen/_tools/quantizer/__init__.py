"""`cgen.quantize`: from a float model and calibration samples to a model of integer layers.

The steps are modules of this package: `preparation`, `equalization`, `placement` and `groups`,
`ranges`, `rounding`, `assembly` and `measuring`. Each that needs values runs the samples anew.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cgen._base.dtypes import Array
from cgen._base.files import write_file
from cgen._frontends.loading import in_file, load_model
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.text import print_module
from cgen._ir.samples import SampleStream
from cgen._tools.checking.accuracy import labels_beside
from cgen._tools.options import require_choice
from cgen._tools.quantizer.assembly import assembled
from cgen._tools.quantizer.calibration import check_calibration, check_finite
from cgen._tools.quantizer.equalization import equalized
from cgen._tools.quantizer.groups import groups_of
from cgen._tools.quantizer.measuring import (
    Comparison,
    FloatLayer,
    LayerNoise,
    compared,
    float_layers,
    layer_noise,
)
from cgen._tools.quantizer.placement import Placement
from cgen._tools.quantizer.preparation import prepared
from cgen._tools.quantizer.ranges import chosen_grids
from cgen._tools.quantizer.rounding import rounded_weights

PathLike = str | os.PathLike[str]
# Takes what is being done, the samples done, and their total.
Progress = Callable[[str, int, int], None]

ACTIVATIONS = ("int8", "int16")
# Noise is measured on this many calibration samples.
_MEASURED_SAMPLES = 64


class Quantized(IRModule):
    """A Relay module of integer layers, which `cgen.compile` takes, and what was measured of it."""

    def __init__(
        self,
        module: IRModule,
        layers: Sequence[LayerNoise],
        float_layers: Sequence[FloatLayer],
        comparison: Comparison,
    ) -> None:
        super().__init__(module.functions, module.type_definitions, module.attrs)
        self.layers = layers
        self.float_layers = float_layers
        self.comparison = comparison

    def write(self, path: PathLike) -> None:
        """As Relay text that holds the weights too."""
        write_file(Path(path), print_module(self).encode())


def quantize(
    model: PathLike | IRModule | Expr,
    inputs: Any,
    *,
    test: Any = None,
    activations: str = "int8",
    params: PathLike | Mapping[str, Any] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    progress: Progress | None = None,
) -> Quantized:
    """Quantize a model file, a Relay module or a Relay function. It keeps its inputs and outputs.

    `inputs` and `test` are each an `.npz` file, a mapping like one, or the array of a model's only
    input. `test` may hold `labels`. The other options are those of `cgen quantize`.
    """
    require_choice(activations, ACTIVATIONS, "--activations")
    source = model if isinstance(model, IRModule | Expr) else Path(model)
    path = source if isinstance(source, Path) else None
    values = params if params is None or isinstance(params, Mapping) else Path(params)
    module = load_model(source, values, input_shapes)
    with in_file(path):
        signature = signature_of(module["main"])
    calibration = SampleStream(inputs, signature.inputs)
    check_calibration(calibration, signature.inputs)
    trial, labels = calibration, None
    if test is not None:
        trial = SampleStream(test, signature.inputs)
        check_finite(trial, signature.inputs)
        labels = labels_beside(trial, signature.outputs)

    def run(
        task: str, samples: SampleStream = calibration, most: int | None = None
    ) -> Iterator[Sequence[Array]]:
        total = min(len(samples), most or len(samples))
        for done, sample in enumerate(islice(samples, total)):
            if progress:
                progress(task, done, total)
            yield sample

    with in_file(path), np.errstate(all="ignore"):
        floats = prepared(module)
        balanced = equalized(floats, run("Equalizing channels"))
        placement = Placement(balanced)
        groups = groups_of(placement, activations)
        grids = chosen_grids(balanced, placement, groups, run("Choosing ranges"))
        weights = rounded_weights(balanced, placement, grids, run("Rounding weights"))
        result = assembled(balanced, placement, grids, weights)
        measured = run("Measuring layers", most=_MEASURED_SAMPLES)
        layers = layer_noise(balanced, placement, grids, weights, measured)
        tested = run("Comparing results", trial, _MEASURED_SAMPLES if test is None else None)
        comparison = compared(floats, result, signature.outputs, tested, labels)
        left = float_layers(result, next(iter(calibration)))
    if not layers:
        warnings.warn("the model has no float32 layer that can be quantized", stacklevel=2)
    return Quantized(result, layers, left, comparison)
