"""Collects the kernels that could compute a layer, each bound to the layer's tensors."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from cgen._backend.kernels.generic import KnownKernels, LoopsKernel, loop_kernels
from cgen._backend.kernels.kernel import (
    MAX_POINTERS,
    Cost,
    Generator,
    Kernel,
    Reach,
    Reduction,
    Routine,
)
from cgen._base.cores.core import Core
from cgen._base.cores.operation_prices import price_of
from cgen._lowering.layers.framings import Framing, framings
from cgen._lowering.layers.program import Layer, Tensor

PORTABLE_KERNELS = "cgen._backend.kernels.portable"

_CALL_INSTRUCTIONS = 14
_POINTER_INSTRUCTIONS = 5
_CALL_CODE_BYTES = 72
# The code of compiled C is not known here. Its hot loops are taken to be this long.
_C_LOOP_BYTES, _C_INSTRUCTION_BYTES = 128, 3


@dataclass(frozen=True, eq=False)
class Binding:
    core: Core
    layer: Layer
    kernel: Kernel
    # In the kernel's order. Unlike the layer's inputs, they include constant operands.
    operands: tuple[Tensor, ...]
    # The kernel runs on each of this many equal parts of the operands.
    batch: int = 1
    # One element of a padding row. Empty if the layer has no window.
    padding: bytes = b""

    @property
    def inputs(self) -> Iterator[tuple[Tensor, Reach]]:
        return zip(self.operands, self.kernel.inputs, strict=True)

    @property
    def output(self) -> Tensor:
        return self.layer.outputs[0]

    def row_bytes(self, tensor: Tensor, reach: Reach) -> int:
        return tensor.nbytes // (self.batch * reach.rows)

    def safe_offset(self, slot: int) -> int | None:
        """How many bytes before this operand the result must begin, if it may overlap it at all."""
        if isinstance(self.kernel, LoopsKernel):
            return self.kernel.safe_offsets[slot]
        return None if self._is_broadcast(slot) else self.kernel.safe_offset

    def in_place(self, slot: int) -> bool:
        safe_offset = self.safe_offset(slot)
        promised = self.kernel.in_place and not self._is_broadcast(slot)
        return promised or (safe_offset is not None and safe_offset <= 0)

    def _is_broadcast(self, slot: int) -> bool:
        """Such an operand is read again and again, so nothing may be written over it."""
        return self.operands[slot].nbytes != self.operands[0].nbytes

    @property
    def pointers(self) -> int:
        return sum(len(reach.offsets) for reach in (*self.kernel.inputs, self.kernel.output))

    @property
    def streams(self) -> bool:
        """The layer can run a few rows at a time, in turn with its neighbours."""
        whole_result = self.kernel.output.rows == 1 and not isinstance(self.kernel, Reduction)
        return self.batch == 1 and self.kernel.calls > 1 and not whole_result

    @cached_property
    def routines(self) -> tuple[Routine, ...]:
        """All that the kernel needs, each after those that it calls."""
        return tuple(dict.fromkeys(with_callees(self.kernel.routines)))

    @property
    def constant_bytes(self) -> int:
        arrays = sum(operand.nbytes for operand in self.operands if operand.constant is not None)
        return arrays + len(self.kernel.constants) + sum(r.table_bytes for r in self.routines)

    @property
    def call_code_bytes(self) -> int:
        return _CALL_CODE_BYTES if self.kernel.calls > 1 else _CALL_CODE_BYTES // 2

    @property
    def instructions(self) -> float:
        return self._cost.instructions + self._cost.operation_instructions(self.core)

    @cached_property
    def cycles(self) -> float:
        """From the core's flash. Kernels are chosen by this."""
        return self.zero_wait_cycles + self.stall_cycles

    @property
    def zero_wait_cycles(self) -> float:
        return self._cost.cycles(self.core)

    @cached_property
    def stall_cycles(self) -> float:
        """What it waits for code and constants to come from flash."""
        fetches = self._cost.fetch_stalls(self.core.flash) + self._c_fetch_stalls
        return (
            fetches + (self.constant_bytes + self._reread_bytes) * self.core.flash.cycles_per_byte
        )

    @property
    def loading_stalls(self) -> float:
        """What it waits for code that `stall_cycles` takes to be cached, when that is not."""
        flash = self.core.flash
        is_counted = self._cost.fetch_stalls(flash) or self._c_fetch_stalls
        size = self.call_code_bytes if is_counted else self.running_code_bytes
        return flash.fetch_stalls(size, size / _C_INSTRUCTION_BYTES)

    @cached_property
    def running_code_bytes(self) -> int:
        own = sum(routine.code_bytes for routine in self.routines)
        return self.call_code_bytes + own + self._library_bytes

    @property
    def _library_bytes(self) -> int:
        return sum(price_of(name, self.core).code_bytes for name in dict(self._cost.operations))

    @property
    def _reread_bytes(self) -> float:
        """Constants that outgrow the cache come from the flash again on each pass.

        It is negative for a table of which only a part is read, such as an embedding.
        """
        kernel, room = self.kernel, self.core.flash.data_cache_bytes
        if isinstance(kernel, LoopsKernel):
            return sum(
                loaded - operand.nbytes
                for operand, loaded in zip(self.operands, kernel.loaded_bytes)
                if operand.constant is not None and operand.nbytes > room
            )
        reads = kernel.reuse if kernel.reuse and kernel.reuse.cache_bytes <= room else kernel
        passes = self.batch * reads.constant_passes
        return len(kernel.constants) * (passes - 1) if len(kernel.constants) > room else 0

    @property
    def _c_fetch_stalls(self) -> float:
        """A hot loop shares the cache with the library routines that it calls."""
        kernel, flash, cost = self.kernel, self.core.flash, self._cost
        own = kernel.loop_bytes if isinstance(kernel, LoopsKernel) else _C_LOOP_BYTES
        if own + self._library_bytes <= flash.code_cache_bytes:
            return 0
        executed = cost.c_instructions + cost.operation_instructions(self.core)
        return flash.fetch_stalls(_C_INSTRUCTION_BYTES * executed, executed)

    @cached_property
    def _cost(self) -> Cost:
        calls = self.kernel.calls * (_CALL_INSTRUCTIONS + _POINTER_INSTRUCTIONS * self.pointers)
        return (self.kernel.cost + Cost(c_instructions=calls)) * self.batch

    @cached_property
    def stack_bytes(self) -> int:
        return 4 * self.pointers + max(map(_stack_bytes, self.kernel.routines), default=0)


