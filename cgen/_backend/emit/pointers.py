"""C expressions for the plan's addresses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cgen._backend.emit.symbols import Symbols
from cgen._backend.planner.plan import ARENA, STATE, Address, Plan
from cgen._base.names import c_comment
from cgen._lowering.layers.printing import describe
from cgen._lowering.layers.program import Tensor

# With more buffers of the caller's than this, a variable for each would fill the stack.
MOST_PORT_VARIABLES = 8
_LISTS = {"inputs": "const void *const inputs[]", "outputs": "void *const outputs[]"}


class _Variable(NamedTuple):
    name: str
    # The parameter of `run` that it is taken from, and which part of that.
    origin: str
    member: str


class Pointers:
    """Each region of RAM is a `char` pointer of the same name in every function that needs it.

    Many buffers of the caller's are instead looked up in its lists, where each is used. Null lists
    then stand for the buffers' places in the arena.
    """

    def __init__(self, plan: Plan, symbols: Symbols) -> None:
        self._symbols = symbols
        self._variables: dict[str | Tensor, _Variable] = {}
        for region in (*plan.pools, STATE):
            self._variables[region] = _Variable(pool_variable(region), "context", f"->{region}")
        self._listed: dict[str | Tensor, tuple[str, str]] = {}
        for side, tensors in (("input", plan.program.inputs), ("output", plan.program.outputs)):
            for index, tensor in enumerate(tensors if plan.port_offsets else ()):
                if has_many_ports(plan):
                    own = f"({'const ' * (side == 'input')}char *){side}s[{index}]"
                    pointer = f"({side}s ? {own} : arena + {plan.port_offsets[tensor]})"
                    self._listed[tensor] = f"{side}s[]", pointer
                    self._variables[f"{side}s[]"] = _Variable(f"{side}s", f"{side}s", "")
                else:
                    self._variables[tensor] = _Variable(f"{side}{index}", f"{side}s", f"[{index}]")
        self._read_only = set(plan.program.inputs)

    def at(self, address: Address, *terms: str) -> str:
        """The address, plus more bytes that are known only at run time."""
        region = address.region
        if region in self._listed:
            base = self._listed[region][1]
        elif region in self._variables:
            base = self.variable(region)
        else:
            assert isinstance(region, Tensor) and region.constant is not None
            comment = f"{c_comment(region.name)}: {describe(region)}, row-major"
            data = region.constant.tobytes()
            base = (
                f"(const char *){self._symbols.constant(data, 'constant', comment)}"
                if data
                else '""'
            )
        return " + ".join([base, *filter(None, [str(address.offset or ""), *terms])])

    def needed(self, addresses: Iterable[Address]) -> list[str | Tensor]:
        regions = {address.region for address in addresses}
        if lists := {self._listed[region][0] for region in regions if region in self._listed}:
            regions |= {ARENA, *lists}
        return [region for region in self._variables if region in regions]

    def variable(self, region: str | Tensor) -> str:
        return self._variables[region].name

    def origin(self, region: str | Tensor) -> str:
        return self._variables[region].origin

    def parameter(self, region: str | Tensor) -> str:
        if not self._variables[region].member:
            return _LISTS[self.variable(region)]
        return f"{'const ' * (region in self._read_only)}char *{self.variable(region)}"

    def definition(self, region: str | Tensor) -> str:
        """Empty for a parameter of `run`."""
        _, origin, member = self._variables[region]
        return member and f"{self.parameter(region)} = {origin}{member};"


def pool_variable(pool: str) -> str:
    return pool if pool in (ARENA, STATE) else f"{pool}_pool"


def has_many_ports(plan: Plan) -> bool:
    return len(plan.port_offsets) > MOST_PORT_VARIABLES
