"""What an operator needs of scalar expressions and statements, under TVM's names."""

from cgen._ir.loops import ir_builder as ir_builder
from cgen._ir.loops.expr import *  # noqa: F403
from cgen._ir.loops.intrinsics import *  # noqa: F403
from cgen._ir.loops.nodes import Buffer as Buffer
from cgen._ir.loops.nodes import BufferLoad as BufferLoad
from cgen._ir.loops.nodes import IterVar as IterVar
from cgen._ir.loops.nodes import Let as Let
from cgen._ir.loops.nodes import Select as Select
from cgen._ir.loops.reduction import comm_reducer as comm_reducer
from cgen._ir.loops.reduction import max as max
from cgen._ir.loops.reduction import min as min
from cgen._ir.loops.reduction import sum as sum
from cgen._ir.loops.stmt import Evaluate as Evaluate
from cgen._ir.loops.stmt import Stmt as Stmt
from cgen._ir.loops.tensor import decl_buffer as decl_buffer
