"""Arithmetic of ONNX that no Relay operator has."""
