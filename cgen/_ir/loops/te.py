"""What an operator needs of tensor expressions, under TVM's names."""

from cgen._ir.loops.expr import const as const
from cgen._ir.loops.intrinsics import *  # noqa: F403
from cgen._ir.loops.reduction import comm_reducer as comm_reducer
from cgen._ir.loops.reduction import max as max
from cgen._ir.loops.reduction import min as min
from cgen._ir.loops.reduction import sum as sum
from cgen._ir.loops.tensor import Tensor as Tensor
from cgen._ir.loops.tensor import compute as compute
from cgen._ir.loops.tensor import constant as constant
from cgen._ir.loops.tensor import extern as extern
from cgen._ir.loops.tensor import placeholder as placeholder
from cgen._ir.loops.tensor import reduce_axis as reduce_axis
from cgen._ir.loops.tensor import var as var
