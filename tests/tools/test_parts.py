"""Parts: how they are named, what fits them, and how near the estimates come to a run."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base.cores.core import all_parts, all_targets, find_target
from cgen._base.errors import UsageError
from cgen._tools.checking.benchmark import measure
from cgen._tools.checking.device import DeviceUnderTest
from cgen._tools.runner import RunOptions, profile
from tests.pins import networks
from tests.support.cli import DIGITS
from tests.tools.runner.models import assembled, samples

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "parts.md"

RECURRENT = """
#[version = "0.0.5"]
def @step(%i: int32, %n: int32, %h: Tensor[(1, 24), float32]) -> Tensor[(1, 24), float32] {
  if (less(%i, %n)) { @step(add(%i, 1), %n, add(tanh(%h), sigmoid(multiply(%h, %h)))) } else { %h }
}
def @main(%x: Tensor[(1, 24), float32]PARAMETER) { @step(0, ROUNDS, %x) }
"""


def _recurrent(rounds):
    parameter = ", %n: int32" if rounds == "%n" else ""
    return relay.fromtext(RECURRENT.replace("PARAMETER", parameter).replace("ROUNDS", str(rounds)))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("STM32F407VGT6", "stm32f407"),
        ("STM32L4R5", "stm32l4r5"),
        ("ESP32-C3", "esp32c3"),
        ("nRF52840-QIAA", "nrf52840"),
        ("i.MX RT1062", "imxrt1062"),
        ("RP2350A", "rp2350"),
        ("rp2350-riscv", "rp2350-riscv"),
        ("Cortex-M4", "cortex-m4"),
    ],
)
def test_a_part_is_found_as_its_maker_spells_it(name, label):
    assert find_target(name).label == label


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("STM32F103C8T6", "stm32f103? It has the memories of the STM32F103RB"),
        ("stm32f429", "--target cortex-m4"),
        ("stm32h750", "--target cortex-m7"),
        ("stm32l073", "--target cortex-m0"),
        ("stm32wle5", "without an FPU: use --target cortex-m3"),
        ("nrf52810", "without an FPU: use --target cortex-m3"),
        ("cortex-m0+", "--target cortex-m0"),
        ("cortex-m85", "--target cortex-m55"),
        ("esp32c61", "--target rv32imc"),
        ("esp32s31", "--target rv32imafc"),
        ("esp32", "Xtensa core: use --target generic"),
        ("ESP32-S3", "Xtensa core: use --target generic"),
        ("esp32-wroom-32", "Xtensa core: use --target generic"),
        ("m4", "Did you mean cortex-m4?"),
    ],
)
def test_an_unlisted_chip_is_told_its_core(name, advice):
    with pytest.raises(UsageError, match=re.escape(advice)):
        find_target(name)


def test_a_name_like_no_other_gets_no_guess():
    with pytest.raises(UsageError) as refusal:
        find_target("atmega328p")
    assert "Did you mean" not in str(refusal.value)


@pytest.mark.parametrize("clock", [0, -8, float("nan"), 80e6, "80"])
def test_a_wrong_clock_is_refused(clock):
    with pytest.raises(UsageError, match="not a clock"):
        find_target("stm32l4r5", clock)


def test_wait_states_follow_the_clock():
    waits = [find_target("stm32l4r5", clock).flash.wait_states for clock in (20, 21, 80, None)]
    assert waits == [0, 1, 3, 5]
    assert find_target("rp2040", 50).flash == find_target("rp2040").flash


def test_the_manual_lists_every_part_with_its_data():
    rows = [
        row for row in MANUAL.read_text("utf-8").splitlines() if re.match(r"\| `\S+` \| \w", row)
    ]
    listed = [[cell.strip("` ") for cell in row.split("|")[1:8]] for row in rows]
    cores = {core.name for core in all_targets()}
    assert [row for row in listed if len(row) == 7 and row[2] in cores] == [
        [
            *(part.name, part.device, part.core, f"{part.megahertz:g}"),
            *(f"{part.ram_bytes >> 10:,}", f"{part.flash_bytes >> 10:,}"),
            str(part.flash.wait_states(part.megahertz)),
        ]
        for part in all_parts()
    ]


def _stalls(*lines):
    cycles = [
        profile(assembled(target, *lines, "movs r0, #0", "bx lr"), samples(1)[0]).cycles
        for target in ("stm32l4r5", "cortex-m4")
    ]
    return cycles[0] - cycles[1]


def test_a_loop_waits_on_every_pass_only_if_it_outgrows_the_cache():
    def loop(words):
        body = [f".rept {2 * words}", "add.w r2, r2, #1", ".endr"]
        return _stalls("movs r1, #100", "1:", *body, "subs r1, #1", "bne 1b")

    # A word takes 6 cycles to read, in 2 of which the core runs the one before.
    assert loop(100) == pytest.approx(100 * 4, rel=0.1)
    assert loop(200) == pytest.approx(100 * 200 * 4, rel=0.02)


def test_constants_wait_once_for_each_word():
    loop = ["1: ldr r2, [r3], #4", "subs r1, #1", "bne 1b", "b 3f"]
    table = [".balign 8", "2: .space 4000", "3:"]
    assert _stalls("adr r3, 2f", "movw r1, #1000", *loop, *table) == pytest.approx(
        500 * 5, rel=0.03
    )


@pytest.mark.parametrize(
    ("model", "target"),
    [(networks.separable, "stm32l4r5"), (lambda: _recurrent(40), "stm32l4r5"),
     (lambda: _recurrent(5), "rp2350-riscv")],
)  # fmt: skip
def test_the_estimate_is_near_the_run(model, target):
    compiled = cgen.compile(model(), target)
    measured = measure(compiled)
    assert compiled.cycles == pytest.approx(measured.cycles, rel=0.25)
    megahertz = find_target(target).megahertz
    assert measured.milliseconds == pytest.approx(measured.cycles / megahertz / 1000)


def test_rounds_are_counted_unless_the_data_decides():
    few, many, unknown = (cgen.compile(_recurrent(n), "cortex-m4") for n in (10, 1000, "%n"))
    assert many.cycles == pytest.approx(100 * few.cycles, rel=0.02)
    assert unknown.cycles == pytest.approx(few.cycles / 10, rel=0.1)
    assert many._artifact.estimate.rounds_are_known
    assert not unknown._artifact.estimate.rounds_are_known


def test_a_time_needs_a_clock():
    assert cgen.compile(DIGITS, "cortex-m4").milliseconds is None
    assert cgen.compile(DIGITS, clock=50).milliseconds is None
    clocked = cgen.compile(DIGITS, "cortex-m4", clock=50)
    assert clocked.milliseconds == pytest.approx(clocked.cycles / 50_000)


def test_fit_gives_what_compile_does(command, tmp_path):
    x = relay.var("x", shape=(6000,))
    model = tmp_path / "wide.relay"
    model.write_text(cgen.IRModule.from_expr(relay.Function([x], relay.exp(x))).astext())
    fits = {each["part"]: each for each in json.loads(command("fit", model, "--json").out)}
    assert list(fits) == [part.name for part in all_parts()]
    assert [name for name, each in fits.items() if not each["fits"]] == ["stm32f103"]
    with pytest.warns(UserWarning, match="does not fit stm32f103: it needs .* of RAM"):
        compiled = cgen.compile(model, "stm32f103")
    figures = [fits["stm32f103"][name] for name in ("ram", "flash", "milliseconds")]
    assert figures == [compiled.ram, compiled.flash, compiled.milliseconds]


def test_a_small_part_gets_the_plan_that_fits(monkeypatch):
    part, roomy = find_target("stm32f401").part, cgen.compile(networks.residual(), "stm32f401")
    monkeypatch.setitem(vars(part), "flash_bytes", roomy.flash - 100)
    assert cgen.compile(networks.residual(), "stm32f401").flash <= roomy.flash - 100


def test_budgets_of_time_hold_under_qemu():
    device = DeviceUnderTest("STM32L4R5", RunOptions())
    compiled = cgen.compile(DIGITS, "stm32l4r5")
    checked = device.check(compiled, max_milliseconds=1.25 * compiled.milliseconds)
    assert checked.cycles == pytest.approx(checked.milliseconds * 120_000)
    with pytest.raises(AssertionError, match=r"cycles: [\d,]+ \(modelled\) is over the budget"):
        DeviceUnderTest("rv32imc", RunOptions()).check(DIGITS, max_cycles=1000)
    with pytest.raises(AssertionError, match="max_milliseconds cannot be checked"):
        DeviceUnderTest("generic", RunOptions()).check(DIGITS, max_milliseconds=np.inf)


def test_a_table_costs_only_what_is_read_of_it():
    def cycles(rows):
        table = relay.const(np.random.default_rng(0).random((rows, 16), np.float32))
        index = relay.var("index", shape=(4,), dtype="int32")
        return cgen.compile(relay.take(table, index, axis=0), "stm32l4r5").cycles

    assert cycles(5000) == pytest.approx(cycles(50), rel=0.1)
