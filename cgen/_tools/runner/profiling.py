"""Measures one inference under QEMU: in total, and layer by layer.

The totals come from the code exactly as a user builds it, and need no plugin. The layers come from
a second build with the layer hooks on, so each holds the few instructions that call its hooks.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from pathlib import Path

from cgen._backend.emit.artifact import Artifact
from cgen._base.cores.core import Core
from cgen._base.cores.timing import BasicBlock
from cgen._base.dtypes import Array
from cgen._base.errors import Error, UsageError
from cgen._base.templates import render
from cgen._tools.runner import elf, firmware
from cgen._tools.runner.build import FirmwareImage, build_image
from cgen._tools.runner.disassembly import instructions_at
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.plugins import PLUGIN_REMEDY, prepare_plugin
from cgen._tools.runner.processes import workspace
from cgen._tools.runner.protocol import Fault
from cgen._tools.runner.running import RunResult, Samples, check_request, run_image

_HOOKS = "cgen_firmware_hooks.h"
_MARK = "cgen_emulator_mark"
_MARKS = "cgen_firmware_marks"
# The hot loop is the most executed code that makes up this share of a layer's instructions.
_HOT_SHARE = 0.9
_NEEDS_PLUGIN = "Layers and cycles are not measured, because they need a QEMU plugin"


@dataclass(frozen=True)
class LayerProfile:
    instructions: int
    hot_loop_bytes: int
    # Modelled. Only on a part does that include waiting for the flash.
    cycles: int


@dataclass(frozen=True)
class Profile:
    outputs: tuple[Array, ...]
    instructions: int
    cycles: int | None
    longest_step: int | None
    stack_bytes: int
    flash_bytes: int
    writable_bytes: int
    # One for each of the artifact's layers, unless they are missing.
    layers: tuple[LayerProfile, ...]
    # Why there are no layers and cycles, with the remedy; empty if there are.
    missing: str = ""


class _PluginError(Error):
    """The plugin cannot be built, or does not work in this QEMU."""


@dataclass(frozen=True)
class _BasicBlock:
    """Instructions that ran in a row, `count` times. A branch may lead into another's middle."""

    layer: int
    count: int
    # How many of those runs a taken branch ended, and how many led back to the block's own start.
    jumps: int
    repeats: int
    # The cycles of waiting for the flash, in all runs.
    stalls: int
    # Where each instruction begins, and where the last one ends.
    bounds: tuple[int, ...]


def profile(
    artifact: Artifact, sample: Sequence[Array], options: RunOptions | None = None
) -> Profile:
    options = replace(options or RunOptions(), check_alignment=False, interrupts=False)
    if artifact.target.machine is None or options.port is not None:
        raise UsageError(
            "instructions are counted only under QEMU",
            remedy="Choose a core, such as --target cortex-m4, and give no port.",
        )
    check_request(artifact, [sample], options)
    with workspace() as folder:
        image = build_image(artifact, options, folder / "plain")
        whole = run_image(artifact, image, [sample], options)
        try:
            cycles: int | None = _cycles_of_runs(artifact, image, [sample], options)[0]
            layers, missing = _layers(artifact, sample, options, folder / "hooked"), ""
        except _PluginError as error:
            cycles, layers, missing = None, (), f"{_NEEDS_PLUGIN}: {error}"
    return Profile(
        outputs=whole.outputs[0],
        instructions=whole.instructions[0],
        cycles=cycles,
        longest_step=whole.longest_step,
        stack_bytes=whole.stack_bytes or 0,
        flash_bytes=whole.flash_bytes or 0,
        writable_bytes=whole.writable_bytes or 0,
        layers=layers,
        missing=missing,
    )


def modelled_cycles(artifact: Artifact, samples: Samples, options: RunOptions) -> tuple[int, ...]:
    """For each sample. The state is carried from one to the next, as in a run."""
    options = replace(options, check_alignment=False, interrupts=False)
    with workspace() as folder:
        image = build_image(artifact, options, folder / "plain")
        return _cycles_of_runs(artifact, image, samples, options)


def _cycles_of_runs(
    artifact: Artifact, image: FirmwareImage, samples: Samples, options: RunOptions
) -> tuple[int, ...]:
    counted, runs = _count_blocks(artifact, image, samples, options)
    if tuple(map(_instructions, runs)) != counted.instructions:
        raise _PluginError("QEMU's plugin and its counter disagree", remedy=PLUGIN_REMEDY)
    return tuple(map(_pricer(chain.from_iterable(runs), image.program, artifact.target), runs))


