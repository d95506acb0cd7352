"""The operations in which the scalar kernels are written, once for every instruction set.

A `ScalarMachine` collects one routine. It allocates registers and stack, runs loops, and brings
operands into a form that an instruction takes. Its subclass only selects instructions. An operation
may borrow free registers for its own length, so a kernel leaves a few unused.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

from cgen._backend.kernels.assembly import Assembly
from cgen._backend.kernels.assembly.pointers import Location, Pointer
from cgen._backend.kernels.kernel import Built
from cgen._backend.kernels.scalar.values import Place, Register, Registers, Shifted, Value
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array

# A "high product" is the upper word of a signed first operand times an unsigned second.
Operation = Literal[
    "add", "subtract", "and", "multiply", "high product", "left", "right", "unsigned right"
]
Access = Literal["word", "half", "signed half", "byte", "signed byte"]
# By the bytes of an element: what loads one that has a sign, and what stores one.
LOADS: Mapping[int, Access] = {1: "signed byte", 2: "signed half", 4: "word"}
STORES: Mapping[int, Access] = {1: "byte", 2: "half", 4: "word"}
# From the lowest value of a byte to its highest. Clamping to that has quicker ways.
BYTE_RANGE = 255


@dataclass(frozen=True)
class Tuning:
    """The tiles that fill an instruction set's registers."""

    # For each number of operand words in a step of a convolution, the filters that go with them.
    convolution_filters: Mapping[int, int]
    # Groups of four filters in a dense layer's tile, with three accumulators each and with four.
    packed_dense_groups: int
    dense_groups: int
    depthwise_accumulators: int
    # The code that a multiplication takes, with its share of the loads and the epilogue.
    product_bytes: float
    # The cycles of a convolution's step beyond one for each load and two for each multiplication,
    # and those that adding a span's sum to its total takes.
    step_cycles: float
    span_cycles: float

    def loop_products(self, core: Core) -> int:
        """How many multiplications make a loop that the code cache holds."""
        return max(1, round(core.flash.loop_bytes / self.product_bytes))


