"""The options that change what a model shows to firmware. Every command applies them here."""

from __future__ import annotations

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from cgen._base.errors import UsageError
from cgen._frontends.loading import load_model
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.module import IRModule
from cgen._lowering.interface.channels_last import with_channels_last
from cgen._lowering.interface.ends import Ends
from cgen._lowering.interface.features import with_features
from cgen._lowering.interface.hop import with_hop
from cgen._lowering.interface.integer_io import with_integer_io


@dataclass(frozen=True, kw_only=True)
class Interface:
    integer_io: bool = False
    channels_last: bool = False
    hop: int | None = None
    time_axis: int = 1
    features: str | os.PathLike[str] | IRModule | Expr | None = None

    def __post_init__(self) -> None:
        if self.hop is not None and not (isinstance(self.hop, Integral) and self.hop > 0):
            raise UsageError(
                f"--hop cannot be {self.hop!r}", remedy="Give how many entries are new in each run."
            )
        if not isinstance(self.time_axis, Integral):
            raise UsageError(f"--time-axis cannot be {self.time_axis!r}", remedy="Give a number.")
        if self.time_axis != 1 and self.hop is None and self.features is None:
            raise UsageError("--time-axis needs --hop or --features")

    def applied_to(self, module: IRModule) -> IRModule:
        """Takes and gives a typed module. Each option sees the interface that the last one left."""
        if self.channels_last:
            module = with_channels_last(Ends.of(module)).module()
        if self.integer_io:
            module = with_integer_io(Ends.of(module)).module()
        hop, axis = self.hop and int(self.hop), int(self.time_axis)
        if (source := self.features) is not None:
            front_end = load_model(source if isinstance(source, IRModule | Expr) else Path(source))
            return with_features(Ends.of(module), front_end, hop, axis).module()
        return with_hop(Ends.of(module), hop, axis).module() if hop else module
