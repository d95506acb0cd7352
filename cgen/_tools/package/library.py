"""Joins the C of one or more models into a library: one runtime, and one size for the arena."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cgen._backend.emit.artifact import Artifact
from cgen._base.cores.core import Core
from cgen._base.errors import UsageError
from cgen._base.folders import marked
from cgen._base.templates import render
from cgen._ir.loops.c.runtime import header_text

_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
_RENAME = "Rename a model's file, or choose another --name."


@dataclass(frozen=True)
class Library:
    """`<name>.h` is its interface. With one model of that name, it is the model's own header."""

    name: str
    models: Sequence[Artifact]

    @property
    def target(self) -> Core:
        return self.models[0].target

    @property
    def features(self) -> list[str]:
        return sorted({feature for model in self.models for feature in model.features})

    @property
    def zephyr_symbols(self) -> list[str]:
        needs = self.target.ecosystems.zephyr_symbols
        return sorted({symbol for feature in self.features for symbol in needs.get(feature, ())})

    @property
    def pools(self) -> dict[str, int]:
        """Models take turns in each pool, so it must hold only the largest."""
        names = dict.fromkeys(pool for model in self.models for pool in model.pools)
        return {pool: max(model.pools.get(pool, 0) for model in self.models) for pool in names}

    @property
    def needs_math(self) -> bool:
        return any("#include <math.h>" in text for text in self.files.values())

    @property
    def has_assembly(self) -> bool:
        return any("__asm__" in text for text in self.files.values())

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if name.endswith(".c")]

    @cached_property
    def files(self) -> dict[str, str]:
        """File name -> text. All lie in one folder."""
        runtime = f"{self.name}_runtime.h"
        parts = [(f"the model {model.name}", _using(runtime, model)) for model in self.models]
        own = {runtime: marked(header_text("".join(map(_kernels, self.models))))}
        if [model.name for model in self.models] != [self.name]:
            own[f"{self.name}.h"] = self.render("library.h.j2")
        parts.append((f"the library {self.name}", own))
        # Some file systems ignore case, and so do the macros.
        _refuse_shared((owner, map(str.lower, files)) for owner, files in parts)
        _refuse_shared((owner, _public_macros(files)) for owner, files in parts)
        return {name: text for _, files in parts for name, text in files.items()}

    def render(self, template: str, **facts: object) -> str:
        common = {"library": self, "name": self.name, "NAME": self.name.upper()}
        return render("cgen._tools.package", template, **common, target=self.target.label, **facts)


def _kernels(model: Artifact) -> str:
    return model.files[f"{model.name}_kernels.h"]


def _using(runtime: str, model: Artifact) -> dict[str, str]:
    own = f"{model.name}_runtime.h"
    kernels = _kernels(model).replace(f'#include "{own}"', f'#include "{runtime}"', 1)
    files = {name: text for name, text in model.files.items() if name != own}
    return files | {f"{model.name}_kernels.h": kernels}


def _public_macros(files: dict[str, str]) -> list[str]:
    headers = [text for name, text in files.items() if name.endswith(".h")]
    macros = {macro for text in headers for macro in _MACRO.findall(text)}
    return sorted(macro for macro in macros if not macro.startswith("CGEN_"))


def _refuse_shared(names_by_owner: Iterable[tuple[str, Iterable[str]]]) -> None:
    owners: dict[str, str] = {}
    for owner, names in names_by_owner:
        for name in names:
            if name in owners:
                raise UsageError(f"{owners[name]} and {owner} both need {name}", remedy=_RENAME)
            owners[name] = owner
