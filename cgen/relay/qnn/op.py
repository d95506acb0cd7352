"""Quantized operators: `relay.qnn.op`. Scales are float32 and zero points int32."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cgen._ir.ops import qnn
from cgen._ir.relay.expr import Call, Expr, TupleWrapper
from cgen._ir.relay.operator import Operator
from cgen.relay.op._arguments import Sizes, called, per_axis, windowed
from cgen.relay.op._building import as_tuple, call, named

__all__ = [
    "abs",
    "add",
    "avg_pool2d",
    "batch_matmul",
    "concatenate",
    "conv2d",
    "conv2d_transpose",
    "dense",
    "dequantize",
    "erf",
    "exp",
    "hardswish",
    "leaky_relu",
    "log",
    "mul",
    "quantize",
    "requantize",
    "rsqrt",
    "sigmoid",
    "softmax",
    "sqrt",
    "subtract",
    "tanh",
]


def quantize(
    data: Expr, output_scale: Expr, output_zero_point: Expr, axis: int = -1, out_dtype: str = "int8"
) -> Call:
    """`round(x / scale) + zero_point`, saturated. Halves go away from zero."""
    return called(qnn.QnnQuantize, locals())


def dequantize(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    axis: int = -1,
    out_dtype: str = "float32",
) -> Call:
    """`(x - zero_point) * scale`, in float32. A float16 result saturates."""
    return called(qnn.QnnDequantize, locals())


def requantize(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int = -1,
    rounding: str = "None",
    compute_dtype: str = "None",
    out_dtype: str = "int8",
) -> Call:
    """The same real numbers in another scale and zero point, saturated."""
    return called(qnn.QnnRequantize, locals())


def _binary(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(
        lhs: Expr,
        rhs: Expr,
        lhs_scale: Expr,
        lhs_zero_point: Expr,
        rhs_scale: Expr,
        rhs_zero_point: Expr,
        output_scale: Expr,
        output_zero_point: Expr,
        lhs_axis: int = -1,
        rhs_axis: int = -1,
    ) -> Call:
        inputs = (lhs, rhs, lhs_scale, lhs_zero_point, rhs_scale, rhs_zero_point)
        output = (output_scale, output_zero_point)
        return call(definition, *inputs, *output, lhs_axis=lhs_axis, rhs_axis=rhs_axis)

    return build


add = _binary(qnn.QnnAdd)
subtract = _binary(qnn.QnnSubtract)
mul = _binary(qnn.QnnMul)


def concatenate(
    data: Sequence[Expr] | TupleWrapper | Expr,
    input_scales: Sequence[Expr],
    input_zero_points: Sequence[Expr],
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int,
) -> Call:
    """Requantize each tensor of a tuple to the result's scale and zero point, and join them."""
    if isinstance(data, TupleWrapper):
        data = data.astuple()
    inputs = map(as_tuple, (data, input_scales, input_zero_points))
    return call(qnn.QnnConcatenate, *inputs, output_scale, output_zero_point, axis=axis)


def avg_pool2d(
    data: Expr,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    pool_size: Sizes,
    strides: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    layout: str = "NHWC",
    out_layout: str = "",
) -> Call:
    """Requantize, then average. Padding that is counted is 0, not the zero point."""
    return called(qnn.QnnAvgPool2D, per_axis(locals(), 2))


def leaky_relu(
    x: Expr,
    alpha: float,
    input_scale: Expr,
    input_zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
) -> Call:
    """Requantize to `y`. Below the zero point take `alpha * y + (1 - alpha) * output_zero`."""
    return called(qnn.QnnLeakyRelu, locals())


def softmax(
    x: Expr,
    scale: Expr,
    zero_point: Expr,
    output_scale: Expr,
    output_zero_point: Expr,
    axis: int = -1,
) -> Call:
    """A coarse softmax from shifts: each exponential is a power of two times a linear term."""
    return called(qnn.QnnSoftmax, locals())


def conv2d(
    data: Expr,
    kernel: Expr,
    input_zero_point: Expr,
    kernel_zero_point: Expr,
    input_scale: Expr,
    kernel_scale: Expr,
    kernel_size: Sizes | None,
    channels: int | None,
    strides: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: str = "int32",
) -> Call:
    """`nn.conv2d` of quantized operands. Each output channel may have a weight zero point."""
    return windowed(qnn.QnnConv2D, 2, locals())


def conv2d_transpose(
    data: Expr,
    weight: Expr,
    input_zero_point: Expr,
    kernel_zero_point: Expr,
    input_scale: Expr,
    kernel_scale: Expr,
    strides: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Sizes | None = None,
    data_layout: str = "NCHW",
    kernel_layout: str = "IOHW",
    out_layout: str = "",
    output_padding: Sizes = (0, 0),
    out_dtype: str = "int32",
) -> Call:
    """`nn.conv2d_transpose` of quantized operands."""
    return windowed(qnn.QnnConv2DTranspose, 2, locals())


def dense(
    data: Expr,
    weight: Expr,
    input_zero_point: Expr,
    kernel_zero_point: Expr,
    input_scale: Expr,
    kernel_scale: Expr,
    units: int | None,
    out_dtype: str = "int32",
) -> Call:
    """`nn.dense` of quantized operands. Each unit may have a weight zero point."""
    return called(qnn.QnnDense, locals())


def batch_matmul(
    x: Expr,
    y: Expr,
    x_zero_point: Expr,
    y_zero_point: Expr,
    x_scale: Expr,
    y_scale: Expr,
    out_dtype: str = "int32",
) -> Call:
    """`nn.batch_matmul` of quantized operands."""
    return called(qnn.QnnBatchMatmul, {**locals(), "transpose_b": True})


def _unary(definition: type[Operator]) -> Callable[..., Call]:
    @named(definition)
    def build(
        x: Expr, scale: Expr, zero_point: Expr, output_scale: Expr, output_zero_point: Expr
    ) -> Call:
        return call(definition, x, scale, zero_point, output_scale, output_zero_point)

    return build


abs = _unary(qnn.QnnAbs)
erf = _unary(qnn.QnnErf)
exp = _unary(qnn.QnnExp)
hardswish = _unary(qnn.QnnHardswish)
log = _unary(qnn.QnnLog)
rsqrt = _unary(qnn.QnnRsqrt)
sigmoid = _unary(qnn.QnnSigmoid)
sqrt = _unary(qnn.QnnSqrt)
tanh = _unary(qnn.QnnTanh)
