"""CMake and Make projects that compile their models at build time, and run under QEMU."""

import os
import shutil
import time

import numpy as np
import onnx
import pytest

import cgen
from cgen import relay
from cgen._tools.package import cmake
from tests.support.cli import DIGITS, EXAMPLES
from tests.tools.package.firmware import (
    ARM,
    RISCV,
    float_network,
    known_answer,
    numbers,
    small_network,
    tool,
)

TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER {compiler})
set(CMAKE_C_FLAGS_INIT "{flags}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "{link_flags}")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.20)
project(firmware C)
execute_process(COMMAND cgen --cmake-dir OUTPUT_VARIABLE cgen_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(cgen CONFIG REQUIRED)

add_executable(firmware main.c start.c)
cgen_add_model(firmware "2 scale.relay" --target {target} --params "my weights.params" --self-test)
cgen_add_model(classifier digits.relay --target={target} --name=Net --api tvmgen)
target_link_libraries(firmware classifier)
"""
TWO_MODELS = """
#include <stdio.h>
#include <string.h>
#include "Net.h"
#include "model_2_scale.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
static char arena[LARGER(NET_ARENA_SIZE, MODEL_2_SCALE_ARENA_SIZE)] __attribute__((aligned(16)));
static const int8_t image[] = %s;

int main(void)
{
    const Net_context net = {arena, NULL};
    const model_2_scale_context scale = {arena, NULL};
    int status = model_2_scale_self_test(&scale);
    *model_2_scale_input0(&scale) = 7;
    status |= model_2_scale_run(&scale);
    printf("%%d ", (int)*model_2_scale_output0(&scale));
    memcpy(Net_input0(&net), image, sizeof image);
    status |= Net_run(&net);
    for (int i = 0; i < NET_OUTPUT0_ELEMENTS; ++i) {
        printf("%%d ", Net_output0(&net)[i]);
    }
    printf("%%d\\n", status);
    return 0;
}
"""
MAKEFILE = r"""
CFLAGS = {flags} -Igen -MMD
OPTIONS = --target {target} -o gen --depfile $@

firmware.elf: main.o start.o gen/scale.o
	$(CC) $(CFLAGS) $^ {link_flags} -o $@

gen/scale.deps: Makefile
	cgen compile 'a #1 $$:.relay' --params 'my weights.params' --name scale $(OPTIONS)

include gen/scale.deps
-include main.d gen/scale.d
"""
ONE_MODEL = """
#include <stdio.h>
#include "scale.h"

static char arena[SCALE_ARENA_SIZE] __attribute__((aligned(SCALE_ALIGNMENT)));

int main(void)
{
    const scale_context context = {arena, NULL};
    *scale_input0(&context) = 7;
    const int status = scale_run(&context);
    printf("%d %d\\n", (int)*scale_output0(&context), status);
    return 0;
}
"""
SCALE = """#[version = "0.0.5"]
def @main(%x: Tensor[(1), int32], %w: Tensor[(1), int32]) { multiply(%x, %w) }
"""


def _filled(text, board):
    flags = {"flags": " ".join(board.flags), "link_flags": " ".join(board.link_flags)}
    return text.format(compiler=board.compiler, target=board.target, **flags)


def _set_weight(folder, value):
    # The file system's clock is coarse, and the new file must be the newest.
    time.sleep(0.05)
    weights = relay.save_param_dict({"w": np.array([value], "int32")})
    (folder / "my weights.params").write_bytes(weights)


def _check_rebuilds(folder, build, run):
    """The program gives 7 times the weight. Only what has changed is built again."""
    _set_weight(folder, 3)
    build()
    assert run() == 21
    assert "Wrote" not in build()

    _set_weight(folder, 3)
    printed = build()
    assert printed.count("Wrote") == 1 and ".o" not in printed
    assert "Wrote" not in build()

    _set_weight(folder, 1000)
    assert build().count("Wrote") == 1
    assert run() == 7000


@pytest.mark.parametrize(
    ("board", "generator", "project"),
    [(ARM, "Ninja", "my job%2Fbranch, label=arm"), (RISCV, "Unix Makefiles", "my project")],
)
def test_a_cmake_project_runs_two_models_in_one_arena(tmp_path, board, generator, project):
    folder = tmp_path / project
    folder.mkdir()
    image, scores = known_answer(cgen.compile(DIGITS))
    (folder / "digits.relay").write_bytes(DIGITS.read_bytes())
    (folder / "2 scale.relay").write_text(SCALE)
    (folder / "main.c").write_text(TWO_MODELS % image)
    (folder / "start.c").write_text(board.start)
    (folder / "board.cmake").write_text(_filled(TOOLCHAIN, board))
    (folder / "CMakeLists.txt").write_text(_filled(CMAKE_LISTS, board))
    tool(folder, "cmake", "-B", "build", "-G", generator, "-DCMAKE_TOOLCHAIN_FILE=board.cmake")

    def run():
        product, *rest = numbers(board.run(folder / "build" / "firmware"))
        assert rest == [*scores, 0]
        return product

    _check_rebuilds(folder, lambda: tool(folder, "cmake", "--build", "build"), run)


@pytest.mark.parametrize("board", [ARM, RISCV], ids=lambda board: board.target)
def test_a_makefile_project_follows_its_depfile(tmp_path, board):
    (tmp_path / "a #1 $:.relay").write_text(SCALE)
    (tmp_path / "main.c").write_text(ONE_MODEL)
    (tmp_path / "start.c").write_text(board.start)
    (tmp_path / "Makefile").write_text(_filled(MAKEFILE, board))

    def build():
        printed = tool(tmp_path, "make", f"CC={board.compiler}")
        tool(tmp_path, "make", "--question")
        return printed

    _check_rebuilds(tmp_path, build, lambda: numbers(board.run(tmp_path / "firmware.elf"))[0])
    time.sleep(0.05)
    os.utime(tmp_path / "a #1 $:.relay")
    assert "Wrote" in build()


@pytest.mark.parametrize("board", [ARM, RISCV], ids=lambda board: board.target)
def test_a_cmake_package_runs_its_example(tmp_path, board):
    models = {"net": small_network(), "squash": float_network()}
    compiled = [cgen.compile(m, board.target, name=n, self_test=True) for n, m in models.items()]
    cgen.package(compiled, "cmake").write(tmp_path / "library")
    (tmp_path / "start.c").write_text(board.start)
    (tmp_path / "board.cmake").write_text(_filled(TOOLCHAIN, board))
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(firmware C)\nadd_subdirectory(library)\n"
        "add_executable(firmware library/example/main.c start.c)\n"
        "target_link_libraries(firmware PRIVATE cgen::models)\n"
    )
    tool(tmp_path, "cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_TOOLCHAIN_FILE=board.cmake")
    tool(tmp_path, "cmake", "--build", "build")
    printed = board.run(tmp_path / "build" / "firmware")
    for name in models:
        assert f"{name}: the self-test returns 0\n{name}: the run returns 0\n" in printed


def test_cmake_builds_and_follows_the_c_of_a_custom_operator(tmp_path):
    shutil.copytree(EXAMPLES / "custom_operator", tmp_path, dirs_exist_ok=True)
    (tmp_path / "main.c").write_text(
        '#include "peak.h"\nstatic _Alignas(16) char arena[PEAK_ARENA_SIZE];\n'
        "int main(void) { return peak_run(&(peak_context){arena, 0}); }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
        f'include("{cmake.DIRECTORY}/cgen.cmake")\nadd_executable(app main.c)\n'
        "cgen_add_model(app running_peak.relay --plugin running_peak.py --name peak "
        "--target generic)\n"
    )
    tool(tmp_path, "cmake", "-B", "build", "-G", "Ninja")
    tool(tmp_path, "cmake", "--build", "build")
    tool(tmp_path, tmp_path / "build" / "app")
    assert "running_peak.py" in (tmp_path / "build/cgen/app/peak.d").read_text()
    with (tmp_path / "running_peak.c").open("a") as source:
        source.write("/* changed */\n")
    assert "peak_custom_running_peak.c.o" in tool(tmp_path, "cmake", "--build", "build")
    assert "no work to do" in tool(tmp_path, "cmake", "--build", "build")


def test_the_depfile_names_the_external_data_of_an_onnx_model(command, tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    weights = onnx.numpy_helper.from_array(np.arange(4, dtype="float32"), "w")
    node = onnx.helper.make_node("Add", ["x", "w"], ["y"])
    graph = onnx.helper.make_graph([node], "add", [x], [y], [weights])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
    (tmp_path / "in").mkdir()
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(model, str(tmp_path / "in" / "add.onnx"), **external)
    outcome = command("compile", "in/add.onnx", "--target=generic", "-o", "gen", "--depfile", "a.d")
    assert outcome.status == 0, outcome.err
    assert (tmp_path / "a.d").read_text().endswith("in/w.bin\n\nin/add.onnx:\n\nin/w.bin:\n")


@pytest.mark.parametrize(
    ("depfile", "cause"),
    [("a=b.d", "cannot hold"), ("gen/net.c", "one of the generated"), ("net.relay", "an input")],
)
def test_a_depfile_that_would_do_harm_is_refused(command, tmp_path, depfile, cause):
    (tmp_path / "net.relay").write_text(SCALE)
    outcome = command("compile", "net.relay", "--target=generic", "-o", "gen", "--depfile", depfile)
    assert outcome.status == 1 and cause in outcome.err
    assert os.listdir(tmp_path) == ["net.relay"]
