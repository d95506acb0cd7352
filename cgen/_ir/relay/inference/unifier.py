"""Finds what each `IncompleteType`, or hole, stands for by making types equal.

An open dimension is equal to any other; the interpreter checks it when it is known.
"""

from __future__ import annotations

from operator import is_

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.relay.types import (
    AnyDim,
    FuncType,
    GlobalTypeVar,
    IncompleteType,
    TensorType,
    Type,
    TypeCall,
    is_open,
    walk_type,
)


class MismatchError(Exception):
    """Two types cannot be made equal. Whoever asked knows how to say why it matters."""


def holes_in(type_: Type) -> list[IncompleteType]:
    if isinstance(type_, TensorType):
        return []
    return [part for part in walk_type(type_) if isinstance(part, IncompleteType)]


class Unifier:
    def __init__(self) -> None:
        self._meanings: dict[Type, Type] = {}
        # The holes filled since the owner last emptied this list.
        self.filled: list[IncompleteType] = []
        # What has resolved without holes, and so for good, by the identity of the type asked for.
        self._settled: dict[int, tuple[Type, Type]] = {}
        self._parts_left = 0

    def resolve(self, type_: Type) -> Type:
        """The type with what is known so far in the place of its holes."""
        if isinstance(type_, TensorType):
            return type_
        if id(type_) in self._settled:
            return self._settled[id(type_)][1]
        # Types that share their parts can double in size with every line of a program.
        is_function = isinstance(self._follow(type_), FuncType)
        self._parts_left = 2 * limits.TYPE_PARTS + 1 if is_function else limits.TYPE_PARTS
        resolved = self._resolve(type_, 0)
        if not holes_in(resolved):
            self._settled[id(type_)] = type_, resolved
        return resolved

    def _resolve(self, type_: Type, depth: int) -> Type:
        type_ = self._follow(type_)
        if isinstance(type_, GlobalTypeVar):
            return type_()
        parts = type_.parts()
        self._parts_left -= len(parts)
        if depth >= limits.NESTING:
            raise Error(f"this type is nested over {limits.NESTING} deep, which is the limit")
        if self._parts_left < 0:
            raise Error(f"this type has more parts than the limit of {limits.TYPE_PARTS:,}")
        resolved = [self._resolve(part, depth + 1) for part in parts]
        return type_ if all(map(is_, resolved, parts)) else type_.with_parts(resolved)

    def _follow(self, type_: Type) -> Type:
        path = []
        while isinstance(type_, IncompleteType) and type_ in self._meanings:
            path.append(type_)
            type_ = self._meanings[type_]
        self._meanings.update(dict.fromkeys(path, type_))
        return type_

    def instantiate(self, function: FuncType) -> tuple[FuncType, list[Type]]:
        """The function's type at one use, and the holes that its type parameters have become."""
        type_args: list[Type] = [IncompleteType() for _ in function.type_params]
        return function.instantiate(type_args), type_args

    def unify(self, first: Type, second: Type) -> Type:
        """Make both equal. The result is open in each dimension on which they do not agree."""
        first, second = self.resolve(first), self.resolve(second)
        if first is second:
            return first
        if isinstance(first, IncompleteType):
            return self._fill(first, second)
        if isinstance(second, IncompleteType):
            return self._fill(second, first)
        if isinstance(first, TensorType) and isinstance(second, TensorType):
            return _merge_tensors(first, second)
        if isinstance(first, FuncType) and isinstance(second, FuncType):
            if len(first.type_params) == len(second.type_params):
                second = second.instantiate(first.type_params)
            else:
                first, second = self.instantiate(first)[0], self.instantiate(second)[0]
        if not _same_head(first, second):
            raise MismatchError
        return first.with_parts(list(map(self.unify, first.parts(), second.parts())))

    def _fill(self, hole: IncompleteType, meaning: Type) -> Type:
        if hole in holes_in(meaning):
            raise Error("this would need a type that contains itself")
        self._meanings[hole] = meaning
        self.filled.append(hole)
        return meaning


def _same_head(first: Type, second: Type) -> bool:
    if type(first) is not type(second) or len(first.parts()) != len(second.parts()):
        return False
    if isinstance(first, TypeCall) and isinstance(second, TypeCall):
        return first.func.name_hint == second.func.name_hint
    return bool(first.parts()) or first == second


def _merge_tensors(first: TensorType, second: TensorType) -> TensorType:
    if first.dtype != second.dtype or first.rank != second.rank:
        raise MismatchError
    shape = []
    for ours, theirs in zip(first.shape, second.shape):
        if is_open(ours) or is_open(theirs):
            shape.append(ours if ours is theirs else AnyDim())
        elif ours == theirs:
            shape.append(ours)
        else:
            raise MismatchError
    return TensorType(shape, first.dtype)
