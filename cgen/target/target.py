"""TVM's target strings, such as "c -mcpu=cortex-m4", and the core that each stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cgen._base.cores.core import GENERIC, core_for_processor, find_target
from cgen._base.errors import UsageError
from cgen._base.left_out import GPU_KINDS, NO_GPU, refusal

__all__ = ["Target", "TargetKind", "micro"]

_ENTERED: ContextVar[tuple[Target, ...]] = ContextVar("targets", default=())
_PROCESSOR_KINDS = ("c", "cmsis-nn", "llvm")
# For a core that lacks an extension: the richest one whose code does not use it.
_WITHOUT = {
    "nodsp": "cortex-m3",
    "nofp": "cortex-m3",
    "nomve": "cortex-m33",
    "nomve.fp": "cortex-m33",
}

# The chips that microTVM knew, and their `-mcpu`.
_MODELS = {
    "host": "",
    "atsamd51": "cortex-m4",
    "cxd5602gg": "cortex-m4",
    "esp32": "",
    "imxrt10xx": "cortex-m7",
    "mps2_an521": "cortex-m33+nodsp",
    "mps3_an547": "cortex-m55",
    "nrf52840": "cortex-m4",
    "nrf5340dk": "cortex-m33",
    "rp2040": "cortex-m0",
    "sam3x8e": "cortex-m3",
    "stm32f746xx": "cortex-m7",
    "stm32h7xx": "cortex-m7",
    "stm32l4r5zi": "cortex-m4",
    "stm32u5xx": "cortex-m33",
    "zynq_mp_r5": "cortex-r5",
}


@dataclass(frozen=True)
class TargetKind:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, init=False)
class Target:
    """A kind, then options written `-name=value`. The kind may be a target of `cgen.compile`."""

    target: str
    host: str | Target | None

    def __init__(
        self, target: str | Target | Mapping[str, Any], host: str | Target | None = None
    ) -> None:
        text = _spelled(target) if isinstance(target, Mapping) else str(target)
        if not text.strip():
            raise UsageError("the target has no kind", remedy='Write it as "c -mcpu=cortex-m4".')
        object.__setattr__(self, "target", text)
        object.__setattr__(self, "host", host or getattr(target, "host", None))

    @property
    def kind(self) -> TargetKind:
        return TargetKind(self.target.split()[0])

    @property
    def attrs(self) -> dict[str, str]:
        options = (word.lstrip("-").partition("=") for word in self.target.split()[1:])
        return {name: value for name, _, value in options}

    @property
    def keys(self) -> list[str]:
        return self.attrs.get("keys", "gpu" if self.kind.name in GPU_KINDS else "cpu").split(",")

    @property
    def mcpu(self) -> str:
        return self.attrs.get("mcpu", "")

    @property
    def mattr(self) -> list[str]:
        return list(filter(None, self.attrs.get("mattr", "").split(",")))

    @property
    def model(self) -> str:
        return self.attrs.get("model", "unknown")

    @property
    def cgen_target(self) -> str:
        """What `cgen.compile` calls it. A processor without kernels of its own gets portable C."""
        kind = self.kind.name
        if kind in GPU_KINDS:
            raise refusal(f"the target {kind}", NO_GPU)
        if kind not in _PROCESSOR_KINDS:
            return find_target(kind).label
        processor, *extensions = self.mcpu.split("+")
        architecture = self.attrs.get("march", "").partition("_")[0]
        core = core_for_processor(processor) or core_for_processor(architecture) or GENERIC
        lacking = {*extensions, *(each.lstrip("+") for each in self.mattr)}
        lesser = (name for extension, name in _WITHOUT.items() if extension in lacking)
        return next(lesser, core.name) if "dsp" in core.requirements else core.name

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """That of the innermost `with`."""
        entered = _ENTERED.get()
        if not entered and not allow_none:
            raise UsageError("no target is set", remedy="Pass one, or use `with Target(...):`.")
        return entered[-1] if entered else None

    def __str__(self) -> str:
        return self.target

    def __enter__(self) -> Target:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _ENTERED.set(_ENTERED.get()[:-1])


def _spelled(config: Mapping[str, Any]) -> str:
    options = (
        f"-{name}={','.join(value) if isinstance(value, list | tuple) else value}"
        for name, value in config.items()
        if name not in ("kind", "host")
    )
    return " ".join([config["kind"], *options]) if "kind" in config else ""


def micro(model: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    """The target for one of microTVM's chips, or for "host"."""
    if model not in _MODELS:
        raise UsageError(
            f"microTVM has no model {model!r}",
            remedy=f'Use {", ".join(_MODELS)}; or a core or part, as in Target("cortex-m4").',
        )
    processor = [f"-mcpu={_MODELS[model]}"] if _MODELS[model] else []
    further = [options] if isinstance(options, str) else options or ()
    return Target(" ".join(["c", *processor, f"-model={model}", *further]))
