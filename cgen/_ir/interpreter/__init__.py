"""The numpy interpreter: the meaning of every Relay program, and the oracle for compiled code."""

import cgen._ir.ops  # noqa: F401  Programs need the operators to be registered.
from cgen._ir.interpreter.model import run_model

__all__ = ["run_model"]
