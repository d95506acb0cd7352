"""The decoders against the assembler, and each timing against its source."""

from dataclasses import replace

import pytest

import cgen
from cgen._backend.planner.binding import kernels_for
from cgen._backend.planner.goal import Goal
from cgen._backend.planner.planning import make_plan
from cgen._base.cores.core import NEVER_WAITS, Flash, find_target
from cgen._base.cores.instructions import Access, Increment
from cgen._base.cores.timing import BasicBlock
from cgen._lowering.layers.lowering import lower
from cgen._tools.runner.elf import symbols_of
from cgen._tools.runner.linking import link_alone
from cgen.targets.arm_cortex_m.thumb import Thumb
from tests.pins import networks
from tests.tools.runner.models import CORES


def cycles(core, text):
    target = find_target(core)
    instructions = [target.instruction_set.decode(line) for line in text.split("; ")]
    return target.timing.cycles([BasicBlock(instructions, 1)])


M4_PRICES = {
    1: "adds r0, #1; smlad r0, r1, r2, r3; str r0, [r1]; strh r0, [r1, r2]; str.w r8, [r1], #4; "
    "strh r0, [r1, #2]; str r0, [sp]; smull r0, r1, r2, r3; sxtb16 r0, r1; vmul.f32 s0, s1, s2; "
    "vadd.f32 s0, s1, s2; vstr s0, [r0]; vmov r0, r1, s0, s1; vmov r0, s0; add sp, #8; it eq",
    2: "ldr r0, [r1]; ldrb r0, [r1, #1]; ldrh r0, [r1, #2]; ldrsb r0, [r1, r2]; ldr r0, [sp, #4]; "
    "ldrsh r0, [r1, r2]; ldr r0, [pc, #4]; ldr r8, [r1], #4; ldrsb r8, [r1, #-1]; "
    "ldrsh r9, [r1, #400]; vldr s0, [r0, #-4]; push {lr}",
    3: "ldrd r0, r1, [r2]; ldrd r0, r1, [r2], #8; strd r0, r1, [r2, #-8]!; vmla.f32 s0, s1, s2; "
    "vnmls.f32 s1, s1, s2; vfma.f32 s0, s1, s2; vfms.f32 s1, s1, s2; vfnma.f32 s0, s1, s2",
    4: "ldm r0!, {r1-r3}; stm r0!, {r1-r3}; push {r4, r5, lr}; pop {r8, r9, pc}; "
    "stmdb r0, {r1, r8, r9}; vldm r0!, {s0-s2}; vldm r0, {s1-s3}; vpush {s0-s2}; vpop {s0-s2}",
    7: "sdiv r0, r1, r2; udiv r0, r1, r2",
    14: "vdiv.f32 s0, s1, s2",
}


def test_each_kind_of_instruction_has_its_price_on_cortex_m4():
    for price, lines in M4_PRICES.items():
        for line in lines.split("; "):
            assert cycles("cortex-m4", line) == price, line


@pytest.mark.parametrize(
    ("core", "text", "expected"),
    [
        ("cortex-m0", "ldr r0, [r1]; ldr r2, [r1]; muls r0, r2", 5),
        ("cortex-m3", "ldr r0, [r1]; ldr r2, [r1]; mla r3, r0, r2, r3", 5),
        ("cortex-m7", "sxtb16 r0, r1; smlad r2, r3, r4, r2", 1),
        ("cortex-m7", "smlad r2, r3, r4, r2; sxtb16 r0, r1", 2),
        ("cortex-m7", "ldm r0!, {r1, r2}; smlad r5, r3, r4, r5", 2),
        ("cortex-m55", "vldrb.8 q0, [r0]; vldrb.8 q1, [r1]", 3),
        ("cortex-m55", "vldrb.8 q0, [r0]; vmladava.s8 r2, q1, q2", 2),
        ("rv32imc", "lw a0, 0(a1); add a2, a2, a0", 3),
        ("rv32imc", "lw a0, 0(a1); add a2, a2, a3", 2),
    ],
)
def test_neighbours_overlap_or_wait(core, text, expected):
    assert cycles(core, text) == expected


def test_a_record_holds_what_its_instruction_touches():
    load = find_target("cortex-m4").instruction_set.decode("ldrd r0, r1, [r2, #-8]!")
    assert (load.writes, load.reads) == (("r0", "r1"), ("r2",))
    assert (load.access, load.increment) == (Access("r2", -8, 8), Increment("r2", -8))
    store = find_target("rv32imc").instruction_set.decode("sh a0, 6(s1)")
    assert (store.writes, store.reads, store.access) == ((), ("s1", "a0"), Access("s1", 6, 2))


@pytest.mark.parametrize("core", CORES)
def test_the_size_of_assembly_is_a_close_upper_bound(core, tmp_path):
    artifact = cgen.compile(networks.residual(), core, name="net")._artifact
    counted = sum(routine.code_bytes for routine in artifact.plan.routines if routine.feature)
    symbols = symbols_of(link_alone(artifact, tmp_path))
    assembled = sum(symbol.size for symbol in symbols if symbol.name.startswith("net_asm_"))
    assert assembled <= counted <= 1.03 * assembled


def test_the_size_of_the_cache_decides_the_kernels():
    def largest_routine(core):
        plan = make_plan(lower(networks.separable(), core), Goal(), kernels_for(core), core)
        return max(routine.code_bytes for routine in plan.routines)

    core = find_target("cortex-m4")
    small_cache = replace(core, flash=core.flash._replace(code_cache_bytes=256))
    assert largest_routine(small_cache) < 0.8 * largest_routine(core)


@pytest.mark.parametrize(("words", "misses"), [(100, 100), (200, 50 * 200)])
def test_a_loop_that_outgrows_the_cache_waits_on_every_pass(words, misses):
    flash = Flash(word_bytes=8, wait_states=5, code_cache_bytes=1024, prefetch=False)
    costs = []
    for memory in (flash, NEVER_WAITS):
        asm = Thumb(replace(find_target("cortex-m4"), flash=memory))
        with asm.loop(50, "r0"):
            asm(*["smlad r1, r2, r3, r1"] * 2 * words)
        costs.append(asm.built("loop", "").cost)
    assert costs[0].fetch_stalls(flash) == pytest.approx(5 * misses, rel=0.02)
    assert costs[1].fetch_stalls(NEVER_WAITS) == 0
    assert costs[0].assembly_cycles == costs[1].assembly_cycles
