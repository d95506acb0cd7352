import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

import cgen
from cgen._backend.planner.trade_offs import alternatives
from cgen._ir.relay.expr import layer_span
from cgen._tools.report import report_html
from tests.support import layers
from tests.support.cli import DIGITS


def _tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_page_needs_no_toolchain_and_no_other_file(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert command("report", DIGITS, "--target", "cortex-m4", "-o", "r.html").status == 0
    page, artifact = Path("r.html").read_text("utf-8"), cgen.compile(DIGITS, "cortex-m4")._artifact
    tags = [tag for tag, _ in _tags(page)]
    assert tags.count("tr") == 1 + len(artifact.layers)
    assert tags.count("rect") == len(artifact.buffers)
    assert not re.search(r"src=|href=|url\(|@import", page)


def test_measured_figures_are_those_of_bench(command):
    command("report", DIGITS, "--target", "rv32imc", "--measure", "-o", "r.html")
    instructions = re.search(
        r"digits +([\d,]+) ", command("bench", DIGITS, "--target", "rv32imc").out
    )
    assert f"<dd>{instructions[1]}</dd>" in Path("r.html").read_text("utf-8")


def test_names_stay_text():
    layer = layers.conv2d(np.random.default_rng(0), layers.operand((1, 4, 4, 4), name="<b>"), 4)
    layer.span = layer_span('"><img onerror=x></title><script>')
    tags = [tag for tag, _ in _tags(report_html(cgen.compile(layers.module_of(layer))._artifact))]
    assert tags.count("script") == 1 and not {"img", "b"} & set(tags)


def test_each_point_of_the_trade_is_a_budget_that_can_be_met():
    rng = np.random.default_rng(0)
    model = layers.module_of(layers.conv2d(rng, layers.conv2d(rng, (1, 24, 5, 4), 32, (3, 3)), 4))
    artifact = cgen.compile(model, "cortex-m4")._artifact
    plans = alternatives(artifact.plan, artifact.target)
    assert len(plans) > 1
    for plan in plans:
        assert cgen.compile(model, "cortex-m4", ram=plan.ram).ram <= plan.ram
