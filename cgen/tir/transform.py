"""The loop passes. Each takes a module, and changes its `PrimFunc`s."""

from collections.abc import Callable

from cgen._base.errors import Error
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.passes.flatten import flattened
from cgen._ir.loops.passes.hoist import hoisted
from cgen._ir.loops.passes.narrow import narrowed
from cgen._ir.loops.passes.partition import partitioned
from cgen._ir.loops.passes.ssa import single_assignment, without_shadowing
from cgen._ir.loops.passes.unroll import unrolled
from cgen._ir.loops.simplify import simplified
from cgen._ir.loops.stmt import PrimFunc, Stmt
from cgen._ir.loops.visit import refusing_deep_nests
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.passes import ModulePass, PassContext, PassInfo

__all__ = [
    "ConvertSSA",
    "FlattenBuffer",
    "HoistExpression",
    "InjectVirtualThread",
    "LoopPartition",
    "NarrowDataType",
    "Simplify",
    "StorageFlatten",
    "UnrollLoop",
]


def _pass(name: str, new_body: Callable[[PrimFunc], Stmt]) -> ModulePass:
    @refusing_deep_nests()
    def transform(module: IRModule, _: PassContext) -> IRModule:
        for variable, function in module.functions.items():
            if isinstance(function, PrimFunc):
                module[variable] = function.with_body(new_body(function))
        return module

    return ModulePass(transform, PassInfo(0, f"tir.{name}"))


def _body_pass(name: str, rule: Callable[[Stmt], Stmt]) -> ModulePass:
    return _pass(name, lambda function: rule(without_shadowing(function.body)))


def Simplify() -> ModulePass:
    return _body_pass("Simplify", simplified)


def NarrowDataType(target_bits: int) -> ModulePass:
    """Give loop variables and indices `target_bits` bits, where bounds prove that enough."""
    if target_bits not in (8, 16, 32, 64):
        raise Error(f"there is no integer of {target_bits} bits", remedy="Use 8, 16, 32 or 64.")
    return _body_pass("NarrowDataType", lambda body: narrowed(body, target_bits))


def ConvertSSA() -> ModulePass:
    """Give each binding its own variable."""
    return _pass("ConvertSSA", lambda function: single_assignment(function.body, function.params))


def InjectVirtualThread() -> ModulePass:
    """Threads run as serial loops, so all that is left of this pass is `ConvertSSA`."""
    return ConvertSSA()


def LoopPartition() -> ModulePass:
    """Split loops into borders and an interior that needs no test."""
    return _body_pass("LoopPartition", lambda body: partitioned(simplified(body), Facts()))


def UnrollLoop() -> ModulePass:
    """Unroll the loops of the kind `UNROLLED`."""
    return _body_pass("UnrollLoop", unrolled)


def HoistExpression() -> ModulePass:
    """Flatten buffers, and move invariant index arithmetic out of loops."""
    return _body_pass("HoistExpression", lambda body: hoisted(flattened(body), Facts()))


def FlattenBuffer() -> ModulePass:
    """Give every access one index into a buffer of scalars."""
    return _body_pass("FlattenBuffer", flattened)


def StorageFlatten(cache_line_size: int, create_bound_attribute: bool = False) -> ModulePass:
    return FlattenBuffer()
