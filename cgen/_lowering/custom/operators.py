"""Registers a user's operator.

Its methods are wrapped so that a mistake in them is an `Error` with a place, where in a built-in
operator it would be a bug of the compiler.
"""

from __future__ import annotations

import copy
import functools
import inspect
import os
import re
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

import cgen._ir.ops  # noqa: F401  The built-in names must be taken before a user's are checked.
from cgen._base.errors import Error
from cgen._ir.loops import te
from cgen._ir.relay import operator as core
from cgen._ir.relay.attributes import attribute_kinds, checked_operator, options
from cgen._ir.relay.expr import Call, Expr, Op
from cgen._ir.relay.types import (
    TensorType,
    TupleType,
    Type,
    has_open_dimension,
    nest_like,
    tensor_leaves,
    walk_type,
)
from cgen._lowering.custom.blame import error_in
from cgen._lowering.custom.calls import call_function
from cgen._lowering.custom.prototypes import UserFunction, read_function
from cgen._lowering.passes.dataflow import leaves

_NAME = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", re.ASCII)
_KEYWORDS = "def else extern fn free_var if let match meta ref ref_read ref_write type True False"
_Method = Callable[..., Any]


class Operator(core.Operator):
    """The base of a custom operator. Its annotated fields are the attributes.

    Define `infer` (the result's type), `reference` (the result in numpy), and either `compute`
    (the result as a tensor expression) or a C function. See docs/custom-operators.md.
    """

    user_function: ClassVar[UserFunction | None] = None

    def c_arguments(self, *args: Any, **kwargs: Any) -> Any:
        """The arguments of the C function, given the inputs followed by the results."""
        return args

    def __call__(self, *args: Expr) -> Call:
        """A Relay call of the operator with these attributes."""
        return Call(Op.get(self.op_name), args, checked_operator(type(self), dict(self)))


_Definition = TypeVar("_Definition", bound=type[Operator])


