"""The header that converts between real numbers and a model's quantized inputs and outputs.

It is a file of its own, which no generated source includes, so an integer model stays free of
floating point.
"""

from __future__ import annotations

from typing import Any

from cgen._backend.emit.artifact import Artifact
from cgen._base.dtypes import c_type, integer_range, is_integer, item_bytes
from cgen._base.templates import render
from cgen._ir.relay.signature import Port


def quantize_files(artifact: Artifact) -> dict[str, str]:
    sides = {"input": artifact.signature.inputs, "output": artifact.signature.outputs}
    ports = [
        _port(f"{side}{index}", port)
        for side, described in sides.items()
        for index, port in enumerate(described)
        if port.scale and is_integer(port.dtype) and item_bytes(port.dtype) <= 4
    ]
    if not ports:
        return {}
    text = render(
        "cgen._backend.emit",
        "model_quantize.h.j2",
        name=artifact.name,
        target=artifact.target.label,
        ports=ports,
    )
    return {f"{artifact.name}_quantize.h": text}


def _port(identifier: str, port: Port) -> dict[str, Any]:
    low, high = integer_range(port.dtype)
    return {
        "id": identifier,
        "c_type": c_type(port.dtype),
        "wide_type": "int32_t" if item_bytes(port.dtype) < 4 else "int64_t",
        "lowest": f"{port.dtype.upper()}_MIN" if low else "0",
        "highest": f"{port.dtype.upper()}_MAX",
        "fewest_steps": low - port.zero_point,
        "most_steps": high - port.zero_point,
    }
