"""Typed integers of the loop IR."""

from cgen._ir.loops.tir import IntImm

__all__ = ["int32", "int64"]


def int32(value: int) -> IntImm:
    return IntImm("int32", value)


def int64(value: int) -> IntImm:
    return IntImm("int64", value)
