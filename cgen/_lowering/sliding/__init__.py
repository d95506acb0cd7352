"""Saves the work that a sliding window shares with the windows before it.

A window is a tensor of state that drops its oldest entries in each run, and takes as many new ones.
Most layers over it slide too: a *row*, which is their slice for one point in time, is a row that
they have computed before, unless it is new or padding has touched it. So such rows are kept as
state in place of the window, and only the others are computed. Every bit stays the same.

`rules` tells which rows an operator reads, `streams` follows them through a graph, `keeping`
chooses which to keep, and `rewriting` builds the graph for that choice.
"""
