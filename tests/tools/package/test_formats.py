"""Each format of `cgen package`, built or validated by its own ecosystem's tools."""

import configparser
import re
import sys
import tarfile
from xml.etree import ElementTree

import kconfiglib
import numpy as np
import pytest
from ruamel.yaml import YAML

import cgen
from cgen._tools.package.formats import FORMATS
from tests.support.cli import DIGITS
from tests.tools.package.firmware import (
    ARM,
    float_network,
    running_total,
    small_network,
    snapshot,
    tool,
)

ARDUINO_PLATFORM = """
name=Minimal
version=1.0.0
flags=-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -Os
strict={flags} -Wall -Wextra -Werror {includes} -c "{source_file}" -o "{object_file}"
recipe.c.o.pattern=arm-none-eabi-gcc {strict}
recipe.cpp.o.pattern=arm-none-eabi-g++ -fno-exceptions {strict}
recipe.preproc.macros=arm-none-eabi-g++ {flags} -w -x c++ -E -CC {includes} "{source_file}" \
-o "{preprocessed_file_path}"
recipe.ar.pattern=arm-none-eabi-ar rcs "{archive_file_path}" "{object_file}"
recipe.c.combine.pattern=arm-none-eabi-gcc {flags} LINK_FLAGS {object_files} \
-Wl,--whole-archive "{build.path}/{archive_file}" -Wl,--no-whole-archive -lm -o "{build.path}/a.elf"
"""
ARDUINO_H = """
#pragma once
#include <stdio.h>
static struct {
    void begin(long) {}
    void print(const char *text) { printf("%s", text); }
    void println(int number) { printf("%d\\n", number); }
} Serial __attribute__((unused));
inline void delay(unsigned long) {}
void setup();
void loop();
"""
ARDUINO_MAIN = '#include "Arduino.h"\nint main() { setup(); loop(); }\n'
# Each stands in for its build system: it makes the same library from the same calls.
ZEPHYR_STAND_IN = """
set(CONFIG_CGEN_ZOO y)
macro(zephyr_library)
  add_library(module STATIC)
endmacro()
macro(zephyr_library_sources)
  target_sources(module PRIVATE ${ARGN})
endmacro()
macro(zephyr_include_directories)
  target_include_directories(app PRIVATE ${ARGN})
endmacro()
add_executable(app zoo/samples/example/src/main.c)
"""
ESP_IDF_STAND_IN = """
function(idf_component_register)
  cmake_parse_arguments(arg "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
  add_library(module STATIC ${arg_SRCS})
  target_include_directories(module PUBLIC ${arg_INCLUDE_DIRS})
endfunction()
file(WRITE start.c "void app_main(void); int main(void) { app_main(); }")
add_executable(app zoo/examples/run_once/main/main.c start.c)
"""


def _models(target, **options):
    sources = {"net": small_network(), "squash": float_network(), "total": running_total()}
    return [cgen.compile(model, target, name=name, **options) for name, model in sources.items()]


@pytest.fixture(scope="module")
def for_arm():
    return _models("cortex-m4", self_test=True)


@pytest.fixture(scope="module")
def for_any():
    return _models("generic", self_test=True, pools={"dtcm": 64, "sram": "8k"})


def _written(models, format, tmp_path):
    cgen.package(models, format, name="zoo").write(tmp_path / "zoo")
    return tmp_path / "zoo"


def _check_example(printed):
    results = re.findall(r"(\w+): the (?:self-test|run) returns 0", printed)
    assert results == ["net", "net", "squash", "squash", "total", "total"]
    assert "total: output 0 is largest at 1" in printed


def test_models_share_one_arena_and_one_trimmed_runtime(for_arm):
    library = cgen.package(for_arm, "cmake")
    assert library.arena_size == max(model.arena_size for model in for_arm)
    assert f"#define MODELS_ARENA_SIZE {library.arena_size}\n" in library.files["src/models.h"]
    assert [name for name in library.files if "runtime" in name] == ["src/models_runtime.h"]
    assert "double" not in library.files["src/models_runtime.h"]


def test_the_cmake_package_builds_alone(for_any, tmp_path):
    folder = _written(for_any, "cmake", tmp_path)
    tool(folder, "cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror")
    tool(folder, "cmake", "--build", "build")
    _check_example(tool(folder, folder / "build" / "zoo_example"))


