"""`cgen.lower` and `cgen.build`: from tensor expressions or a `PrimFunc` to C, and a call of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgen._base.cores.core import Core, find_target
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._ir.loops import stmt as s
from cgen._ir.loops.c import runtime, syntax
from cgen._ir.loops.c.function import Parameter, c_function
from cgen._ir.loops.datatypes import HANDLE, RANGES, element, lanes
from cgen._ir.loops.expr import IntImm, PrimExpr, Var, const
from cgen._ir.loops.nodes import Buffer
from cgen._ir.loops.passes.pipeline import finished, prepared, restructured
from cgen._ir.loops.schedule import Argument, Schedule, function_of
from cgen._ir.loops.tensor import Tensor
from cgen._ir.loops.visit import refusing_deep_nests, statements, substitute, variables, written
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray
from cgen._tools.runner.calls import call_function

Lowerable = Schedule | s.PrimFunc | IRModule

_ENTRY, _CALLED = "cgen_entry", "cgen_function"


@refusing_deep_nests()
def lower(
    inp: Lowerable,
    args: Sequence[Argument] | None = None,
    name: str = "main",
    binds: Mapping[Tensor, Buffer] | None = None,
    simple_mode: bool = False,
) -> IRModule:
    """A module of flat, simplified and partitioned loops."""
    functions = _functions(inp, args, name, binds)
    return IRModule(
        {key: f.with_body(restructured(prepared(f.body))) for key, f in functions.items()}
    )


@refusing_deep_nests()
def build(
    inputs: Lowerable,
    args: Sequence[Argument] | None = None,
    target: object = None,
    target_host: object = None,
    runtime: None = None,
    name: str = "default_function",
    binds: Mapping[Tensor, Buffer] | None = None,
) -> Module:
    """C that can be called: on the host, or under QEMU if `target` names a core."""
    kind = str(target or "llvm").partition(" ")[0]
    core = find_target("generic" if kind in ("llvm", "c") else kind)
    functions = _functions(inputs, args, name, binds)
    return Module({key: BuiltFunction(key, function, core) for key, function in functions.items()})


def _functions(
    source: Lowerable,
    args: Sequence[Argument] | None,
    name: str,
    binds: Mapping[Tensor, Buffer] | None,
) -> dict[str, s.PrimFunc]:
    if isinstance(source, Schedule):
        if args is None:
            raise Error("a schedule needs its arguments", remedy="Pass the list of its tensors.")
        return {name: function_of(args, binds or {}).with_attr("global_symbol", name)}
    if isinstance(source, s.PrimFunc):
        return {source.attrs.get("global_symbol", name): source}
    functions = source.functions if isinstance(source, IRModule) else {}
    if not functions or not all(isinstance(each, s.PrimFunc) for each in functions.values()):
        remedy = "A Relay module is compiled by cgen.compile."
        raise Error("expected a schedule, a PrimFunc or a module of PrimFuncs", remedy=remedy)
    return {var.name_hint: function for var, function in functions.items()}


class Module:
    """Calling it calls `main`, or else its first function."""

    def __init__(self, functions: Mapping[str, BuiltFunction]) -> None:
        self._functions = functions
        self.entry_name = "main" if "main" in functions else next(iter(functions))

    def get_function(self, name: str) -> BuiltFunction:
        if name not in self._functions:
            raise Error(f"there is no function {name}", remedy=f"Use {', '.join(self._functions)}.")
        return self._functions[name]

    __getitem__ = get_function

    def __call__(self, *args: Any) -> Any:
        return self._functions[self.entry_name](*args)

    def get_source(self, fmt: str = "") -> str:
        """One self-contained C file."""
        functions = self._functions.values()
        names = [syntax.fresh_name(each.name, ["main"]) for each in functions]
        return _file(list(functions), [each.c.definition(n) for each, n in zip(functions, names)])


def _file(functions: Sequence[BuiltFunction], definitions: Sequence[str]) -> str:
    headers = sorted({header for each in functions for header in each.c.headers})
    prototypes = dict.fromkeys(text for each in functions for text in each.c.prototypes.values())
    code = "\n".join([*prototypes, *definitions])
    return "\n".join([*(f"#include <{each}>" for each in headers), runtime.header_text(code), code])


class BuiltFunction:
    """Its C parameters are the given ones, then the sizes that shapes name, then work arrays."""

    def __init__(self, name: str, function: s.PrimFunc, target: Core) -> None:
        self.name, self._target = name, target
        body = finished(restructured(prepared(function.body)))
        self._given = [function.buffer_map.get(param, param) for param in function.params]
        extents = [n for buffer in function.buffer_map.values() for n in buffer.shape]
        self._sizes = [var for var in variables(*extents) if var not in set(function.params)]
        self._work = _work_arrays(body, {*function.params, *self._sizes})
        self._written = written(body)
        self._parameters = [*self._given, *self._sizes, *self._work]
        self.c = c_function(body, [Parameter(x, not self._is_written(x)) for x in self._parameters])

    def _is_written(self, parameter: Var | Buffer) -> bool:
        return (parameter.data if isinstance(parameter, Buffer) else parameter) in self._written

    def __call__(self, *args: Any) -> Any:
        """Writes the results into the arrays given, and returns the value of `tir.ret`."""
        if len(args) != len(self._given):
            raise Error(f"{self.name} takes {len(self._given)} arguments, and got {len(args)}")
        arrays = self._arrays(args)
        if self.c.scratch_bytes:
            arrays.append(np.zeros(self.c.scratch_bytes, np.uint8))
        files = {
            "function.c": _file(
                [self], [f"static {self.c.definition(_CALLED)}", self._entry(len(arrays))]
            )
        }
        if self.c.result != "void":
            arrays.append(np.zeros((), _held(self.c.result)))
        results = call_function(self._target, files, _ENTRY, arrays)
        for parameter, argument, result in zip(self._given, args, results):
            if self._is_written(parameter):
                np.asarray(argument)[...] = result
        return None if self.c.result == "void" else results[-1].item()

    def _entry(self, count: int) -> str:
        arguments = [f"args[{position}]" for position in range(count)]
        for position, parameter in enumerate(self._parameters):
            if _is_scalar(parameter):
                arguments[position] = _pointee(parameter.dtype, position)
        result = "" if self.c.result == "void" else f"{_pointee(self.c.result, count)} = "
        call = f"{result}{_CALLED}({', '.join(arguments)});"
        return f"void {_ENTRY}(void *const args[])\n{{\n    (void)args;\n    {call}\n}}\n"

    def _arrays(self, args: Sequence[Any]) -> list[Array]:
        """An array for each C parameter, once the arguments are checked."""
        values: dict[Var, PrimExpr] = {}
        arrays = []
        for parameter, argument in zip(self._given, args):
            if isinstance(parameter, Var) and _is_scalar(parameter):
                values[parameter] = _scalar(parameter, argument)
                arrays.append(_boxed(values[parameter]))
            else:
                arrays.append(_array(parameter.name, argument, self._is_written(parameter)))
        buffers = [(x, array) for x, array in zip(self._given, arrays) if isinstance(x, Buffer)]
        for buffer, array in buffers:
            for extent, size in zip(buffer.shape, array.shape):
                if isinstance(extent, Var):
                    values.setdefault(extent, const(size, extent.dtype))
        for buffer, array in buffers:
            _check_type(buffer, array, values)
        arrays += [_boxed(values[var]) for var in self._sizes]
        return arrays + [np.zeros(_shape(each, values), each.dtype) for each in self._work]


def _work_arrays(body: s.Stmt, known: set[Var]) -> list[Buffer]:
    """The arrays whose size only the caller knows."""
    declared = {
        each.buffer.data: each.buffer for each in statements(body) if isinstance(each, s.Declare)
    }
    return [b for b in declared.values() if b.size is None and known >= set(variables(*b.shape))]


def _is_scalar(parameter: Var | Buffer) -> bool:
    return isinstance(parameter, Var) and parameter.dtype != HANDLE


def _held(dtype: str) -> str:
    """The type in which C holds a scalar."""
    return "float32" if dtype == "float16" else dtype


def _pointee(dtype: str, position: int) -> str:
    return f"*({syntax.memory_type(_held(dtype))} *)args[{position}]"


def _boxed(value: Any) -> Array:
    return np.array(value.value, _held(value.dtype))


def _scalar(var: Var, argument: Any) -> Any:
    value: Any = const(argument, var.dtype)
    if var.dtype in RANGES and value.value != argument:
        raise Error(f"{var.name} is {var.dtype}, which cannot hold {argument}")
    return value


def _array(name: str, argument: Any, is_written: bool) -> Array:
    if not isinstance(argument, np.ndarray | NDArray):
        raise Error(f"{name} must be an array, not {type(argument).__name__}")
    array = np.asarray(argument)
    if is_written and not array.flags.writeable:
        raise Error(f"{name} is written, but its array is read-only", remedy="Pass a copy.")
    return array


def _check_type(buffer: Buffer, array: Array, values: Mapping[Var, PrimExpr]) -> None:
    dtype, shape = element(buffer.dtype), _shape(buffer, values)
    if (array.dtype.name, array.shape) != (dtype, shape):
        raise Error(
            f"{buffer.name} must be {dtype} of shape {shape}, "
            f"and got {array.dtype.name} of shape {array.shape}"
        )


def _shape(buffer: Buffer, values: Mapping[Var, PrimExpr]) -> tuple[int, ...]:
    extents = [substitute(extent, values) for extent in buffer.shape]
    sizes = tuple(max(extent.value, 0) for extent in extents if isinstance(extent, IntImm))
    if len(sizes) < len(extents):
        remedy = "Check the array's rank, or pass the variables of its shape as arguments."
        raise Error(f"the shape of {buffer} does not follow from the arguments", remedy=remedy)
    return sizes if lanes(buffer.dtype) == 1 else (*sizes, lanes(buffer.dtype))