class ScalarMachine(ABC):
    tuning: ClassVar[Tuning]
    # Those that every instruction takes: the arguments first, then in ascending order.
    work_registers: ClassVar[tuple[Register, ...]]
    # Those that can only be moved, added to and compared.
    side_registers: ClassVar[tuple[Register, ...]] = ()
    # The free registers that `multiply_add` needs.
    borrows_for_products: ClassVar[int] = 1
    # Whether it has the "high product", at the price of a multiplication.
    has_fast_high_products: ClassVar[bool] = False
    # Without a long multiplication: the bits of a value that is quicker to scale than a whole word.
    short_bits: ClassVar[int] = 0
    code: Assembly
    assembly: ClassVar[Callable[..., Assembly]]

    def __init__(self, core: Core) -> None:
        self.code = type(self).assembly(core)
        self.registers = Registers()
        self._stack = Pointer("sp")
        self._pointers: list[Pointer] = []

    # Registers and stack.

    @property
    def free(self) -> int:
        return len(self.registers.free(self.work_registers))

    def take(self) -> Register:
        """A free register. The first four of a routine hold its arguments."""
        return self.take_several(1)[0]

    def take_several(self, count: int) -> list[Register]:
        return self.registers.take(count, self.work_registers)

    def accumulators(self, count: int) -> list[Register]:
        return self.registers.take(count, self.side_registers or self.work_registers)

    def pointer(self, area: Area = Area.ANY) -> Pointer:
        self._pointers.append(Pointer(self.take(), area=area))
        return self._pointers[-1]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Frees the registers and pointers that were taken within."""
        pointers = list(self._pointers)
        with self.registers.scope():
            yield
        self._pointers = pointers

    def local(self, words: int = 1) -> Location:
        """Room on the stack."""
        start = self._stack.at()
        self._stack.advance(4 * words)
        return start

    def set_aside(self, register: Register, needed: int) -> Place:
        """Moves a value to the stack and frees its register, unless `needed` others are free."""
        if self.free >= needed:
            return register
        slot = self.local()
        self.move(slot, register)
        self.registers.release(register)
        return slot

    @contextmanager
    def parked(self, pointer: Pointer, needed: int) -> Iterator[None]:
        """Sets a pointer aside for a while."""
        place = self.set_aside(pointer.register, needed)
        self._pointers.remove(pointer)
        yield
        self._pointers.append(pointer)
        if place != pointer.register:
            self.registers.take(1, [pointer.register])
            self.move(pointer.register, place)

    # Loops.

    @contextmanager
    def loop(self, times: int, pointer: Pointer) -> Iterator[None]:
        """Repeats the body, which advances `pointer`, at least once. The body is a scope."""
        if times == 1:
            with self.scope():
                yield
            return
        self._settle_all()
        starts = {each: each.position for each in self._pointers}
        outer_touched, self.registers.touched = self.registers.touched, set()
        setup = self.code.gap()
        with self.code.looping(times) as top:
            with self.scope():
                yield
            self._settle_all()
            end = self._untouched_place()
            self.branch_back(pointer.register, end, top)
        for each, start in starts.items():
            each.position = each.held = start + times * (each.position - start)

        # Only now is it known where the loop ends, and what is free to hold that.
        with self.code.writing(setup):
            self.add(end, pointer.register, pointer.position - starts[pointer])
        self.registers.touched |= outer_touched

    def steps(self, count: int, pointer: Pointer, unroll: int, peel: int = 0) -> Iterator[int]:
        """An unrolled loop, as the index of each step to emit. A step is a scope.

        At least `peel` steps come before the loop, and only their indices hold at run time.
        """
        rest = count - peel
        lengths = range(unroll, unroll // 2, -1)
        length = min(lengths, key=lambda length: rest % length - 1.5 * length)
        times = rest // length if rest >= 2 * length else 0
        head = count - times * length
        yield from self._scoped(range(head))
        if times:
            with self.loop(times, pointer):
                yield from self._scoped(range(head, head + length))

    def _scoped(self, indices: range) -> Iterator[int]:
        for index in indices:
            with self.scope():
                yield index

    def _untouched_place(self) -> Place:
        for register in self.registers.free((*self.work_registers, *self.side_registers[:-1])):
            if register not in self.registers.touched:
                self.registers.touched.add(register)
                return register
        return self.local()

    # Memory.

    def _settle_all(self) -> None:
        for pointer in self._pointers:
            self.point_at(pointer.at())

    def point_at(self, memory: Location) -> Register:
        """Makes the place's own pointer register hold its address."""
        memory.pointer.seek(memory.position, self.add_constant)
        return memory.pointer.register

    def step(self, pointer: Pointer, amount: int) -> Register:
        """The register for an instruction that moves its pointer by itself."""
        register = self.point_at(pointer.at())
        pointer.advance(amount)
        pointer.held += amount
        return register

    def pointer_to(self, local: Location) -> Pointer:
        pointer = self.pointer(Area.FRAME)
        self.add_constant(pointer.register, "sp", local.offset)
        return pointer

    def load(self, register: Register, memory: Location, access: Access = "word") -> None:
        with self.through(memory.pointer):
            self.load_at(register, *self._address(memory, access), access)

    def store(self, register: Register, memory: Location, access: Access = "word") -> None:
        with self.through(memory.pointer):
            self.store_at(register, *self._address(memory, access), access)

    def through(self, pointer: Pointer) -> AbstractContextManager[None]:
        """Tells the scheduler what the accesses within reach by this pointer."""
        return self.code.pointing({pointer.register: pointer.area})

    def _address(self, memory: Location, access: Access) -> tuple[Register, int]:
        if memory.pointer is not self._stack and not self.reaches(memory.offset, access):
            self.point_at(memory)
        return memory.pointer.register, memory.offset

    def read(self, register: Register, pointer: Pointer, size: int = 1) -> None:
        """Loads a signed element of so many bytes. Reading and writing advance the pointer."""
        self.load(register, pointer.at(), LOADS[size])
        pointer.advance(size)

    def write(self, register: Register, pointer: Pointer, size: int = 1) -> None:
        self.store(register, pointer.at(), STORES[size])
        pointer.advance(size)

    def read_words(self, registers: Sequence[Register], pointer: Pointer) -> None:
        for register in registers:
            self.load(register, pointer.at())
            pointer.advance(4)

    def read_operands(self, registers: Sequence[Register], pointer: Pointer) -> None:
        """Like `read_words`, among other loads in a product loop."""
        ScalarMachine.read_words(self, registers, pointer)

    def write_words(self, registers: Sequence[Register], pointer: Pointer) -> None:
        for register in registers:
            self.store(register, pointer.at())
            pointer.advance(4)

    def read_values(self, count: int, pointer: Pointer, working: int = 4) -> Sequence[Place]:
        """The next words: in registers if that leaves `working` free, else where they are."""
        if self.side_registers or self.free < count + working:
            pointer.advance(4 * count)
            return [pointer.at(4 * index) for index in range(-count, 0)]
        registers = self.take_several(count)
        self.read_words(registers, pointer)
        return registers

    def held(self, value: Place, working: int) -> Place:
        """For a value that is used often: in a register, if that leaves `working` free."""
        return self.in_register(value) if self.free > working else value

    def spill(self, registers: Sequence[Register], start: Location) -> None:
        for index, register in enumerate(registers):
            self.move(Location(start.pointer, start.position + 4 * index), register)

    def variables(self, count: int, working: int) -> Sequence[Place]:
        """Room for values: in registers while that leaves `working` free, then on the stack."""
        # The last side register is left to the branch of a long loop.
        side = self.registers.free(self.side_registers[:-1])[:count]
        places: list[Place] = [*self.registers.take(len(side), side)]
        if not self.side_registers:
            places += self.take_several(max(0, min(count, self.free - working)))
        return [*places, *(self.local() for _ in range(count - len(places)))]

    # Arithmetic.

    def move(self, result: Place, value: Value) -> None:
        if isinstance(result, str) and isinstance(value, str):
            if result != value:
                self.copy(result, value)
        elif isinstance(result, Location):
            with self.registers.scope():
                self.store(self.in_register(value), result)
        elif result not in self.work_registers:
            with self.registers.scope():
                self.copy(result, self.in_register(value))
        elif isinstance(value, Location):
            self.load(result, value)
        elif isinstance(value, Shifted):
            shift: Operation = "left" if value.amount > 0 else "right"
            self.operate(shift, result, value.register, abs(value.amount))
        elif isinstance(value, int):
            self.constant(result, value)

    def in_register(self, value: Value, spare: Register | None = None) -> Register:
        """A work register with the value: its own if it is in one, else `spare` or a new one."""
        if isinstance(value, str) and value in self.work_registers:
            return value
        register = spare or self.take()
        self.move(register, value)
        return register

    def shifted(self, value: Register | Shifted, amount: int) -> Register | Shifted:
        """Shifts a value in its own register, or where it is used if that costs nothing."""
        assert isinstance(value, str)
        self.move(value, Shifted(value, amount))
        return value

    def compute(self, operation: Operation, result: Place, first: Value, second: Value) -> None:
        with self.registers.scope():
            direct = isinstance(result, str) and result in self.work_registers
            target = str(result) if direct else self.take()
            busy = target == (second.register if isinstance(second, Shifted) else second)
            left = self.in_register(first, None if busy else target)
            if operation == "add" and isinstance(second, int):
                self.add_constant(target, left, second)
            else:
                if not self.holds(operation, second):
                    second = self.in_register(second, None if left == target else target)
                self.operate(operation, target, left, second)
            self.move(result, target)

    def add(self, result: Place, first: Value, second: Value) -> None:
        self.compute("add", result, first, second)

    def subtract(self, result: Place, first: Value, second: Value) -> None:
        self.compute("subtract", result, first, second)

    def finish(self, name: str, summary: str, parameters: Sequence[str]) -> Built:
        self.code.enclose(self.frame(self._stack.position, self.registers.touched))
        return self.code.built(name, summary, parameters)

    # Instruction selection. Registers are work registers unless it says otherwise.

    @abstractmethod
    def frame(self, local_bytes: int, used: set[Register]) -> AbstractContextManager[None]:
        """The prologue and the return."""

    @abstractmethod
    def branch_back(self, pointer: Register, end: Place, label: int) -> None:
        """Goes back to the top of the loop, unless the pointer has reached its end."""

    @abstractmethod
    def reaches(self, offset: int, access: Access) -> bool: ...

    @abstractmethod
    def load_at(self, register: Register, base: Register, offset: int, access: Access) -> None: ...

    @abstractmethod
    def store_at(self, register: Register, base: Register, offset: int, access: Access) -> None: ...

    @abstractmethod
    def copy(self, result: Register, source: Register) -> None:
        """Between any two registers."""

    @abstractmethod
    def constant(self, register: Register, value: int) -> None: ...

    @abstractmethod
    def add_constant(self, result: Register, source: Register, amount: int) -> None:
        """Any amount. The source may be `sp`."""

    def holds(self, operation: Operation, second: Value) -> bool:
        """Whether `operate` takes this second operand without a register for it."""
        return isinstance(second, int) and operation in ("left", "right", "unsigned right")

    @abstractmethod
    def operate(
        self, operation: Operation, result: Register, first: Register, second: Value
    ) -> None: ...

    @abstractmethod
    def multiply_add(
        self, total: Register, first: Register, second: Register, addend: Value | None, spent: bool
    ) -> None:
        """`total = first * second + addend`, into any register. A `spent` first may be changed."""

    @abstractmethod
    def multiply_high(self, register: Register, multiplier: Place) -> None:
        """Keeps the high word of the signed product with a multiplier that is not negative."""

    def multiply_high_half(self, register: Register, multiplier: Place) -> None:
        """Like `multiply_high`, for a multiplier whose lower half is 0."""
        self.multiply_high(register, multiplier)

    @staticmethod
    def short_scaling(multiplier: Array, shift: Array) -> tuple[Array, Array]:
        """The words that `multiply_short` wants in place of a multiplier and a shift."""
        raise NotImplementedError

    def multiply_short(self, register: Register, multiplier: Place, left: int) -> None:
        """Shifts a value that fits `short_bits` left, and then does what `multiply_high` does."""
        raise NotImplementedError

    @abstractmethod
    def add_carry(self, register: Register, first: Register, second: Register) -> None:
        """Adds the carry out of `first + second`, both of which may be changed."""

    @staticmethod
    def clamp_origin(low: int, high: int) -> int:
        """What `clamp` expects to have been subtracted from its value."""
        return high

    @abstractmethod
    def clamp(self, register: Register, low: int, high: int) -> None:
        """Clamps in constant time. Between the bounds of a byte, only the low byte is right."""