def test_arduino_builder_builds_the_sketch_and_it_runs(for_arm, tmp_path):
    folder = _written(for_arm, "arduino", tmp_path / "libraries")
    platform = tmp_path / "hardware" / "test" / "arm"
    core = platform / "cores" / "minimal"
    core.mkdir(parents=True)
    (tmp_path / "build").mkdir()
    recipes = ARDUINO_PLATFORM.replace("LINK_FLAGS", " ".join(ARM.link_flags))
    (platform / "platform.txt").write_text(recipes)
    (platform / "boards.txt").write_text("m4.name=M4\nm4.build.core=minimal\nm4.build.board=M4\n")
    for name, text in {"Arduino.h": ARDUINO_H, "main.cpp": ARDUINO_MAIN, "s.c": ARM.start}.items():
        (core / name).write_text(text)
    printed = tool(
        tmp_path,
        *("arduino-builder", "-compile", "-fqbn", "test:arm:m4", "-tools", "hardware"),
        *("-hardware", "/usr/share/arduino-builder", "-hardware", "hardware"),
        *("-libraries", "libraries", "-build-path", tmp_path / "build"),
        folder / "examples" / "RunOnce" / "RunOnce.ino",
    )
    assert "warning" not in printed.lower()
    _check_example(ARM.run(tmp_path / "build" / "a.elf"))


def test_platformio_packs_the_library(for_arm, tmp_path):
    folder = _written(for_arm, "platformio", tmp_path)
    tool(
        folder,
        *(sys.executable, "-m", "platformio", "pkg", "pack", "-o", tmp_path / "zoo.tar.gz"),
        PLATFORMIO_CORE_DIR=str(tmp_path / "core"),
        PLATFORMIO_SETTING_ENABLE_TELEMETRY="no",
        PLATFORMIO_DISABLE_UPGRADE_CHECK="true",
    )
    with tarfile.open(tmp_path / "zoo.tar.gz") as archive:
        assert set(cgen.package(for_arm, "platformio", name="zoo").files) <= {*archive.getnames()}
    project = configparser.ConfigParser()
    project.read(folder / "examples" / "run_once" / "platformio.ini")
    assert project["env:example"]["board"] == "nucleo_f446re"


@pytest.mark.parametrize(
    ("target", "has", "lacks"),
    [("rv32imc", "esp32c3", "esp32s3"), ("rv32imafc", "esp32p4", "esp32c6")],
)
def test_the_component_manager_accepts_the_manifest(tmp_path, target, has, lacks):
    from idf_component_tools.manager import ManifestManager

    folder = _written(cgen.compile(float_network(), target), "esp-idf", tmp_path)
    manifest = ManifestManager(folder, "zoo").load()
    # Version 1.2, of ESP-IDF 5.0, refuses `license`, and any chip in `targets` that it lacks.
    keys = YAML(typ="safe").load(folder / "idf_component.yml").keys()
    assert keys == {"version", "description", "dependencies"}
    chips = re.search(r"It runs on (.*)\.", (folder / "README.md").read_text())[1].split(", ")
    assert has in chips and lacks not in chips
    assert [need.name for need in manifest.requirements] == ["idf"]


@pytest.mark.parametrize("has_fpu", "yn")
def test_the_zephyr_option_turns_on_what_the_code_needs(tmp_path, has_fpu):
    x, weights = cgen.relay.var("x", shape=(1, 16)), cgen.relay.var("w", shape=(8, 16))
    body = cgen.relay.sin(cgen.relay.nn.dense(x, weights))
    params = {"w": np.arange(1, 129, dtype="float32").reshape(8, 16)}
    compiled = cgen.compile(cgen.relay.Function([x, weights], body), "cortex-m4", params=params)
    folder = _written(compiled, "zephyr", tmp_path)
    module = YAML(typ="safe").load(folder / "zephyr" / "module.yml")
    assert (folder / module["build"]["cmake"] / "CMakeLists.txt").is_file()
    (tmp_path / "Kconfig").write_text(
        f"config CPU_HAS_FPU\n def_bool {has_fpu}\n"
        'config FPU\n bool "FPU"\n depends on CPU_HAS_FPU\n'
        'config FPU_SHARING\n bool "Sharing"\n depends on FPU\nconfig REQUIRES_FULL_LIBC\n bool\n'
        f'config MAIN_STACK_SIZE\n int "Stack"\nsource "{folder / module["build"]["kconfig"]}"\n'
    )
    configuration = kconfiglib.Kconfig(str(tmp_path / "Kconfig"))
    configuration.warn_assign_undef = True
    configuration.load_config(str(folder / "samples" / "example" / "prj.conf"))
    names = ["CGEN_ZOO", "REQUIRES_FULL_LIBC", "FPU", "FPU_SHARING"]
    assert [configuration.syms[name].str_value for name in names] == ["y", "y", has_fpu, has_fpu]
    assert not configuration.warnings


