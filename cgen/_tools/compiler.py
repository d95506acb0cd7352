"""`cgen.compile`: the whole way from a model to C."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cgen._backend.emit.artifact import Artifact
from cgen._backend.emit.model import emit_model
from cgen._backend.emit.quantize import quantize_files
from cgen._backend.emit.self_test import SelfTest, make_self_test
from cgen._backend.emit.tvmgen import tvmgen_files
from cgen._backend.planner.binding import kernels_for
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.planning import RamError, make_plan
from cgen._base.cores.core import find_target
from cgen._base.dtypes import Array
from cgen._base.folders import marked, update_folder
from cgen._base.names import c_identifier, check_name
from cgen._frontends.loading import in_file, load_model
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.signature import Port
from cgen._ir.samples import one_sample
from cgen._lowering.layers.lowering import optimized_program
from cgen._lowering.layers.program import Layer, Program, statements
from cgen._tools.advice import ram_advice, warn_of_emulated_floats
from cgen._tools.fitting import fitted_plan, warn_of_shortages
from cgen._tools.interface import Interface
from cgen._tools.options import APIS, Size, check_section, make_goal, require_choice, with_step

PathLike = str | os.PathLike[str]

# Bytes of code on the core that needs most: in all, and for each input, output and layer.
_SELF_TEST_BYTES, _SELF_TEST_PORT_BYTES, _SELF_TEST_LAYER_BYTES = 640, 96, 24
_TVMGEN_BYTES, _TVMGEN_PORT_BYTES = 512, 32


class Compiled:
    """A model as C: the files, what they cost, and ways to write and run them."""

    def __init__(self, artifact: Artifact, module: IRModule) -> None:
        self._artifact = artifact
        self._module = module

    @property
    def name(self) -> str:
        return self._artifact.name

    @property
    def target(self) -> str:
        return self._artifact.target.label

    @property
    def files(self) -> dict[str, str]:
        """The text of each file, by name."""
        return dict(self._artifact.files)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Each has a `name`, `shape`, `dtype`, `scale` (None if not quantized) and `zero_point`."""
        return self._artifact.signature.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._artifact.signature.outputs

    @property
    def arena_size(self) -> int:
        return self._artifact.pools["arena"]

    @property
    def state_size(self) -> int:
        return self._artifact.state_bytes

    @property
    def ram(self) -> int:
        """The bytes of the arena, any further pools, and the state. It is exact.

        With `io="external"` the arena is the one that `NAME_run_io` needs.
        """
        return sum(self._needed_pools.values()) + self.state_size

    @property
    def _needed_pools(self) -> Mapping[str, int]:
        plan = self._artifact.plan
        return plan.needed_pools if plan else self._artifact.pools

    @property
    def flash(self) -> int:
        """An estimate from above of the bytes that the model adds to a linked image."""
        return self._artifact.constant_bytes + self._artifact.estimated_code_bytes

    @property
    def cycles(self) -> int | None:
        """An estimate for one run. A bare core never waits for memory. None for `generic`."""
        estimate, target = self._artifact.estimate, self._artifact.target
        return estimate.cycles if estimate and target.machine else None

    @property
    def milliseconds(self) -> float | None:
        """Those cycles at the part's clock, or at `clock`. None without either."""
        return self._artifact.target.milliseconds(self.cycles)

    def write(self, directory: PathLike) -> None:
        """Write all the files into the directory, or on a failure none.

        Unchanged files keep their timestamps. Those of an earlier model of this name that are no
        longer needed go, and nothing else is touched.
        """
        update_folder(Path(directory), self._owner, self.files)

    @property
    def _owner(self) -> str:
        return f"model-{self.name}"

    def run(self, /, *inputs: Any, **named_inputs: Any) -> list[Array]:
        """Build the C and run it once, from the initial state. `generic` runs on the host."""
        from cgen._tools.runner import run  # Compiling alone need not load it.

        sample = one_sample(self.inputs, inputs, named_inputs)
        return list(run(self._artifact, [sample]).outputs[0])

    def __repr__(self) -> str:
        return (
            f"<{self.name} for {self.target}: {self.ram} bytes of RAM, up to {self.flash} of flash>"
        )


def compile(
    model: PathLike | IRModule | Expr,
    target: str = "generic",
    *,
    clock: float | None = None,
    name: str | None = None,
    optimize: str = "speed",
    ram: Size | None = None,
    flash: Size | None = None,
    params: PathLike | Mapping[str, Any] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    pools: Mapping[str, Size] | None = None,
    io: str = "arena",
    step: int | str | None = None,
    weights_section: str | None = None,
    api: str = "cgen",
    self_test: bool = False,
    integer_io: bool = False,
    channels_last: bool = False,
    hop: int | None = None,
    time_axis: int = 1,
    features: PathLike | IRModule | Expr | None = None,
) -> Compiled:
    """Compile a model file, a Relay module or a Relay function. No toolchain is needed.

    The options are those of `cgen compile`. A size is a number of bytes, or text such as "24k".
    """
    core = find_target(str(target), clock)
    goal = with_step(make_goal(optimize, ram, flash, pools or {}, io), step, core)
    check_section(weights_section)
    require_choice(api, APIS, "--api")
    source = model if isinstance(model, IRModule | Expr) else Path(model)
    path = source if isinstance(source, Path) else None
    name = c_identifier(path.stem if path else "model") if name is None else name
    check_name(name, "the name")
    values = params if params is None or isinstance(params, Mapping) else Path(params)
    interface = Interface(
        integer_io=integer_io,
        channels_last=channels_last,
        hop=hop,
        time_axis=time_axis,
        features=features,
    )
    module = load_model(source, values, input_shapes)
    with in_file(path):
        module = interface.applied_to(module)
        program = optimized_program(module, core)
        sample = make_self_test(module) if self_test else None

        def plan_of(layers: Program, goal: Goal) -> Plan:
            own_goal = replace(goal, other_flash=_other_flash(layers, sample, api))
            return make_plan(layers, own_goal, kernels_for(core), core)

        try:
            plan = fitted_plan(program, goal, core, plan_of)
        except RamError as error:
            error.remedy = f"{error.remedy}\n{ram_advice(error.smallest, module)}".rstrip()
            raise
        goal = replace(goal, other_flash=_other_flash(plan.program, sample, api))
        warn_of_emulated_floats(plan.program, core)
        warn_of_shortages(name, plan, goal, core)
        artifact = emit_model(plan, name, core, goal, weights_section, sample)
        files = {**artifact.files, **quantize_files(artifact)}
        if api == "tvmgen":
            files |= tvmgen_files(artifact, module["main"])
    files = {file_name: marked(text) for file_name, text in files.items()}
    return Compiled(replace(artifact, files=files), module)


def _other_flash(program: Program, self_test: SelfTest | None, api: str) -> int:
    """What the options add to an image, whatever the plan."""
    ports = len(program.inputs) + len(program.outputs)
    total = _TVMGEN_BYTES + ports * _TVMGEN_PORT_BYTES if api == "tvmgen" else 0
    if self_test:
        layers = sum(isinstance(each, Layer) for each in statements(program.body))
        total += self_test.table_bytes + _SELF_TEST_BYTES
        total += ports * _SELF_TEST_PORT_BYTES + layers * _SELF_TEST_LAYER_BYTES
    return total
