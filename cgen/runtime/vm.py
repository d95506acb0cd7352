"""Runs what `relay.vm.compile` gave, as C on the host."""

from collections.abc import Callable, Mapping
from typing import Any

from cgen._base.errors import Error

__all__ = ["Executable", "VirtualMachine"]


class Executable:
    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.functions = functions


class VirtualMachine:
    def __init__(self, exe: Executable, device: object, memory_cfg: object = None) -> None:
        if not isinstance(exe, Executable):
            remedy = "Give it the result of `relay.vm.compile`."
            raise Error(f"VirtualMachine cannot run a {type(exe).__name__}", remedy=remedy)
        self._functions = exe.functions

    def invoke(self, func_name: str, /, *args: Any, **kwargs: Any) -> Any:
        if func_name not in self._functions:
            remedy = f"The functions are: {', '.join(self._functions) or 'none'}."
            raise Error(f"there is no function {func_name!r}", remedy=remedy)
        return self._functions[func_name](*args, **kwargs)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)
