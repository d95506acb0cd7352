"""A case is a model, samples and a way to build it. Checking it gives a failure, or None."""

import traceback
from dataclasses import dataclass, field

import cgen
from cgen._ir.interpreter import run_model
from cgen._tools.checking.comparison import difference
from cgen._tools.runner import RunOptions
from tests.differential.batches import run_together
from tests.support.running import least_ram, least_step, run_within_stack

MODES = {
    "speed": {},
    "ram": {"optimize": "ram"},
    "flash": {"optimize": "flash"},
    "external": {"io": "external"},
    "external ram": {"optimize": "ram", "io": "external"},
    # The budget is the least that the model can do with, whatever that costs.
    "least ram": {"ram": None},
    "pools": {"pools": {"dtcm": 300, "sram": "1m"}},
    "rows": {"io": "rows"},
    # The step is so many times the least that the model can do with.
    "least step": {"step": 1},
    "rows ram step": {"io": "rows", "optimize": "ram", "step": 4},
    "external step": {"io": "external", "step": 2},
}


@dataclass(frozen=True)
class Build:
    target: str = "generic"
    options: RunOptions = field(default_factory=RunOptions)


@dataclass(frozen=True)
class Case:
    name: str
    module: object
    samples: list
    mode: str = "speed"
    # An outside oracle's outputs for each sample. Without them the interpreter decides.
    expected: list | None = None
    # How far an integer may be from the oracle's.
    steps: int = 0


@dataclass(frozen=True)
class Failure:
    # "compile", "run" or "compare"
    stage: str
    message: str


def check(cases, build):
    """Case name -> failure, for those that fail. What is compiled is each model's printed text."""
    failures, artifacts = {}, {}
    for case in cases:
        try:
            artifacts[case.name] = _compile(case, build.target)
        except Exception:
            failures[case.name] = Failure("compile", traceback.format_exc(limit=-4))
    compiled = [case for case in cases if case.name in artifacts]
    for case, result in zip(compiled, _run(compiled, artifacts, build.options)):
        if failure := result if isinstance(result, Failure) else _compare(case, result):
            failures[case.name] = failure
    return failures


def _compile(case, target):
    module = cgen.relay.fromtext(case.module.astext())
    options = dict(MODES[case.mode])
    if "ram" in options:
        options["ram"] = least_ram(module, target)
    if "step" in options:
        options["step"] *= least_step(module, target)
    if options.get("io") == "rows" and not (case.samples[0] and case.samples[0][0].size):
        del options["io"]
    return cgen.compile(module, target, name=case.name, **options)._artifact


def _run(cases, artifacts, options):
    """Each case's outputs or failure. A batch that fails is halved until the culprit is alone."""
    if not cases:
        return []
    # Only a model that runs alone has its steps counted.
    alone = [case for case in cases if artifacts[case.name].runs_in_steps]
    if alone and len(cases) > 1:
        together = [case for case in cases if case.name not in {each.name for each in alone}]
        results = dict(zip((case.name for case in together), _run(together, artifacts, options)))
        results |= {case.name: _run([case], artifacts, options)[0] for case in alone}
        return [results[case.name] for case in cases]
    chosen = [artifacts[case.name] for case in cases]
    try:
        if len(cases) == 1:
            return [run_within_stack(chosen[0], cases[0].samples, options).outputs]
        return run_together(chosen, [case.samples for case in cases], options)
    except cgen.Error as error:
        if len(cases) == 1:
            return [Failure("run", str(error))]
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        results = [result for half in halves for result in _run(half, artifacts, options)]
        if not any(isinstance(result, Failure) for result in results):
            raise
        return results


def _compare(case, outputs):
    expected = case.expected or run_model(case.module, case.samples)
    for sample, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
        for index, (got, want) in enumerate(zip(actual, wanted, strict=True)):
            place = f"sample {sample}, output {index}"
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                types = f"{got.dtype}{got.shape} instead of {want.dtype}{want.shape}"
                return Failure("compare", f"{place}: {types}")
            if found := difference(got, want, case.steps):
                return Failure("compare", f"{place}: {found}")
    return None
