"""The tar file in which microTVM delivers C, laid out as in TVM 0.18, without a runtime."""

import io
import json
import os
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgen._base.errors import Error
from cgen._base.files import write_file
from cgen._ir.relay.serialization import encode_params
from cgen._ir.relay.signature import Port
from cgen.micro._archives import add_member
from cgen.relay.backend.executor_factory import ExecutorFactoryModule

__all__ = ["export_model_library_format"]

_VERSION = 7
_CPU = 1


def export_model_library_format(
    mods: ExecutorFactoryModule | Sequence[ExecutorFactoryModule], file_name: str | os.PathLike[str]
) -> Path:
    """Write one or several results of `relay.build`."""
    modules = list(mods) if isinstance(mods, list | tuple) else [mods]
    members: dict[str, bytes] = {}
    described: dict[str, Any] = {}
    for module in modules:
        if not isinstance(module, ExecutorFactoryModule):
            remedy = "Give it what `relay.build` returns."
            raise Error(f"a {type(module).__name__} cannot be exported", remedy=remedy)
        name = module.libmod_name
        if name.lower() in map(str.lower, described):
            raise Error(f"two models are named {name}", remedy="Build each with its own mod_name.")
        described[name] = _description(module)
        members |= _members(module)
    metadata = json.dumps({"modules": described, "version": _VERSION}, indent=2, sort_keys=True)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, contents in {"metadata.json": metadata.encode(), **members}.items():
            add_member(archive, f"./{name}", contents)
    write_file(Path(file_name), data.getvalue())
    return Path(file_name)


def _members(module: ExecutorFactoryModule) -> dict[str, bytes]:
    members = {
        f"codegen/host/{'include' if name.endswith('.h') else 'src'}/{name}": text.encode()
        for name, text in module.compiled.files.items()
    }
    members[f"parameters/{module.libmod_name}.params"] = encode_params(module.params)
    members[f"src/{module.libmod_name}.relay"] = module.ir_mod.astext().encode()
    return members


def _description(module: ExecutorFactoryModule) -> dict[str, Any]:
    compiled = module.compiled
    main = {
        "device": _CPU,
        "workspace_size_bytes": compiled.arena_size,
        "constants_size_bytes": compiled._artifact.constant_bytes,
        "io_size_bytes": sum(port.nbytes for port in (*compiled.inputs, *compiled.outputs)),
        "inputs": _sizes(compiled.inputs),
        "outputs": _sizes(compiled.outputs),
    }
    return {
        "model_name": compiled.name,
        "executors": [str(module.executor)],
        "memory": {"functions": {"main": [main], "operator_functions": []}},
        "style": "full-model",
        "target": list(map(str, module.target)),
    }


def _sizes(ports: Sequence[Port]) -> dict[str, Any]:
    return {port.name: {"dtype": port.dtype, "size": port.nbytes} for port in ports}
