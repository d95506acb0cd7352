"""The product of two int8 matrices that are both known only at run time.

Dot products take the stored values. The zero points come off afterwards, through the sum of each
row, which is its dot product with a row of ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.kernel import Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import whole_and_rest
from cgen._backend.kernels.requantization import product_bounds
from cgen._backend.kernels.vector.machine import DOT_ROWS, VectorMachine
from cgen._backend.kernels.vector.scaling import LaneOp, VectorEpilogue, scaling
from cgen._base.cores.core import Core
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import round_up
from cgen._lowering.layers.forms import Form, MatMul

# Where each register is among the machine's. The dot products keep 6, 8 and 10 for themselves.
_SOURCE, _OUT, _OTHER, _SCRATCH, _COUNT, _FIRST, _SECOND, _SUMS = 0, 1, 2, 3, 4, 5, 7, 9


class _Scratch(NamedTuple):
    """Offsets. The dot products of one row of the source come first."""

    other_sums: int
    source_sum: int
    ones: int


def matrix_products(isa: type[VectorMachine], form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, MatMul) or (form.source.dtype, form.other.dtype) != ("int8", "int8"):
        return
    depth, columns = form.source.channels, form.other.width
    scaled = scaling(form.output, product_bounds(form, depth), form.result.dtype)
    if scaled is None:
        return
    asm, scratch = isa(core), _Scratch(4 * columns, 8 * columns, 8 * columns + 4)
    with asm.kernel(used=len(asm.registers), local_bytes=4):
        _enter(asm, form, scratch)
        with asm.stack_loop(form.source.width, 0, asm.registers[_COUNT]):
            _result_row(asm, form, scratch, scaled.epilogue)
    built = asm.built("matmul", f"Multiplies {form.source.width} rows with {columns} rows.")
    name, operands = f"{isa.title} matmul", (form.source, form.other)
    yield rowwise_kernel(name, operands, form.result, built, scratch_bytes=scratch.ones + depth)


def _in_scratch(asm: VectorMachine, index: int, offset: int) -> Pointer:
    asm.add(asm.registers[index], asm.registers[_SCRATCH], offset)
    return Pointer(asm.registers[index])


def _enter(asm: VectorMachine, form: MatMul, scratch: _Scratch) -> None:
    source, out, other = (asm.registers[index] for index in (_SOURCE, _OUT, _OTHER))
    depth = form.source.channels
    asm.load_word(other, source, 4)
    asm.load_word(source, source)
    asm.load_word(out, out)
    ones = _in_scratch(asm, _FIRST, scratch.ones)
    with asm.strips(depth, asm.lanes(depth, 8), 8):
        asm.splat(0, 1)
        asm.write(0, ones.next, "int8")
    asm.comment("the sum of each row of the second operand")
    _in_scratch(asm, _FIRST, scratch.ones)
    _dot_products(asm, other, form.other.width, depth, scratch.other_sums)


def _dot_products(asm: VectorMachine, matrix: str, rows: int, depth: int, offset: int) -> None:
    """Of the row at `_FIRST` with each row of a matrix, into scratch."""
    first, second = asm.registers[_FIRST], asm.registers[_SECOND]
    sums = _in_scratch(asm, _SUMS, offset)
    asm.add(second, matrix, asm.look_back)
    for tiles, size in whole_and_rest(rows, DOT_ROWS):
        with asm.loop(tiles, asm.registers[_COUNT]):
            passed = asm.dot_products(first, second, size, depth, sums.register)
            asm.add(first, first, -passed)
            asm.add(second, second, size * depth - passed)


def _result_row(
    asm: VectorMachine, form: MatMul, scratch: _Scratch, epilogue: VectorEpilogue
) -> None:
    source, out, other = (asm.registers[index] for index in (_SOURCE, _OUT, _OTHER))
    depth, columns = form.source.channels, form.other.width
    source_zero, other_zero = form.input_zero_points
    asm.comment("one row of the result")
    _in_scratch(asm, _FIRST, scratch.ones)
    _dot_products(asm, source, 1, depth, scratch.source_sum)
    asm.add(asm.registers[_FIRST], source, 0)
    _dot_products(asm, other, columns, depth, 0)
    products, other_sums, source_sum = (
        _in_scratch(asm, index, offset)
        for index, offset in zip((_SUMS, _SECOND, _FIRST), (0, *scratch))
    )
    lanes = asm.lanes(columns, 32)
    with asm.strips(columns, lanes):
        asm.read(0, products.next, "int32")
        asm.read(1, other_sums.next, "int32")
        asm.add_multiple(0, 1, -source_zero)
        asm.read_one(1, source_sum, "int32")
        asm.add_multiple(0, 1, -other_zero)
        asm.finish(
            epilogue.after(LaneOp.ADD, depth * source_zero * other_zero), [Pointer(out).next]
        )
    asm.add(out, out, (columns - round_up(columns, lanes)) * item_bytes(form.result.dtype))
    asm.add(source, source, depth)
