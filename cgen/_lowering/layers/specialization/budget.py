"""Ends an unrolling that is too long or endless, and says which call is to blame."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, NoReturn

from cgen._base import limits
from cgen._base.errors import Error
from cgen._base.meter import Meter
from cgen._ir.relay.expr import Call, Expr, GlobalVar, Var, error_at
from cgen._ir.relay.sizes import total_bytes
from cgen._lowering.layers.specialization.values import unbounded_at

# Each step of the program's own text adds this many, so a long program may call short functions.
_STEPS_PER_WRITTEN_STEP = 10
_INTERPRETER = "`cgen eval` runs the program as it is."


class OpenCall(NamedTuple):
    site: Expr
    is_tail: bool


class UnrollBudget:
    def __init__(self) -> None:
        self.calls: list[OpenCall] = []
        self._steps = Meter(
            limits.UNROLLED_STEPS,
            f"unrolling the program takes more than {limits.UNROLLED_STEPS} steps",
            "Check that the recursion ends. A call in tail position whose arguments keep "
            f"their size becomes a loop, and has no limit. {_INTERPRETER}",
        )

    def earn(self, written_steps: int) -> None:
        self._steps.give(_STEPS_PER_WRITTEN_STEP * written_steps)

    def spend(self, steps: int, node: Expr) -> None:
        try:
            self._steps.take(steps)
        except Error as error:
            recursion = self._recursion()
            site = recursion[0].site if recursion else node
            raise error_at(site, error.cause, error.remedy) from None

    def check_nesting(self, depth: int, node: Expr) -> None:
        """A recursion that only the data can end shows itself as branches within branches."""
        if depth >= limits.NESTING:
            self._refuse_nesting(node)

    def check_growth(self, depth: int, node: Expr) -> None:
        """A tensor that doubles with each such call is too large before they nest too deep."""
        if total_bytes(node.checked_type) <= limits.TENSOR_BYTES:
            return
        recursion = self._recursion()
        if recursion and depth >= self.calls.count(recursion[0]):
            self._refuse_nesting(node)

    def _refuse_nesting(self, node: Expr) -> NoReturn:
        recursion = self._recursion()
        if not recursion:
            cause = f"branches and loops are nested more than {limits.NESTING} deep"
            raise unbounded_at(node, cause, _INTERPRETER)
        waiting = [call for call in recursion if not call.is_tail]
        site = (waiting or recursion)[0].site
        if waiting:
            reason = f"work remains after this recursive call of {_callee(site)}"
            remedy = "Put the call in tail position, or bound its depth by a constant"
        else:
            reason = f"each call of {_callee(site)} gets a larger data structure, closure or tensor"
            remedy = "Carry tensors of a fixed size, or bound the rounds by a constant"
        raise unbounded_at(
            site,
            f"memory depends on the data: {reason}, and the data decides how often",
            f"{remedy} below {limits.NESTING}. {_INTERPRETER}",
        )

    def _recursion(self) -> list[OpenCall]:
        """The calls that are open many times over, the most frequent first."""
        counts = Counter(self.calls).most_common()
        return [call for call, count in counts if count > 1 and 4 * count > counts[0][1]]


def _callee(site: Expr) -> str:
    callee = site.op if isinstance(site, Call) else None
    if isinstance(callee, GlobalVar):
        return f"@{callee.name_hint}"
    return f"%{callee.name_hint}" if isinstance(callee, Var) else "a function"
