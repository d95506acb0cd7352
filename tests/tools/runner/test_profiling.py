import pytest

from cgen._base.errors import UsageError
from cgen._tools.runner import profile, run
from tests.tools.runner.models import assembled, samples, toy

# Layers 0 and 1 take turns, as row-fused layers do. Layer 2 never runs.
SPINNING = """
#ifdef __riscv
#define SPIN(n, nops) __asm__ volatile( \\
    "li t0, " #n "\\n 1: .rept " #nops "\\n c.nop\\n .endr\\n addi t0, t0, -1\\n bnez t0, 1b" \\
    ::: "t0")
#else
#define SPIN(n, nops) __asm__ volatile(".syntax unified\\n" \\
    "movs r3, #" #n "\\n 1: .rept " #nops "\\n nop\\n .endr\\n subs r3, #1\\n bne 1b" \\
    ::: "r3", "cc")
#endif
"""
TAKING_TURNS = """
    for (volatile int row = 0; row < 10; ++row) {
        TOY_LAYER_BEGIN(0); SPIN(200, 8); TOY_LAYER_END(0);
        TOY_LAYER_BEGIN(1); SPIN(100, 48); TOY_LAYER_END(1);
    }
"""


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "rv32imc"])
def test_layers_are_summed_and_totals_leave_the_hooks_out(target):
    model = toy(target, TAKING_TURNS, definitions=SPINNING, layers=3)
    result = profile(model, samples(1)[0])
    first, second, unused = result.layers
    assert 0 <= first.instructions - 10 * 200 * 10 <= 50
    assert 0 <= second.instructions - 10 * 100 * 50 <= 50
    branch_bytes = 4 if target == "rv32imc" else 2
    assert first.hot_loop_bytes == 2 * 9 + branch_bytes
    assert second.hot_loop_bytes == 2 * 49 + branch_bytes
    assert (unused.instructions, unused.hot_loop_bytes) == (0, 0)
    assert result.instructions == run(model, samples(1)).instructions[0]
    assert result.cycles == pytest.approx(first.cycles + second.cycles, rel=0.01)


def test_cycles_follow_loads_and_branches_across_blocks():
    loop = ["1: ldr r2, [r0]", "ldr r3, [r0]", "subs r1, #1", "bne 1b"]
    model = assembled("cortex-m4", "movw r1, #50000", "ldr r2, [r0]", *loop, "movs r0, #0", "bx lr")
    result = profile(model, samples(1)[0])
    assert result.instructions == 2 + 4 * 50000 + 2
    # The first turn follows a load, and the last does not branch.
    assert result.cycles == 1 + 2 + (7 * 50000 - 1 - 2) + 1 + 3


def test_the_host_cannot_be_profiled():
    with pytest.raises(UsageError, match="only under QEMU"):
        profile(toy("generic"), samples(1)[0])


def test_code_that_ends_a_page_is_priced_as_any_other():
    # QEMU looks ahead there, and what it saw here is data.
    lines = ["b 1f", ".balign 1024", ".space 1018", "1: movs r0, #0", "movs r1, #0", "bx lr"]
    result = profile(assembled("cortex-m4", *lines, ".word 0x210134a0"), samples(1)[0])
    assert (result.instructions, result.cycles) == (4, 8)
