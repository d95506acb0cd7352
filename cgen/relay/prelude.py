"""Lists, options and trees."""

from cgen._ir.relay.prelude import Prelude

__all__ = ["Prelude"]
