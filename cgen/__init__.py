"""cgen compiles neural networks to standalone C for microcontrollers.

The names follow TVM 0.19, so that `import cgen as tvm` runs a Relay script. Each is imported on
first use, which keeps the command line quick to start.
"""

import importlib
from typing import Any

from cgen._base.left_out import missing_name

__version__ = "0.1.0"

_SUBMODULES = (
    "arith",
    "contrib",
    "error",
    "features",
    "ir",
    "micro",
    "nd",
    "parser",
    "relay",
    "runtime",
    "target",
    "te",
    "tir",
    "transform",
)
_MEMBERS = {
    "Compiled": "_tools.compiler:Compiled",
    "Error": "_base.errors:Error",
    "IRModule": "ir:IRModule",
    "Operator": "_lowering.custom.operators:Operator",
    "Package": "_tools.package.packaging:Package",
    "Quantized": "_tools.quantizer:Quantized",
    "TVMError": "_base.errors:Error",
    "build": "_tools.build:build",
    "compile": "_tools.compiler:compile",
    "cpu": "runtime:cpu",
    "create_schedule": "te:create_schedule",
    "device": "runtime:device",
    "lower": "_tools.build:lower",
    "package": "_tools.package.packaging:package",
    "quantize": "_tools.quantizer:quantize",
    "register_operator": "_lowering.custom.operators:register_operator",
}

__all__ = [*_SUBMODULES, *_MEMBERS]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"cgen.{name}")
    if name in _MEMBERS:
        module, _, member = _MEMBERS[name].partition(":")
        return getattr(importlib.import_module(f"cgen.{module}"), member)
    raise missing_name(__name__, name)


def __dir__() -> list[str]:
    return sorted(__all__)
