"""microTVM's ways to hand a built model to a firmware project."""

from typing import NoReturn

from cgen._base.left_out import missing_name
from cgen.micro import model_library_format, project, testing
from cgen.micro.model_library_format import export_model_library_format
from cgen.micro.project import generate_project, get_microtvm_template_projects

__all__ = [
    "export_model_library_format",
    "generate_project",
    "get_microtvm_template_projects",
    "model_library_format",
    "project",
    "testing",
]


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
