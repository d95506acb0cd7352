"""Prints cgen's figures beside board records, and beside TensorFlow Lite Micro's best kernels."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cgen
from cgen._base.cores.core import all_targets, find_target
from cgen._tools.checking.benchmark import Figures, measure
from cgen._tools.cli.console import print_table
from cgen._tools.times import NEVER_CHECKED, time_caveats

BASELINES = Path(__file__).resolve().parents[2] / "shared" / "baselines"
# Each is a field of `Figures`.
FIGURES = ("milliseconds", "cycles", "instructions", "ram", "flash")
# The best times on a CPU in mlcommons/tiny_results_v1.0 to v1.4, in milliseconds on real boards.
RECORDS = {
    "stm32l4r5": {"kws": 43.2, "resnet": 165.1, "vww": 88.9, "ad": 4.05},
    "stm32h7a3": {"kws": 11.3, "resnet": 40.8, "vww": 23.8, "ad": 1.17},
    "stm32u575": {"kws": 29.0, "resnet": 104.3, "vww": 59.3, "ad": 3.21},
    "ra8d1": {"kws": 3.46, "resnet": 8.48, "vww": 13.39, "ad": 0.53},
}
STREAMS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("vww", {"io": "rows", "optimize": "ram"}),
    ("fomo_face", {"io": "rows", "optimize": "ram"}),
    ("fomo_face", {"step": 100_000}),
    ("emza_ssd_slim", {"step": 100_000}),
    ("dtln", {"step": 20_000}),
)
HOPS = {"sww": 1, "arm_kws_cnn_s": 20, "kws": 2}


class Suite(NamedTuple):
    name: str
    target: str
    # Model -> figure -> the peer's value.
    peers: Mapping[str, Mapping[str, float]]
    # The heading of the peer's columns.
    peer: str = "peer"
    # Further keywords of `cgen.compile`.
    options: Mapping[str, Any] = {}


def suites(baselines: Path) -> Iterator[Suite]:
    peers = json.loads((baselines / "peers.json").read_text(encoding="utf-8-sig"))
    for part, records in RECORDS.items():
        times = {model: {"milliseconds": record} for model, record in records.items()}
        yield Suite("boards", part, times, "board record")
    cores = (core.name for core in all_targets() if core.machine)
    for target in cores:
        if target not in peers["instructions"]:
            yield Suite("mlperf", target, {model: {} for model in peers["macs"]})
            continue
        counts = peers["instructions"][target]
        figures = {"instructions": counts, **peers.get(target, {})}
        by_model = {
            model: {figure: values[model] for figure, values in figures.items() if model in values}
            for model in counts
        }
        integer = {model: by_model.pop(model) for model in peers["macs"]}
        yield Suite("mlperf", target, integer)
        if by_model:
            yield Suite("float", target, by_model)
    if (more := baselines / "cortex-m4-more.json").exists():
        yield Suite("more", "cortex-m4", json.loads(more.read_text(encoding="utf-8-sig")))


def measure_model(job: tuple[Path, Suite, str]) -> Figures:
    model, suite, optimize = job
    return measure(cgen.compile(model, suite.target, optimize=optimize, **suite.options))


def print_suite(suite: Suite, ours: list[Figures]) -> None:
    """Each ratio is the peer's figure over ours, and their mean is geometric."""
    rows: list[list[object]] = []
    ratios: dict[str, list[float]] = {figure: [] for figure in FIGURES}
    for (model, peer), measured in zip(suite.peers.items(), ours):
        has_loop = any(each.macs and not each.instructions_per_mac for each in measured.layers)
        rows.append([model, None if has_loop else measured.instructions / (measured.macs or 1)])
        for figure in FIGURES:
            value, theirs = getattr(measured, figure), peer.get(figure)
            ratios[figure] += [theirs / value] if theirs else []
            rows[-1] += [value, theirs, theirs and theirs / value]
    means = (statistics.geometric_mean(found) if found else None for found in ratios.values())
    rows.append(["mean", None, *(cell for mean in means for cell in (None, None, mean))])
    print(f"\n{suite.name} on {suite.target}")
    headers = (header for figure in FIGURES for header in (figure, suite.peer, "ratio"))
    print_table(("model", "per MAC", *headers), rows)
    print(f"cgen's cycles and times are {NEVER_CHECKED}.")
    print(*time_caveats(find_target(suite.target)), sep="\n")


