"""Operators that users add: their registration, their C functions, and plugin files."""
