"""Relay's text format, in both directions. A printed text reads back to the same program."""

from cgen._ir.relay.text.parser import parse_module, parse_program
from cgen._ir.relay.text.printer import print_module

__all__ = ["parse_module", "parse_program", "print_module"]
