"""microTVM's projects, as the packages of `cgen.package`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import cgen
from cgen import relay
from cgen._base.left_out import NO_PROJECT_API, refusal
from cgen._ir.relay.text import parse_module
from cgen._tools.options import require_choice
from cgen.micro._archives import read_descriptions, read_member
from cgen.relay.backend import Executor
from cgen.relay.backend.executor_factory import ExecutorFactoryModule

__all__ = [
    "GeneratedProject",
    "generate_project",
    "generate_project_from_mlf",
    "get_microtvm_template_projects",
]

_FORMATS = {"arduino": "arduino", "crt": "cmake", "zephyr": "zephyr"}


@dataclass(frozen=True)
class GeneratedProject:
    """A written package. Its README says how to build it."""

    path: Path

    def build(self) -> NoReturn:
        raise refusal(str(self.path), NO_PROJECT_API)

    flash = transport = build


def get_microtvm_template_projects(platform: str) -> str:
    """What `generate_project` takes as a template. It is a name, not a folder."""
    require_choice(platform, tuple(_FORMATS), "the platform")
    return platform


def generate_project(
    template_project_dir: str | os.PathLike[str],
    module: ExecutorFactoryModule,
    generated_project_dir: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
) -> GeneratedProject:
    """Write the model as a library for the platform, with an example. `options` change nothing."""
    return _write([module], template_project_dir, generated_project_dir)


def generate_project_from_mlf(
    template_project_dir: str | os.PathLike[str],
    project_dir: str | os.PathLike[str],
    mlf_path: str | os.PathLike[str],
    options: Mapping[str, Any] | None = None,
) -> GeneratedProject:
    """The same for the models of an exported file, which are built again from their Relay."""
    modules = [
        relay.build(
            parse_module(read_member(mlf_path, f"src/{name}.relay").decode(), f"{name}.relay"),
            each["target"],
            executor=Executor(each["executors"][0]),
            mod_name=name,
        )
        for name, each in read_descriptions(mlf_path).items()
    ]
    return _write(modules, template_project_dir, project_dir)


def _write(
    modules: list[ExecutorFactoryModule],
    template: str | os.PathLike[str],
    folder: str | os.PathLike[str],
) -> GeneratedProject:
    platform = get_microtvm_template_projects(os.fspath(template))
    cgen.package([each.compiled for each in modules], format=_FORMATS[platform]).write(folder)
    return GeneratedProject(Path(folder))
