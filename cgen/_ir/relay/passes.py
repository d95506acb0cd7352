"""TVM's way to name passes, run them in sequence and choose among them by a context."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cgen._base.errors import Error
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule

_ENTERED: ContextVar[tuple[PassContext, ...]] = ContextVar("entered", default=())


@dataclass(frozen=True)
class PassInfo:
    opt_level: int
    name: str
    required: Iterable[str] | None = None
    traceable: bool = False


class PassContext:
    """Within `with`, decides which passes of a `Sequential` run."""

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Iterable[object] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if instruments:
            raise Error("pass instruments are not supported", remedy="Add `PrintIR()` passes.")
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())
        self.config = dict(config or {})

    def __enter__(self) -> PassContext:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _ENTERED.set(_ENTERED.get()[:-1])

    @staticmethod
    def current() -> PassContext:
        entered = _ENTERED.get()
        return entered[-1] if entered else PassContext()

    def enables(self, info: PassInfo) -> bool:
        wanted = info.name in self.required_pass or info.opt_level <= self.opt_level
        return wanted and info.name not in self.disabled_pass


class Pass:
    """Turns a module into another, and leaves the first as it was."""

    info: PassInfo

    def run(self, module: IRModule, context: PassContext) -> IRModule:
        raise NotImplementedError

    def __call__(self, mod: IRModule) -> IRModule:
        if not isinstance(mod, IRModule):
            remedy = "Wrap it with `IRModule.from_expr`."
            raise Error(f"a pass takes a module, not a {type(mod).__name__}", remedy=remedy)
        return self.run(mod.clone(), PassContext.current())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.info.name}, opt_level={self.info.opt_level})"


class _CallbackPass(Pass):
    def __init__(self, transform: Callable[..., Any], info: PassInfo) -> None:
        self._transform = transform
        self.info = info

    def __getattr__(self, name: str) -> Any:
        """A pass made from a class has the members of its instance."""
        return getattr(getattr(vars(self).get("_transform"), "__self__", None), name)


class ModulePass(_CallbackPass):
    """Calls `transform(module, context)`."""

    def run(self, module: IRModule, context: PassContext) -> IRModule:
        result: IRModule = self._transform(module, context)
        return result


class FunctionPass(_CallbackPass):
    """Calls `transform(function, module, context)` on each Relay function, then infers types."""

    def run(self, module: IRModule, context: PassContext) -> IRModule:
        result = module.clone()
        for variable, function in module.relay_functions().items():
            if not (function.attrs.get("SkipOptimization") or function.attrs.get("Compiler")):
                result[variable] = self._transform(function, result, context)
        return infer_types(result)


class Sequential(Pass):
    """Runs those of its passes that the context enables."""

    def __init__(
        self,
        passes: Iterable[Pass] | None = None,
        opt_level: int = 0,
        name: str = "sequential",
        required: Iterable[str] | None = None,
        traceable: bool = False,
    ) -> None:
        self.passes = list(passes or ())
        self.info = PassInfo(opt_level, name, required, traceable)

    def run(self, module: IRModule, context: PassContext) -> IRModule:
        for each in self.passes:
            if not context.enables(each.info):
                continue
            for name in each.info.required or ():
                if name != "InferType":
                    remedy = f"Put {name} before it in the sequence instead."
                    raise Error(f"{each.info.name} can only require InferType", remedy=remedy)
                module = infer_types(module)
            module = each(module)
        return module


def pass_decorator(kind: type[_CallbackPass], method: str) -> Callable[..., Any]:
    """A decorator that turns a function into a pass, and a class with `method` into a pass's."""

    def decorator(
        pass_func: Any = None,
        opt_level: int | None = None,
        name: str | None = None,
        required: Iterable[str] | None = None,
        traceable: bool = False,
    ) -> Any:
        if opt_level is None:
            raise ValueError("a pass needs an opt_level")

        def decorate(target: Any) -> Any:
            info = PassInfo(opt_level, name or target.__name__, list(required or ()), traceable)
            if not inspect.isclass(target):
                return kind(target, info)

            def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
                kind.__init__(self, getattr(target(*args, **kwargs), method), info)

            wrapper = type(target.__name__, (kind,), {"__init__": initialize})
            return functools.update_wrapper(wrapper, target, updated=())

        return decorate(pass_func) if pass_func else decorate

    return decorator


module_pass = pass_decorator(ModulePass, "transform_module")
function_pass = pass_decorator(FunctionPass, "transform_function")


def InferType() -> ModulePass:
    """Give every expression its `checked_type`."""
    return ModulePass(lambda module, _: infer_types(module), PassInfo(0, "InferType"))


def PrintIR(header: str = "", show_meta_data: bool = False) -> ModulePass:
    """Print the module, and leave it as it is."""

    def show(module: IRModule, _: PassContext) -> IRModule:
        print(f"PrintIR({header}):\n{module.astext(show_meta_data)}")
        return module

    return ModulePass(show, PassInfo(0, "PrintIR"))
