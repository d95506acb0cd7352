"""Which instructions of a basic block must stay in their order, because of registers or memory.

Two instructions keep their order if one writes a register that the other reads or writes. So a
write that keeps a part of the old value, as under a condition or a mask, needs no care of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cgen._base.cores.instructions import Area, Instruction, InstructionSet, Jump


@dataclass(eq=False, slots=True)
class Bundle:
    """What moves as one: an instruction, with those that are conditional on it."""

    instructions: Sequence[Instruction]
    # The indices of the earlier bundles that it must follow, and of those whose results it reads.
    after: set[int] = field(default_factory=set)
    producers: set[int] = field(default_factory=set)
    # For an access that may cross an increment of its base: all the block had added to it so far.
    base_moved: int | None = None


class _Bytes(NamedTuple):
    """The memory of an access. `start` counts from what `origin` stands for."""

    bundle: int
    area: Area
    # The base register, and the bundle that last set it to anything but itself plus a constant.
    origin: tuple[str, int | None]
    start: int | None
    size: int


def dependent_bundles(
    block: Sequence[Instruction], instruction_set: InstructionSet
) -> list[Bundle]:
    bundles = [Bundle(unit) for unit in _units(block)]
    registers, memory = _Registers(bundles, instruction_set), _Memory()
    fence = None
    for index, bundle in enumerate(bundles):
        memory.follow(index, bundle)
        registers.follow(index)
        if any(map(_is_fence, bundle.instructions)):
            bundle.after.update(range(fence or 0, index))
            fence = index
        elif fence is not None:
            bundle.after.add(fence)
    return bundles


def _units(block: Sequence[Instruction]) -> Iterator[Sequence[Instruction]]:
    start = 0
    while start < len(block):
        end = start + 1 + block[start].guards
        assert end <= len(block), "a label lies among conditional instructions"
        yield block[start:end]
        start = end


def _is_fence(instruction: Instruction) -> bool:
    """An interrupt overwrites what lies below `sp`, so nothing crosses a change of it either."""
    return (
        instruction.is_opaque or instruction.jump is not Jump.NEVER or "sp" in instruction.changes
    )


class _Registers:
    """A plain access may cross the one increment of its base before it, and the one after it."""

    def __init__(self, bundles: list[Bundle], instruction_set: InstructionSet) -> None:
        self._bundles, self._displaced = bundles, instruction_set.displaced
        self._writers: dict[str, list[int]] = defaultdict(list)
        # Those that the register's next writer must follow.
        self._readers: dict[str, list[int]] = defaultdict(list)
        # Those that may let one increment pass.
        self._accesses: dict[str, list[int]] = defaultdict(list)
        self._moved: dict[str, int] = defaultdict(int)

    def follow(self, index: int) -> None:
        bundle = self._bundles[index]
        base = _movable_base(bundle)
        reads = [name for each in bundle.instructions for name in each.reads if name != base]
        for name in reads:
            bundle.producers.update(self._writers[name][-1:])
            self._readers[name].append(index)
        if base:
            self._read_base(index, base)
        bundle.after |= bundle.producers
        for name in {name for each in bundle.instructions for name in each.changes}:
            self._write(index, name)
        bundle.after.discard(index)

    def _read_base(self, index: int, base: str) -> None:
        bundle, writers = self._bundles[index], self._writers[base]
        amount = _increment_of(self._bundles[writers[-1]], base) if writers else 0
        crosses = amount and self._displaced(bundle.instructions[0], amount)
        bundle.producers.update(writers[-2:-1] if crosses else writers[-1:])
        bundle.base_moved = self._moved[base]
        self._accesses[base].append(index)

    def _write(self, index: int, name: str) -> None:
        bundle = self._bundles[index]
        bundle.after.update(self._writers[name][-1:], self._readers.pop(name, ()))
        amount = _increment_of(bundle, name)
        for access in self._accesses.pop(name, ()):
            if amount and self._displaced(self._bundles[access].instructions[0], -amount):
                self._readers[name].append(access)
            else:
                bundle.after.add(access)
        self._writers[name].append(index)
        self._moved[name] += amount


def _movable_base(bundle: Bundle) -> str | None:
    instruction = bundle.instructions[0]
    access = instruction.access
    if not access or access.offset is None or access.base == "sp" or instruction.is_opaque:
        return None
    return None if access.base in instruction.changes + instruction.late else access.base


def _increment_of(bundle: Bundle, register: str) -> int:
    """What the bundle always adds to the register, or 0 if it changes it in any other way."""
    increment = bundle.instructions[0].increment
    return increment.amount if increment and increment.register == register else 0


class _Memory:
    def __init__(self) -> None:
        self._loads: list[_Bytes] = []
        self._stores: list[_Bytes] = []
        self._set_in: dict[str, int] = {}
        self._moved: dict[str, int] = defaultdict(int)

    def follow(self, index: int, bundle: Bundle) -> None:
        for instruction in bundle.instructions:
            if (access := instruction.access) and access.area is not Area.CONSTANTS:
                is_known = access.offset is not None and len(bundle.instructions) == 1
                start = self._moved[access.base] + (access.offset or 0) if is_known else None
                origin = access.base, self._set_in.get(access.base)
                touched = _Bytes(index, access.area, origin, start, access.size)
                self._order(bundle, touched, instruction.stores)
            for name in instruction.changes:
                if amount := _increment_of(bundle, name):
                    self._moved[name] += amount
                else:
                    self._set_in[name] = index

    def _order(self, bundle: Bundle, touched: _Bytes, stores: bool) -> None:
        earlier = self._stores + self._loads if stores else self._stores
        # A load of the source wants what was there before the call, so sooner is never wrong.
        if touched.area is not Area.SOURCE:
            bundle.after.update(other.bundle for other in earlier if _may_overlap(other, touched))
        (self._stores if stores else self._loads).append(touched)


def _may_overlap(first: _Bytes, second: _Bytes) -> bool:
    if first.origin == second.origin and first.start is not None and second.start is not None:
        return first.start < second.start + second.size and second.start < first.start + first.size
    areas = {first.area, second.area}
    if len(areas) == 1 or areas == {Area.SOURCE, Area.RESULT}:
        return True
    return Area.ANY in areas and Area.PRIVATE_FRAME not in areas
