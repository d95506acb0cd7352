"""The float32 assembly kernels of each instruction set, under QEMU against the interpreter."""

import importlib
import re
import subprocess

import numpy as np
import pytest

import cgen
from cgen._tools.runner import RunOptions, profile
from tests.support import float_layers, layers
from tests.support.kernels import check_kernels, offered
from tests.support.running import check_model

PACKAGES = {
    "cortex-m4": "arm_cortex_m.fpu",
    "cortex-m55": "arm_cortex_m.helium_float",
    "rv32imafc": "riscv.fpu",
}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 17))]

each_target = pytest.mark.parametrize("target", PACKAGES)


def generators(target):
    return importlib.import_module(f"cgen.targets.{PACKAGES[target]}").GENERATORS


@each_target
def test_limits_of_tiles_offsets_and_borders(target):
    calls = float_layers.edge_cases(np.random.default_rng(0))
    check_kernels(target, generators(target), calls, samples=1)


@each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_random_convolutions(target, seed):
    rng = np.random.default_rng(seed)
    calls = [float_layers.random_conv2d(rng) for _ in range(14)]
    check_kernels(target, generators(target), calls, samples=1)


@each_target
@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_two_matrices(target, seed):
    rng = np.random.default_rng(seed)
    sizes = [(3, 300, 5), (2, 3, 600), (1, 1, 4), *rng.integers((1, 1, 4), 30, (6, 3)).tolist()]
    stacks = [(1, 1), (2, 2), (1, 3), (3, 1)] * 3
    calls = [float_layers.matmul((a, m, k), (b, k, n)) for (m, k, n), (a, b) in zip(sizes, stacks)]
    check_kernels(target, generators(target), calls, samples=1)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("cortex-m4", RunOptions(extra_flags=("-mfloat-abi=softfp",), interrupts=True)),
        ("cortex-m55", RunOptions(extra_flags=("-mfloat-abi=softfp",), interrupts=True)),
        *((target, RunOptions(compiler="clang")) for target in PACKAGES),
    ],
)
def test_other_calling_conventions_and_assemblers(target, options):
    rng = np.random.default_rng(1)
    calls = [
        float_layers.conv2d(rng, (1, 3, 9, 12), 10, (3, 3), bounds=float_layers.RELU6),
        float_layers.depthwise(rng, (1, 3, 9, 7), hybrid=True),
        float_layers.matmul((2, 5, 7), (2, 7, 9)),
    ]
    check_kernels(target, generators(target), calls, options, samples=1)


@pytest.mark.parametrize("target", [*PACKAGES, "generic"])
def test_clamps_pass_nan_on_and_bound_infinities(target):
    call = float_layers.dense(np.random.default_rng(2), (5, 1), 6, bounds=float_layers.RELU6)
    values = np.array([[np.nan], [-np.nan], [np.inf], [-np.inf], [0]], "float32")
    result = cgen.compile(layers.module_of(call), target).run(values)
    result = np.reshape(result, (5, 6))
    assert np.isnan(result[:2]).all()
    assert (result[2] + result[3] == 6).all()


@pytest.mark.parametrize("target", [*PACKAGES, "generic"])
@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_a_network_whose_layers_overlap(target, optimize):
    rng = np.random.default_rng(3)
    x = float_layers.conv2d(rng, (1, 12, 11, 3), 8, (3, 3))
    x = float_layers.conv2d(rng, float_layers.depthwise(rng, x, strides=(2, 2)), 18, hybrid=True)
    x = float_layers.conv2d(rng, layers.max_pool(x, (2, 2)), 5, bounds=float_layers.UNBOUNDED)
    check_model(layers.module_of(float_layers.average_pool(x, (5, 5))), target, optimize=optimize)


@each_target
def test_estimates_match_the_profile(target):
    rng = np.random.default_rng(5)
    x = float_layers.depthwise(rng, float_layers.conv2d(rng, (1, 6, 14, 12), 24, (3, 3)))
    artifact = cgen.compile(layers.module_of(x), target)._artifact
    measured = profile(artifact, [rng.normal(size=(1, 6, 14, 12)).astype("float32")])
    for summary, layer in zip(artifact.layers, measured.layers, strict=True):
        assert layer.instructions == pytest.approx(summary.estimated_instructions, rel=0.1)


def test_a_very_wide_window_is_not_peeled():
    call = float_layers.conv2d(np.random.default_rng(4), (1, 2, 200, 2), 4, (1, 101))
    assert not offered("cortex-m4", generators("cortex-m4"), call)


def test_doubles_in_callee_saved_registers_survive_on_risc_v(tmp_path):
    call = float_layers.conv2d(np.random.default_rng(6), (1, 3, 9, 12), 10, (3, 3))
    for name, text in cgen.compile(layers.module_of(call), "rv32imafc").files.items():
        (tmp_path / name).write_text(text)
    flags = ("-march=rv32imafdc", "-mabi=ilp32d", "--specs=picolibc.specs", "-O2", "-S", "-o", "-")
    command = ["riscv64-unknown-elf-gcc", *flags, tmp_path / "model.c"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    halves, wholes = (set(re.findall(rf"{store}\s+(fs\d+)", assembly)) for store in ("fsw", "fsd"))
    assert halves
    assert halves <= wholes
