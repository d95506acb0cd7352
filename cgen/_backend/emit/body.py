"""The C of a plan's statements: the layers' functions, and the bodies of `run` and `reset`."""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.emit.layers import LayerFunction
from cgen._backend.emit.pointers import Pointers
from cgen._backend.emit.symbols import Symbols
from cgen._backend.emit.text import block, indented, table
from cgen._backend.planner.plan import PlacedSegment, Plan
from cgen._lowering.layers.printing import describe
from cgen._lowering.layers.program import Assign, Block, Branch, Break, Layer, Loop, Tensor


class Body:
    def __init__(self, plan: Plan, symbols: Symbols) -> None:
        self.functions: list[list[str]] = []
        self._plan = plan
        self._symbols = symbols
        self._pointers = Pointers(plan, symbols)
        self._layers = 0
        self._regions: dict[str | Tensor, None] = {}
        run = self._run()
        used = {self._pointers.origin(region) for region in self._regions}
        self.unused_by_run = [name for name in ("context", "inputs", "outputs") if name not in used]
        self.run = self._with_variables(run)
        self.reset = self._with_variables(list(self._initial_state()))

    def _run(self) -> list[str]:
        return [*self._block(self._plan.program.body), "return 0;"]

    def _with_variables(self, lines: list[str]) -> list[str]:
        regions, self._regions = self._regions, {}
        definitions = [self._pointers.definition(region) for region in regions]
        definitions = list(filter(None, definitions))
        return [*definitions, "", *lines] if definitions else lines

    def _pointer(self, tensor: Tensor, plus: str = "") -> str:
        address = self._plan.address(tensor)
        self._regions.update(dict.fromkeys(self._pointers.needed([address])))
        return self._pointers.at(address, plus)

    def _initial_state(self) -> Iterator[str]:
        for tensor, pattern in zip(self._plan.program.state, self._plan.initial_patterns):
            pointer, size = self._pointer(tensor), len(pattern)
            if size == 1:
                yield f"memset({pointer}, {pattern[0]}, {tensor.nbytes});"
                continue
            what = "The initial value" if size == tensor.nbytes else "The repeated pattern"
            comment = f"{what} of {pointer}: {describe(tensor)}"
            # `reset` cannot fail, so it must not read constants that may be stale.
            initial = self._symbols.constant(pattern, "initial_state", comment, with_code=True)
            if size == tensor.nbytes:
                yield f"memcpy({pointer}, {initial}, {size});"
            else:
                head = f"for (size_t at = 0; at < {tensor.nbytes}; at += {size})"
                yield from block(head, [f"memcpy({pointer} + at, {initial}, {size});"])

    def _block(self, statements: Block) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Layer):
                if statement in self._plan.segments:
                    yield self._segment(self._plan.segments[statement])
            elif isinstance(statement, Assign):
                yield self._copy(statement)
            elif isinstance(statement, Branch):
                head = f"if (*({self._pointer(statement.condition)}))"
                then = list(self._block(statement.then))
                yield from block(head, then, list(self._block(statement.otherwise)))
            elif isinstance(statement, Loop):
                yield from block("for (;;)", self._block(statement.body))
            elif isinstance(statement, Break):
                yield "break;"
            else:
                yield "return 1; /* No clause of a match fits. */"

    def _copy(self, copy: Assign, start: str = "", count: str = "") -> str:
        """All of it, or `count` bytes from `start` on."""
        (target,), (source,) = copy.destinations, copy.sources
        destination, count = self._pointer(target, start), count or str(target.nbytes)
        if (byte := self._plan.fill_byte(copy)) is not None:
            return f"memset({destination}, {byte}, {count});"
        return f"memcpy({destination}, {self._pointer(source, start)}, {count});"

    def _define_layers(self, segment: PlacedSegment) -> list[LayerFunction]:
        layers = [
            LayerFunction(self._layers + at, segment, at, self._plan, self._symbols, self._pointers)
            for at in range(len(segment.members))
        ]
        self._layers += len(layers)
        self.functions += [layer.definition() for layer in layers]
        self._regions.update({region: None for layer in layers for region in layer.regions})
        return layers

    def _chain_name(self, layers: list[LayerFunction]) -> str:
        return f"{self._symbols.prefix}layers{layers[0].number}_to_{layers[-1].number}"

    def _segment(self, segment: PlacedSegment) -> str:
        """Define the segment's functions, and give the statement that runs it."""
        layers = self._define_layers(segment)
        if len(layers) == 1:
            return layers[0].invocation()
        name = self._chain_name(layers)
        regions = dict.fromkeys(region for layer in layers for region in layer.regions)
        parameters = ", ".join(map(self._pointers.parameter, regions))
        self.functions.append(
            [
                "/* These layers take turns, so only a few rows between them exist at a time. */",
                f"static CGEN_OPAQUE void {name}({parameters})",
                *block("", _turns(segment, layers, f"{self._symbols.prefix}turns")),
            ]
        )
        return f"{name}({', '.join(map(self._pointers.variable, regions))});"


def _turns(segment: PlacedSegment, layers: list[LayerFunction], turns: str) -> list[str]:
    counts = [member.kernel.calls for member in segment.members]
    cases = []
    for position, (layer, count) in enumerate(zip(layers, counts)):
        call = f"{count - 1} - made" if segment.upwards else "made"
        cases.append(f"case {position}: {layer.invocation(call)} break;")
    counter = "uint8_t" if max(counts) < 1 << 8 else "uint32_t"
    turn = [f"const int made = (int)calls[{turns}[turn]]++;", f"switch ({turns}[turn]) {{"]
    return [
        *table(f"static const uint8_t {turns}[]", (call.member for call in segment.calls)),
        f"{counter} calls[{len(layers)}] = {{0}};",
        *block(
            f"for (size_t turn = 0; turn < sizeof {turns}; turn++)", [*turn, *indented(cases), "}"]
        ),
    ]
