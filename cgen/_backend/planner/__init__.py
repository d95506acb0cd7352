"""Chooses kernels, fusion and addresses together."""
