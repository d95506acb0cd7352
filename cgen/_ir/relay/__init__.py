"""Relay, the one graph IR: nodes, types, text and type inference."""
