"""Write statements as nested `with` blocks."""

from cgen._ir.loops.ir_builder import BufferVar, IRBuilder, create

__all__ = ["BufferVar", "IRBuilder", "create"]
