"""Runs many compiled models in one firmware image, which saves a link and a boot for each.

The batch poses as one model with external inputs and outputs. Each member's arena is a pool of its
own, so the firmware still poisons and guards it.
"""

from dataclasses import dataclass, replace

from cgen._base.numbers import ceil_div
from cgen._ir.relay.signature import Signature
from tests.support.running import run_within_stack


@dataclass(frozen=True)
class _Member:
    artifact: object
    first_input: int
    first_output: int
    state_offset: int


def run_together(artifacts, samples, options):
    """For each artifact, the outputs of each of its samples. All have equally many samples."""
    joined = [[array for sample in row for array in sample] for row in zip(*samples, strict=True)]
    members = _members(artifacts)
    outputs = run_within_stack(_batch(members), joined, options).outputs
    return [
        [row[member.first_output :][: len(member.artifact.signature.outputs)] for row in outputs]
        for member in members
    ]


def _members(artifacts):
    members, inputs, outputs, state = [], 0, 0, 0
    for artifact in artifacts:
        members.append(_Member(artifact, inputs, outputs, state))
        inputs += len(artifact.signature.inputs)
        outputs += len(artifact.signature.outputs)
        state += 16 * ceil_div(artifact.state_bytes, 16)
    return members


def _batch(members):
    artifacts = [member.artifact for member in members]
    pools = {"arena": 16}
    for artifact in artifacts:
        sizes = dict(artifact.pools)
        if artifact.external_io:
            sizes["arena"] = artifact.plan.arena_without_ports
        pools |= {f"{artifact.name}_{pool}": size for pool, size in sizes.items()}
    batch = replace(
        artifacts[0],
        name="batch",
        signature=Signature(
            tuple(port for artifact in artifacts for port in artifact.signature.inputs),
            tuple(port for artifact in artifacts for port in artifact.signature.outputs),
        ),
        pools=pools,
        state_bytes=members[-1].state_offset + artifacts[-1].state_bytes,
        alignment=max(artifact.alignment for artifact in artifacts),
        external_io=True,
        stack_bound=_OWN_STACK_BYTES + max(artifact.stack_bound for artifact in artifacts),
    )
    files = {name: text for artifact in artifacts for name, text in artifact.files.items()}
    return replace(batch, files={**files, "batch.h": _header(batch), "batch.c": _source(members)})


# The frame of the function that runs the members.
_OWN_STACK_BYTES = 128
_RESET = "void batch_reset(const batch_context *all)"
_RUN = "int batch_run_io(const batch_context *all, const void *const in[], void *const out[])"


def _header(batch):
    sizes = {f"{pool}_size": size for pool, size in batch.pools.items()}
    sizes |= {"run_io_arena_size": batch.pools["arena"], "state_size": batch.state_bytes}
    sizes |= {"alignment": batch.alignment}
    for side, ports in (("input", batch.signature.inputs), ("output", batch.signature.outputs)):
        sizes |= {f"{side}{index}_bytes": port.nbytes for index, port in enumerate(ports)}
    fields = " ".join(f"void *{field};" for field in (*batch.pools, "state"))
    lines = [f"#define BATCH_{name.upper()} {size}" for name, size in sizes.items()]
    lines += [f"typedef struct {{ {fields} }} batch_context;", f"{_RESET};", f"{_RUN};", ""]
    return "\n".join(lines)


def _source(members):
    lines = ["#include <string.h>", '#include "batch.h"']
    lines += [f'#include "{member.artifact.name}.h"' for member in members]
    lines += [_RESET, "{"]
    for member in members:
        lines += [f"{{ {_context(member)} {member.artifact.name}_reset(&one); }}"]
    lines += ["}", _RUN, "{", "int status = 0;", "(void)in;"]
    for member in members:
        lines += ["{", _context(member), *_run(member), "}"]
    return "\n".join([*lines, "return status;", "}", ""])


def _context(member):
    name = member.artifact.name
    fields = [f".{pool} = all->{name}_{pool}" for pool in member.artifact.pools]
    if member.artifact.state_bytes:
        fields.append(f".state = (char *)all->state + {member.state_offset}")
    return f"const {name}_context one = {{{', '.join(fields)}}};"


def _run(member):
    name, signature = member.artifact.name, member.artifact.signature
    if member.artifact.external_io:
        buffers = f"in + {member.first_input}, out + {member.first_output}"
        return [f"status |= {name}_run_io(&one, {buffers});"]
    fill = [
        f"memcpy({name}_input{index}(&one), in[{member.first_input + index}], {port.nbytes});"
        for index, port in enumerate(signature.inputs)
    ]
    read = [
        f"memcpy(out[{member.first_output + index}], {name}_output{index}(&one), {port.nbytes});"
        for index, port in enumerate(signature.outputs)
    ]
    return [*fill, f"status |= {name}_run(&one);", *read]
