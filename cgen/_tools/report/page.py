"""Gathers what the report shows."""

from __future__ import annotations

from cgen._backend.emit.artifact import Artifact
from cgen._backend.planner.flash import flash_bytes
from cgen._backend.planner.plan import Plan
from cgen._backend.planner.trade_offs import alternatives
from cgen._base.names import shortened
from cgen._base.templates import render
from cgen._tools.checking.benchmark import Figures
from cgen._tools.report import charts


def report_html(artifact: Artifact, measured: Figures | None = None) -> str:
    """Without measured figures, instructions and flash are the planner's estimates."""
    plan = artifact.plan
    assert plan is not None
    instructions = [layer.estimated_instructions for layer in artifact.layers]
    if measured:
        instructions = [layer.instructions for layer in measured.layers]
    others = [_point(each, artifact) for each in alternatives(plan, artifact.target)]
    return render(
        "cgen._tools.report",
        "report.html.j2",
        artifact=artifact,
        plan=plan,
        measured=measured,
        instructions=instructions,
        pools=charts.pool_charts(artifact),
        trade=charts.trade_chart(others, _point(plan, artifact)),
        shortened=shortened,
        number="{:,}".format,
    )


def _point(plan: Plan, artifact: Artifact) -> charts.Point:
    return charts.Point(plan.ram, round(plan.cycles), flash_bytes(plan, artifact.target))
