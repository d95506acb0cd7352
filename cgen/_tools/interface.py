"""The options that change what a model shows to firmware. Every command applies them here."""

from __future__ import annotations

from dataclasses import dataclass

from cgen._ir.relay.module import IRModule
from cgen._lowering.interface.channels_last import with_channels_last
from cgen._lowering.interface.ends import Ends
from cgen._lowering.interface.integer_io import with_integer_io


@dataclass(frozen=True, kw_only=True)
class Interface:
    integer_io: bool = False
    channels_last: bool = False

    def applied_to(self, module: IRModule) -> IRModule:
        """Takes and gives a typed module."""
        if self.channels_last:
            module = with_channels_last(Ends.of(module)).module()
        if self.integer_io:
            module = with_integer_io(Ends.of(module)).module()
        return module
