"""Under the flags that firmware is really built with, a model is right or does not build."""

import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

import cgen
from cgen import relay
from cgen._base.cores.core import all_targets, find_target
from cgen._ir.interpreter import run_model
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions, run
from cgen._tools.runner.build import _compile_flags
from tests.support import layers

CORES = [each.name for each in all_targets() if each.machine]
# One for each set of assembly kernels.
FAMILIES = [name for name in CORES if name not in ("cortex-m7", "cortex-m33")]
HOOKS = {
    "hooks.c": Path(__file__).with_name("instrumentation.c").read_text(encoding="utf-8"),
    # -pg asks for a profiled C library, which newlib does not come with.
    "libc_p.a": "INPUT(-lc)\n",
}

INSTRUMENTATION = [
    "-fstack-protector-all",
    "-fprofile-arcs -ftest-coverage",
    "-finstrument-functions",
    "-pg -L.",
    "-funwind-tables -g",
]
DIALECT = "-std=gnu11 -fsigned-char -fshort-enums -fsingle-precision-constant -fno-common"
# Flags that do not hide each other's effects share a build.
TOGETHER = [
    ("gcc", " ".join(["-O2", *INSTRUMENTATION])),
    ("gcc", f"-Ofast {DIALECT} -ffunction-sections -Wl,--gc-sections"),
    ("gcc", "-Ofast -g -flto -flto-partition=max -Wl,--gc-sections"),
    ("clang", "-Os -g -std=gnu11 -fstack-protector-all -finstrument-functions"),
]
APART = [
    *(("gcc", f"{level} {flags}") for flags in INSTRUMENTATION for level in ("-O0", "-Os")),
    *(("gcc", f"-O2 {flags}") for flags in ("-ffinite-math-only", "-funsafe-math-optimizations")),
    ("gcc", "-Og -fstack-protector-strong -fno-omit-frame-pointer -fno-toplevel-reorder"),
    ("gcc", "-Os -flto -fstack-protector-all"),
    ("clang", "-O3 -funwind-tables"),
    ("clang", "-O3 -ffast-math -fno-fast-math -w"),
    ("clang", "-O2 -funsafe-math-optimizations"),
]
ROUNDER = np.float32(1.5 * 2**23)


def _integer_results():
    rng = np.random.default_rng(2)
    x = layers.conv2d(rng, (1, 6, 9, 4), 8, (3, 3))
    y = layers.conv2d(rng, layers.depthwise(rng, x), 8, relu=False)
    return [layers.dense(rng, layers.mean(rng, layers.add(rng, x, y)), 5), y]


def _float_results():
    """A tuned kernel and libm; then what fast or fused arithmetic would get wrong."""
    weights = relay.const(np.random.default_rng(3).normal(size=(3, 3, 4, 4)).astype("float32"))
    image = relay.var("image", shape=(1, 5, 5, 4))
    convolved = relay.nn.conv2d(image, weights, data_layout="NHWC", kernel_layout="HWIO")
    a, b, c = (relay.var(name, shape=(8,)) for name in "abc")
    return [
        relay.nn.softmax(convolved),
        relay.where(relay.isnan(a), b, relay.maximum(a, b)),
        relay.isinf(a),
        b + c - c,
        relay.equal(b * b - relay.var("square", shape=(8,)), relay.const(0.0)),
    ]


def _sample(compiled):
    b = np.linspace(0.3, 7.7, 8, dtype="float32")
    a = np.array([np.nan, 1, -np.inf, np.nan, 9, np.inf, 0, -1], "float32")
    chosen = {"a": a, "b": b, "c": np.full(8, ROUNDER), "square": b * b}
    (drawn,) = random_samples(compiled.inputs, 1).inputs
    return [chosen.get(port.name, array) for port, array in zip(compiled.inputs, drawn)]


@cache
def _case(target, with_floats=True, name="model"):
    module = layers.module_of(*_integer_results(), *(_float_results() if with_floats else ()))
    compiled = cgen.compile(module, target, name=name)
    sample = _sample(compiled)
    return compiled, sample, run_model(module, [sample])[0]


def _check(case, compiler, flags, sources=HOOKS):
    compiled, sample, expected = case
    options = RunOptions(
        flags, None if compiler == "gcc" else compiler, extra_sources=sources, check_alignment=False
    )
    (outputs,) = run(compiled._artifact, [sample], options).outputs
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(("compiler", "flags"), TOGETHER)
@pytest.mark.parametrize("target", FAMILIES)
def test_firmware_flags_change_no_result(target, compiler, flags):
    _check(_case(target), compiler, flags)


