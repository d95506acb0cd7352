"""The helpers that microTVM's tutorials use."""

from cgen.micro.testing import utils
from cgen.micro.testing.utils import get_target

__all__ = ["get_target", "utils"]
