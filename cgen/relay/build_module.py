"""Running a module, and making constants of its parameters."""

from cgen._ir.relay.binding import bind_params_by_name
from cgen._tools.executors import create_executor

__all__ = ["bind_params_by_name", "create_executor"]
