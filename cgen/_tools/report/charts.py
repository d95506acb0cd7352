"""The geometry of the report's pictures, in the units of their SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cgen._backend.emit.artifact import Artifact, BufferSummary

LEFT, RIGHT, TOP, BOTTOM = 72, 944, 12, 272
_TICKS = 5


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the positions from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low or 1)
        return round(self.start + share * (self.stop - self.start), 1)

    @property
    def ticks(self) -> range:
        """Round whole numbers."""
        rough = max((self.high - self.low) / _TICKS, 1)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return range(math.ceil(self.low / step) * step, math.floor(self.high) + 1, step)


class Box(NamedTuple):
    buffer: BufferSummary
    x: float
    y: float
    width: float
    height: float


class PoolChart(NamedTuple):
    name: str
    size: int
    x: Axis
    y: Axis
    boxes: list[Box]


def pool_charts(artifact: Artifact) -> list[PoolChart]:
    """Address against time. Layer `n` lasts from `n - 0.5` to `n + 0.5`."""
    charts = []
    x = Axis(-0.5, max(len(artifact.layers), 1) - 0.5, LEFT, RIGHT)
    for pool, size in artifact.pools.items():
        y, boxes = Axis(0, size, BOTTOM, TOP), []
        for buffer in sorted(artifact.buffers, key=lambda buffer: -buffer.size):
            left, right = x(buffer.first_layer - 0.5), x(buffer.last_layer + 0.5)
            top, bottom = y(buffer.offset + buffer.size), y(buffer.offset)
            if buffer.pool == pool:
                boxes.append(
                    Box(buffer, left, top, round(right - left, 1), max(round(bottom - top, 1), 1))
                )
        charts.append(PoolChart(pool, size, x, y, boxes))
    return charts


class Point(NamedTuple):
    ram: int
    cycles: int
    flash: int


class TradeChart(NamedTuple):
    x: Axis
    y: Axis
    points: Sequence[Point]
    chosen: Point


def trade_chart(points: Sequence[Point], chosen: Point) -> TradeChart:
    """Both axes begin at 0, so that a small difference looks small."""
    ram, cycles, _ = map(max, zip(*points, chosen))
    x, y = Axis(0, 1.08 * ram, LEFT, RIGHT), Axis(0, 1.15 * cycles, BOTTOM, TOP)
    return TradeChart(x, y, points, chosen)
