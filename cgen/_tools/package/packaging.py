"""`cgen.package`: compiled models as a ready library for a build system."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from cgen._base.errors import UsageError
from cgen._base.folders import update_folder
from cgen._base.names import check_name
from cgen._tools.compiler import Compiled, PathLike
from cgen._tools.options import require_choice
from cgen._tools.package.formats import FORMATS, laid_out, warnings_for
from cgen._tools.package.library import Library

# A folder holds one package, whatever its name.
_OWNER = "package"


class Package:
    """The files of a library, its example included."""

    def __init__(self, library: Library, format: str) -> None:
        self._library = library
        self._format = format
        self._files = laid_out(library, format)

    @property
    def name(self) -> str:
        return self._library.name

    @property
    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the package."""
        return dict(self._files)

    @property
    def arena_size(self) -> int:
        """The bytes of an arena in which the models take turns."""
        return self._library.pools["arena"]

    @property
    def warnings(self) -> list[str]:
        return warnings_for(self._library.target, self._format)

    def write(self, directory: PathLike) -> None:
        """Write all the files, or on a failure none, with the care of `Compiled.write`.

        Edits to the files outside `src` stay.
        """
        self._write(Path(directory), {})

    def _write(self, folder: Path, stamps: Mapping[Path, bytes]) -> None:
        editable = [path for path in self._files if not path.startswith("src/")]
        update_folder(folder, _OWNER, self._files, stamps, editable)

    def __repr__(self) -> str:
        return f"<{self._format} package {self.name} for {self._library.target.label}>"


def package(
    models: Compiled | Iterable[Compiled], format: str, *, name: str | None = None
) -> Package:
    """Make a library of what `cgen.compile` gave. The formats are those of `cgen package`.

    By default it is named after its only model, or else "models".
    """
    require_choice(format, tuple(FORMATS), "--format")
    listed = list(models) if isinstance(models, Iterable) else [models]
    if not listed or not all(isinstance(model, Compiled) for model in listed):
        raise UsageError("a package needs compiled models", remedy="Pass what cgen.compile gives.")
    if len(targets := sorted({model.target for model in listed})) > 1:
        raise UsageError(
            f"the models are for {' and '.join(targets)}", remedy="Compile all for one target."
        )
    if name is None:
        name = listed[0].name if len(listed) == 1 else "models"
    check_name(name, "the name")
    return Package(Library(name, [model._artifact for model in listed]), format)
