"""Elementwise sums and products of two int8 operands, of which the second may be one pixel wide."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from cgen._backend.kernels.assembly.pointers import Pointer
from cgen._backend.kernels.c_builder import CALLER, OUT, CAddress, CBuilder
from cgen._backend.kernels.elementwise import add_tables, is_identity, linear_add
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants, words
from cgen._backend.kernels.requantization import product_bounds
from cgen._backend.kernels.scalar.epilogue import ScalarEpilogue, plan_scaling
from cgen._backend.kernels.scalar.machine import ScalarMachine
from cgen._backend.kernels.scalar.values import Place, Register, Shifted
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.forms import Add, Binary

_PARAMETERS = ("const void *first", "const void *second", "const void *constants", "void *out")
_UNROLL = 8
_TABLE_BYTES = 4 * 256
_LAYOUTS = {
    "add": "each operand's factor; offset; shift",
    "add_by_table": "any scaling; for each operand, a word for each unsigned byte",
    "multiply": "each operand's zero point; bias; scaling",
}


@dataclass(frozen=True)
class _ScalarFormula:
    method: Literal["add", "add_by_table", "multiply"]
    # The constant words that come before those of the epilogue.
    words: int
    # None where the formula leaves only the clamp to do.
    epilogue: ScalarEpilogue | None
    low: int
    high: int


def binary_kernels(isa: type[ScalarMachine], form: Binary, core: Core) -> Iterator[Kernel]:
    source, other, result = form.source, form.other, form.result
    narrow = (source.dtype, other.dtype, item_bytes(result.dtype)) == ("int8", "int8", 1)
    if not narrow or other.channels != source.channels:
        return
    plan = _plan_add(isa, form) if isinstance(form, Add) else _plan_multiply(isa, form)
    if plan is None:
        return
    formula, constants = plan
    packed = PackedConstants(words(constants).tobytes(), _LAYOUTS[formula.method])
    safe_offset = 0 if other == source else None
    broadcast = other.width != source.width
    length = source.pixel_bytes if broadcast else source.row_bytes
    for unroll in (_UNROLL, 1):
        code = CBuilder(CALLER)
        with code.loop("x", source.row_bytes // length) as x:
            first = CAddress("in[0]", read_only=True) + x * length
            routine = _routine(isa, core, formula, length, unroll)
            code.call(routine, first, "in[1]", "constants", OUT + x * length)
        name = formula.method + ("_compact" if unroll == 1 else "")
        row = code.built(name, f"Combines two rows of {source.row_bytes} values.")
        yield rowwise_kernel(name, (source, other), result, row, packed, safe_offset=safe_offset)


def _plan_add(isa: type[ScalarMachine], add: Add) -> tuple[_ScalarFormula, Array] | None:
    output, tables = add.output, add_tables(add)
    if tables is None:
        return None
    limits, origin = (output.low, output.high), isa.clamp_origin(output.low, output.high)
    if line := linear_add(add):
        constants = [
            line.first,
            line.second,
            line.offset,
            line.shift,
            *([origin] if origin else []),
        ]
        return _ScalarFormula("add", len(constants), None, *limits), np.array(constants)
    if is_identity(output.rescale) and tables.bounds.fit(31).all():
        epilogue, scaling_words, bias = None, np.zeros(0, np.int64), output.zero_point - origin
    elif scaling := plan_scaling(isa, output, tables.bounds):
        epilogue, scaling_words, bias = scaling.epilogue, scaling.words[0], scaling.adjustment[0]
    else:
        return None
    # The tables are read at the operands' unsigned bytes.
    both = [np.roll(table, 128) for table in (tables.first + bias, tables.second)]
    return _ScalarFormula("add_by_table", 0, epilogue, *limits), np.concatenate(
        [scaling_words, *both]
    )


def _plan_multiply(isa: type[ScalarMachine], form: Binary) -> tuple[_ScalarFormula, Array] | None:
    scaling = plan_scaling(isa, form.output, product_bounds(form))
    if scaling is None:
        return None
    constants = np.concatenate([form.input_zero_points, scaling.adjustment, scaling.words[0]])
    return _ScalarFormula(
        "multiply", 3, scaling.epilogue, form.output.low, form.output.high
    ), constants


@lru_cache(maxsize=128)
def _routine(
    isa: type[ScalarMachine], core: Core, formula: _ScalarFormula, length: int, unroll: int
) -> Built:
    machine = isa(core)
    areas = (Area.SOURCE, Area.SOURCE, Area.CONSTANTS, Area.RESULT)
    first, second, constants, out = map(machine.pointer, areas)
    count = formula.words + (formula.epilogue.words if formula.epilogue else 0)
    values = machine.read_values(count, constants)
    for _ in machine.steps(length, out, unroll):
        result = machine.take()
        with machine.scope():
            if formula.method == "add_by_table":
                _look_up(machine, result, (first, second), constants)
            else:
                other = machine.take()
                machine.read(result, first)
                machine.read(other, second)
                combine = _add if formula.method == "add" else _multiply
                combine(machine, result, other, values[: formula.words])
        if formula.epilogue:
            formula.epilogue.emit(machine, result, values[formula.words :])
        else:
            machine.clamp(result, formula.low, formula.high)
        machine.write(result, out)
    return machine.finish(f"{formula.method}_run", f"Combines {length} pairs.", _PARAMETERS)


def _add(
    machine: ScalarMachine, result: Register, other: Register, values: Sequence[Place]
) -> None:
    first, second, offset, shift, *origin = values
    with machine.scope():
        machine.multiply_add(result, result, machine.in_register(first), offset, spent=True)
    with machine.scope():
        machine.multiply_add(result, other, machine.in_register(second), result, spent=True)
    machine.compute("right", result, result, shift)
    for value in origin:
        machine.subtract(result, result, value)


def _multiply(
    machine: ScalarMachine, result: Register, other: Register, values: Sequence[Place]
) -> None:
    first_zero_point, second_zero_point, adjustment = values
    machine.subtract(result, result, first_zero_point)
    machine.subtract(other, other, second_zero_point)
    machine.multiply_add(result, result, other, adjustment, spent=True)


def _look_up(
    machine: ScalarMachine, result: Register, operands: tuple[Pointer, Pointer], tables: Pointer
) -> None:
    other = machine.take()
    for index, (register, operand) in enumerate(zip((result, other), operands)):
        machine.load(register, operand.at(), "byte")
        operand.advance(1)
        machine.add(register, tables.register, Shifted(register, 2))
        machine.load(register, Pointer(register).at(tables.at(index * _TABLE_BYTES).offset))
    machine.add(result, result, other)
