"""The scheduler. Random code runs on the emulated core, both as written and reordered."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from cgen._backend.kernels.assembly.code import Comment
from cgen._backend.kernels.assembly.dependences import dependent_bundles
from cgen._backend.kernels.assembly.scheduling import scheduled
from cgen._backend.kernels.offers import rowwise_kernel
from cgen._base.cores.core import find_target
from cgen._base.cores.instructions import Area, in_area
from cgen._base.cores.timing import Pipeline
from cgen._tools.runner import RunOptions
from cgen.targets.arm_cortex_m.thumb import Thumb
from cgen.targets.riscv.assembly import RiscV
from tests.support.kernels import build_kernels
from tests.support.layers import lookup
from tests.support.running import run_within_stack

ROW_BYTES, FRAME_WORDS = 1024, 4

# Each `$x` stands for a random choice: `r` data, `p` a pointer, `w` and `b` offsets, `k` a slot.
THUMB = """
add $r, $r, $r | adds $r, #3 | subs $r, $r, $r | adc $r, $r, $r | sbcs $r, $r, $r | mov $r, $r
movs $r, #7 | movt $r, #77 | bfi $r, $r, #3, #9 | eor $r, $r, $r, ror #5 | lsls $r, $r, #3
mov $r, $r, rrx | mla $r, $r, $r, $r | smlad $r, $r, $r, $r | smull r3, r4, $r, $r
smlal r5, r6, $r, $r | smmla $r, $r, $r, $r | sxtb16 $r, $r | sxtab16 $r, $r, $r, ror #8
pkhbt $r, $r, $r, lsl #16 | ssat $r, #8, $r, asr #20 | ssub8 $r, $r, $r | sel $r, $r, $r
cmp $r, $r | tst $r, $r | it lt; addlt $r, $r, $r | ite cs; movcs $r, $r; ldrcc $r, [$p, #$w]
it mi; strmi $r, [$p, #$w] | it gt; addgt $p, $p, #4 | ldr $r, [$p, #$w] | ldrsb $r, [$p, #$b]
str $r, [$p, #$w] | strb $r, [$p, #$b] | ldrd r3, r5, [$p, #$w] | strd $r, $r, [$p, #$w]
ldr $r, [$p], #4 | str $r, [$p, #-4]! | ldm $p!, {r4, r5} | stmdb $p!, {r3, r6} | ldm $p, {r3, r7}
add $p, $p, #8 | subs $p, #4 | sub $p, $p, #4 | mov r0, r1 | and r7, $r, #12; ldr $r, [$p, r7]
ldr $r, [sp, #$k] | str $r, [sp, #$k] | push {r3}; pop {r5} | vldr $s, [$p, #$w]
vstr $s, [$p, #$w] | vmov $s, $r | vmov $r, $s | vmov r3, r4, d1 | vmov d0, $r, $r
vadd.f32 $s, $s, $s | vfma.f32 $s, $s, $s | vcmp.f32 $s, $s | vmrs APSR_nzcv, fpscr
vldmia $p!, {s2-s3} | vselgt.f32 $s, $s, $s
"""
HELIUM = """
vldrw.u32 $q, [$p, #$w] | vldrb.s16 $q, [$p], #8 | vstrb.32 $q, [$p, #$b] | vstrw.32 $q, [$p, #$w]
vadd.i32 $q, $q, $r | vmladava.s8 r4, $q, $q | vmlaldava.s16 r4, r5, $q, $q | vaddva.s16 r6, $q
vmlsldava.s16 r6, r3, $q, $q | vmaxv.s8 $r, $q | vmla.s16 $q, $q, $r | vqmovnb.s32 $q, $q
vdup.16 $q, $r | vmov q1[2], q1[0], $r, $r | vmov r3, r6, q0[3], q0[1] | vmov.32 q2[1], $r
vsri.32 $q, $q, #1 | vfmas.f32 $q, $q, $r | vcmp.f32 gt, $q, $r
vctp.8 $r | vcmp.s8 gt, $q, $q | vpsel $q, $q, $q | vpnot | vpst; vstrwt.32 $q, [$p, #$w]
vpte.s16 lt, $q, $q; vaddt.i8 $q, $q, $q; vsube.i8 $q, $q, $q | vidup.u8 $q, r4, #2
vshlc $q, $r, #5 | vld20.8 {q0, q1}, [$p] | asrl r4, r5, #3 | urshrl r6, r7, #2 | sqshl $r, #1
csel $r, $r, $r, lt | cinc $r, $r, cs | vmrs $r, p0
"""
RV32 = """
add $r, $r, $r | mul $r, $r, $r | mulh $r, $r, $r | xor $r, $r, $r | srai $r, $r, 3 | mv $r, $r
addi $r, $r, 5 | lui $r, 0x123 | sltu $r, $r, $r | lw $r, $w($p) | lb $r, $b($p) | lhu $r, $w($p)
sw $r, $w($p) | sb $r, $b($p) | addi $p, $p, 4 | addi $p, $p, -8 | mv a0, a1 | lw $r, $k(sp)
sw $r, $k(sp) | addi t0, sp, 4; sw $r, 0(t0)
"""
RV32_VECTORS = """
vle8.v v1, ($p) | vse8.v v2, ($p) | vadd.vx v2, v1, $r | vmv.x.s $r, v2 | vmacc.vx v2, $r, v1
li t0, -2; vsse8.v v1, ($p), t0 | vsetivli zero, 5, e8, m1, tu, mu
vsetivli zero, 3, e8, m1, tu, mu
"""


class Erratic(Pipeline):
    """Gives times that have nothing to do with any core, so that every legal order may come up."""

    draw = random.Random()

    def start(self, instruction):
        return self.draw.random()

    def issue(self, instruction):
        self.now += self.draw.random()

    def refill(self):
        pass


def random_code(draw, templates, data, pointers):
    choices = {"r": data, "p": pointers, "w": range(0, 16, 4), "b": range(16), "k": range(0, 16, 4)}
    choices |= {"s": [f"s{n}" for n in range(6)], "q": ["q0", "q1", "q2"]}
    # A few kinds at a time meet each other more often.
    kinds = draw.sample(re.split(r"\||\n", templates.strip()), 12)
    text = ";".join(draw.choices(kinds, k=24))
    text = re.sub(r"\$(\w)", lambda found: str(draw.choice(choices[found[1]])), text)
    return [each.strip() for each in text.split(";")]


def thumb_routine(core, seed):
    asm, data, is_helium = Thumb(core, "fpu"), [f"r{n}" for n in range(3, 8)], "55" in core.name
    templates = THUMB + HELIUM.lstrip() * 2 * is_helium
    with asm.function(4 * FRAME_WORDS):
        asm("ldr r0, [r0]", "ldr r8, [r1]", "mov r1, r8")
        with asm.loop(ROW_BYTES // 4, "lr"):
            asm("ldr r3, [r0], #4", "str r3, [r1], #4")
        asm("ldm r8, {r3, r4, r5, r6, r7}", "stm sp, {r3, r4, r5, r6}", "vldmia r8, {s0-s11}")
        asm("add r0, r8, #512", "add r1, r8, #516", "vcmp.f32 s0, s1", "usub8 r2, r3, r4")
        asm("cmp r3, r4", *["vctp.8 r3"] * is_helium)
        with asm.loop(2, "lr"):
            asm(*random_code(random.Random(seed), templates, data, ["r0", "r1"]))
            asm("mrs r2, APSR", "str r2, [r8], #4")
        asm("sub r0, r0, r8", "sub r1, r1, r8", "stm r8!, {r0, r1, r3, r4, r5, r6, r7}")
        asm("ldm sp, {r3, r4, r5, r6}", "stm r8!, {r3, r4, r5, r6}", "vstmia r8, {s0-s11}")
    return asm.built("random", "Random code.")


def riscv_routine(core, seed):
    asm, data = RiscV(core, "vector"), [f"a{n}" for n in range(2, 7)]
    with asm.function(4 * FRAME_WORDS):
        asm("lw a0, 0(a0)", "lw t1, 0(a1)", "mv a1, t1")
        with asm.loop(ROW_BYTES // 4, "t2"):
            asm("lw a2, 0(a0)", "sw a2, 0(a1)", "addi a0, a0, 4", "addi a1, a1, 4")
        asm(*(f"lw {each}, {4 * n}(t1)" for n, each in enumerate(data)))
        asm(*(f"sw {data[n]}, {4 * n}(sp)" for n in range(FRAME_WORDS)))
        asm("vsetivli zero, 8, e8, m1, tu, mu", "vle8.v v1, (t1)", "vle8.v v2, (t1)")
        asm("addi a0, t1, 512", "addi a1, t1, 516")
        with asm.loop(2, "t2"):
            asm(*random_code(random.Random(seed), RV32 + RV32_VECTORS.lstrip(), data, ["a0", "a1"]))
        asm("vse8.v v2, (t1)", "sub a0, a0, t1", "sub a1, a1, t1")
        asm(*(f"sw {each}, {16 + 4 * n}(t1)" for n, each in enumerate(["a0", "a1", *data])))
        for n in range(FRAME_WORDS):
            asm(f"lw a2, {4 * n}(sp)", f"sw a2, {64 + 4 * n}(t1)")
    return asm.built("random", "Random code.")


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in (1000, 2000, 3000))]
)
@pytest.mark.parametrize("target", ["cortex-m7", "cortex-m55", "rv32imc-zve32x"])
def test_random_code_computes_the_same_in_any_order_that_is_allowed(target, first_seed):
    core, routine = find_target(target), riscv_routine if target[0] == "r" else thumb_routine
    written = replace(core, timing=replace(core.timing, orders_tried=0))
    shuffled = replace(core, timing=replace(core.timing, pipeline=Erratic, orders_tried=3))
    Erratic.draw.seed(first_seed)
    seeds = range(first_seed, first_seed + 100)
    rows = [routine(each, seed) for seed in seeds for each in (written, shuffled)]
    bodies = [row.routine.body for row in rows]
    assert sum(old != new for old, new in zip(bodies[::2], bodies[1::2])) > len(seeds) // 2

    def generator(form, _):
        return [rowwise_kernel("random", [form.source], form.result, row) for row in rows]

    rng = np.random.default_rng(first_seed)
    artifact, _ = build_kernels(target, [generator], [lookup(rng, (1, 1, 1, ROW_BYTES))])
    sample = [rng.integers(-128, 128, (1, 1, 1, ROW_BYTES), np.int8)] * len(rows)
    (outputs,) = run_within_stack(artifact, [sample], RunOptions()).outputs
    for index in range(0, len(rows), 2):
        old, new = outputs[index : index + 2]
        assert np.array_equal(old, new), f"{bodies[index]}\n\nbecame\n\n{bodies[index + 1]}"


def reordered(target, text):
    core = find_target(target)
    code = [
        Comment(each) if each[0] == "/" else core.instruction_set.decode(each)
        for each in text.split("; ")
    ]
    return "; ".join(each.text for each in scheduled(code, core.instruction_set, core.timing))


@pytest.mark.parametrize(
    ("target", "before", "after"),
    [
        (
            "rv32imc",
            "/ scale; lb a2, 0(a0); mul a2, a2, a3; addi a0, a0, 1",
            "/ scale; lb a2, 0(a0); addi a0, a0, 1; mul a2, a2, a3",
        ),
        (
            "cortex-m4",
            "ldr r2, [r0]; add r0, r0, r2; ldr r3, [r1]; add r1, #8; mov r4, r3; ldr r5, [r1]",
            "ldr r2, [r0]; ldr r3, [r1]; ldr r5, [r1, #8]; add r0, r0, r2; add r1, #8; mov r4, r3",
        ),
    ],
)
def test_waits_are_filled_and_an_access_may_cross_an_increment(target, before, after):
    assert reordered(target, before) == after


@pytest.mark.parametrize(
    ("first", "second", "stays"),
    [
        ("store ANY", "load ANY", True),
        ("store RESULT", "load CONSTANTS", False),
        ("store RESULT", "load SOURCE", False),
        ("load SOURCE", "store RESULT", True),
        ("load SOURCE", "store ANY", True),
        ("load SOURCE", "store SCRATCH", False),
        ("store SCRATCH", "load SCRATCH", True),
        ("store FRAME", "load ANY", True),
        ("store PRIVATE_FRAME", "load ANY", False),
    ],
)
def test_areas_decide_which_accesses_keep_their_order(first, second, stays):
    thumb, block = find_target("cortex-m4").instruction_set, []
    for number, (verb, area) in enumerate(each.split() for each in (first, second)):
        text = f"{'str' if verb == 'store' else 'ldr'} r{number + 2}, [r{number}]"
        block.append(in_area(thumb.decode(text), Area[area]))
    assert bool(dependent_bundles(block, thumb)[1].after) == stays
