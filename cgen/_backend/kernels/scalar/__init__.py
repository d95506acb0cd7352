"""Integer kernels for cores without SIMD, written once in the operations of a `ScalarMachine`."""

from __future__ import annotations

from collections.abc import Iterable

from cgen._backend.kernels.kernel import MAX_POINTERS, Kernel
from cgen._backend.kernels.patches import is_worth_peeling
from cgen._backend.kernels.requantization import accumulator_bounds
from cgen._backend.kernels.scalar.binary import binary_kernels
from cgen._backend.kernels.scalar.convolution import convolution_kernels
from cgen._backend.kernels.scalar.depthwise import depthwise_kernels
from cgen._backend.kernels.scalar.epilogue import plan_scaling
from cgen._backend.kernels.scalar.long_sums import long_sum_bounds
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._lowering.layers.forms import Binary, Form, IntegerConv


def scalar_kernels(isa: type[ScalarMachine], form: Form, core: Core) -> Iterable[Kernel]:
    """A generator of kernels, once it is given an instruction set."""
    if isinstance(form, Binary):
        return binary_kernels(isa, form, core)
    if not isinstance(form, IntegerConv) or not _is_supported(form):
        return ()
    bounds = accumulator_bounds(form)
    scaled = bounds if bounds.fit(32).all() else long_sum_bounds(form, bounds)
    size = item_bytes(form.result.dtype)
    scaling = plan_scaling(isa, form.output, scaled, size) if scaled else None
    if scaling is None:
        return ()
    return (depthwise_kernels if form.depthwise else convolution_kernels)(isa, core, form, scaling)


def _is_supported(conv: IntegerConv) -> bool:
    return (
        conv.source.dtype in ("int8", "int16")
        and conv.weights_fit(16 if conv.depthwise else 8)
        and conv.window.size[0] < MAX_POINTERS
        and is_worth_peeling(conv)
    )
