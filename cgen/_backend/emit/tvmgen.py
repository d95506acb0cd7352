"""The C interface of microTVM, as a wrapper that owns the model's memory.

Its names are those of TVM 0.18's `src/target/source/interface_c.cc`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cgen._backend.emit.artifact import Artifact
from cgen._base.errors import Error
from cgen._base.names import KEYWORDS
from cgen._base.templates import render
from cgen._ir.relay.expr import Function
from cgen._ir.relay.signature import Port
from cgen._ir.relay.types import TupleType


class _Member(NamedTuple):
    name: str
    size_macro: str
    port: Port


def tvmgen_files(artifact: Artifact, main: Function) -> dict[str, str]:
    prefix = f"tvmgen_{artifact.name.lower()}"
    inputs = _members(prefix, artifact.signature.inputs)
    outputs = _members(prefix, _outputs(artifact, main))
    sizes = {f"{prefix.upper()}_WORKSPACE_SIZE": sum(artifact.pools.values())}
    for member in (*inputs, *outputs):
        if sizes.setdefault(member.size_macro, member.port.nbytes) != member.port.nbytes:
            raise _clash(member.port, member.size_macro)
    facts = {
        "artifact": artifact,
        "name": artifact.name,
        "target": artifact.target.label,
        "prefix": prefix,
        "sides": {"input": inputs, "output": outputs},
        "sizes": sizes,
    }
    return {
        prefix + suffix: render("cgen._backend.emit", f"tvmgen{suffix}.j2", **facts)
        for suffix in (".h", ".c")
    }


def _outputs(artifact: Artifact, main: Function) -> Sequence[Port]:
    """TVM numbers the unnamed fields of a tuple, even if there is only one."""
    ports = artifact.signature.outputs
    named = "output_tensor_names" in main.attrs or artifact.signature.initial_state
    if named or not isinstance(main.body.checked_type, TupleType):
        return ports
    return [replace(port, name=f"output{index}") for index, port in enumerate(ports)]


def _members(prefix: str, ports: Sequence[Port]) -> list[_Member]:
    members: dict[str, _Member] = {}
    for port in ports:
        # TVM replaces each byte, not each character.
        plain = re.sub(rb"\W", b"_", port.name.encode(errors="replace")).decode()
        # Here TVM's own header would not compile, so no firmware relies on the name.
        name = f"_{plain}" if re.match(r"\d|$", plain) or plain in KEYWORDS else plain
        if name in members:
            raise _clash(port, name)
        members[name] = _Member(name, f"{prefix}_{plain}_size".upper(), port)
    return list(members.values())


def _clash(port: Port, identifier: str) -> Error:
    return Error(
        f"with --api tvmgen the tensor {port.name!r} needs the name {identifier}, which is taken",
        remedy="Rename the tensor, or leave out --api tvmgen.",
    )
