"""The layout of a library for each build system.

A format is a folder of templates, and the path to which each is rendered. The library's C always
goes into `src`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from cgen._base.cores.core import Core

if TYPE_CHECKING:
    from cgen._tools.package.library import Library


class Format(NamedTuple):
    title: str
    # Path -> template. `{name}` stands for the library's name.
    layout: Mapping[str, str]
    # Whether the build system has a core that runs a microcontroller target's code.
    has_core: Callable[[Core], object] = lambda target: True


FORMATS = {
    "cmake": Format("CMake", {"CMakeLists.txt": "CMakeLists.txt", "example/main.c": "../main.c"}),
    "zephyr": Format(
        "Zephyr",
        {
            "zephyr/module.yml": "module.yml",
            "zephyr/Kconfig": "Kconfig",
            "CMakeLists.txt": "CMakeLists.txt",
            "samples/example/CMakeLists.txt": "example.cmake",
            "samples/example/prj.conf": "prj.conf",
            "samples/example/src/main.c": "../main.c",
        },
        lambda target: target.ecosystems.zephyr_board,
    ),
    "arduino": Format(
        "Arduino",
        {"library.properties": "library.properties", "examples/RunOnce/RunOnce.ino": "../main.c"},
    ),
    "platformio": Format(
        "PlatformIO",
        {
            "library.json": "library.json",
            "examples/run_once/platformio.ini": "platformio.ini",
            "examples/run_once/src/main.cpp": "../main.c",
        },
    ),
    "esp-idf": Format(
        "ESP-IDF",
        {
            "CMakeLists.txt": "CMakeLists.txt",
            "idf_component.yml": "idf_component.yml",
            "examples/run_once/CMakeLists.txt": "example.cmake",
            "examples/run_once/main/CMakeLists.txt": "main.cmake",
            "examples/run_once/main/main.c": "../main.c",
        },
        lambda target: target.ecosystems.esp_chips,
    ),
    "cmsis-pack": Format(
        "CMSIS-Pack",
        {"cgen.{name}.pdsc": "pack.pdsc", "example/main.c": "../main.c"},
        lambda target: target.ecosystems.cmsis_devices,
    ),
}


def laid_out(library: Library, format: str) -> dict[str, str]:
    """Path -> text of the whole package."""
    files = {f"src/{name}": text for name, text in library.files.items()}
    for path, template in {"README.md": "README.md", **FORMATS[format].layout}.items():
        located = f"{format}/{template}".removeprefix(f"{format}/../")
        files[path.format(name=library.name)] = library.render(f"{located}.j2", format=format)
    return files


def warnings_for(target: Core, format: str) -> list[str]:
    """A custom port may have the core all the same, so this is no error."""
    if target.machine is None or FORMATS[format].has_core(target):
        return []
    return [
        f"{FORMATS[format].title} has no stock device for {target.name}, and on another core the "
        "build stops with an #error. --target generic fits any."
    ]