def _count_blocks(
    artifact: Artifact,
    image: FirmwareImage,
    samples: Samples,
    options: RunOptions,
    **symbols: str,
) -> tuple[RunResult, list[list[_BasicBlock]]]:
    """Gives the blocks of each sample."""
    machine, entry = artifact.target.machine, firmware.entry_of(artifact)
    assert machine
    flash = _flash_settings(artifact.target, image.program)
    try:
        plugin = prepare_plugin("count_blocks", machine, image.program, entry, flash, **symbols)
        counted = run_image(artifact, image, samples, options, plugin)
    except Fault:
        raise
    except Error as error:
        # The model has already run without the plugin.
        raise _PluginError(error.cause, remedy=error.remedy or PLUGIN_REMEDY) from None
    paragraphs = plugin.report.read_text(encoding="ascii").strip().split("\n\n")
    return counted, list(map(_read_blocks, paragraphs))


def _flash_settings(target: Core, program: Path) -> dict[str, int]:
    """For `plugins/flash.h`. A bare core has memory that never waits."""
    if target.part is None:
        return {}
    flash, (start, end) = target.part.flash, elf.read_only_span(program)
    return {
        "flash_start": start,
        "flash_end": end,
        "waits": target.flash.wait_states,
        "word": flash.word_bytes,
        "code_cache": flash.code_cache_bytes,
        "data_cache": flash.data_cache_bytes,
        "ways": flash.ways,
        "shared": int(flash.shares_cache),
        "prefetch": int(flash.prefetch),
    }


def _layers(
    artifact: Artifact, sample: Sequence[Array], options: RunOptions, folder: Path
) -> tuple[LayerProfile, ...]:
    if not artifact.layers:
        return ()
    count = len(artifact.layers)
    hooks = render(
        "cgen._tools.runner",
        f"{_HOOKS}.j2",
        prefix=artifact.name.upper(),
        marks=_MARKS,
        layer_count=count,
    )
    hooked = replace(
        options,
        extra_sources={**options.extra_sources, _HOOKS: hooks},
        extra_flags=(*options.extra_flags, "-include", _HOOKS),
    )
    image = build_image(artifact, hooked, folder)
    _, (blocks,) = _count_blocks(artifact, image, [sample], hooked, mark=_MARK, marks=_MARKS)

    mark = next(symbol for symbol in elf.symbols_of(image.program) if symbol.name == _MARK)
    by_layer = defaultdict(list)
    for block in blocks:
        if not mark.address <= block.bounds[0] < mark.address + mark.size:
            by_layer[block.layer].append(block)
    cycles = _pricer(blocks, image.program, artifact.target)
    return tuple(
        LayerProfile(_instructions(own), _hot_loop_bytes(own), cycles(own))
        for own in (by_layer[index] for index in range(count))
    )


def _read_blocks(paragraph: str) -> list[_BasicBlock]:
    blocks = []
    for line in paragraph.splitlines():
        layer, count, jumps, repeats, stalls, *steps = map(int, line.split())
        blocks.append(_BasicBlock(layer, count, jumps, repeats, stalls, tuple(accumulate(steps))))
    return sorted(blocks, key=lambda block: block.bounds)


def _instructions(blocks: Iterable[_BasicBlock]) -> int:
    return sum(block.count * (len(block.bounds) - 1) for block in blocks)


def _pricer(
    executed: Iterable[_BasicBlock], program: Path, target: Core
) -> Callable[[Sequence[_BasicBlock]], int]:
    """Gives the cycles of any of the executed blocks."""
    code = instructions_at({at for block in executed for at in block.bounds[:-1]}, program, target)

    def decoded(block: _BasicBlock) -> BasicBlock:
        instructions = [code[at] for at in block.bounds[:-1]]
        return BasicBlock(instructions, block.count, block.jumps, is_loop=block.repeats > 0)

    def cycles(blocks: Sequence[_BasicBlock]) -> int:
        stalls = sum(block.stalls for block in blocks)
        return stalls + round(target.timing.cycles(map(decoded, blocks)))

    return cycles


def _hot_loop_bytes(blocks: Iterable[_BasicBlock]) -> int:
    executions: Counter[tuple[int, int]] = Counter()
    for block in blocks:
        for start, end in pairwise(block.bounds):
            executions[start, end - start] += block.count
    remaining = _HOT_SHARE * executions.total()
    hot_bytes, last_count = 0, None
    for (_, size), count in executions.most_common():
        # Instructions that run equally often belong to one loop, which is never split.
        if remaining <= 0 and count != last_count:
            break
        hot_bytes += size
        remaining -= count
        last_count = count
    return hot_bytes
