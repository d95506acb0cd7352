"""Builds the dataflow that computes only some rows of each stream, and keeps others as state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cgen._base.dtypes import Array
from cgen._ir.ops import tensor
from cgen._ir.ops.shapes import replaced
from cgen._ir.relay.expr import Expr, Var
from cgen._ir.relay.types import TensorType
from cgen._lowering.passes.building import build, dtype_of, shape_of
from cgen._lowering.sliding.keeping import Keeping, shift_of
from cgen._lowering.sliding.queues import Queue, joined, sliced
from cgen._lowering.sliding.rules import RowRule
from cgen._lowering.sliding.streams import Stream


class KeptRows(NamedTuple):
    initial: Array
    before: Var
    after: Expr


class _Piece(NamedTuple):
    """Rows of a stream, which lie in `holder` from its row `offset` on."""

    rows: range
    holder: Expr
    offset: int = 0


class Rewriting:
    def __init__(self, streams: Sequence[Stream], choice: Keeping, newest: Expr) -> None:
        self.state: list[KeptRows] = []
        self._choice = choice
        self._pieces: dict[Stream, list[_Piece]] = {}
        for stream in streams:
            given = [_Piece(range(stream.length - choice.hop, stream.length), newest)]
            self._pieces[stream] = self._computed(stream, stream.rule) if stream.rule else given
            if stream in choice.kept:
                self._keep(stream, choice.kept[stream])

    def whole(self, stream: Stream) -> Expr:
        return self._gathered(stream, [range(stream.length)])

    def _computed(self, stream: Stream, rule: RowRule) -> list[_Piece]:
        pieces = []
        for group in self._groups(stream, rule):
            read = list(map(rule.reads, group))
            parts = [self._gathered(source, read) for source in stream.sources]
            rows = group[0] if len(group) == 1 else range(sum(map(len, group)))
            holder, offset = rule.computed(parts, rows), 0
            for each in group:
                pieces.append(_Piece(each, holder, offset))
                offset += len(each)
        return pieces

    def _groups(self, stream: Stream, rule: RowRule) -> list[Sequence[range]]:
        """The pieces that each call computes together. One call stores its weights once."""
        pieces = self._choice.computed[stream]
        source = self._pieces[stream.sources[0]]
        # A bias or an activation stays with the call that it finishes.
        follows = [each.rows for each in source if not each.offset] == pieces
        if type(rule) is RowRule and pieces and (stream.has_weights or not follows):
            return [pieces]
        return [[each] for each in pieces]

    def _keep(self, stream: Stream, rows: range) -> None:
        shape = replaced(shape_of(stream.node), stream.axis, len(rows))
        before = Var("kept rows", TensorType(shape, dtype_of(stream.node)))
        new = range(rows.stop - shift_of(stream, self._choice.hop), rows.stop)
        after = Queue(before, self._gathered(stream, [new]), stream.axis).after()
        self.state.append(KeptRows(stream.initial.take(rows, stream.axis), before, after))
        self._pieces[stream].insert(0, _Piece(rows, after))

    def _gathered(self, stream: Stream, wanted: Sequence[range]) -> Expr:
        """These rows, one after the other, in as few copies as can be."""
        runs: list[tuple[Expr, range]] = []
        for rows in wanted:
            row = rows.start
            while row < rows.stop:
                holding = (each for each in self._pieces[stream] if row in each.rows)
                piece = max(holding, key=lambda each: min(each.rows.stop, rows.stop))
                count = min(piece.rows.stop, rows.stop) - row
                start = piece.offset + row - piece.rows.start
                run, row = range(start, start + count), row + count
                if runs and runs[-1][0] is piece.holder and runs[-1][1].stop == start:
                    run = range(runs.pop()[1].start, run.stop)
                runs.append((piece.holder, run))
        result = joined([sliced(holder, stream.axis, run) for holder, run in runs], stream.axis)
        # Fused into a reader's loops, a concatenation would be searched for each element.
        return build(tensor.StopFusion(), result) if len(runs) > 1 else result
