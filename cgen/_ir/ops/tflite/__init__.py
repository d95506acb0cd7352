"""Operators whose meaning is TensorFlow Lite's own, and that Relay's cannot compose."""
