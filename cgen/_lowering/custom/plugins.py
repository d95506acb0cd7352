"""Runs a plugin: a Python file that registers operators."""

from __future__ import annotations

import sys
import types
from pathlib import Path

from cgen._base.files import read_file
from cgen._lowering.custom.blame import error_in


def load_plugin(path: Path) -> None:
    source = read_file(path)
    module = types.ModuleType(f"plugin {path.resolve()}")
    module.__file__ = str(path)
    # The annotations of a class are looked up in its module.
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as exception:
        raise error_in(str(path), exception) from None
