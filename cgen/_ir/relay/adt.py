"""Algebraic data types: their definitions, constructors, patterns and `match`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cgen._ir.relay.expr import Expr, Span, Var
from cgen._ir.relay.node import Node
from cgen._ir.relay.types import GlobalTypeVar, Type, TypeVar


class Constructor(Expr):
    """Builds a value of a data type when called, even if it has no inputs."""

    def __init__(self, name_hint: str, inputs: Iterable[Type], belong_to: GlobalTypeVar) -> None:
        self.name_hint = name_hint
        self.inputs = tuple(inputs)
        self.belong_to = belong_to
        # Unique within a module, and given when the data type joins one.
        self.tag = -1


class TypeData(Node):
    def __init__(
        self,
        header: GlobalTypeVar,
        type_vars: Iterable[TypeVar],
        constructors: Iterable[Constructor],
    ) -> None:
        self.header = header
        self.type_vars = tuple(type_vars)
        self.constructors = tuple(constructors)


class Pattern(Node):
    patterns: tuple[Pattern, ...] = ()

    def variables(self) -> list[Var]:
        """The variables that this pattern binds, from left to right."""
        return [variable for part in self.patterns for variable in part.variables()]

    def rebound(self, variables: Iterator[Var]) -> Pattern:
        """The same pattern, binding the next of `variables` instead of its own."""
        return self


class PatternWildcard(Pattern):
    pass


class PatternVar(Pattern):
    def __init__(self, var: Var) -> None:
        self.var = var

    def variables(self) -> list[Var]:
        return [self.var]

    def rebound(self, variables: Iterator[Var]) -> Pattern:
        return PatternVar(next(variables))


class PatternConstructor(Pattern):
    def __init__(self, constructor: Constructor, patterns: Iterable[Pattern] | None = None) -> None:
        self.constructor = constructor
        self.patterns = tuple(patterns or ())

    def rebound(self, variables: Iterator[Var]) -> Pattern:
        return PatternConstructor(self.constructor, [p.rebound(variables) for p in self.patterns])


class PatternTuple(Pattern):
    def __init__(self, patterns: Iterable[Pattern] | None = None) -> None:
        self.patterns = tuple(patterns or ())

    def rebound(self, variables: Iterator[Var]) -> Pattern:
        return PatternTuple([p.rebound(variables) for p in self.patterns])


class Clause:
    def __init__(self, lhs: Pattern, rhs: Expr) -> None:
        self.lhs = lhs
        self.rhs = rhs


class Match(Expr):
    """Takes the first clause that fits. If `complete`, inference proves that one always does."""

    def __init__(
        self, data: Expr, clauses: Iterable[Clause], complete: bool = True, span: Span | None = None
    ) -> None:
        self.data = data
        self.clauses = tuple(clauses)
        self.complete = complete
        self.span = span

    def children(self) -> Sequence[Expr]:
        found = [self.data]
        for clause in self.clauses:
            found += [*clause.lhs.variables(), clause.rhs]
        return found