def print_hops(models: Path, target: str, optimize: str) -> None:
    """What a sliding window saves, against cgen's own figures for the whole window."""
    rows = []
    for model, hop in HOPS.items():
        whole, sliding = (
            measure(cgen.compile(models / f"{model}.tflite", target, optimize=optimize, hop=each))
            for each in (None, hop)
        )
        counts = whole.instructions, sliding.instructions, whole.instructions / sliding.instructions
        rams = (each.arena + each.state for each in (whole, sliding))
        rows.append([model, hop, *counts, *rams, whole.flash, sliding.flash])
    print(f"\nhops on {target}")
    sizes = ("arena + state", "with hop", "flash", "with hop")
    print_table(("model", "hop", "instructions", "with hop", "ratio", *sizes), rows)


def print_streams(models: Path, target: str) -> None:
    """What rows save and steps cost, against cgen's own default."""
    plain = cache(lambda path: measure(cgen.compile(path, target)))
    rows = []
    for model, options in STREAMS:
        path = models / f"{model}.tflite"
        whole, streamed = plain(path), measure(cgen.compile(path, target, **options))
        flags = " ".join(f"--{name} {value}" for name, value in options.items())
        more = f"{streamed.instructions / whole.instructions - 1:+.1%}"
        longest = streamed.longest_step if "step" in options else None
        rams = (each.arena + each.stack for each in (whole, streamed))
        rows.append([model, flags, whole.instructions, more, longest, *rams])
    print(f"\nrows and steps on {target}")
    counts = ("instructions", "with options", "longest step")
    print_table(("model", "options", *counts, "arena + stack", "with options"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/bench", description=__doc__)
    parser.add_argument("baselines", nargs="?", type=Path, default=BASELINES,
                        help="the folder of peers.json (default: ../shared/baselines)")  # fmt: skip
    parser.add_argument("--models", type=Path, help="default: BASELINES/../corpus/tflite/models")
    parser.add_argument("--target", action="append", help="only this target; may be repeated")
    parser.add_argument(
        "--suite", action="append", choices=("boards", "mlperf", "float", "more", "hops", "streams")
    )
    parser.add_argument("--optimize", default="speed", choices=("speed", "ram", "flash"))
    parser.add_argument("--jobs", type=int, help="models at a time (default: one for each core)")
    args = parser.parse_args()
    if not (args.baselines / "peers.json").is_file():
        sys.exit(f"error: {args.baselines} holds no peers.json\nGive the folder that does.")
    models = args.models or args.baselines.resolve().parent / "corpus" / "tflite" / "models"
    with ProcessPoolExecutor(args.jobs) as pool:
        for suite in suites(args.baselines):
            if suite.target in (args.target or [suite.target]) and (
                suite.name in (args.suite or [suite.name])
            ):
                jobs = [(models / f"{m}.tflite", suite, args.optimize) for m in suite.peers]
                print_suite(suite, list(pool.map(measure_model, jobs)))
    if "hops" in (args.suite or ["hops"]):
        for target in args.target or ["cortex-m4"]:
            print_hops(models, target, args.optimize)
    if "streams" in (args.suite or ["streams"]):
        for target in args.target or ["cortex-m4", "rv32imc"]:
            print_streams(models, target)


if __name__ == "__main__":
    try:
        main()
    except cgen.Error as error:
        sys.exit(f"error: {error}")
