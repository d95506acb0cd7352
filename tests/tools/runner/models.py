"""Small hand-written models with the interface of generated code."""

import numpy as np

from cgen._backend.emit.artifact import Artifact, LayerSummary
from cgen._base.cores.core import all_targets, find_target
from cgen._ir.relay.signature import Port, Signature

TARGETS = [target.name for target in all_targets()]
CORES = [target.name for target in all_targets() if target.machine]

HEADER = """
#include <stdint.h>
#define TOY_ARENA_SIZE {arena}
#define TOY_RUN_IO_ARENA_SIZE 0
#define TOY_FAST_SIZE 5
#define TOY_STATE_SIZE {state}
#define TOY_ALIGNMENT 4
#define TOY_INPUT0_BYTES {size}
#define TOY_OUTPUT0_BYTES {size}
typedef struct {{ void *arena; void *state; void *fast; }} toy_context;
uint8_t *toy_input0(const toy_context *);
const uint8_t *toy_output0(const toy_context *);
void toy_reset(const toy_context *);
int toy_run(const toy_context *);
int toy_run_io(const toy_context *, const void *const inputs[], void *const outputs[]);
"""

SOURCE = """
#include "toy.h"
#include <math.h>
#include <string.h>
#ifndef TOY_LAYER_BEGIN
#define TOY_LAYER_BEGIN(index)
#define TOY_LAYER_END(index)
#endif
#define SIZE TOY_INPUT0_BYTES
{definitions}
uint8_t *toy_input0(const toy_context *c) {{ return c->arena; }}
const uint8_t *toy_output0(const toy_context *c) {{ return (uint8_t *)c->arena + SIZE; }}
void toy_reset(const toy_context *c) {{ *(uint8_t *)c->state = 0; }}
int toy_run_io(const toy_context *c, const void *const inputs[], void *const outputs[])
{{
    uint8_t *in = (uint8_t *)inputs[0], *out = outputs[0], *state = c->state;
    (void)in, (void)out, (void)state;
    {body}
    return 0;
}}
"""

RUN = """
int toy_run(const toy_context *c)
{
    const void *inputs[] = {toy_input0(c)};
    void *outputs[] = {(void *)toy_output0(c)};
    return toy_run_io(c, inputs, outputs);
}
"""

# Triples each byte, and adds the number of runs so far.
COUNTING = "for (int i = 0; i < SIZE; ++i) out[i] = (uint8_t)(3 * in[i] + *state);\n++*state;"


def toy(target, body=COUNTING, *, size=16, definitions="", run=RUN, layers=0, external_io=False):
    """A model from bytes to bytes. Its `body` is C on `in`, `out`, `state` and the context `c`."""
    ports = (Port("bytes", (size,), "uint8"),)
    files = {
        "toy.h": HEADER.format(arena=2 * size, state=1, size=size),
        "toy.c": SOURCE.format(definitions=definitions, body=body) + run,
    }
    return Artifact(
        name="toy",
        target=find_target(target),
        files=files,
        signature=Signature(ports, ports),
        pools={"arena": 2 * size, "fast": 5},
        state_bytes=1,
        alignment=4,
        constant_bytes=0,
        estimated_code_bytes=0,
        layers=tuple(LayerSummary(f"layer{i}", (), (), "", 0, 0, 0) for i in range(layers)),
        buffers=(),
        external_io=external_io,
    )


def assembled(target, *lines):
    """A model whose whole run function is these lines of assembly."""
    syntax = [".syntax unified", ".thumb_func"] if target.startswith("cortex") else []
    opening = [".text", ".balign 4", ".global toy_run", ".type toy_run, %function", *syntax]
    text = "\\n".join([*opening, "toy_run:", *lines])
    return toy(target, "", run=f'__asm__("{text}\\n");\n')


def samples(count, size=16):
    generator = np.random.default_rng(count)
    return [[generator.integers(0, 256, size, dtype=np.uint8)] for _ in range(count)]


def assert_counted(result, inputs):
    """Check the outputs of the COUNTING model."""
    assert len(result.outputs) == len(inputs)
    for number, ((got,), (given,)) in enumerate(zip(result.outputs, inputs)):
        np.testing.assert_array_equal(got, given * np.uint8(3) + np.uint8(number % 256))