def register_operator(
    name: str, *, c_file: str | os.PathLike[str] | None = None, c_function: str | None = None
) -> Callable[[_Definition], _Definition]:
    """Make the decorated subclass of `Operator` the Relay operator, and TFLite custom one, `name`.

    With `c_file`, compiled code calls `c_function` from there, by default the function `name`. A
    relative path starts at the folder of the Python file that defines the operator.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in _KEYWORDS.split():
        remedy = 'Use letters, digits, _ and dots, as in @cgen.register_operator("my.filter").'
        raise Error(f"{name!r} cannot be the name of an operator", remedy=remedy)
    if c_function is not None and c_file is None:
        raise Error("c_function needs c_file, the file that defines it")

    def register(definition: _Definition) -> _Definition:
        _check_definition(name, definition, has_c=c_file is not None)
        if definition.compute not in (Operator.compute, _compute_in_c):
            definition.user_function = None  # Its own compute replaces a base class's C.
        if c_file is not None:
            path = Path(_file_of(definition.infer)).parent / c_file
            definition.user_function = read_function(path, c_function or name.rpartition(".")[2])
        _guard_methods(definition)
        # A script that is run again replaces its own operator.
        core.OPERATORS.pop(name, None)
        core.operator(name, core.Pattern.OPAQUE)(definition)
        Op.get(name).definition = definition
        return definition

    return register


def _check_definition(name: str, definition: Any, has_c: bool) -> None:
    if not isinstance(definition, type) or not issubclass(definition, Operator):
        raise Error(f"{name} must be a subclass of cgen.Operator")
    earlier = core.OPERATORS.get(name, definition)
    if earlier.__module__ != definition.__module__:
        where = f"from {earlier.__module__}" if issubclass(earlier, Operator) else "built in"
        raise Error(f"there is an operator {name} already, {where}", remedy="Use another name.")
    for method in ("infer", "reference", *["compute"] * (not has_c)):
        if getattr(definition, method) is getattr(Operator, method):
            remedy = "Define it, or give c_file." if method == "compute" else "Define it."
            raise Error(f"{name} has no method {method}", remedy=remedy)
    if has_c and definition.compute not in (Operator.compute, _compute_in_c):
        raise Error(f"{name} has both a method compute and a c_file", remedy="Keep one.")
    for attribute, kind in attribute_kinds(definition).items():
        if hasattr(Operator, attribute) or attribute in core.Operator.__annotations__:
            raise Error(f"an attribute of {name} cannot be called {attribute}", remedy="Rename it.")
        if not _is_printable(kind):
            remedy = "Use int, float, bool, str or a tuple such as tuple[int, ...]."
            raise Error(f"the attribute {attribute} of {name} has the type {kind}", remedy=remedy)


def _is_printable(kind: Any) -> bool:
    if typing.get_origin(kind) is tuple or len(options(kind)) > 1:
        return all(part is ... or _is_printable(part) for part in typing.get_args(kind))
    return kind in (int, float, bool, str, type(None))


def _file_of(method: Any) -> str:
    filename: str = inspect.unwrap(method).__code__.co_filename
    return filename


def _guard_methods(definition: Any) -> None:
    definition.infer = _guarded(definition.infer, _checked_type)
    definition.reference = _on_copies(_guarded(definition.reference, _checked_arrays))
    if definition.user_function is None:
        definition.compute = _guarded(definition.compute, _checked_tensors)
    else:
        definition.c_arguments = _guarded(definition.c_arguments, lambda _, __, result: result)
        definition.compute = _compute_in_c


def _guarded(method: _Method, check: _Method) -> _Method:
    @functools.wraps(method)
    def guarded(operator: Operator, *args: Any) -> Any:
        try:
            result = method(operator, *args)
        except Exception as exception:
            has_open = any(isinstance(arg, Type) and has_open_dimension(arg) for arg in args)
            if has_open and isinstance(exception, TypeError):
                raise  # Type inference explains this one.
            error = error_in(_file_of(method), exception)
            # Callers put the call's place in front of the cause.
            raise Error(f"{error.place}: {error.cause}", remedy=error.remedy) from exception
        return check(operator, args, result)

    return guarded


def _on_copies(reference: _Method) -> _Method:
    """A reference may change its arguments, which other operators have yet to read."""

    @functools.wraps(reference)
    def on_copies(operator: Operator, *args: Any) -> Any:
        return reference(operator, *map(copy.deepcopy, args))

    return on_copies


def _checked_type(_: Operator, __: Any, result: Any) -> Type:
    if not isinstance(result, Type) or not all(
        isinstance(part, TensorType | TupleType) for part in walk_type(result)
    ):
        raise Error(f"infer must give a relay.TensorType or TupleType, not {result!r}")
    return result


def _checked_arrays(operator: Operator, args: Any, result: Any) -> Any:
    return _as_promised("reference", operator, args, result, np.ndarray | np.generic)


def _checked_tensors(operator: Operator, args: Any, result: Any) -> Any:
    return _as_promised("compute", operator, args, result, te.Tensor)


def _as_promised(method: str, operator: Operator, args: Any, result: Any, kind: Any) -> Any:
    promised = operator.infer(*map(_type_of, args))
    strays = [leaf for leaf in leaves(result) if not isinstance(leaf, kind)]
    if strays or _type_of(result) != promised:
        given = type(strays[0]).__name__ if strays else _type_of(result)
        raise Error(f"{method} gives a {given}, but infer promises a {promised}")
    return nest_like(promised, iter(leaves(result)))


def _compute_in_c(operator: Operator, *args: Any) -> Any:
    assert operator.user_function is not None
    promised = operator.infer(*map(_type_of, args))
    results = list(tensor_leaves(promised))
    outputs = call_function(operator.user_function, leaves(args), results, operator.c_arguments)
    return nest_like(promised, iter(outputs))


def _type_of(value: Any) -> Type:
    if isinstance(value, tuple | list):
        return TupleType(map(_type_of, value))
    return TensorType(value.shape, value.dtype)
