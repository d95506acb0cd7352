"""Quantized operators, `qnn.*`, in TVM's integer arithmetic."""

from cgen._ir.ops.qnn.binary import QnnAdd, QnnConcatenate, QnnMul, QnnSubtract
from cgen._ir.ops.qnn.conversions import QnnDequantize, QnnQuantize, QnnRequantize
from cgen._ir.ops.qnn.layers import QnnAvgPool2D, QnnLeakyRelu, QnnSoftmax
from cgen._ir.ops.qnn.products import QnnBatchMatmul, QnnConv2D, QnnConv2DTranspose, QnnDense
from cgen._ir.ops.qnn.tables import (
    QnnAbs,
    QnnErf,
    QnnExp,
    QnnHardswish,
    QnnLog,
    QnnRsqrt,
    QnnSigmoid,
    QnnSqrt,
    QnnTanh,
)
