"""Measures the tables from which cgen bounds a model's flash, and writes them under `targets/`.

    python ci/flash_sizes.py libraries          what each library routine adds to an image
    python ci/flash_sizes.py code MODEL...      the prices of generated code, fitted to these models
    python ci/flash_sizes.py check MODEL...     the bound beside the linked size

Fit to a few dozen models of all kinds, and check on others.
"""

import argparse
import itertools
import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cgen
from cgen._backend.emit.body import Body
from cgen._backend.emit.symbols import Symbols
from cgen._backend.planner.code_counts import frame_counts, layer_counts, routine_counts
from cgen._backend.planner.library_calls import OPERATIONS
from cgen._base.cores.core import Core, all_targets
from cgen._ir.loops.c.syntax import LIBRARY_HEADERS
from cgen._tools.runner.elf import object_sizes, symbols_of
from cgen._tools.runner.linking import Linker, link_alone, linked_bytes
from cgen._tools.runner.processes import workspace

# A fit may not price a thing lower, however seldom its models have it.
_LEAST_PRICES = {
    **dict.fromkeys(["assembly_byte", "estimated_byte", "large_number", "index_operator"], 0),
    **dict.fromkeys(["row", "clipped_row"], 0),
    **dict.fromkeys(["routine", "loop", "branch", "access", "store", "call"], 1),
    **dict.fromkeys(["layer", "layer_loop", "entry", "operand", "clipped_operand"], 2),
    **dict.fromkeys(["argument", "port", "segment"], 6),
    **dict.fromkeys(["chain", "turn", "statement"], 12),
    **{
        f"{origin}{kind}_{part}": price * share
        for origin, share in (("", 1), ("copied_", 0.5))
        for kind, price in (("int", 1), ("long", 2), ("float", 2), ("double", 12))
        for part in ("operator", "comparison")
    },
}
_ROUNDS = 300
_SHORTFALL_WEIGHT = 4
# On top of what bounds every sample.
_MARGIN, _ASSEMBLY_MARGIN = 1.05, 1.01
# Padding between sections, and the checks at the start of a run.
_BASE_BYTES = 160
_FRAME = r".*_(layers\d+_to_\d+|run|run_io|reset|input\d+|output\d+)$"

_VARIABLES = """
#include <math.h>
#include <stdlib.h>
#include <string.h>
extern volatile float f; extern volatile double d;
extern volatile int i; extern volatile unsigned u;
extern volatile long long l; extern volatile unsigned long long w;
extern void (*volatile address)(void);
"""
# In a linker's map: an input section that is stored in flash, its size, and its archive's member.
_MAPPED = re.compile(
    r"(?m)^ (\.(?:text|s?rodata|[st]?data|ARM\.ex|eh_frame)\S*)\s+0x\w+\s+0x(\w+) .*/(\S+\.a\(.*\))"
)


