"""The most instructions that one turn of a layer executes, at -O2 or -Os.

A turn is one call of a kernel, or one slice of a call. Assembly is counted, generic loops are
priced node by node, and the C of other kernels gets a multiple of its estimate. Every run under
QEMU is held against the result.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from cgen._backend.kernels.block_update import block_update
from cgen._backend.kernels.generic import LoopsKernel
from cgen._backend.kernels.kernel import Cost, Kernel, Reduction, Routine
from cgen._backend.planner.binding import Binding, with_callees
from cgen._backend.planner.library_calls import LONG
from cgen._base.cores.core import Core
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.worst_case import (
    BYTE_COPY,
    Processor,
    most_instructions,
    operation_instructions,
)

# Entering and leaving `NAME_step`, with finding the turn that no longer fits.
STEP_INSTRUCTIONS = 200
# Finding, charging and counting one turn.
TURN_INSTRUCTIONS = 100
# A layer's function, and each row that it points at.
_LAYER_INSTRUCTIONS, _POINTER_INSTRUCTIONS = 40, 20
# Splitting a turn's number into an item of the batch and a call.
_DIVISION_INSTRUCTIONS = 400
# The frame of a C function, and each of its parameters.
_FRAME_INSTRUCTIONS, _PARAMETER_INSTRUCTIONS = 40, 6
# The assembler may turn a far branch into two instructions.
_ASSEMBLY_MARGIN = 1.01
# Compiled C against its estimate: in general, with few registers, and with calls to multiply or
# divide. A kernel names only the float operations of its inner loops.
_C_MARGIN, _SPILLING_MARGIN, _EMULATING_MARGIN, _OPERATION_MARGIN = 3, 4, 12, 1.5


def processor_of(core: Core) -> Processor:
    """Code that is for no core in particular must suit the least of them."""
    is_known = core.instruction_set is not None
    return Processor(is_known and core.has_fpu, not is_known or core.is_minimal)


def turn_instructions(binding: Binding) -> float:
    kernel = binding.kernel
    if isinstance(kernel, LoopsKernel) and kernel.loops is None and block_update(binding.layer):
        # A block's update may move all the data, and then copies the block line by line.
        data, block, _ = binding.operands
        lines = math.prod(block.shape[:-1]) + len(block.shape)
        copies = BYTE_COPY * (data.nbytes + block.nbytes) + _FRAME_INSTRUCTIONS * (2 + lines)
        return around_kernel(binding) + copies
    return around_kernel(binding) + call_instructions(binding.kernel, binding.core)


def around_kernel(binding: Binding) -> int:
    """What a turn takes besides the kernel's routine."""
    pointers = binding.pointers + len(binding.layer.outputs) - 1
    divides = binding.batch > 1 and binding.kernel.calls > 1
    frames = _LAYER_INSTRUCTIONS + pointers * _POINTER_INSTRUCTIONS
    if isinstance(binding.kernel, LoopsKernel):
        frames += _FRAME_INSTRUCTIONS + pointers * _PARAMETER_INSTRUCTIONS
    return TURN_INSTRUCTIONS + frames + divides * _DIVISION_INSTRUCTIONS


def call_instructions(kernel: Kernel, core: Core) -> float:
    """Of its longest call, or slice of one. Infinite if there is no telling."""
    if kernel.slice_instructions is not None:
        return kernel.slice_instructions
    if isinstance(kernel, LoopsKernel) and kernel.loops:
        return most_instructions(kernel.loops.optimized, Facts(), processor_of(core))
    # A short last call leaves more of the work to the others.
    full_calls = max(kernel.calls - bool(kernel.last), 1)
    cost = kernel.cost * (1 / full_calls)
    if isinstance(kernel, Reduction):
        cost += kernel.ends_cost * (1 - 1 / full_calls)
    return _bound_of(cost, kernel.routines, core)


def _bound_of(cost: Cost, routines: Sequence[Routine], core: Core) -> float:
    processor = processor_of(core)
    text = "\n".join(each.body for each in with_callees(routines) if not each.feature)
    margin = _C_MARGIN
    if processor.is_minimal:
        margin = _EMULATING_MARGIN if re.search(rf"{LONG}| [/%] ", text) else _SPILLING_MARGIN
    operations = sum(
        count * operation_instructions(name, processor) for name, count in cost.operations
    )
    compiled = (
        cost.c_instructions * margin + operations * _OPERATION_MARGIN + cost.rare_instructions
    )
    return cost.assembly_instructions * _ASSEMBLY_MARGIN + compiled
