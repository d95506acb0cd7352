"""Integer layers whose scales have become multipliers and shifts.

Every front end lowers its quantized operators to these, and the tuned kernels implement them.
`arithmetic` defines the roundings.
"""

from cgen._ir.ops.integer.elementwise import (
    IntegerAdd,
    IntegerLookup,
    IntegerMultiply,
    IntegerRequantize,
)
from cgen._ir.ops.integer.linear import (
    IntegerBatchMatmul,
    IntegerConv2D,
    IntegerConv2DTranspose,
    IntegerDense,
)
from cgen._ir.ops.integer.output import Requantized
from cgen._ir.ops.integer.quantize import IntegerQuantize
from cgen._ir.ops.integer.reductions import IntegerAvgPool2D, IntegerSoftmax, IntegerSum
