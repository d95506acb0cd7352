"""The promises that the generated C makes to firmware."""

import re
import subprocess

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base.cores.core import all_targets
from cgen._tools.runner import RunOptions
from tests.support import layers
from tests.support.running import check_model

HOSTILE = 'a*/ b /* "c"\\\n#error ??/ <i>é'


@pytest.fixture(scope="module")
def network():
    """One of each kind of layer that has a tuned kernel."""
    rng = np.random.default_rng(1)
    x = layers.conv2d(rng, (1, 14, 10, 3), 8, (3, 3), strides=(2, 1))
    y = layers.conv2d(rng, layers.depthwise(rng, x), 8, relu=False)
    y = layers.multiply(rng, layers.add(rng, x, y), layers.lookup(rng, x))
    y = layers.average_pool(layers.max_pool(y, (2, 2)), (2, 2), strides=(2, 2))
    return layers.module_of(layers.dense(rng, layers.mean(rng, y), 5))


def _build(compiled, folder, compiler, *flags):
    compiled.write(folder)
    command = [compiler, "-std=c99", "-Wall", "-Wextra", "-Werror", "-O2", "-I.", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("optimization", ["-O0", "-Os", "-O3 -flto"])
@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc", "generic"])
def test_every_optimization_level_gives_the_same_bits(network, target, optimization):
    check_model(network, target, run_options=RunOptions(optimization), optimize="ram")


@pytest.mark.parametrize("target", [each.name for each in all_targets() if each.machine])
def test_a_core_gives_the_same_bits_under_interrupts_in_little_stack(network, target):
    _, quiet = check_model(network, target, run_options=RunOptions(watch_alignment=True))
    assert quiet.stack_bytes < 512 and quiet.writable_bytes == 0
    _, interrupted = check_model(network, target, run_options=RunOptions(interrupts=True))
    assert interrupted.interrupts > 0


@pytest.mark.parametrize("target", [each.name for each in all_targets()])
def test_clang_builds_it_too(network, target):
    check_model(network, target, run_options=RunOptions(compiler="clang"))


def test_it_is_clean_under_the_sanitizers(network):
    check_model(network, run_options=RunOptions(sanitize=True), optimize="ram")


def test_an_integer_model_builds_with_the_soft_float_abi(network, tmp_path):
    flags = ["-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=soft", "-c", "model.c"]
    built = _build(cgen.compile(network, "cortex-m4"), tmp_path, "arm-none-eabi-gcc", *flags)
    assert built.returncode == 0, built.stderr


def test_the_wrong_core_is_told_the_right_target(network, tmp_path):
    flags = ["-mthumb", "-mcpu=cortex-m0", "-c", "model.c"]
    built = _build(cgen.compile(network, "cortex-m4"), tmp_path, "arm-none-eabi-gcc", *flags)
    assert re.search(r"#error .*--target cortex-m0", built.stderr)


def test_an_integer_model_exports_only_its_prefix_and_needs_no_float_routine(network, tmp_path):
    compiled = cgen.compile(network, "cortex-m0", name="net", weights_section=".ext_flash")
    _build(compiled, tmp_path, "arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m0", "-c", "net.c")
    symbols = subprocess.check_output(["arm-none-eabi-nm", "-g", "net.o"], cwd=tmp_path, text=True)
    assert set(re.findall(r" T (?!net_asm_)(\w+)", symbols)) == {
        "net_input0",
        "net_output0",
        "net_reset",
        "net_run",
    }
    assert not re.search(r"__aeabi_([fd]|u?[il]2[fd])", symbols)
    assert b".ext_flash" in (tmp_path / "net.o").read_bytes()


def test_the_header_serves_cpp(network, tmp_path):
    (tmp_path / "user.cpp").write_text(
        '#include "net.h"\nconst int shape[NET_INPUT0_RANK] = NET_INPUT0_SHAPE;\n'
        "int go(void *arena) { net_context c = {arena, nullptr}; return net_run(&c) + shape[0]; }\n"
    )
    cgen.compile(network, name="net").write(tmp_path)
    subprocess.run(
        ["g++", "-Wall", "-Wextra", "-Werror", "-c", "user.cpp"], cwd=tmp_path, check=True
    )


def test_the_same_model_and_options_give_the_same_bytes(network):
    assert cgen.compile(network, "cortex-m4").files == cgen.compile(network, "cortex-m4").files


def test_names_stay_text():
    x = relay.var(HOSTILE, shape=(4,))
    body = relay.Call(
        relay.op.get("exp"), [x], span=relay.Span(relay.SourceName(HOSTILE), 0, 0, 0, 0)
    )
    compiled, _ = check_model(relay.Function([x], body).with_attr("output_tensor_names", [HOSTILE]))
    assert all(text.isascii() for text in compiled.files.values())
    assert "#error ?" in compiled.files["model.c"]
