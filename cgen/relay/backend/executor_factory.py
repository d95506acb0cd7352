"""What `relay.build` gives: a `cgen.Compiled`, with the members that TVM's result has."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from cgen._base.errors import Error
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray
from cgen.relay.backend._choices import Executor, Runtime
from cgen.target import Target

if TYPE_CHECKING:
    from cgen._tools.compiler import Compiled

__all__ = ["ExecutorFactoryModule"]


@dataclass(frozen=True, eq=False, repr=False)
class ExecutorFactoryModule:
    """TVM has a factory, a library, its C source and a loaded module. This is all four."""

    compiled: Compiled
    # With the parameters bound.
    ir_mod: IRModule
    target: list[Target]
    executor: Executor
    runtime: Runtime
    # The values that were given as `params`.
    bound_params: Mapping[str, Any]
    type_key = "c"

    @property
    def libmod_name(self) -> str:
        return self.compiled.name

    @property
    def lib(self) -> ExecutorFactoryModule:
        return self

    module = lib

    @property
    def imported_modules(self) -> list[ExecutorFactoryModule]:
        return [self]

    @property
    def params(self) -> dict[str, NDArray]:
        """The weights are in the C, so none is left to load."""
        return {}

    def get_lib(self) -> ExecutorFactoryModule:
        return self

    def get_params(self) -> dict[str, NDArray]:
        return self.params

    def get_source(self, fmt: str = "") -> str:
        if fmt not in ("", "c"):
            raise Error(f"there is no source in the format {fmt!r}", remedy="cgen writes only C.")
        return self.compiled.files[f"{self.libmod_name}.c"]

    def get_graph_json(self) -> str:
        """The graph is in the C too, so this only names the model."""
        return json.dumps({"model_name": self.libmod_name})

    graph_json = property(get_graph_json)

    def export_library(self, file_name: object, *_: object, **__: object) -> NoReturn:
        raise Error(
            "cgen writes C, not a library",
            place=str(file_name),
            remedy="Use `micro.export_model_library_format`, or `.compiled.write(folder)`.",
        )

    def __getitem__(self, name: str) -> Callable[..., ExecutorFactoryModule]:
        """As in `GraphModule(built["default"](device))`."""
        if name != self.libmod_name:
            raise Error(f"there is no model {name!r}", remedy=f"Use {self.libmod_name!r}.")
        return lambda *_: self

    def __iter__(self) -> Iterator[Any]:
        """As in `graph, lib, params = relay.build(...)`."""
        return iter((self.get_graph_json(), self, self.params))

    def __repr__(self) -> str:
        return repr(self.compiled)
