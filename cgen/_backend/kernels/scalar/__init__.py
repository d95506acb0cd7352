"""int8 kernels for cores without SIMD, written once in the operations of a `ScalarMachine`."""

from __future__ import annotations

from collections.abc import Iterable

from cgen._backend.kernels.kernel import MAX_POINTERS, Kernel
from cgen._backend.kernels.patches import is_worth_peeling
from cgen._backend.kernels.requantization import accumulator_bounds
from cgen._backend.kernels.scalar.binary import binary_kernels
from cgen._backend.kernels.scalar.convolution import convolution_kernels
from cgen._backend.kernels.scalar.depthwise import depthwise_kernels
from cgen._backend.kernels.scalar.epilogue import plan_scaling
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
    scaling = plan_scaling(isa, form.output, accumulator_bounds(form))
    if scaling is None:
        return ()
    return (depthwise_kernels if form.depthwise else convolution_kernels)(isa, core, form, scaling)


def _is_supported(conv: IntegerConv) -> bool:
    return (
        conv.source.dtype == "int8"
        and item_bytes(conv.result.dtype) == 1
        and conv.weights_fit(8)
        and conv.window.size[0] < MAX_POINTERS
        and is_worth_peeling(conv)
    )
