"""Targets as TVM scripts name them. An executor runs on the host, whichever it is given."""

from dataclasses import dataclass

__all__ = ["Target"]


@dataclass(frozen=True)
class Target:
    target: str
    host: "str | Target | None" = None

    def __str__(self) -> str:
        return self.target

    def __enter__(self) -> "Target":
        """Scripts run passes within a target. No pass here depends on it."""
        return self

    def __exit__(self, *_: object) -> None:
        pass
