"""A module: named functions and data types. Its functions are Relay's or the loop IR's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, overload

from cgen._base.errors import Error
from cgen._ir.relay.adt import Constructor, TypeData
from cgen._ir.relay.analysis import free_type_vars, free_vars
from cgen._ir.relay.expr import DictAttrs, Expr, Function, GlobalVar
from cgen._ir.relay.node import Node
from cgen._ir.relay.types import GlobalTypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Map(dict[_Key, _Value]):
    """As in TVM, the items come as a list, which can be indexed and survives changes."""

    def items(self) -> list[tuple[_Key, _Value]]:  # type: ignore[override]
        return list(super().items())


class IRModule(Node):
    def __init__(
        self,
        functions: Mapping[Any, Any] | None = None,
        type_definitions: Mapping[Any, TypeData] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.functions: dict[GlobalVar, Any] = _Map()
        self.type_definitions: dict[GlobalTypeVar, TypeData] = _Map()
        self.attrs = DictAttrs(attrs or {})
        self._globals: dict[str, GlobalVar] = {}
        self._types: dict[str, GlobalTypeVar] = {}
        self._tagged: list[Constructor] = []
        for name, data in (type_definitions or {}).items():
            self[name] = data
        for name, function in (functions or {}).items():
            self[name] = function

    @staticmethod
    def from_expr(
        expr: Any,
        functions: Mapping[Any, Any] | None = None,
        type_defs: Mapping[Any, TypeData] | None = None,
    ) -> IRModule:
        """A module whose `@main` is `expr`, or computes it from its free variables."""
        module = IRModule(functions, type_defs)
        attrs = getattr(expr, "attrs", None)
        named = isinstance(attrs, Mapping) and attrs.get("global_symbol")
        module[str(named or "main")] = expr
        return module

    def __setitem__(self, key: str | GlobalVar | GlobalTypeVar, value: Any) -> None:
        if isinstance(value, TypeData):
            self._define_type(value)
            return
        assert not isinstance(key, GlobalTypeVar), "a type's name needs a TypeData"
        if isinstance(value, Expr) and not isinstance(value, Function):
            value = Function(free_vars(value), value, None, free_type_vars(value))
        variable = GlobalVar(key) if isinstance(key, str) else key
        self.functions[self._globals.setdefault(variable.name_hint, variable)] = value

    def _define_type(self, data: TypeData) -> None:
        name = data.header.name_hint
        if self._types.setdefault(name, data.header) is not data.header:
            raise Error(f"the type {name} is defined twice")
        self.type_definitions[data.header] = data
        for constructor in data.constructors:
            constructor.tag = len(self._tagged)
            self._tagged.append(constructor)

    @overload
    def __getitem__(self, key: GlobalTypeVar) -> TypeData: ...
    @overload
    def __getitem__(self, key: str | GlobalVar) -> Function: ...
    def __getitem__(self, key: str | GlobalVar | GlobalTypeVar) -> Any:
        if isinstance(key, GlobalTypeVar):
            return self.type_definitions[self.get_global_type_var(key.name_hint)]
        return self.functions[self.get_global_var(_name(key))]

    def __delitem__(self, key: str | GlobalVar) -> None:
        del self.functions[self.get_global_var(_name(key))]
        del self._globals[_name(key)]

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self._globals

    def _add(self, var: str | GlobalVar, val: Any, update: bool = True) -> None:
        if not update and var in self:
            raise Error(f"@{_name(var)} is defined twice")
        self[var] = val

    def update_func(self, var: GlobalVar, func: Any) -> None:
        self[var] = func

    def update(self, other: IRModule | Mapping[Any, Any]) -> None:
        """Add the definitions of another module, replacing functions of the same name."""
        other = other if isinstance(other, IRModule) else IRModule(other)
        for data in other.type_definitions.values():
            self._define_type(data)
        for variable, function in other.functions.items():
            self[variable] = function

    def clone(self) -> IRModule:
        return IRModule(self.functions, self.type_definitions, self.attrs)

    def relay_functions(self) -> dict[GlobalVar, Function]:
        return {var: f for var, f in self.functions.items() if isinstance(f, Function)}

    def functions_items(self) -> list[tuple[GlobalVar, Any]]:
        return sorted(self.functions.items(), key=lambda item: item[0].name_hint)

    def get_global_var(self, name: str) -> GlobalVar:
        if name not in self._globals:
            raise Error(f"the module has no function @{name}")
        return self._globals[name]

    def get_global_vars(self) -> list[GlobalVar]:
        return list(self.functions)

    def get_global_type_var(self, name: str) -> GlobalTypeVar:
        if name not in self._types:
            raise Error(f"the module has no type {name}")
        return self._types[name]

    def get_global_type_vars(self) -> list[GlobalTypeVar]:
        return list(self.type_definitions)

    def get_type(self, name: str) -> tuple[Any, ...]:
        """The type's variable, followed by its constructors."""
        variable = self.get_global_type_var(name)
        return (variable, *self.type_definitions[variable].constructors)

    def get_constructor(self, tag: int) -> Constructor:
        for constructor in self._tagged:
            if constructor.tag == tag:
                return constructor
        raise Error(f"the module has no constructor with the tag {tag}")

    def get_attr(self, attr_key: str) -> Any:
        return self.attrs.get(attr_key)

    def with_attr(self, attr_key: str, attr_value: Any) -> IRModule:
        return IRModule(self.functions, self.type_definitions, {**self.attrs, attr_key: attr_value})

    def import_from_std(self, file_to_import: str) -> None:
        """Add the definitions of "prelude.rly"."""
        from cgen._ir.relay.prelude import load_library  # Its parser builds modules.

        self.update(load_library(file_to_import))


def _name(key: str | GlobalVar) -> str:
    return key if isinstance(key, str) else key.name_hint
