"""From typed Relay to a program of layers: partial evaluation, graph passes and recognition."""
