"""Each feature's preprocessor condition, against the flags that users build with."""

import subprocess

import pytest

from cgen._base.cores.core import find_target
from tests.tools.runner.models import CORES


def features_met(target, flags):
    text = "".join(
        f"#if {requirement.condition}\n{feature}\n#endif\n"
        for feature, requirement in target.requirements.items()
    )
    command = [target.machine.compiler.program, *flags, "-E", "-P", "-xc", "-"]
    return set(subprocess.check_output(command, input=text, text=True).split())


@pytest.mark.parametrize("name", CORES)
def test_a_target_meets_its_own_requirements(name):
    target = find_target(name)
    assert features_met(target, target.flags) == set(target.requirements)


@pytest.mark.parametrize(
    ("name", "flags", "met"),
    [
        ("cortex-m55", "-mthumb -mcpu=cortex-m23", "thumb"),
        ("cortex-m55", "-mthumb -mcpu=cortex-m33+nodsp", "thumb thumb2"),
        ("cortex-m55", "-mthumb -mcpu=cortex-m4 -mfloat-abi=soft", "thumb thumb2 dsp"),
        ("cortex-m55", "-mthumb -mcpu=cortex-m7 -mfloat-abi=softfp", "thumb thumb2 dsp fpu"),
        ("cortex-m55", "-mthumb -mcpu=cortex-a7", ""),
        ("rv32imafc", "-march=rv32imc -mabi=ilp32", "rv32im"),
        ("rv32imafc", "-march=rv32emc -mabi=ilp32e", ""),
        ("rv32imc-zve32x", "-march=rv32gcv -mabi=ilp32", "rv32im vector"),
        ("rv32imc-zve32x", "-march=rv64gcv -mabi=lp64", ""),
    ],
)
def test_other_flags_meet_only_what_they_provide(name, flags, met):
    assert features_met(find_target(name), flags.split()) == set(met.split())
