"""Assembles the files of one model from its plan."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen._backend.emit.artifact import Artifact
from cgen._backend.emit.body import Body
from cgen._backend.emit.custom import custom_files, custom_prototype, with_prefixed_calls
from cgen._backend.emit.phases import Phases
from cgen._backend.emit.pointers import has_many_ports
from cgen._backend.emit.printing import memory_map
from cgen._backend.emit.routines import definition, float_types
from cgen._backend.emit.self_test import SelfTest, checksum
from cgen._backend.emit.stack import stack_bound
from cgen._backend.emit.stamp import stamp_of
from cgen._backend.emit.summaries import buffer_summaries, layer_summaries
from cgen._backend.emit.symbols import Symbols
from cgen._backend.planner.estimate import estimate_of
from cgen._backend.planner.flash import code_bytes
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.plan import ARENA, Address, Plan
from cgen._base.cores.core import Core, RunError
from cgen._base.dtypes import c_type, item_bytes
from cgen._base.templates import render
from cgen._ir.loops.c.runtime import header_text
from cgen._ir.relay.signature import Port
from cgen._lowering.layers.program import Fail, Tensor, statements

_WRONG_CONSTANTS = RunError(
    "WRONG_CONSTANTS",
    -1,
    "the weights in memory are not those of this code",
    "Program their section from the same build, and map it before the run.",
)
_NO_MATCH = RunError(
    "NO_MATCH", -3, "no clause of a match fits", "Give inputs that the model has a clause for."
)


def emit_model(
    plan: Plan,
    name: str,
    target: Core,
    goal: Goal,
    weights_section: str | None = None,
    self_test: SelfTest | None = None,
) -> Artifact:
    program, signature = plan.program, plan.program.signature
    ports = [
        _port(plan, side, index, port, tensor)
        for side, described, tensors in (
            ("input", signature.inputs, program.inputs),
            ("output", signature.outputs, program.outputs),
        )
        for index, (port, tensor) in enumerate(zip(described, tensors))
    ]
    widths = [item_bytes(tensor.dtype) for each in plan.bindings for tensor in each.operands]
    symbols = Symbols(name, has_wide_elements=8 in widths)
    body = (Phases if plan.runs_in_steps else Body)(plan, symbols)
    routines = [
        (symbol, routine, with_prefixed_calls(text, routine.user_functions, name))
        for symbol, routine, text in symbols.routines
    ]
    users = [each for _, routine, _ in routines for each in routine.user_functions]
    prototypes = {each for _, routine, _ in routines for each in routine.prototypes}
    features = frozenset(routine.feature for _, routine, _ in routines if routine.feature)
    checks = [check for feature, check in target.core_checks.items() if feature in features]
    errors = (_WRONG_CONSTANTS, *(check.error for check in checks))
    may_fail = any(isinstance(each, Fail) for each in statements(program.body))
    rom = [array for array in symbols.constants if not array.with_code]
    stack, buffers = stack_bound(plan), buffer_summaries(plan)
    facts = {
        "name": name,
        "NAME": name.upper(),
        "target": target.label,
        "plan": plan,
        "first_pool": goal.pools[0][0] if goal.pools else ARENA,
        "external_io": goal.external_io,
        "inputs": [port for port in ports if port["side"] == "input"],
        "outputs": [port for port in ports if port["side"] == "output"],
        "body": body,
        "memory_map": memory_map(plan, buffers),
        "constants": symbols.constants,
        "rom": rom,
        "stamp": stamp_of(rom),
        "core_checks": checks,
        "errors": errors,
        "no_match": _NO_MATCH if may_fail and plan.runs_in_steps else None,
        "stack_bound": stack,
        "has_many_ports": has_many_ports(plan),
        "weights_section": weights_section,
        "self_test": self_test,
        "constants_checksum": checksum([array.data for array in symbols.constants]),
        "requirements": target.requirements_of(features),
        "headers": sorted({header for _, routine, _ in routines for header in routine.headers}),
        "prototypes": sorted(prototypes | {custom_prototype(each, name) for each in users}),
        "routines": [definition(*routine) for routine in routines],
        "assembler_directives": target.instruction_set and target.instruction_set.directives,
        "float_types": float_types(routine for _, routine, _ in routines),
    }
    parts = [".h", ".c", "_kernels.h", "_constants.h", *(["_self_test.h"] if self_test else [])]
    files = {
        f"{name}{part}": render("cgen._backend.emit", f"model{part}.j2", **facts) for part in parts
    }
    files[f"{name}_runtime.h"] = header_text(files[f"{name}_kernels.h"] + files[f"{name}.c"])
    files.update(custom_files(users, name))
    estimate = estimate_of(plan, target)
    test_tables = self_test.table_bytes if self_test else 0
    return Artifact(
        name=name,
        target=target,
        files=files,
        signature=signature,
        pools=plan.pools,
        state_bytes=plan.state_bytes,
        alignment=plan.alignment,
        constant_bytes=plan.constant_bytes + test_tables,
        estimated_code_bytes=code_bytes(plan, target) + goal.other_flash - test_tables,
        layers=layer_summaries(plan, target, estimate),
        estimate=estimate,
        buffers=buffers,
        external_io=goal.external_io,
        features=features,
        errors=(*errors, *[_NO_MATCH] * (may_fail and plan.runs_in_steps)),
        stack_bound=stack,
        has_self_test=self_test is not None,
        custom_sources=tuple(each.path for each in users),
        plan=plan,
    )


def _port(plan: Plan, side: str, index: int, port: Port, tensor: Tensor) -> dict[str, Any]:
    address = plan.address(tensor)
    if tensor in plan.port_offsets:
        address = Address(ARENA, plan.port_offsets[tensor])
    block = f"context->{address.region}"
    return {
        **vars(port),
        "side": side,
        "rows": plan.input_rows if (side, index) == ("input", 0) else None,
        "id": f"{side}{index}",
        "nbytes": port.nbytes,
        "elements": int(np.prod(port.shape)),
        "c_type": ("const " if side == "output" else "") + c_type(port.dtype),
        "scale": port.scale and np.format_float_scientific(np.float32(port.scale)) + "f",
        "pointer": f"(void *)((char *){block} + {address.offset})" if address.offset else block,
    }
