"""Calls one C function on arrays, with all the checks that a model gets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cgen._backend.emit.artifact import Artifact
from cgen._base.cores.core import Core
from cgen._base.dtypes import Array
from cgen._base.templates import render
from cgen._ir.relay.signature import Port, Signature
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.running import run

_NAME = "cgen_called"
_ALIGNMENT = 16


def call_function(
    target: Core,
    files: Mapping[str, str],
    symbol: str,
    arrays: Sequence[Array],
    options: RunOptions | None = None,
) -> list[Array]:
    """Build files that define `void symbol(void *const args[])`, and call it once.

    Returns the arrays as they are afterwards; those given are left alone.
    """
    artifact = function_artifact(target, files, symbol, arrays)
    return list(run(artifact, [arrays], options).outputs[0])


def function_artifact(
    target: Core, files: Mapping[str, str], symbol: str, arrays: Sequence[Array]
) -> Artifact:
    """The function as a model whose inputs and outputs are the arrays, to `run` or `profile`."""
    ports = tuple(
        Port(f"array{index}", array.shape, array.dtype.name) for index, array in enumerate(arrays)
    )
    sizes = [port.nbytes for port in ports]
    header = render(
        "cgen._tools.runner", f"{_NAME}.h.j2", symbol=symbol, sizes=sizes, alignment=_ALIGNMENT
    )
    return Artifact(
        name=_NAME,
        target=target,
        files={**files, f"{_NAME}.h": header},
        signature=Signature(ports, ports),
        pools={"arena": 0, **{port.name: port.nbytes for port in ports}},
        state_bytes=0,
        alignment=_ALIGNMENT,
        constant_bytes=0,
        estimated_code_bytes=0,
        layers=(),
        buffers=(),
    )
