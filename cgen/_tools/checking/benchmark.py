"""Measures a compiled model under QEMU. The fields are those of `cgen bench --json`."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._ir.samples import random_samples
from cgen._tools.checking.verification import check_outputs
from cgen._tools.compiler import Compiled
from cgen._tools.runner import RunOptions, profile
from cgen._tools.runner.linking import linked_bytes

# A generic layer that passes both is worth explaining.
_HEAVY_SHARE, _HEAVY_INSTRUCTIONS = 0.15, 2000


@dataclass(frozen=True)
class LayerFigures:
    name: str
    operators: tuple[str, ...]
    output_shape: tuple[int, ...]
    kernel: str
    macs: int
    instructions: int
    instructions_per_mac: float | None
    cycles: int | None
    hot_loop_bytes: int
    fallback_reason: str


@dataclass(frozen=True)
class Figures:
    model: str
    target: str
    instructions: int
    # Modelled. On a bare core the memory never waits, and there is no time without a clock.
    cycles: int | None
    milliseconds: float | None
    macs: int
    # All pools, the state, the stack and writable data.
    ram: int
    arena: int
    state: int
    stack: int
    # The generated objects alone, and with all that they pull from the libraries.
    flash: int
    linked: int
    layers: tuple[LayerFigures, ...]
    # Why there are no layers and cycles; empty if there are.
    missing: str = ""
    # In instructions. None unless the model runs in steps.
    longest_step: int | None = None


def measure(compiled: Compiled, options: RunOptions | None = None) -> Figures:
    """One inference on seeded random inputs. A wrong result is an error, not a figure."""
    (sample,) = random_samples(compiled.inputs).inputs
    measured = profile(compiled._artifact, sample, options)
    check_outputs(compiled, [sample], [measured.outputs], options)
    heavy = max(_HEAVY_SHARE * measured.instructions, _HEAVY_INSTRUCTIONS)
    layers = tuple(
        LayerFigures(
            name=layer.name,
            operators=layer.operators,
            output_shape=layer.output_shape,
            kernel=layer.kernel,
            macs=layer.macs,
            instructions=cost.instructions,
            instructions_per_mac=layer.per_mac(cost.instructions),
            cycles=cost.cycles,
            hot_loop_bytes=cost.hot_loop_bytes,
            fallback_reason=layer.why_generic
            if cost.instructions > heavy
            else layer.fallback_reason,
        )
        for layer, cost in zip(compiled._artifact.layers, measured.layers)
    )
    return Figures(
        model=compiled.name,
        target=compiled.target,
        instructions=measured.instructions,
        cycles=measured.cycles,
        milliseconds=compiled._artifact.target.milliseconds(measured.cycles),
        macs=sum(layer.macs for layer in compiled._artifact.layers),
        ram=compiled.ram + measured.stack_bytes + measured.writable_bytes,
        arena=compiled.ram - compiled.state_size,
        state=compiled.state_size,
        stack=measured.stack_bytes,
        flash=measured.flash_bytes,
        linked=linked_bytes(compiled._artifact),
        layers=layers,
        missing=measured.missing,
        longest_step=measured.longest_step,
    )
