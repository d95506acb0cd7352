"""Each way in which a model can go wrong on the target becomes an error that names it."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cgen._base.errors import Error
from cgen._tools.runner import RunOptions, run
from tests.tools.runner.models import assembled, assert_counted, samples, toy


def fails(model, message, **options):
    with pytest.raises(Error, match=message):
        run(model, samples(1), RunOptions(**options))


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        ("cortex-m4", "out[SIZE] ^= 1;", "sample 0: the model wrote past the end of the arena"),
        ("rv32imc", "in[-1] ^= 1;", "before the start of the arena"),
        ("generic", "((char *)c->fast)[5] ^= 1;", "past the end of the fast pool"),
        ("generic", "state[1] ^= 1;", "past the end of the state"),
        ("generic", "return 7;", "toy_run returned 7"),
        ("generic", "__builtin_trap();", "the model's program stopped"),
        ("generic", "int unused;", "(?s)does not compile.*unused"),
        ("cortex-m3", "__builtin_trap();", r"undefined instruction at toy_run(_io)?\+0x"),
        ("cortex-m33", "*(volatile int *)0x70000000 = 0;", "access to a bad address at toy_run"),
        ("rv32imc", "*(volatile int *)0xf0000000 = 0;", "access to a bad address at toy_run"),
        (
            "cortex-m4",
            "volatile char big[70000]; memset((char *)big, 1, 70000); out[0] = big[9];",
            "stack",
        ),
        (
            "rv32imc",
            "volatile char big[66000]; memset((char *)big, 1, 66000); out[0] = big[9];",
            "stack",
        ),
    ],
)
def test_a_wrong_model(target, body, message):
    fails(toy(target, body), message, time_limit=20)


def test_an_external_input_must_come_back_unchanged():
    fails(toy("generic", "in[3] ^= 1;", external_io=True), "changed an input")


def test_memory_is_poisoned_afresh_and_no_more_aligned_than_promised():
    result = run(toy("generic", "out[0] = (uintptr_t)c->arena % 8;"), samples(2))
    (first,), (second,) = result.outputs
    assert first[0] == 4
    assert (first[1:] != second[1:]).any()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[0] = out[SIZE];", "AddressSanitizer"),
        ("out[0] = (uint8_t)((in[0] | 128) << 24 << (in[1] | 32));", "runtime error"),
    ],
)
def test_sanitizers(body, message):
    fails(toy("generic", body), message, sanitize=True)


@pytest.mark.parametrize(
    ("target", "line", "register"),
    [
        ("cortex-m0", "mov r9, r0", "r9"),
        ("cortex-m3", "sub sp, #8", "sp"),
        ("cortex-m7", "vmov s31, r0", "s31"),
        ("cortex-m55", "vmov.i32 q4, #0", "s16"),
        ("rv32imc", "li s11, 0", "s11"),
        ("rv32imc", "li gp, 0", "gp or tp"),
        ("rv32imafc", "fmv.w.x fs3, zero", "fs3"),
    ],
)
def test_callee_saved_registers(target, line, register):
    ending = ["li a0, 0", "ret"] if target.startswith("rv32") else ["movs r0, #0", "bx lr"]
    fails(assembled(target, line, *ending), f"register {register}$")


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m33"])
def test_unaligned_assembly_faults_on_arm(target):
    model = assembled(target, "adds r0, #1", "ldr r0, [r0]", "movs r0, #0", "bx lr")
    fails(model, r"unaligned access at toy_run\+0x2")


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        ("rv32imc", ["lw a0, 1(a0)", "li a0, 0", "ret"]),
        (
            "rv32imc-zve32x",
            [
                "addi a0, a0, 2",
                "vsetivli x0, 2, e32, m1, ta, ma",
                "vle32.v v0, (a0)",
                "li a0, 0",
                "ret",
            ],
        ),
        ("cortex-m55", ["adds r0, #2", "vldrw.32 q0, [r0]", "movs r0, #0", "bx lr"]),
    ],
)
def test_unaligned_accesses_that_qemu_lets_pass_are_watched_for(target, lines):
    fails(assembled(target, *lines), "unaligned access at toy_run", watch_alignment=True)


def test_unaligned_assembly_that_only_a_later_sample_reaches_faults():
    body = 'if (++*state == 3) __asm__ volatile("ldr r3, [%0, #1]" :: "r"(in) : "r3");'
    with pytest.raises(Error, match=r"sample 2: .*unaligned access"):
        run(toy("cortex-m4", body), samples(4))


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_compiled_c_and_memcpy_may_be_unaligned(target):
    body = """
        uint32_t word;
        memcpy(out, in + 1, (in[0] & 1) + 40);
        memcpy(&word, in + 1, 4);
        word *= 5;
        memcpy(out + 1, &word, 4);
        for (volatile int i = 0; i < SIZE; ++i) out[i] = (uint8_t)(3 * in[i] + *state);
        ++*state;
    """
    result = run(toy(target, body, size=64), samples(2, 64), RunOptions(watch_alignment=True))
    assert_counted(result, samples(2, 64))


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        (
            "cortex-m4",
            "movs r0, #1; str r0, [sp, #-8]; movw r1, #999; 1: subs r1, #1; bne 1b; "
            "ldr r0, [sp, #-8]; subs r0, #1; bx lr",
        ),
        (
            "rv32imc",
            "sw zero, -4(sp); li a1, 999; 1: addi a1, a1, -1; bnez a1, 1b; lw a0, -4(sp); ret",
        ),
    ],
)
def test_interrupts_spoil_what_is_kept_below_the_stack_pointer(target, lines):
    model = assembled(target, lines)
    assert run(model, samples(1)).interrupts == 0
    fails(model, "toy_run returned", interrupts=True)


def processes_in(folder):
    """The processes whose working folder lies in this one."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if link.readlink().is_relative_to(folder):
                found.append(link.parent.name)
        except OSError:
            continue
    return found


@pytest.mark.parametrize("target", ["cortex-m4", "generic"])
def test_a_hang_ends_at_the_time_limit(target, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    fails(toy(target, "for (;;) {}"), "no answer within 0.5 s", time_limit=0.5)
    assert not processes_in(tmp_path)


HANGING_RUN = """
import tempfile, signal, sys
from cgen._tools.runner import RunOptions, run
from tests.tools.runner.models import samples, toy
signal.signal(signal.SIGINT, signal.default_int_handler)
tempfile.tempdir = sys.argv[1]
model = toy("rv32imc", "while (++*(volatile uint8_t *)state == 2) *state = 1;")
run(model, samples(2), RunOptions(progress=lambda done, _: done and print(flush=True)))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_emulator_outlives_a_signal(number, tmp_path):
    command = [sys.executable, "-c", HANGING_RUN, str(tmp_path)]
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        running = processes_in(tmp_path)
        process.send_signal(number)
    assert running
    deadline = time.monotonic() + 30
    while processes_in(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not processes_in(tmp_path)
    assert number == signal.SIGKILL or not list(tmp_path.iterdir())
