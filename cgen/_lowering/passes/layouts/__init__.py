"""Brings layers to channels-last form, and moves the transposes that this takes out of the way."""
