"""The C function of one layer: it points at rows, and calls the layer's kernel on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cgen._backend.emit.pointers import Pointers
from cgen._backend.emit.printing import bound_layer_lines
from cgen._backend.emit.symbols import Symbols
from cgen._backend.emit.text import block, call, comment, grammatical, grouped, table, times
from cgen._backend.kernels.generic import LoopsKernel
from cgen._backend.kernels.kernel import Reach, Reduction, Routine
from cgen._backend.planner.plan import Address, PlacedSegment, Plan, leaves_image, offset_bytes
from cgen._backend.planner.slicing import SLICE_PARAMETER
from cgen._base.names import c_comment
from cgen._lowering.layers.printing import wrapped
from cgen._lowering.layers.program import Tensor


class LayerFunction:
    """A layer that takes turns gets the number of one call. Any other makes all its calls."""

    def __init__(
        self,
        number: int,
        segment: PlacedSegment,
        position: int,
        plan: Plan,
        symbols: Symbols,
        at: Pointers,
    ) -> None:
        self.name = f"{symbols.prefix}layer{number}"
        self.number = number
        self._segment = segment
        self._position = position
        self._binding = segment.members[position]
        self._kernel = self._binding.kernel
        self._scratch = segment.scratch[position]
        self._plan = plan
        self._symbols = symbols
        self._pointers = at
        turns = self._binding.batch * self._kernel.calls
        self._is_numbered = plan.takes_turns(segment) and (turns > 1 or len(segment.members) > 1)
        addresses = list(map(self._base, self._binding.operands + self._binding.layer.outputs))
        self.regions = at.needed(addresses + [self._scratch] * bool(self._kernel.scratch_bytes))
        if not self._kernel.routines:
            self.regions = []

    def row_for_caller(self, row: str) -> tuple[list[str | Tensor], str]:
        """Where the caller writes a row of the input, and the regions that this names."""
        if self._kernel.scratch_bytes:
            return self._pointers.needed([self._scratch]), self._pointers.at(self._scratch)
        frame = self._binding.output
        return self._pointers.needed([self._base(frame)]), self._row(
            frame, self._kernel.output, row
        )

    def invocation(self, number: str = "", place: str = "") -> str:
        """`place` points at the number of the next slice."""
        arguments = list(map(self._pointers.variable, self.regions))
        arguments += [number] * self._is_numbered + [place] * self._kernel.is_sliced
        return f"{self.name}({', '.join(arguments)});"

    def definition(self) -> list[str]:
        macros = f"{self._symbols.prefix.upper()}LAYER"
        binding, calls = self._binding, self._kernel.calls
        head = comment(bound_layer_lines(self._plan, self._segment, self._position, self.number))
        if not self._kernel.routines:
            return [*self._row_table(), head]
        body = self._loops_call() if isinstance(self._kernel, LoopsKernel) else self._kernel_call()
        parameters = list(map(self._pointers.parameter, self.regions))
        if self._is_numbered:
            number, definitions = self._numbers()
            parameters.append(f"int {number}")
            body = [*definitions, *body]
        if calls > 1 and not self._is_numbered:
            steps = f"0; call < {calls}; call++"
            steps = f"{calls - 1}; call >= 0; call--" if self._segment.upwards else steps
            body = block(f"for (int call = {steps})", body)
        if binding.batch > 1 and not self._is_numbered:
            body = block(f"for (int item = 0; item < {binding.batch}; item++)", body)
        begin, end = (f"{macros}_{hook}({self.number});" for hook in ("BEGIN", "END"))
        parameters += [SLICE_PARAMETER] * self._kernel.is_sliced
        return [
            *self._row_table(),
            head,
            f"static CGEN_OPAQUE void {self.name}({', '.join(parameters)})",
            *block("", [begin, *body, end]),
        ]

    def _numbers(self) -> tuple[str, list[str]]:
        """The parameter that numbers the turn, and the C that makes an item and a call of it."""
        calls, has_items = self._kernel.calls, self._binding.batch > 1
        is_reversed = self._segment.upwards and len(self._segment.members) == 1
        if calls == 1 and has_items:
            return "item", []
        if not (has_items or is_reversed):
            return "call", []
        made = f"turn % {calls}" if has_items else "turn"
        lines = [f"const int item = turn / {calls};"] * has_items
        return "turn", [*lines, f"const int call = {f'{calls - 1} - ' * is_reversed}{made};"]

    def _row_table(self) -> list[str]:
        root = self._plan.aliases.root(self._binding.output)
        if root not in self._segment.rows:
            return []
        offsets = self._segment.rows[root]
        declaration = f"static const uint{8 * offset_bytes(offsets)}_t {self._table_name(root)}[]"
        purpose = f"/* Where each row of layer {self.number}'s result lies while it is needed. */"
        return [purpose, *table(declaration, offsets), ""]

    def _table_name(self, root: Tensor) -> str:
        results = [self._plan.aliases.root(member.output) for member in self._segment.members]
        first_number = self.number - self._position
        return f"{self._symbols.prefix}layer{first_number + results.index(root)}_rows"

    def _loops_call(self) -> list[str]:
        """Generic loops take one row of each tensor, as plain arguments."""
        binding = self._binding
        outputs = [(tensor, self._kernel.output) for tensor in binding.layer.outputs]
        arguments = [
            f"({qualifier}void *){grouped(self._row(tensor, reach, self._first_row(reach)))}"
            for qualifier, operands in (("const ", binding.inputs), ("", outputs))
            for tensor, reach in operands
        ]
        arguments += ["slice"] * self._kernel.is_sliced
        arguments += [self._pointers.at(self._scratch)] * bool(self._kernel.scratch_bytes)
        name = self._symbols.routine(self._kernel.entry)
        return call(name, arguments)

    def _kernel_call(self) -> list[str]:
        binding, kernel = self._binding, self._kernel
        inputs = list(binding.inputs)
        lines = [
            *[f"const void *in[{sum(len(reach.offsets) for _, reach in inputs)}];"] * bool(inputs),
            f"void *out[{len(kernel.output.offsets)}];",
            *self._fill("in", inputs),
            *self._fill("out", [(binding.output, kernel.output)]),
        ]
        last_call = f"call == {kernel.calls - 1}"
        work = [self._entry(kernel.entry if kernel.calls > 1 else kernel.last or kernel.entry)]
        if kernel.last and kernel.calls > 1:
            work = block(f"if ({last_call})", [self._entry(kernel.last)], otherwise=work)
        if isinstance(kernel, Reduction):
            begin, finish = [self._entry(kernel.begin)], [self._entry(kernel.finish)]
            if kernel.calls > 1:
                begin, finish = block("if (call == 0)", begin), block(f"if ({last_call})", finish)
            work = [*begin, *work, *finish]
        return lines + work

    def _entry(self, routine: Routine) -> str:
        constants = scratch = "NULL"
        if self._kernel.constants:
            owner = f'layer {self.number} "{c_comment(self._binding.layer.name)}"'
            layout = grammatical(self._kernel.constants_layout)
            purpose = "\n     * ".join([owner, *wrapped(layout)])
            stem = f"layer{self.number}_constants"
            constants = self._symbols.constant(self._kernel.constants, stem, purpose)
        if self._kernel.scratch_bytes:
            scratch = self._pointers.at(self._scratch)
        rows = "in" if self._kernel.inputs else "NULL"
        arguments = [rows, "out", constants, scratch, *["slice"] * self._kernel.is_sliced]
        return f"{self._symbols.routine(routine)}({', '.join(arguments)});"

    def _fill(self, array: str, operands: Sequence[tuple[Tensor, Reach]]) -> Iterator[str]:
        start = 0
        for tensor, reach in operands:
            for offset, spacing, count in _progressions(reach.offsets):
                if count == 1:
                    row = self._first_row(reach, offset)
                    pointer = self._clipped(array, tensor, replace(reach, offsets=(offset,)), row)
                    yield f"{array}[{start}] = {pointer};"
                else:
                    row = self._first_row(reach, offset, times("i", spacing))
                    pointer = self._clipped(array, tensor, reach, "row")
                    slot = f"{start} + i" if start else "i"
                    body = [f"const int row = {row};", f"{array}[{slot}] = {pointer};"]
                    yield from block(f"for (int i = 0; i < {count}; i++)", body)
                start += count

    def _clipped(self, array: str, tensor: Tensor, reach: Reach, row: str) -> str:
        """The pointer for a row that may lie above or below the tensor."""
        if not leaves_image(reach, self._kernel.calls):
            return self._row(tensor, reach, row)
        beyond = self._padding_row() if array == "in" else "NULL"
        if row.lstrip("-").isdigit():
            return beyond
        pointer = self._row(tensor, reach, row)
        return f"(unsigned){grouped(row)} < {reach.rows} ? {pointer} : {beyond}"

    def _first_row(self, reach: Reach, offset: int = 0, plus: str = "") -> str:
        advance = times("call", reach.advance) if self._kernel.calls > 1 else ""
        row = " + ".join(filter(None, [advance, plus]))
        if row and offset:
            return f"{row} {'-' if offset < 0 else '+'} {abs(offset)}"
        return row or str(offset)

    def _base(self, tensor: Tensor) -> Address:
        by_rows = self._plan.aliases.root(tensor) in self._segment.rows
        return self._segment.workspace if by_rows else self._plan.address(tensor)

    def _row(self, tensor: Tensor, reach: Reach, row: str) -> str:
        root, base = self._plan.aliases.root(tensor), self._base(tensor)
        if root in self._segment.rows:
            return self._pointers.at(base, f"{self._table_name(root)}[{row}]")
        size = self._binding.row_bytes(tensor, reach)
        item = times("item", size * reach.rows) if self._binding.batch > 1 else ""
        if row.isdigit():
            return self._pointers.at(base.plus(int(row) * size), item)
        return self._pointers.at(base, item, times(row, size))

    def _padding_row(self) -> str:
        element = self._binding.padding
        if not element:
            return "NULL"
        row = element * (self._plan.padding_rows[element] // len(element))
        name = self._symbols.constant(row, "padding", "The rows above and below an image")
        return f"(const char *){name}"


def _progressions(offsets: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Cut a list into evenly spaced runs: the first item, the spacing and the count of each."""
    start = 0
    while start < len(offsets):
        stop = start + 1
        spacing = offsets[stop] - offsets[start] if stop < len(offsets) else 1
        while stop < len(offsets) and offsets[stop] - offsets[stop - 1] == spacing:
            stop += 1
        yield offsets[start], spacing, stop - start
        start = stop
