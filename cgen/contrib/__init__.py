"""The helpers that TVM scripts use around `relay.build`."""

from cgen.contrib import download, graph_executor, utils

__all__ = ["download", "graph_executor", "utils"]
