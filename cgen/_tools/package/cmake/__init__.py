"""The CMake package that defines `cgen_add_model`."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
