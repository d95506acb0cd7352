"""What an operator needs of scalar expressions and statements, under TVM's names."""

from cgen._loops import ir_builder as ir_builder
from cgen._loops.expr import *  # noqa: F403
from cgen._loops.intrinsics import *  # noqa: F403
from cgen._loops.nodes import Buffer as Buffer
from cgen._loops.nodes import BufferLoad as BufferLoad
from cgen._loops.nodes import IterVar as IterVar
from cgen._loops.nodes import Let as Let
from cgen._loops.nodes import Select as Select
from cgen._loops.reduction import comm_reducer as comm_reducer
from cgen._loops.reduction import max as max
from cgen._loops.reduction import min as min
from cgen._loops.reduction import sum as sum
from cgen._loops.stmt import Evaluate as Evaluate
from cgen._loops.stmt import Stmt as Stmt
from cgen._loops.tensor import decl_buffer as decl_buffer