@pytest.mark.parametrize(
    ("format", "stand_in"), [("zephyr", ZEPHYR_STAND_IN), ("esp-idf", ESP_IDF_STAND_IN)]
)
def test_the_build_files_list_what_the_example_needs(for_any, tmp_path, format, stand_in):
    _written(for_any, format, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(app C)\n{stand_in}"
        "add_subdirectory(zoo)\ntarget_link_libraries(app module m)\n"
    )
    tool(tmp_path, "cmake", "-B", "build", "-G", "Ninja")
    tool(tmp_path, "cmake", "--build", "build")
    _check_example(tool(tmp_path, tmp_path / "build" / "app"))


def test_the_files_of_the_cmsis_pack_build_and_its_condition_names_the_core(for_arm, tmp_path):
    folder = _written(for_arm, "cmsis-pack", tmp_path)
    pack = ElementTree.parse(folder / "cgen.zoo.pdsc")
    assert (pack.findtext("vendor"), pack.findtext("name")) == ("cgen", "zoo")
    assert all((folder / file.get("name")).exists() for file in pack.iter("file"))
    needs = pack.findall(
        f".//condition[@id='{pack.find('.//component').get('condition')}']/require"
    )
    assert "dsp" in [need.get("condition") for need in needs]
    assert pack.find(".//condition[@id='dsp']/accept[@Dcore='Cortex-M4']") is not None
    sources = [file.get("name") for file in pack.findall(".//file[@category='sourceC']")]
    (folder / "start.c").write_text(ARM.start)
    tool(folder, ARM.compiler, *ARM.flags, "-Isrc", *sources, "start.c", *ARM.link_flags, "-lm")
    _check_example(ARM.run(folder / "a.out"))


def test_a_cmsis_pack_with_assembly_is_only_for_compilers_that_take_it(for_arm, for_any):
    def pack(models):
        return ElementTree.fromstring(cgen.package(models, "cmsis-pack").files["cgen.models.pdsc"])

    assembled = pack(for_arm)
    needs = assembled.find(f".//condition[@id='{assembled.find('.//component').get('condition')}']")
    assert needs.find("require[@condition='gnu_assembly']") is not None
    accepted = assembled.findall(".//condition[@id='gnu_assembly']/accept")
    assert [[*each.attrib.values()] for each in accepted] == [["GCC"], ["CLANG"], ["ARMCC", "AC6"]]
    assert pack(for_any).find(".//component").get("condition") is None


@pytest.mark.parametrize("format", FORMATS)
def test_the_command_writes_what_the_function_gives(command, tmp_path, format):
    options = ("--target", "generic", "--name", "net", "--optimize", "ram", "-o", "out")
    outcome = command("package", DIGITS, "--format", format, *options)
    assert (outcome.status, outcome.err) == (0, "")
    before = snapshot(tmp_path)
    cgen.package(cgen.compile(DIGITS, name="net", optimize="ram"), format).write("out")
    assert snapshot(tmp_path) == before and "out/src/net.c" in before


def test_a_plugin_runs_once_for_several_models(command, tmp_path):
    (tmp_path / "plugin.py").write_text('print("plugged in")')
    for stem in "ab":
        (tmp_path / f"{stem}.relay").write_text(float_network().astext())
    options = ("--target=generic", "--format=cmake", "--plugin=plugin.py", "-o", "out")
    assert command("package", "a.relay", "b.relay", *options).out.count("plugged in") == 1


def test_a_build_system_without_the_core_is_warned_of(command):
    outcome = command("package", DIGITS, "--target", "cortex-m0", "--format", "esp-idf", "-o", "o")
    assert outcome.status == 0 and "ESP-IDF has no stock device for cortex-m0" in outcome.err


@pytest.mark.parametrize(
    ("stems", "name"),
    [
        (["a-b", "a_b"], "zoo"),
        (["net", "NET"], "zoo"),
        (["net", "net_kernels"], "zoo"),
        (["net", "net_run_io"], "zoo"),
        (["net", "other"], "net"),
    ],
)
def test_names_that_collide_are_refused(command, tmp_path, stems, name):
    models = [tmp_path / f"{stem}.relay" for stem in stems]
    for model in models:
        model.write_text(float_network().astext())
    options = ("--target=generic", "--format=cmake", "--io=external", "--name", name, "-o", "out")
    outcome = command("package", *models, *options)
    assert outcome.status == 2 and "both need" in outcome.err
    assert not (tmp_path / "out").exists()


def test_wrong_arguments_are_refused(for_arm, for_any):
    for models, format, cause in [
        (for_arm, "keil", "--format cannot be"),
        ([], "cmake", "needs compiled models"),
        (DIGITS, "cmake", "needs compiled models"),
        ([for_arm[0], for_any[1]], "cmake", "cortex-m4 and generic"),
    ]:
        with pytest.raises(cgen.Error, match=cause):
            cgen.package(models, format)
