"""Visitors and mutators of types."""

from typing import Any

from cgen._ir.relay import types
from cgen._ir.relay.types import Type

__all__ = ["TypeFunctor", "TypeMutator", "TypeVisitor"]

_METHODS: dict[type[Type], str] = {
    types.TypeVar: "visit_type_var",
    types.IncompleteType: "visit_incomplete_type",
    types.TensorType: "visit_tensor_type",
    types.FuncType: "visit_func_type",
    types.TupleType: "visit_tuple_type",
    types.RefType: "visit_ref_type",
    types.GlobalTypeVar: "visit_global_type_var",
    types.TypeCall: "visit_type_call",
}


class TypeFunctor:
    """Dispatches on the kind of type."""

    def visit(self, typ: Type) -> Any:
        return getattr(self, _METHODS[type(typ)])(typ)

    def _default(self, typ: Type) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no {_METHODS[type(typ)]}")

    def _visit_default(self, typ: Any) -> Any:
        return self._default(typ)

    visit_type_var = visit_incomplete_type = visit_global_type_var = _visit_default
    visit_tensor_type = visit_tuple_type = visit_ref_type = _visit_default
    visit_func_type = visit_type_call = _visit_default


class TypeMutator(TypeFunctor):
    """Rebuilds a type from its visited parts, unless a method is overridden."""

    def _default(self, typ: Type) -> Any:
        if isinstance(typ, types.TypeCall):
            return types.TypeCall(self.visit(typ.func), map(self.visit, typ.args))
        if isinstance(typ, types.FuncType):
            params = list(map(self.visit, typ.type_params))
            args = list(map(self.visit, typ.arg_types))
            return types.FuncType(args, self.visit(typ.ret_type), params)
        return typ.with_parts(list(map(self.visit, typ.parts())))


class TypeVisitor(TypeFunctor):
    """Visits every part, unless a method is overridden."""

    def _default(self, typ: Type) -> None:
        head = [typ.func] if isinstance(typ, types.TypeCall) else getattr(typ, "type_params", ())
        for part in (*head, *typ.parts()):
            self.visit(part)
