"""What runs Relay programs."""

from cgen.relay.backend import executor_factory, interpreter, te_compiler, vm
from cgen.relay.backend._choices import Executor, Runtime

compile_engine = te_compiler  # Its name in older versions of TVM.

__all__ = [
    "Executor",
    "Runtime",
    "compile_engine",
    "executor_factory",
    "interpreter",
    "te_compiler",
    "vm",
]
