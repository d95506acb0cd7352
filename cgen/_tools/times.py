"""How times are worded. None is measured, so each comes with what its model rests on."""

from __future__ import annotations

from cgen._base.cores.core import Core

NEVER_CHECKED = "modelled; cgen's model was never checked against a board"
UNKNOWN_ROUNDS = "Data decides what runs, so a branch's arms count half each, and a loop one round."


def milliseconds_text(milliseconds: float) -> str:
    """Three digits, which is more than any model is good for."""
    return f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:#.3g}".rstrip(".")


def time_text(cycles: int, target: Core) -> str:
    milliseconds = target.milliseconds(cycles)
    if milliseconds is None:
        return f"{cycles:,} cycles"
    return f"{milliseconds_text(milliseconds)} ms at {target.megahertz:g} MHz, {cycles:,} cycles"


def time_caveats(target: Core) -> list[str]:
    """Sentences on what a time for this target leaves out, and on the evidence for it."""
    part, caveats = target.part, []
    if part is None:
        caveats.append("Memory is taken never to wait. A part as --target counts its flash too.")
    else:
        if part.real_core:
            caveats.append(f"Its core is {part.real_core}, timed here as {part.core}.")
        if part.flash.assumed:
            caveats.append(f"Assumed of its flash: {part.flash.assumed}.")
    evidence = (part and part.evidence) or target.timing.evidence
    return [*caveats, evidence] if evidence else caveats
