"""Operators for audio front ends. Those on integers have TensorFlow Lite Micro's bits."""