@pytest.mark.soak
@pytest.mark.parametrize(("compiler", "flags"), APART)
@pytest.mark.parametrize("target", CORES)
def test_each_firmware_flag_alone_changes_no_result(target, compiler, flags):
    _check(_case(target), compiler, flags)


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_clang_s_fast_math_stops_a_float_model_and_spares_an_integer_one(target):
    with pytest.raises(cgen.Error, match="Add -fno-fast-math for model"):
        _check(_case(target), "clang", "-O3 -ffast-math")
    _check(_case(target, with_floats=False), "clang", "-O3 -ffast-math")


def test_constants_cut_to_single_precision_stop_a_model_with_doubles():
    x = relay.var("x", shape=(2,), dtype="float64")
    compiled = cgen.compile(relay.Function([x], x * relay.const(0.1, "float64")), "cortex-m4")
    options = RunOptions("-O2 -fsingle-precision-constant")
    with pytest.raises(cgen.Error, match="add_fno_single_precision_constant"):
        run(compiled._artifact, [[np.ones(2)]], options)


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_no_compiler_can_see_into_a_routine(target):
    """GCC 7 has no `noipa`, and keeps values in registers that it takes a callee to spare."""
    _check(_case(target), "gcc", "-O2 -fipa-ra -Dnoipa=noinline")
    assert "naked" not in _case(target)[0].files["model_kernels.h"]


def _second_model(target):
    """The files of a model with the same routines, and a caller that keeps it in the program."""
    other = _case(target, name="other")[0]
    keep = "__attribute__((used)) int (*const kept)(const other_context *) = other_run;\n"
    return {**other.files, "keep.c": f'#include "other.h"\n{keep}'}


@pytest.mark.parametrize("target", ["cortex-m55", "rv32imc"])
def test_two_models_share_a_program_under_link_time_optimization(target):
    _check(_case(target), "gcc", "-Os -flto", _second_model(target))


def _clang(target, folder, *flags):
    core = find_target(target)
    command = _compile_flags("clang", core.machine.compiler.program, core, core.flags, folder)
    command = ["clang", *command, "-Werror", "-O2", *flags]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert built.returncode == 0 and not built.stderr, built.stderr[:2000]


@pytest.mark.parametrize("target", FAMILIES)
def test_clang_s_link_time_optimizer_keeps_the_routines_that_are_called(target, tmp_path):
    for name in ("model", "other"):
        _case(target, name=name)[0].write(tmp_path)
        _clang(target, tmp_path, "-flto", "-c", f"{name}.c")
    link = ["ld.lld", "--gc-sections", "--unresolved-symbols=ignore-all", "--entry=model_run"]
    subprocess.run([*link, "model.o", "other.o", "-o", "both.elf"], cwd=tmp_path, check=True)
    with (tmp_path / "both.elf").open("rb") as stream:
        symbols = ELFFile(stream).get_section_by_name(".symtab").iter_symbols()
        linked = {each.name for each in symbols if "_asm_" in each.name and each["st_size"]}
    kernels = (tmp_path / "model_kernels.h").read_text()
    assert linked == set(re.findall(r"CGEN_ROUTINE\((model_\w+),", kernels))


@pytest.mark.parametrize("target", FAMILIES)
def test_a_debugger_can_unwind_each_routine(target, tmp_path):
    compiled, core = _case(target)[0], find_target(target)
    compiled.write(tmp_path)
    command = [core.machine.compiler.program, *core.flags, "-g", "-O1", "model.c", "-nostdlib"]
    command += ["-Wl,--entry=model_run,--no-gc-sections,--unresolved-symbols=ignore-all"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with (tmp_path / "a.out").open("rb") as stream:
        program = ELFFile(stream)
        assert program.get_section_by_name(".eh_frame") is None, "it would cost flash"
        symbols = program.get_section_by_name(".symtab").iter_symbols()
        wanted = re.findall(r"CGEN_ROUTINE\((model_\w+),", compiled.files["model_kernels.h"])
        names = {each["st_value"] & ~1: each.name for each in symbols if each.name in wanted}
        frames = {
            names[entry["initial_location"]]: [
                row["cfa"].offset for row in entry.get_decoded().table
            ]
            for entry in program.get_dwarf_info().CFI_entries()
            if isinstance(entry, FDE) and entry["initial_location"] in names
        }
    assert frames.keys() == set(wanted)
    depths = {max(offsets) for offsets in frames.values()}
    assert depths == {each.stack_bytes for each in _assembly_routines(compiled)}


def _assembly_routines(compiled):
    pending = [r for each in compiled._artifact.plan.bindings for r in each.kernel.routines]
    for routine in pending:
        pending += routine.callees
    return [routine for routine in pending if routine.feature]
