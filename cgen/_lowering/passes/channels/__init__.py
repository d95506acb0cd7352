"""Drops the channels of integer layers that are provably constant or unread. This is exact."""

from cgen._lowering.passes.channels.pruning import prune_channels

__all__ = ["prune_channels"]