# Lists the ways in which a layer can be computed.
Kernels = Callable[[Layer], Sequence[Binding]]


def with_callees(routines: Sequence[Routine]) -> Iterator[Routine]:
    for routine in routines:
        yield from with_callees(routine.callees)
        yield routine


def _stack_bytes(routine: Routine) -> int:
    return routine.stack_bytes + max(map(_stack_bytes, routine.callees), default=0)


def kernels_for(target: Core, known: KnownKernels | None = None) -> Kernels:
    """Make one for each model, since it remembers what it has made. Cores can share `known`."""
    if target.bare:
        return priced_for(target, kernels_for(target.bare, known))
    tiers = generator_tiers(target)
    return cache(partial(_bindings, core=target, tiers=tiers, known={} if known is None else known))


def generator_tiers(target: Core) -> list[Sequence[Generator]]:
    modules = (*target.kernel_modules, PORTABLE_KERNELS)
    return [importlib.import_module(module).GENERATORS for module in modules]


def priced_for(target: Core, kernels: Kernels) -> Kernels:
    """All parts with one core choose from the same kernels, each by what its own flash costs."""
    return cache(lambda layer: [replace(each, core=target) for each in kernels(layer)])


def _bindings(
    layer: Layer, core: Core, tiers: Sequence[Sequence[Generator]], known: KnownKernels
) -> list[Binding]:
    """The layer's tuned kernels from the best tier that has any, or else its generic loops.

    Later tiers are asked only for what is still missing: a kernel that can run row by row.
    A formula's kernels compete with the loops, which may be smaller or overlap more.
    """
    ways = list(framings(layer))
    has_rows = any(way.batch == 1 and way.form.source.height > 1 for way in ways)
    found: list[Binding] = []
    for generators in tiers:
        offered = [one for way in ways for one in tuned_bindings(core, layer, way, generators)]
        found += [one for one in offered if one.streams or not found]
        if found and (not has_rows or any(one.streams for one in found)):
            break
    if found and layer.form:
        return found
    return found + [Binding(core, layer, *offer) for offer in loop_kernels(layer, known)]


def tuned_bindings(
    core: Core, layer: Layer, way: Framing, generators: Sequence[Generator]
) -> list[Binding]:
    kernels = (kernel for generate in generators for kernel in generate(way.form, core))
    bound = (
        Binding(core, layer, kernel, way.operands, way.batch, way.padding) for kernel in kernels
    )
    return [binding for binding in bound if binding.pointers <= MAX_POINTERS]
