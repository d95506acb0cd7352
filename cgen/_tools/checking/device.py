"""One place to run models, as the pytest plugin gives it to a test."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from cgen._base.cores.core import find_target
from cgen._base.dtypes import Array
from cgen._base.errors import Error
from cgen._base.files import write_files
from cgen._ir.samples import SampleStream, random_samples
from cgen._tools.checking.accuracy import labels_beside, predictions, read_labels
from cgen._tools.checking.verification import check_outputs
from cgen._tools.compiler import Compiled, compile
from cgen._tools.options import Size, parse_size
from cgen._tools.runner import RunOptions, firmware_sources, run
from cgen._tools.runner.profiling import modelled_cycles

_RANDOM_SAMPLES = 2
_MEASURED = (
    "Instructions and flash are measured under QEMU. Cycles are modelled there, and counted by a "
    "board's cgen_port_cycles. Milliseconds also need a part as the target, or clock=."
)


@dataclass(frozen=True)
class Checked:
    """What a check found. A figure that cannot be measured where the model ran is None."""

    compiled: Compiled
    # For each sample, its outputs.
    outputs: Sequence[Sequence[Array]]
    # Of the slowest sample. A board counts its cycles. Under QEMU they are modelled, which takes a
    # second run, and so is done only with a clock or a budget for them.
    instructions: int | None
    cycles: int | None
    stack: int | None
    # Arena and state, and the stack if it was measured.
    ram: int
    flash: int | None
    # Of a model that runs in steps, in the same units as the slowest sample.
    longest_step: int | None = None
    milliseconds: float | None = None
    # The share of samples whose class is right, if `labels` or `min_accuracy` was given.
    accuracy: float | None = None


class DeviceUnderTest:
    def __init__(self, target: str, options: RunOptions, flash_command: str | None = None) -> None:
        self.target = target
        self._options = options
        self._flash_command = flash_command

    def check(
        self,
        model: Any,
        inputs: Any = None,
        *,
        max_ram: Size | None = None,
        max_flash: Size | None = None,
        max_instructions: int | None = None,
        max_cycles: int | None = None,
        max_milliseconds: float | None = None,
        min_accuracy: float | None = None,
        labels: Any = None,
        **compile_options: Any,
    ) -> Checked:
        """Compile a model and run it here. Fails the test unless it matches the interpreter.

        `model` is what `cgen.compile` takes or gives. `inputs` is an `.npz` file, a mapping like
        one, or the array of a model's only input; by default, seeded random samples. `labels` is
        a file or an array of their classes; by default, the `labels` among the inputs.
        """
        __tracebackhide__ = True
        try:
            compiled = self._compiled(model, compile_options)
            samples = None if inputs is None else SampleStream(inputs, compiled.inputs)
            is_scored = min_accuracy is not None or labels is not None
            classes = _classes(compiled, samples, labels) if is_scored else None
            checked = self._checked(compiled, samples, classes, max_cycles is not None)
            if min_accuracy is not None:
                _check_accuracy(checked.accuracy, min_accuracy)
            budgets = {
                "instructions": max_instructions,
                "cycles": max_cycles,
                "milliseconds": max_milliseconds,
            }
            for figure, size in (("ram", max_ram), ("flash", max_flash)):
                budgets[figure] = None if size is None else parse_size(size, f"max_{figure}")
            self._check_budgets(checked, budgets)
        except Error as error:
            raise AssertionError(str(error)) from None
        return checked

    def _compiled(self, model: Any, options: Mapping[str, Any]) -> Compiled:
        if not isinstance(model, Compiled):
            return compile(model, self.target, **options)
        if options or model.target != find_target(self.target).label:
            raise Error(
                f"{model.name} is already compiled, for {model.target}",
                remedy=f"Give its options, and the target {self.target}, to `cgen.compile`.",
            )
        return model

    def _checked(
        self, model: Compiled, given: SampleStream | None, classes: Array | None, needs_cycles: bool
    ) -> Checked:
        samples = list(given or random_samples(model.inputs, _RANDOM_SAMPLES).inputs)
        with self._board_holding(model):
            result = run(model._artifact, samples, self._options)
        check_outputs(model, samples, result.outputs, self._options)
        core, cycles = model._artifact.target, result.cycles
        if result.instructions and (needs_cycles or core.megahertz):
            cycles = modelled_cycles(model._artifact, samples, self._options)
        accuracy = None
        if classes is not None:
            accuracy = float((predictions(model.outputs[0], result.outputs) == classes).mean())
        return Checked(
            compiled=model,
            outputs=result.outputs,
            instructions=max(result.instructions, default=None),
            cycles=max(cycles, default=None),
            milliseconds=core.milliseconds(max(cycles, default=None)),
            longest_step=result.longest_step,
            stack=result.stack_bytes,
            ram=model.ram + (result.stack_bytes or 0),
            flash=result.flash_bytes,
            accuracy=accuracy,
        )

    def _check_budgets(self, checked: Checked, budgets: Mapping[str, float | None]) -> None:
        place, broken = f"{checked.compiled.name} on {self.target}", []
        for figure, budget in budgets.items():
            value = getattr(checked, figure)
            if budget is not None and value is None:
                raise Error(f"max_{figure} cannot be checked here", place=place, remedy=_MEASURED)
            if budget is not None and value > budget:
                is_modelled = figure in ("cycles", "milliseconds") and not self._options.port
                shown = f"{round(value, 4):,}{' (modelled)' * is_modelled}"
                broken.append(f"{figure}: {shown} is over the budget of {budget:,}")
        if broken:
            raise Error("; ".join(broken), place=place)

    @contextmanager
    def _board_holding(self, compiled: Compiled) -> Iterator[None]:
        """Wait until no other process uses the board, and flash it if there is a command to."""
        port = self._options.port
        if port is None:
            yield
            return
        key = hashlib.sha256(os.path.realpath(port).encode()).hexdigest()[:16]
        with filelock.FileLock(Path(tempfile.gettempdir(), f"cgen-port-{key}.lock")):
            if self._flash_command:
                _flash(self._flash_command, compiled)
            yield

    def __repr__(self) -> str:
        return f"<cgen device {self.target}>"


def _classes(compiled: Compiled, samples: SampleStream | None, labels: Any) -> Array | None:
    if samples is None:
        return None
    if labels is None:
        return labels_beside(samples, compiled.outputs)
    return read_labels(labels, len(samples), compiled.outputs)


def _check_accuracy(accuracy: float | None, least: float) -> None:
    if not 0 <= least <= 1:
        raise Error(f"min_accuracy cannot be {least}", remedy="Give a share, such as 0.95.")
    if accuracy is None:
        remedy = "Give `inputs` and their `labels`, or an .npz file that holds both."
        raise Error("min_accuracy needs labelled samples", remedy=remedy)
    if accuracy < least:
        raise Error(f"accuracy: {accuracy:.1%} is below the minimum of {least:.1%}")


def _flash(command: str, compiled: Compiled) -> None:
    with tempfile.TemporaryDirectory(prefix="cgen-") as folder:
        sources = firmware_sources(compiled._artifact)
        write_files({Path(folder, name): text.encode() for name, text in sources.items()})
        try:
            subprocess.run([*shlex.split(command), folder], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Error(f"flashing failed: {error}", remedy="Check --cgen-flash.") from None
