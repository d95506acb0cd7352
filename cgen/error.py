"""The errors that cgen raises."""

from cgen._base.errors import Error as TVMError
from cgen._ir.relay.diagnostics import DiagnosticError, ParseError

__all__ = ["DiagnosticError", "ParseError", "TVMError"]
