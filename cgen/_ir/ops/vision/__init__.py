"""The operators of object detectors."""
