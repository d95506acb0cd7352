"""The manual's commands and snippets run, its links lead somewhere, and its tables are current.

Blocks marked `sh` and `python` are run, each page's in order. Those marked `console` or `py` need
a board or a training framework, or are fragments. Those marked `c` are compiled, if they include a
header.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import cgen
from tests.support.tflite_builder import Tensor, single

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def _blocks(page, language):
    return re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"))


def _pages_with(language):
    pages = [page for page in PAGES if _blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path):
    """The examples, and a small model under each name that the manual uses for the reader's own."""
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    tensor = Tensor((1, 8), "int8", 0.5)
    model = single("RELU", [tensor], tensor.like()).to_bytes()
    for name in ("model", "kws", "vww"):
        (tmp_path / f"{name}.tflite").write_bytes(model)
    (tmp_path / "model_data.cc").write_text(f"char model[] = {{{', '.join(map(hex, model))}}};")
    return tmp_path


@_pages_with("sh")
def test_its_commands_run(page, folder, command):
    for line in "".join(_blocks(page, "sh")).replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        assert program == "cgen", f"mark this block `console`: {line}"
        outcome = command(*arguments)
        assert outcome.status == 0, outcome.err


@_pages_with("python")
def test_its_snippets_run(page, folder):
    source = "\n".join(_blocks(page, "python"))
    (folder / "test_page.py").write_text(source, encoding="utf-8")
    runner = ["-m", "pytest", "--cgen-target", "cortex-m4"] if "def test_" in source else []
    subprocess.run([sys.executable, *runner, "test_page.py"], cwd=folder, check=True)


def test_the_c_snippets_compile(tmp_path):
    x = cgen.relay.var("input_1", shape=(8,), dtype="int8")
    model = cgen.relay.Function([x], -x).with_attr("output_tensor_names", ["Identity"])
    cgen.compile(model, name="model").write(tmp_path)
    cgen.compile(model, name="default", api="tvmgen").write(tmp_path)
    pair = [cgen.compile(model, name=name) for name in ("kws", "vww")]
    cgen.package(pair, "cmake", name="sensing").write(tmp_path)
    folders = [f"-I{each}" for each in (tmp_path, tmp_path / "src", CHECKOUT / "runtime_c")]
    gcc = ["gcc", "-std=c99", "-Werror", "-fsyntax-only", *folders, "-xc", "-"]
    snippets = [block for page in PAGES for block in _blocks(page, "c") if "#include" in block]
    assert snippets
    for snippet in snippets:
        subprocess.run(gcc, input=snippet, text=True, check=True)


@each_page
def test_its_links_lead_somewhere(page):
    for link in re.findall(
        r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"(?s)```.*?```|`.*?`", "x", page.read_text("utf-8"))
    ):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w\- ]", "", h).replace(" ", "-") for h in headings], link


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_operator_tables_are_those_of_the_registries():
    listed = subprocess.check_output(
        [sys.executable, CHECKOUT / "ci" / "list_operators.py"], text=True
    )
    assert listed == (CHECKOUT / "docs" / "operators.md").read_text("utf-8")
