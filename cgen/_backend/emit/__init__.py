"""Turns a plan into C files."""
