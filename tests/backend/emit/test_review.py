"""What a reviewer of the generated C looks for."""

import re
import subprocess

import numpy as np
import pytest

import cgen
from cgen import te, tir
from cgen._backend.emit.text import grammatical
from tests.pins import networks
from tests.support import layers
from tests.support.rewrites import parsed

GENERIC_LOOPS = "def @main(%x: f64[3], %x1: i32[1]) { (sum(exp(%x)), %x1 / 3) }"


@pytest.fixture(scope="module", params=["generic", "cortex-m4"])
def models(request):
    options = {"optimize": "ram", "self_test": True, "api": "tvmgen", "weights_section": ".far"}
    sources = {"one": networks.residual(), "two": networks.tiny(), "three": parsed(GENERIC_LOOPS)}
    return [cgen.compile(sources[name], request.param, name=name, **options) for name in sources]


def test_models_share_a_translation_unit_and_prefix_their_static_names(models, tmp_path):
    for model in models:
        model.write(tmp_path)
    includes = "".join(f'#include "{path.name}"\n' for path in sorted(tmp_path.glob("*.c")))
    (tmp_path / "all.c").write_text(includes)
    tools, flags = "", ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    if models[0].target == "cortex-m4":
        tools, flags = "arm-none-eabi-", [*flags, "-Wno-overlength-strings", "-mcpu=cortex-m4"]
    subprocess.run([f"{tools}gcc", *flags, "-c", "all.c"], cwd=tmp_path, check=True)
    listed = subprocess.check_output([f"{tools}nm", "all.o"], cwd=tmp_path, text=True)
    defined = re.findall(r" [TtRrDdBb] (\w+)", listed)
    assert {"one_layer0", "two_layer0", "one_rom"} <= {*defined}
    foreign = [name for name in defined if not re.match(r"(tvmgen_)?(one|two|three|cgen)_", name)]
    assert foreign == []


def test_every_address_can_be_looked_up_in_the_map():
    compiled = cgen.compile(networks.residual(), pools={"near": 3000, "far": "64k"})
    source = compiled.files["model.c"]
    maps = dict(re.findall(r" \* (\w+): [\d,]+ bytes\n((?: \*  .*\n)+)", source))
    assert list(maps) == ["arena", "far_pool"]
    for number, body in re.findall(r"(?s)_LAYER_BEGIN\((\d+)\);(.*?)_LAYER_END", source):
        addresses = re.findall(r"\b(arena|far_pool)(?: \+ (\d+))?", body)
        assert addresses
        for pool, offset in addresses:
            assert any(
                int(start) <= int(offset or 0) < int(start) + int(size)
                and int(first) <= int(number) <= int(last or first)
                for start, size, first, last in re.findall(
                    r"\* +(\d+) +(\d+)  (\d+)-?(\d*)", maps[pool]
                )
            ), (number, pool, offset)


def test_a_layer_states_its_window_and_the_layout_of_its_constants(models):
    files, plan = models[1].files, models[1]._artifact.plan
    assert "conv2d (window 3x1, stride 1x1, padding 1x0 before and 1x0 after)" in files["two.c"]
    assert "nn.max_pool2d (window 2x2, stride 2x2, no padding)" in files["two.c"]
    layout = grammatical(next(plan.bindings).kernel.constants_layout)
    comments = re.sub(r"\n +\* +", " ", files["two_constants.h"])
    assert layout and f'layer 0 "integer.conv2d" {layout}' in comments


def test_no_loop_runs_once(models):
    # A window of one row, which begins in the padding.
    strided = layers.conv2d(np.random.default_rng(0), (1, 5, 4, 4), 4, (1, 3), padding=(1, 1, 1, 1))
    for model in [*models, cgen.compile(layers.module_of(strided), models[0].target)]:
        text = "".join(model.files.values())
        loops = re.findall(r"for \(\w+ \w+ = (\d+);[^;]* < (\d+); \W*\w+(?: \+= (\d+))?", text)
        assert [each for each in loops if int(each[0]) + int(each[2] or 1) >= int(each[1])] == []


def test_a_loop_of_one_round_goes_even_if_the_data_says_where_it_starts():
    def mark(inputs, outputs):
        at, first = tir.Var("at", "int32"), tir.BufferLoad(inputs[0], [0])
        return tir.For(at, first, 1, tir.ForKind.SERIAL, tir.BufferStore(outputs[0], at, [at]))

    start = te.placeholder((1,), "int32")
    marks = te.extern((4,), [start], mark, dtype="int32")
    built = cgen.build(te.create_schedule(marks.op), [start, marks])
    result = cgen.nd.array(np.zeros(4, "int32"))
    built(np.int32([2]), result)
    assert result.numpy()[2] == 2 and "for (" not in built.get_source()


@pytest.mark.parametrize(
    ("written", "corrected"),
    [
        ("A 8x1 window of 1 channels.", "An 8x1 window of 1 channel."),
        ("Adds 1 sums to 1 gathered pixels.", "Adds 1 sum to 1 gathered pixel."),
        ("a int8 row, a 11-pixel tile", "an int8 row, an 11-pixel tile"),
        ("A 110-pixel tile of 21 rows, 3x1 taps and 1 bias; row 1 is less", None),
    ],
)
def test_words_agree_with_numbers(written, corrected):
    assert grammatical(written) == (corrected or written)


def test_comments_are_correct_english(models):
    for model in models:
        comments = " ".join(re.findall(r"(?s)/\*.*?\*/", "".join(model.files.values())))
        assert re.findall(r"(?<![\w,.-])1 [a-z]+s\b|\b[Aa] (?:int|8|11\b|18\b)", comments) == []
