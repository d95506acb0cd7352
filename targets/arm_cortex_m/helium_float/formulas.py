"""Float formulas on Helium: elementwise chains, softmax and normalizations.

A row takes one predicated loop for each reduction, and one for the result. What is the same for
the whole row is computed before the loop that needs it, and waits on the stack. Such numbers and
the constants are loaded into a core register for each use, which hides behind the vector work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._backend.kernels.packing import PackedConstants
from cgen._base.cores.core import Core
from cgen._base.cores.instructions import Area
from cgen._base.dtypes import item_bytes
from cgen._base.numbers import ceil_div
from cgen._ir.loops import tir
from cgen._ir.loops.visit import nodes, ordered
from cgen._lowering.layers.forms import FloatFormula, Form
from cgen._lowering.layers.formulas import ROW_SUM

from ..thumb import Thumb, address
from .functions import Term, UnsupportedError, expanded, is_reduction
from .vectors import LANES, Vectors, inputs_of

_RESULT, _CONSTANTS, _COUNTER = "r1", "r2", "r3"
_SCALARS = ("r0", "r12")
_POINTERS = tuple(f"r{number}" for number in range(4, 12))
# A load that widens bytes takes only the low registers as its base.
_MOST_MASKS = 4
_VECTOR_REACH = 508


def formula_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, FloatFormula) or len(form.reads) > len(_POINTERS):
        return
    if sum(read.image.dtype == "bool" for read in form.reads) > _MOST_MASKS:
        return
    try:
        writer = _Writer(form, core)
        row = writer.built()
    except UnsupportedError:
        return
    numbers = np.array(writer.numbers, np.uint32).tobytes()
    alike = [read for read in form.reads if read.image.nbytes == form.source.nbytes]
    yield rowwise_kernel(
        f"helium_float {row.routine.name}",
        [read.image for read in form.reads],
        form.result,
        row,
        PackedConstants(numbers, "the numbers of the formula" if numbers else ""),
        safe_offset=0 if all(map(form.reads_in_place, alike)) else None,
    )


def _uniform_terms(value: Term, form: FloatFormula) -> set[Term]:
    """Those that are the same all along the innermost loop."""
    varying: set[Term] = {read.name for read in form.reads if read.steps[0]}
    order = nodes(value)
    for node in order:
        if not is_reduction(node) and not varying.isdisjoint(node.operands):
            varying.add(node)
    return set(order) - varying


class _Writer:
    def __init__(self, form: FloatFormula, core: Core) -> None:
        self.asm = Thumb(core, "helium_float")
        self.numbers: list[int] = []
        self._form = form
        self._value = expanded(form.value, _uniform_terms(form.value, form))
        self._uniform = _uniform_terms(self._value, form)
        self._reads = {read.name: read for read in form.reads}
        masks_first = sorted(self._reads, key=lambda name: name.dtype != "bool")
        self._pointers: dict[Term, str] = dict(zip(masks_first, _POINTERS))
        self._vectors = Vectors(self.asm, self._scalar, self._load)
        # The stack holds the counters of the outer loops, and then the uniform values.
        self._slots: dict[Any, int] = {}
        # How far each pointer has moved since the current row began.
        self._moved: Counter[str] = Counter()
        # The term whose values wait in the result's row for a later loop.
        self._kept: Term | None = None
        self._loop_stores = False
        self._scalars_loaded = 0

    def built(self) -> Built:
        asm, form = self.asm, self._form
        asm.comment(f"{_RESULT}: result, {_CONSTANTS}: numbers, from {_POINTERS[0]} on: operands")
        asm.load_word(_RESULT, _RESULT)
        for index, read in enumerate(form.reads):
            pointer = self._pointers[read.name]
            asm.load_word(pointer, "r0", 4 * index)
            asm.add(pointer, pointer, read.start * item_bytes(read.image.dtype))
        with asm.pointing({_CONSTANTS: Area.CONSTANTS}):
            self._loops(len(form.loops) - 1)
        asm.enclose(self._frame())
        reduces = any(map(is_reduction, nodes(self._value)))
        sizes = "x".join(map(str, reversed(form.loops)))
        name = "normalize_f32" if reduces else "elementwise_f32"
        return asm.built(name, f"A formula of {len(form.reads)} operands, for {sizes} elements.")

    @contextmanager
    def _frame(self) -> Iterator[None]:
        doubles = self._vectors.callee_saved
        places = [address("sp", 4 * len(self._slots) + 8 * at) for at in range(len(doubles))]
        local_bytes = 4 * len(self._slots) + 8 * len(doubles)
        with self.asm.function(local_bytes, _POINTERS[: len(self._pointers)]):
            self.asm(*(f"vstr {double}, {place}" for double, place in zip(doubles, places)))
            yield
            self.asm(*(f"vldr {double}, {place}" for double, place in zip(doubles, places)))

    def _slot(self, key: Term | int) -> int:
        return self._slots.setdefault(key, 4 * len(self._slots))

    def _loops(self, level: int) -> None:
        if not level:
            self._row()
            return
        asm, trips = self.asm, self._form.loops[level]
        steps = {_RESULT: 4 * int(np.prod(self._form.loops[:level]))}
        for read in self._form.reads:
            steps[self._pointers[read.name]] = read.steps[level] * item_bytes(read.image.dtype)
        is_inner = level == 1
        with (
            asm.loop(trips, _COUNTER)
            if is_inner
            else asm.stack_loop(trips, self._slot(level), _COUNTER)
        ):
            self._loops(level - 1)
            for pointer, step in steps.items():
                self._seek(pointer, step)
                self._moved[pointer] = trips * step

    def _seek(self, pointer: str, position: int) -> None:
        self.asm.add(pointer, pointer, position - self._moved[pointer])
        self._moved[pointer] = position

    def _row(self) -> None:
        order = ordered([self._value], inputs_of)
        in_loops = [node for node in order if node not in self._uniform or is_reduction(node)]
        wanted = {self._value, *(each for node in in_loops for each in inputs_of(node))}
        terms = [node.operands[0] for node in order if is_reduction(node)] + [self._value]
        for node in order:
            if is_reduction(node):
                del terms[0]
                self._reduce(node, terms)
            elif node in wanted and node in self._uniform and node.operands:
                self._hold(node, self._vectors.uniform_value(node, self._slots))
        self._pass(self._value, stored=self._value)

    def _hold(self, node: Term, register: int) -> None:
        self.asm(f"vstr s{LANES * register}, {address('sp', self._slot(node))}")
        self._vectors.release(register)

    def _reduce(self, node: Term, later: Sequence[Term]) -> None:
        is_sum = isinstance(node, tir.Call) and node.name == ROW_SUM
        operation, start = ("vadd.f32", 0.0) if is_sum else ("vmaxnm.f32", -np.inf)
        (term,) = node.operands
        self.asm.comment("The sum of the row." if is_sum else "The peak of the row.")
        total = self._vectors.filled(tir.const(start, "float32"))
        kept = self._worth_keeping(term, later)
        self._pass(term, kept, f"{operation} q{total}, q{total}")
        self._kept = self._kept if kept is None else kept
        lanes = [f"s{LANES * total + lane}" for lane in range(LANES)]
        for first, second in ((0, 1), (2, 3), (0, 2)):
            self.asm(f"{operation} {lanes[first]}, {lanes[first]}, {lanes[second]}")
        self._hold(node, total)

    def _varying(self, roots: Sequence[Term], stop: Term | None = None) -> list[Term]:
        """The terms that a loop over these computes or loads, if it has `stop` at hand."""
        known = self._uniform if stop is None else self._uniform | {stop}
        return ordered(roots, lambda node: () if node is self._kept else inputs_of(node), known)

    def _worth_keeping(self, term: Term, later: Sequence[Term]) -> Term | None:
        """One that spares the later loops all that the result's row may overwrite."""
        overwritten = {self._kept}
        overwritten.update(
            each.name for each in self._form.reads if self._form.reads_in_place(each)
        )
        needed = set(self._varying(later))
        for node in reversed(self._varying([term])):
            if node in needed and overwritten.isdisjoint(self._varying(later, node)):
                return node if node.operands and node is not self._kept else None
        return None

    def _pass(self, term: Term, stored: Term | None, accumulation: str = "") -> None:
        order, length = self._varying([term]), self._form.loops[0]
        steps = {_RESULT: 4} if stored is not None or self._kept in set(order) else {}
        for read in (self._reads[node] for node in order if isinstance(node, tir.Var)):
            steps[self._pointers[read.name]] = read.steps[0] * item_bytes(read.image.dtype)
        for pointer, step in steps.items():
            self._seek(pointer, 0)
            self._moved[pointer] = ceil_div(length, LANES) * LANES * step
        self._loop_stores = stored is not None
        with self.asm.predicated_loop(length, LANES):
            roots = [term] if stored is None or stored is term else [term, stored]
            registers = self._vectors.values(roots, order, self._kept)
            if stored is not None:
                self.asm(f"vstrw.32 q{registers[-1]}, [{_RESULT}], #16")
            if accumulation:
                self.asm(f"{accumulation}, q{registers[0]}")
            self._vectors.release(*registers)

    def _number(self, *words: int) -> str:
        """The address of these words among the constants."""
        places = range(len(self.numbers) + 1)
        at = next((at for at in places if self.numbers[at : at + len(words)] == [*words]), None)
        if at is None:
            at = len(self.numbers)
            self.numbers += words
        if 4 * at > _VECTOR_REACH:
            raise UnsupportedError
        return address(_CONSTANTS, 4 * at)

    def _scalar(self, node: Term) -> str:
        self._scalars_loaded += 1
        register = _SCALARS[self._scalars_loaded % len(_SCALARS)]
        if isinstance(node, tir.FloatImm):
            place = self._number(int(np.float32(node.value).view(np.uint32)))
        elif isinstance(node, tir.Var):
            place = address(self._pointers[node])
        elif node in self._slots:
            place = address("sp", self._slots[node])
        else:
            raise UnsupportedError
        self.asm(f"ldr{'b' * (node.dtype == 'bool')} {register}, {place}")
        return register

    def _load(self, node: Term, register: int) -> None:
        asm = self.asm
        if not isinstance(node, tir.Var):
            asm(f"vldrw.u32 q{register}, [{_RESULT}]{'' if self._loop_stores else ', #16'}")
            return
        pointer, step, size = (
            self._pointers[node],
            self._reads[node].steps[0],
            item_bytes(node.dtype),
        )
        load = f"vldr{'b' if size == 1 else 'w'}.u32 q{register}"
        if step == 1:
            asm(f"{load}, [{pointer}], #{LANES * size}")
            return
        offsets = self._vectors.take()
        place = self._number(*(lane * step * size % 2**32 for lane in range(LANES)))
        asm(f"vldrw.u32 q{offsets}, {place}", f"{load}, [{pointer}, q{offsets}]")
        asm.add(pointer, pointer, LANES * step * size)
        self._vectors.release(offsets)
