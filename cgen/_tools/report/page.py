"""Gathers what the report shows."""

from __future__ import annotations

from cgen._backend.emit.artifact import Artifact
from cgen._backend.planner.estimate import estimate_of
from cgen._backend.planner.flash import flash_bytes
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.trade_offs import alternatives
from cgen._base.names import shortened
from cgen._base.templates import render
from cgen._tools.checking.benchmark import Figures
from cgen._tools.report import charts
from cgen._tools.times import NEVER_CHECKED, UNKNOWN_ROUNDS, milliseconds_text, time_caveats


def report_html(artifact: Artifact, measured: Figures | None = None) -> str:
    """Without measured figures, instructions and flash are the planner's estimates."""
    plan, estimate = artifact.plan, artifact.estimate
    assert plan and estimate
    instructions = [layer.estimated_instructions for layer in artifact.layers]
    cycles: list[int | None] = [layer.estimated_cycles for layer in artifact.layers]
    if measured:
        instructions = [layer.instructions for layer in measured.layers]
        cycles = [layer.cycles for layer in measured.layers]
    totals, target = measured or estimate, artifact.target
    milliseconds = target.milliseconds(totals.cycles)
    rounds = [] if measured or estimate.rounds_are_known else [UNKNOWN_ROUNDS]
    others = [_point(each, artifact) for each in alternatives(plan, artifact.target)]
    return render(
        "cgen._tools.report",
        "report.html.j2",
        artifact=artifact,
        plan=plan,
        measured=measured,
        instructions=instructions,
        cycles=cycles,
        totals=totals,
        time=milliseconds and milliseconds_text(milliseconds),
        never_checked=NEVER_CHECKED,
        caveats=[*rounds, *time_caveats(target)],
        pools=charts.pool_charts(artifact),
        trade=charts.trade_chart(others, _point(plan, artifact)),
        shortened=shortened,
        number="{:,}".format,
    )


def _point(plan: Plan, artifact: Artifact) -> charts.Point:
    cycles = estimate_of(plan, artifact.target).cycles
    return charts.Point(plan.ram, cycles, flash_bytes(plan, artifact.target))
