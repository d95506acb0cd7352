"""Installs `targets/` and `runtime_c/` inside the one top-level package, `cgen`."""

from setuptools import find_packages, setup

NESTED = ["targets", "runtime_c"]
DATA = ["*.c", "*.h", "*.S", "*.ld", "*.j2", "*.cmake", "py.typed", "templates/**/*"]
DATA += ["flash/*.json"]

setup(
    packages=[
        *find_packages(include=["cgen", "cgen.*"]),
        *(f"cgen.{name}" for name in find_packages(include=[f"{top}*" for top in NESTED])),
    ],
    package_dir={"cgen": "cgen", **{f"cgen.{top}": top for top in NESTED}},
    package_data={"": DATA},
)
