"""TVM's `Executor` and `Runtime`: a name with options, which `relay.build` takes."""

from collections.abc import Mapping
from typing import Any, ClassVar

from cgen._base.errors import UsageError


class _Choice:
    # The options of each name.
    _OPTIONS: ClassVar[Mapping[str, tuple[str, ...]]]

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        noun = type(self).__name__.lower()
        if name not in self._OPTIONS:
            remedy = f"Use {' or '.join(self._OPTIONS)}."
            raise UsageError(f"there is no {noun} {name!r}", remedy=remedy)
        self.name = name
        self.attrs = dict(options or {})
        for option in self.attrs:
            if option not in self._OPTIONS[name]:
                remedy = f"It has {', '.join(self._OPTIONS[name])}."
                raise UsageError(f"the {noun} {name} has no option {option!r}", remedy=remedy)

    @classmethod
    def list_registered(cls) -> list[str]:
        return list(cls._OPTIONS)

    def __contains__(self, name: str) -> bool:
        return name in self.attrs

    def __getitem__(self, name: str) -> Any:
        return self.attrs[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Choice) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Executor(_Choice):
    """With "aot" the C gains microTVM's interface. The options change nothing."""

    _OPTIONS: ClassVar = {
        "aot": (
            "constant-byte-alignment",
            "interface-api",
            "link-params",
            "unpacked-api",
            "workspace-byte-alignment",
        ),
        "graph": ("link-params",),
    }


class Runtime(_Choice):
    """It changes nothing, since the C needs no runtime."""

    _OPTIONS: ClassVar = {"cpp": ("system-lib",), "crt": ("system-lib",)}
