"""Runs a float model in the interpreter, and lets a caller watch or change its values.

Samples pass one by one, so memory does not grow with their number.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from cgen._base import limits
from cgen._base.dtypes import Array
from cgen._ir.interpreter.model import each_result
from cgen._ir.interpreter.operators import OperatorRunner
from cgen._ir.relay.expr import Call, Expr
from cgen._ir.relay.module import IRModule
from cgen._lowering.passes.quantized.calls import is_float_tensor
from cgen._lowering.passes.quantized.grids import emit
from cgen._tools.quantizer.filters import filtered, has_filters, matrices
from cgen._tools.quantizer.preparation import rebuilt

Samples = Iterable[Sequence[Array]]
# Takes a tensor's node and its value, and gives the value that its users get.
AtTensor = Callable[[Expr, Array], Array]
# Takes a convolution or a dense layer and its data, and gives its result.
AtLayer = Callable[[Expr, Array], Array]


def float_layer(layer: Expr, data: Array) -> Array:
    return filtered(layer, data, matrices(layer))


def simulate(
    module: IRModule,
    samples: Samples,
    watched: Collection[Expr] = (),
    at_tensor: AtTensor = lambda node, value: value,
    at_layer: AtLayer = float_layer,
) -> Iterator[list[Array]]:
    """The outputs of each sample in turn. The functions get the nodes of `module` itself."""
    taps: dict[Expr, Expr] = {}
    layers: dict[Expr, Expr] = {}

    def tapped(old: Expr, new: Expr) -> Expr:
        if has_filters(old):
            layers[new] = old
        if old in watched and is_float_tensor(old):
            new = emit("copy", new)
            taps[new] = old
        return new

    runner = _Runner(taps, layers, at_tensor, at_layer)
    return each_result(rebuilt(module, tapped), samples, limits.INTERPRETER_SECONDS, runner)


def run_through(results: Iterable[Any]) -> None:
    for _ in results:
        pass


class _Runner(OperatorRunner):
    def __init__(
        self,
        taps: Mapping[Expr, Expr],
        layers: Mapping[Expr, Expr],
        at_tensor: AtTensor,
        at_layer: AtLayer,
    ) -> None:
        super().__init__()
        self._taps, self._layers = taps, layers
        self._at_tensor, self._at_layer = at_tensor, at_layer

    def compute(self, call: Call, operands: Sequence[Any]) -> Any:
        if call in self._taps:
            return self._at_tensor(self._taps[call], operands[0])
        if call in self._layers:
            return self._at_layer(self._layers[call], operands[0])
        return super().compute(call, operands)


def in_step(samples: Samples) -> tuple[Samples, Samples]:
    """The samples twice, for two runs that take turns. Unlike `tee`, it keeps only the latest."""
    latest: list[Sequence[Array]] = []

    def leading() -> Iterator[Sequence[Array]]:
        for sample in samples:
            latest[:] = [sample]
            yield sample

    return leading(), (latest[0] for _ in count())
