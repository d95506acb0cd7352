"""Compiles and links a model into test firmware for the host or for an emulated board.

The model's files are built exactly as a user is told to build them. The rest of the firmware does
not depend on the model, and comes from the user's cache.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cgen._backend.emit.artifact import Artifact
from cgen._base.cores.core import Core
from cgen._base.errors import Error
from cgen._tools.runner import firmware, tools
from cgen._tools.runner.options import RunOptions
from cgen._tools.runner.processes import run_tool

_STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror")
_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g")
# Memory is plentiful here, and fewer frames mean fewer round trips.
_CHUNK_BYTES = 16384
_CHECK_TOOLS = "`cgen doctor` checks that the toolchain is complete."


@dataclass(frozen=True)
class FirmwareImage:
    program: Path
    # The objects made from the generated files alone.
    model_objects: tuple[Path, ...]


def build_image(
    artifact: Artifact, options: RunOptions, folder: Path, *, aligned: bool = False
) -> FirmwareImage:
    """Build in a new folder. In an `aligned` image only assembly can make an unaligned access."""
    target, machine = artifact.target, artifact.target.machine
    files = {**artifact.files, **options.extra_sources, **firmware.binding_sources(artifact)}
    _write_sources(folder, files)

    flags = shlex.split(options.optimization) + _overridden(target.flags, options.extra_flags)
    support = _support_sources(target)
    if options.sanitize:
        flags += _SANITIZERS
    if aligned and machine:
        flags += machine.aligned_flags
        support += machine.aligned_sources

    compiler, linker = _compiler_and_linker(target, options)
    objects = [_support_object(linker, target, options, source, folder) for source in support]
    command = [compiler, *_STRICT, *_compile_flags(compiler, linker, target, flags, folder)]
    compiled = _compile_sources(command, list(files), folder, options.build_cache)
    objects += compiled.values()

    # The suffix is for Windows; elsewhere it does no harm.
    program = folder / "firmware.exe"
    command = [linker, *flags, *_link_flags(target), *objects, *_libraries(linker, target, folder)]
    run_tool([*command, "-o", program.name], folder, "the test firmware does not link")
    generated = [folder / compiled[name] for name in compiled if name in artifact.files]
    return FirmwareImage(program, tuple(generated))


def _write_sources(folder: Path, files: Mapping[str, str]) -> None:
    try:
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise Error(
            f"cannot write the test firmware's sources: {error.strerror}",
            place=str(folder),
            remedy="Make room there, or set TMPDIR to another folder.",
        ) from None


def _compiler_and_linker(target: Core, options: RunOptions) -> tuple[str, str]:
    if options.compiler is None:
        gcc = tools.locate(tools.compiler_of(target))
        return gcc, gcc
    compiler = tools.locate_program(options.compiler, "Install it, or give its full path.")
    # Clang has no C library for these cores, so gcc links what it compiles.
    if target.machine and _is_clang(compiler):
        return compiler, tools.locate(target.machine.compiler)
    return compiler, compiler


def _compile_sources(
    compiler: Sequence[str], names: Sequence[str], folder: Path, cache: Path | None
) -> dict[str, str]:
    """Compile the C sources among these files. Returns source -> object."""
    objects = {name: _object_of(name) for name in names if name.endswith(".c")}
    for source, product in objects.items():
        command = [*compiler, "-c", source, "-o", product]
        build = partial(run_tool, command, folder, "the generated C does not compile")
        if cache:
            tools.build_once(folder / product, command, map(folder.joinpath, names), build, cache)
        else:
            build()
    return objects


def _overridden(flags: Sequence[str], extra: Sequence[str]) -> list[str]:
    """Both lists in one. Given two values for one option, gcc would pick the wrong library."""
    replaced = {flag.partition("=")[0] for flag in extra}
    return [*(flag for flag in flags if flag.partition("=")[0] not in replaced), *extra]


def _object_of(source: str) -> str:
    return f"{Path(source).stem}.o"


def _is_clang(compiler: str) -> bool:
    return "clang" in Path(compiler).name


def _support_sources(target: Core) -> list[Path]:
    loop = firmware.RUNTIME / firmware.PROTOCOL_LOOP
    if target.machine is None:
        return [loop, firmware.RUNTIME / "cgen_host.c"]
    return [loop, firmware.RUNTIME / "cgen_emulator.c", *target.machine.sources]


def _support_object(
    compiler: str, target: Core, options: RunOptions, source: Path, folder: Path
) -> str:
    macros = ["CGEN_OWN_MEASURE", f"CGEN_CHUNK_BYTES={_CHUNK_BYTES}"]
    macros += target.machine.macros if target.machine else ()
    macros += ["CGEN_SANITIZED"] if options.sanitize else []
    # Machine flags, such as the float ABI, must agree throughout the image.
    machine_flags = [flag for flag in options.extra_flags if flag.startswith("-m")]
    # No model's file has a hyphen in its name.
    product = f"support-{_object_of(source.name)}"
    command = [compiler, "-std=c99", "-O2", *_overridden(target.flags, machine_flags)]
    command += [f"-D{macro}" for macro in macros]
    command += ["-I", str(firmware.RUNTIME), "-c", str(source), "-o", product]
    headers = [firmware.RUNTIME / firmware.HEADER, firmware.RUNTIME / "cgen_emulator.h"]
    build = partial(run_tool, command, folder, "the test firmware does not compile", _CHECK_TOOLS)
    tools.build_once(folder / product, command, [source, *headers], build)
    return product


def _compile_flags(
    compiler: str, linker: str, target: Core, flags: Sequence[str], folder: Path
) -> list[str]:
    if not _is_clang(compiler):
        # With link-time optimization an object would hold no code to measure.
        link_time = any(flag.startswith("-flto") for flag in flags)
        return [*flags, "-ffat-lto-objects"] if link_time else list(flags)
    if target.machine is None:
        return list(flags)
    headers = [f"-idirafter{path}" for path in _header_folders(linker, target, folder)]
    known_to_clang = [flag for flag in flags if not flag.startswith("--specs")]
    return [*target.machine.clang_flags, *known_to_clang, *headers]


def _header_folders(gcc: str, target: Core, folder: Path) -> list[str]:
    command = [gcc, *target.flags, "-E", "-v", "-xc", "-"]
    printed = run_tool(command, folder, "cannot find the C library's headers", _CHECK_TOOLS)
    listing = printed.partition("#include <...>")[2].splitlines()[1:]
    return [line.strip() for line in listing if line.startswith(" ") and Path(line[1:]).is_dir()]


def _link_flags(target: Core) -> list[str]:
    machine = target.machine
    if machine is None:
        return []
    return ["-nostartfiles", *machine.link_flags, "-T", str(machine.linker_script)]


def _libraries(linker: str, target: Core, folder: Path) -> list[str]:
    if target.machine is None or not target.machine.library_flags:
        return ["-lm"]
    # Linking with these flags would assemble link-time optimized code without the target's
    # instructions, so they only say where the libraries lie.
    command = [linker, *target.machine.library_flags, "-###", "any.o"]
    plan = run_tool(command, folder, "cannot find the C library", _CHECK_TOOLS)
    words = [word for line in plan.splitlines() if line[:1] == " " for word in shlex.split(line)]
    search = [Path(word[2:]) for word in words if word.startswith("-L")]
    libraries = []
    for name in ("libm.a", "libc.a", "libgcc.a"):
        libraries += [str(path / name) for path in search if (path / name).is_file()][:1]
    return ["-Wl,--start-group", *libraries, "-Wl,--end-group"]
