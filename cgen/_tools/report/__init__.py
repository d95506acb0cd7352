"""One self-contained HTML page about a compiled model."""

from cgen._tools.report.page import report_html

__all__ = ["report_html"]