def library_parts(target: Core, folder: Path) -> dict[str, int]:
    """The bytes that each group of routines shares, and no other routine needs."""
    examples = {name: operation.example for name, operation in OPERATIONS.items()}
    examples |= {name: f"address = (void (*)(void)){name};" for name in sorted(LIBRARY_HEADERS)}
    probes = [f"void probe{at}(void) {{ {text} }}" for at, text in enumerate(examples.values())]
    linker = Linker(target, folder)
    objects = linker.compile({"probes.c": _VARIABLES + "\n".join(probes)}, "-ffunction-sections")
    users = defaultdict(list)
    sizes: Counter[tuple[str, str]] = Counter()
    for at, name in enumerate(examples):
        linker.link(objects, f"probe{at}", "-Wl,-Map=probe.map")
        kept = (folder / "probe.map").read_text().partition("Linker script and memory map")[2]
        for section, size, member in _MAPPED.findall(kept):
            users[member, section].append(name)
            sizes[member, section] = max(sizes[member, section], -(-int(size, 16) // 4) * 4)
    parts: Counter[str] = Counter()
    for piece, names in users.items():
        parts[", ".join(dict.fromkeys(names))] += sizes[piece]
    return {names: size for names, size in sorted(parts.items()) if size}


@dataclass
class Sample:
    """One model on one core: the counts and the real bytes of each function, and of all code."""

    target: Core
    functions: list[tuple[Counter[str], int]]
    code_bytes: int


def sample_of(compiled: cgen.Compiled, folder: Path) -> Sample:
    artifact = compiled._artifact
    plan, symbols = artifact.plan, Symbols(compiled.name, has_wide_elements=False)
    assert plan
    Body(plan, symbols)
    sizes = {symbol.name: symbol.size for symbol in symbols_of(link_alone(artifact, folder))}
    counts = {name: routine_counts(routine) for name, routine, _ in symbols.routines}
    members = [
        (member, segment) for segment in plan.segments.values() for member in segment.members
    ]
    counts |= {
        f"{symbols.prefix}layer{at}": layer_counts(*member) for at, member in enumerate(members)
    }
    object_bytes, _ = object_sizes([folder / f"{compiled.name}.o"]) or (0, 0)
    code = object_bytes - plan.constant_bytes
    functions = [(counts[name], sizes.get(name, 0)) for name in counts]
    frame = [size for name, size in sizes.items() if re.match(_FRAME, name)]
    return Sample(artifact.target, [*functions, (frame_counts(plan), sum(frame))], code)


def _kinship(target: Core, other: Core) -> float:
    """Cores that are alike learn from each other's samples."""
    if target == other:
        return 1
    basics = {"thumb", "thumb2", "rv32im", "fpu"}
    return 0.3 if basics & {*target.requirements} == basics & {*other.requirements} else 0.01


def fitted_prices(target: Core, samples: list[Sample]) -> dict[str, float]:
    """Least squares in which too little weighs far more than too much, then raised to a bound."""
    rows = [(*each, sample.target) for sample in samples for each in sample.functions if each[1]]
    names = list(_LEAST_PRICES)
    counts = np.array([[row[0][name] for name in names] for row in rows], float)
    sizes = np.array([row[1] for row in rows], float)
    weights = np.array([_kinship(target, row[2]) for row in rows]) / (sizes + 32)
    least = np.array(list(_LEAST_PRICES.values()), float)
    prices = least.copy()
    for _ in range(_ROUNDS):
        for at, column in enumerate(counts.T):
            missing = sizes - counts @ prices
            weighted = weights * np.where(missing > 0, _SHORTFALL_WEIGHT, 1) * column
            step = weighted @ missing / (weighted @ column + 1e-9)
            prices[at] = max(least[at], prices[at] + step / 2)
    assembly = names.index("assembly_byte")
    alike = np.array([_kinship(target, row[2]) > 0.1 for row in rows]) & (counts[:, assembly] > 0)
    prices[assembly] = _ASSEMBLY_MARGIN * max([1, *(sizes[alike] / counts[alike, assembly])])
    margin = _MARGIN
    for sample in samples:
        if sample.target == target:
            total = sum((each for each, _ in sample.functions), Counter[str]())
            parts = prices * [total[name] for name in names]
            compiled = sample.code_bytes - parts[assembly] - _BASE_BYTES / 2
            margin = max(margin, _MARGIN * compiled / (parts.sum() - parts[assembly]))
    prices[np.arange(len(names)) != assembly] *= margin
    return {"model": _BASE_BYTES, **{n: math.ceil(p * 100) / 100 for n, p in zip(names, prices)}}


def update_table(target: Core, **parts: object) -> None:
    path = target.flash_table
    assert path
    table = json.loads(path.read_text()) if path.exists() else {}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(table | parts, indent=1, sort_keys=True) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["libraries", "code", "check"])
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    cores = [target for target in all_targets() if target.flash_table]
    goals = itertools.cycle(["speed", "ram", "speed", "flash"])
    builds = (
        cgen.compile(model, core.name, optimize=next(goals))
        for model in arguments.models
        for core in cores
    )
    if arguments.job == "libraries":
        for core in cores:
            with workspace() as folder:
                update_table(core, libraries=library_parts(core, folder))
    elif arguments.job == "code":
        samples = []
        for compiled in builds:
            with workspace() as folder:
                samples.append(sample_of(compiled, folder))
        for core in cores:
            update_table(core, prices=fitted_prices(core, samples))
    else:
        for compiled in builds:
            linked = linked_bytes(compiled._artifact)
            print(compiled, f"links to {linked}: {compiled.flash / linked - 1:+.1%}")


if __name__ == "__main__":
    main()
