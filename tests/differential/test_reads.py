"""No kernel reads beyond a buffer, which may be the last thing before unmapped memory.

Sanitizers cannot see into assembly, so under QEMU a plugin watches the guards around each buffer.
"""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import cgen
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions, elf, firmware, plugins
from cgen._tools.runner.build import build_image
from cgen._tools.runner.running import run_image
from tests.differential.suites import CORES
from tests.support import float_layers, layers
from tests.support.running import check_model

GUARD_BYTES = 64


def odd_layers(seed):
    """Each reads its own input, whose size is no multiple of a word or of a vector."""
    rng = np.random.default_rng(seed)

    def image(dtype="int8"):
        sizes = map(int, (rng.choice([1, 3]), rng.choice([3, 5, 7]), rng.choice([1, 3, 5, 9, 19])))
        return layers.operand((1, *sizes), dtype)

    first = image()
    return layers.module_of(
        layers.conv2d(rng, image(), 5),
        layers.conv2d(rng, image(), 3, (3, 3)),
        layers.conv2d(rng, image("int16"), 3, (1, 2)),
        layers.depthwise(rng, image()),
        layers.dense(rng, (1, 2 * int(rng.integers(30)) + 1), 3),
        layers.add(rng, first, first.tensor_type.shape),
        layers.multiply(rng, image()),
        layers.lookup(rng, image()),
        layers.max_pool(image(), (1, 2)),
        layers.average_pool(image(), (1, 3)),
        layers.mean(rng, image()),
        float_layers.conv2d(rng, image("float32"), 3, (1, 3)),
        float_layers.depthwise(rng, image("float32")),
    )


def guards_of(artifact, program):
    """The first and last address of each. The firmware places a block within its storage."""
    guards, alignment = [], artifact.alignment
    with program.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".symtab")
        for index in range(len(firmware.blocks_of(artifact))):
            (storage,) = table.get_symbol_by_name(f"tested{index}")
            earliest = storage["st_value"] + GUARD_BYTES
            begin = earliest + (alignment - earliest) % (2 * alignment)
            end = begin + storage["st_size"] - 2 * (GUARD_BYTES + alignment)
            guards += [(begin - GUARD_BYTES, begin - 1), (end, end + GUARD_BYTES - 1)]
    return guards


def guard_touchers(artifact, folder):
    """The instructions that touch a guard of the arena, an input or an output."""
    image = build_image(artifact, RunOptions(optimization="-O1"), folder / "build")
    symbols = {symbol.name: symbol for symbol in elf.symbols_of(image.program)}
    guards = guards_of(artifact, image.program)
    machine, library, report = artifact.target.machine, folder / "guards.so", folder / "guards.txt"
    command = ["gcc", "-O1", "-shared", "-fPIC", Path(__file__).with_name("watch_guards.c")]
    command += ["-DGUARDS=" + ",".join(f"{{{first},{last}}}" for first, last in guards)]
    command += [f"-DPLUGIN_VERSION={plugins._interface_version(machine, folder)}"]
    subprocess.run([*command, "-I", Path(plugins.__file__).parent, "-o", library], check=True)
    start, stop = (symbols[n].address for n in (firmware.entry_of(artifact), "cgen_machine_return"))
    plugin = plugins.Plugin(
        ("-plugin", f"{library},report={report},start={start},stop={stop}"), report
    )
    samples = random_samples(artifact.signature.inputs, 1).inputs
    run_image(artifact, image, samples, RunOptions(check_alignment=False), plugin)
    return {elf.describe_address(image.program, int(at)) for at in set(report.read_text().split())}


def seeds(targets, quick):
    return [
        pytest.param(target, seed, marks=[] if seed == 0 and target in quick else pytest.mark.soak)
        for target in targets
        for seed in range(4)
    ]


@pytest.mark.parametrize(("target", "seed"), seeds(CORES, {"cortex-m4", "cortex-m55", "rv32imc"}))
def test_assembly_reads_only_its_buffers(target, seed, tmp_path):
    compiled = cgen.compile(odd_layers(seed), target, io="external")
    assert not guard_touchers(compiled._artifact, tmp_path)


@pytest.mark.parametrize(("target", "seed"), seeds(["generic"], {"generic"}))
def test_portable_c_reads_only_its_buffers(target, seed):
    sanitized = RunOptions(optimization="-O0", sanitize=True)
    check_model(odd_layers(seed), target, run_options=sanitized, io="external")


def test_a_read_beyond_a_buffer_is_noticed(tmp_path):
    lookup = layers.lookup(np.random.default_rng(0), (1, 7))
    artifact = cgen.compile(layers.module_of(lookup), "rv32imc", io="external")._artifact
    last_read = "(void)((const volatile char *)inputs[0])[7];\n    return 0;"
    source = artifact.files["model.c"].replace("return 0;", last_read)
    assert guard_touchers(replace(artifact, files={**artifact.files, "model.c": source}), tmp_path)
