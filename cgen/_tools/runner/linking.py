"""Links a model by itself, to measure what it adds to a firmware image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from cgen._backend.emit.artifact import Artifact
from cgen._base.cores.core import Core
from cgen._tools.runner import build, tools
from cgen._tools.runner.elf import object_sizes, symbols_of
from cgen._tools.runner.processes import run_tool, workspace


class Linker:
    """Builds in an empty folder at -O2, with the core's libraries and no start-up code."""

    def __init__(self, target: Core, folder: Path) -> None:
        self._folder = folder
        gcc = tools.locate(tools.compiler_of(target))
        self._gcc = [gcc, "-std=c99", "-O2", *target.flags]
        self._flags = build._link_flags(target)
        self._libraries = build._libraries(gcc, target, folder)

    def compile(self, files: Mapping[str, str], *flags: str) -> list[Path]:
        for name, text in files.items():
            (self._folder / name).write_text(text, encoding="utf-8")
        sources = [name for name in files if name.endswith(".c")]
        command = [*self._gcc, *flags, "-c", *sources]
        run_tool(command, self._folder, "the generated C does not compile")
        return [(self._folder / name).with_suffix(".o") for name in sources]

    def link(self, objects: Sequence[Path], entry: str, *flags: str) -> Path:
        """Keeps what `entry` reaches. What the firmware itself must define stays undefined."""
        command = [*self._gcc, *self._flags, *flags, f"-Wl,--entry={entry}"]
        command += ["-Wl,--gc-sections,--strip-debug,--unresolved-symbols=ignore-all"]
        command += [*(path.name for path in objects), *self._libraries, "-o", "alone.elf"]
        run_tool(command, self._folder, "the generated C does not link")
        return self._folder / "alone.elf"


def link_alone(artifact: Artifact, folder: Path) -> Path:
    linker = Linker(artifact.target, folder)
    objects = linker.compile(artifact.files)
    # One symbol keeps all the code of its file. The model's own is kept by the entry.
    others = [path for path in objects if path.stem != artifact.name]
    kept = [f"-u{symbol.name}" for path in others for symbol in symbols_of(path)]
    return linker.link(
        objects, f"{artifact.name}_{'step' if artifact.input_rows else 'run'}", *kept
    )


def linked_bytes(artifact: Artifact) -> int:
    """The flash of the generated objects, and of all that they pull from libgcc, libm and libc."""
    with workspace() as folder:
        sizes = object_sizes([link_alone(artifact, folder)])
    assert sizes is not None
    return sizes[0]
