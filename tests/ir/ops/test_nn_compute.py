"""nn.*, image.* and qnn.* compiled to C agree with their references."""

from itertools import product

import numpy as np
import pytest

from cgen._ir.ops import image, nn, qnn
from cgen._ir.ops.nn.resizing import COORDINATE_MODES, METHODS, ROUNDINGS
from cgen._ir.relay.operator import OPERATORS
from tests.support.operators import assert_compute_matches_reference, random


def tensor(dtype, *shape):
    return random(shape, dtype, seed=len(shape) + sum(shape))


def f32(*shape):
    return tensor("float32", *shape)


def i8(*shape):
    return tensor("int8", *shape)


def floats(values):
    return np.array(values, np.float32)


def ints(values):
    return np.array(values, np.int32)


def at(scale, zero_point):
    return floats(scale), ints(zero_point)


def convolutions():
    for dtype in ("float16", "float64", "int8", "int64"):
        yield (
            nn.Conv1D(padding=(2, 1), strides=(2,)),
            tensor(dtype, 2, 3, 8),
            tensor(dtype, 2, 3, 3),
        )
        yield nn.Conv1DTranspose(strides=(2,)), tensor(dtype, 2, 3, 4), tensor(dtype, 3, 2, 3)
    yield (
        nn.Conv2D(padding=(3,), dilation=(2, 3), out_layout="NHWC"),
        f32(2, 2, 3, 4),
        f32(3, 2, 2, 3),
    )
    yield (
        nn.Conv2D(strides=(3, 4), groups=2, data_layout="HWCN", kernel_layout="OHWI"),
        f32(8, 9, 4, 2),
        f32(6, 2, 3, 2),
    )
    yield (
        nn.Conv2D(groups=3, channels=6, out_dtype="int32"),
        tensor("uint8", 1, 3, 4, 4),
        i8(3, 2, 2, 2),
    )
    yield nn.Conv2D(out_dtype="float32"), i8(1, 2, 3, 3), i8(2, 2, 2, 2)
    yield nn.Conv3D(padding=(1, 0, 2), groups=2), f32(1, 2, 2, 3, 2), f32(4, 1, 2, 2, 3)
    yield (
        nn.Conv2DTranspose(strides=(3, 2), dilation=(2, 1), padding=(1, 0, 2, 1), groups=2),
        f32(2, 4, 3, 3),
        f32(4, 3, 3, 4),
    )
    yield (
        nn.Conv2DTranspose(strides=(4, 1), output_padding=(3, 2), out_layout="NHWC"),
        f32(1, 2, 2, 3),
        f32(2, 1, 2, 3),
    )
    yield (
        nn.Conv3DTranspose(strides=(2, 1, 2), padding=(1,)),
        f32(1, 2, 2, 3, 2),
        f32(2, 2, 3, 2, 3),
    )


def matrix_products():
    yield nn.Dense(units=3), f32(5), f32(3, 5)
    yield nn.Dense(units=None), tensor("int16", 2, 3, 5), tensor("int16", 4, 5)
    yield nn.Dense(units=None), tensor("float16", 2, 40), tensor("float16", 3, 40)
    yield nn.Dense(units=None), f32(2, 0), f32(3, 0)
    for first, second in product((False, True), repeat=2):
        transposes = {"transpose_a": first, "transpose_b": second}
        yield nn.Matmul(units=None, **transposes), f32(2, 3, 3), f32(3, 3)
        yield nn.BatchMatmul(out_dtype="int32", **transposes), i8(1, 4, 4), i8(3, 4, 4)


def pools():
    for ceil_mode, counted, dtype in product((False, True), (False, True), ("float32", "int32")):
        window = {
            "pool_size": (3, 2),
            "strides": (2, 3),
            "dilation": (1, 2),
            "ceil_mode": ceil_mode,
        }
        yield (
            nn.AvgPool2D(**window, padding=(1, 3, 2, 0), count_include_pad=counted),
            tensor(dtype, 1, 2, 6, 7),
        )
    for dtype in ("float16", "int8", "uint32", "int64"):
        window = {"pool_size": (3,), "strides": (2,), "padding": (3, 1), "ceil_mode": True}
        yield nn.MaxPool1D(**window), tensor(dtype, 1, 2, 8)
        yield nn.AvgPool1D(**window), tensor(dtype, 1, 2, 8)
        yield nn.AdaptiveAvgPool1D(output_size=(3,)), tensor(dtype, 1, 2, 7)
        yield nn.AdaptiveMaxPool1D(output_size=(5,), layout="NWC"), tensor(dtype, 1, 3, 2)
    yield nn.MaxPool2D(pool_size=(2, 2), padding=(1,), layout="NCHW2c"), f32(1, 2, 3, 3, 2)
    yield nn.MaxPool3D(pool_size=(2, 1, 2), dilation=(2, 1, 1)), f32(1, 2, 4, 2, 3)
    yield nn.AvgPool3D(pool_size=(2, 2, 2), padding=(1,)), f32(1, 1, 2, 3, 2)
    yield nn.AdaptiveAvgPool2D(), f32(1, 2, 3, 2)
    yield nn.AdaptiveMaxPool2D(output_size=(2,)), f32(1, 2, 5, 4)
    yield nn.AdaptiveAvgPool3D(output_size=(2, 1, 3)), f32(1, 2, 3, 2, 4)
    yield nn.AdaptiveMaxPool3D(output_size=(2,), layout="NDHWC"), i8(1, 3, 4, 5, 2)
    yield nn.GlobalAvgPool2D(layout="NHWC"), tensor("int16", 2, 3, 5, 2)
    yield nn.GlobalMaxPool2D(), i8(2, 3, 2, 2)
    for dtype in ("float16", "float32"):
        yield nn.GlobalMaxPool2D(), np.full((1, 1, 2, 2), -np.inf, dtype)


def activations():
    for dtype in ("float16", "float64", "int8"):
        data, vector = tensor(dtype, 3, 4), tensor(dtype, 3)
        yield nn.Relu(), data
        yield nn.LeakyRelu(alpha=2.5), data
        yield nn.Prelu(axis=-2), data, vector
        yield nn.BiasAdd(axis=0), data, vector
    yield nn.Dropout(), f32(3)
    for dtype, kind in product(("float16", "float32", "float64"), (nn.Softmax, nn.LogSoftmax)):
        yield kind(axis=-2), tensor(dtype, 2, 5, 3)
    yield nn.FastSoftmax(), 1000 * f32(6)


def losses():
    yield nn.CrossEntropy(), np.abs(f32(3, 4)), f32(3, 4)
    yield nn.CrossEntropyWithLogits(), tensor("float64", 3, 4), tensor("float64", 3, 4)
    targets = np.array([[0, 1, 1 << 40], [-7, 2, 1]], np.int64)
    for reduction in ("mean", "sum", "none"):
        yield nn.NllLoss(reduction=reduction, ignore_index=1), f32(2, 4, 3), targets, np.abs(f32(4))
        yield nn.NllLoss(reduction=reduction, ignore_index=-100), f32(4), ints(2), f32(4)


def normalizations():
    for dtype in ("float16", "float32", "float64"):
        data, gamma = tensor(dtype, 2, 3, 4, 2), tensor(dtype, 4)
        beta = gamma[::-1].copy()
        yield nn.BatchNorm(axis=2), data, gamma, beta, -gamma, np.abs(beta)
        yield nn.LayerNorm(axis=2, scale=False), data, gamma, beta
        yield nn.InstanceNorm(axis=-2, center=False), data, gamma, beta
        yield nn.GroupNorm(num_groups=2, axis=2), data, gamma, beta
        yield nn.L2Normalize(eps=2.0, axis=(-1, 1)), data
        yield nn.Lrn(size=3, axis=-2, alpha=0.5), data
    yield nn.InstanceNorm(axis=0), f32(3, 4), f32(3), f32(3)
    yield nn.InstanceNorm(), f32(4, 3), f32(3), f32(3)
    yield nn.InstanceNorm(), f32(2, 0, 3), f32(0), f32(0)
    yield nn.L2Normalize(eps=0.0, axis=None), f32(2, 3)


def movements():
    widths = ((2, -1), (-1, 3), (0, 0))
    for mode in ("constant", "edge", "reflect"):
        yield nn.Pad(pad_width=widths, pad_mode=mode), i8(3, 4, 2), floats(-2.7)
    yield nn.Pad(pad_width=((1, 2),)), np.array([False, True]), ints(1)
    yield nn.Pad(pad_width=((-4, 3),)), f32(3), floats(1)
    yield nn.MirrorPad(pad_width=((3, 3), (0, 1))), f32(3, 1)
    yield nn.MirrorPad(pad_width=((2, 2),), mode="REFLECT"), i8(3)
    yield nn.Dilate(strides=(3, 1, 2), dilation_value=-4.0), i8(2, 2, 3)
    yield nn.FifoBuffer(axis=-1), i8(2, 2), i8(2, 5)
    yield nn.FifoBuffer(), f32(3, 2), -f32(3, 2)
    yield nn.BatchFlatten(), i8(3)
    yield nn.BatchFlatten(), i8(2, 3, 1, 2)
    for layout, mode in product(("NCHW", "NHWC"), ("DCR", "CRD")):
        yield nn.DepthToSpace(block_size=2, layout=layout, mode=mode), i8(2, 8, 3, 8)
    for layout in ("NCHW", "NHWC"):
        yield nn.SpaceToDepth(block_size=3, layout=layout), i8(2, 3, 6, 3)
    yield nn.SpaceToBatchND(block_shape=(3,), paddings=((1, 1),), pad_value=7.0), i8(2, 4, 2, 2)
    yield nn.BatchToSpaceND(block_shape=(2, 3), crops=((1, 0), (2, 3))), i8(12, 2, 3)


def resizes():
    for method, mode in [*product(METHODS[:2], COORDINATE_MODES), ("cubic", "tf_crop_and_resize")]:
        resize = image.Resize2D(
            size=(7, 1),
            roi=(-0.2, 0.1, 0.9, 0.6),
            method=method,
            coordinate_transformation_mode=mode,
            extrapolation_value=9.0,
        )
        yield resize, f32(1, 2, 3, 4)
    for rounding in ROUNDINGS:
        yield (
            image.Resize1D(size=(4,), method="nearest_neighbor", rounding_method=rounding),
            i8(1, 2, 6),
        )
    for dtype, method in (
        ("uint8", "linear"),
        ("uint8", "cubic"),
        ("float16", "linear"),
        ("float64", "cubic"),
    ):
        yield (
            image.Resize2D(size=(5, 3), layout="NHWC", method=method, cubic_exclude=1),
            tensor(dtype, 1, 3, 5, 2),
        )
    yield image.Resize3D(size=(3, 2, 5), method="cubic", out_dtype="float32"), i8(1, 1, 2, 3, 3)
    yield nn.Upsampling(scale_h=2, scale_w=1.5, layout="NCHW2c"), i8(1, 1, 2, 3, 2)
    yield nn.Upsampling(scale_h=2, scale_w=3, method="bicubic", align_corners=True), f32(1, 1, 3, 2)
    yield nn.Upsampling3D(scale_d=2, scale_h=0.5, scale_w=3, layout="NDHWC"), f32(1, 2, 4, 2, 2)


WILD = (np.nan, np.inf, -np.inf, 3e38, -1e10)


def with_wild_values(array):
    array.flat[: len(WILD)] = WILD
    return array


def samplings():
    """Positions and indices come from the data, so some of them lie far outside."""
    boxes = floats([[0.1, 0.2, 0.9, 0.7], [1.2, -0.3, 0.1, 0.8], WILD[:4], [0, 0, 1, 1]])
    for method, size in product(("bilinear", "nearest_neighbor"), ((3, 4), (1, 2))):
        crop = image.CropAndResize(crop_size=size, method=method, extrapolation_value=3.0)
        yield crop, i8(2, 2, 5, 4), boxes, ints([1, -5, 0, 1 << 30])
    modes = product(("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection"), (0, 1))
    for method, padding, aligned in modes:
        sample = image.GridSample(method=method, padding_mode=padding, align_corners=bool(aligned))
        yield sample, f32(2, 2, 1 + 2 * aligned, 4), with_wild_values(2 * f32(2, 2, 3, 5))
    yield (
        image.GridSample(layout="NCDHW"),
        tensor("float64", 1, 2, 2, 3, 2),
        tensor("float64", 1, 3, 2, 2, 2),
    )
    yield (
        image.GridSample(padding_mode="reflection"),
        tensor("float16", 1, 1, 1, 3),
        f32(1, 2, 2, 2),
    )
    yield image.AffineGrid(target_shape=(2, 5)), tensor("float64", 2, 2, 3)
    deformed = nn.DeformableConv2D(
        padding=(1, 0), strides=(2, 1), groups=2, deformable_groups=2, data_layout="NHWC"
    )
    yield deformed, f32(2, 5, 4, 4), with_wild_values(2 * f32(2, 3, 3, 16)), f32(2, 2, 2, 2)
    for multiplies in (False, True):
        correlate = nn.Correlation(
            kernel_size=3,
            max_displacement=3,
            stride1=2,
            stride2=2,
            padding=(3, 2, 1, 4),
            is_multiply=multiplies,
        )
        yield correlate, f32(1, 2, 7, 6), f32(1, 2, 6, 7).reshape(1, 2, 7, 6)
    dilate = image.Dilation2D(
        padding=(1, 2), data_layout="NHWC", kernel_layout="HWI", out_dtype="int16"
    )
    yield dilate, i8(1, 4, 3, 2), i8(2, 3, 2)


def requantizations():
    per_axis = at([1e-12, 3e-8, 1.0, 700.0], [0, -5, 100, 7])
    for rounding, computed in product(("UPWARD", "TONEAREST"), ("None", "float32", "float64")):
        mode = {"rounding": rounding, "compute_dtype": computed}
        yield qnn.QnnRequantize(**mode, out_dtype="uint8"), i8(64), *at(0.25, 3), *at(1, 20)
        yield (
            qnn.QnnRequantize(**mode, out_dtype="int32", axis=0),
            tensor("int32", 4, 9),
            *per_axis,
            *at(1, -9),
        )
    yield qnn.QnnRequantize(out_dtype="int16"), tensor("int64", 9), *at(1e-5, 0), *at(1, 0)
    yield qnn.QnnRequantize(out_dtype="int8"), tensor("uint8"), *at([0.5], [128]), *at(0.5, 0)
    for dtype in ("int8", "uint16", "int32"):
        yield qnn.QnnQuantize(out_dtype=dtype, axis=0), with_wild_values(f32(4, 9)), *per_axis
        yield qnn.QnnDequantize(out_dtype="float16"), tensor(dtype, 9, 4), *per_axis


def quantized_products():
    zero, scales, bytes_ = ints(-7), (floats(1), floats(1)), tensor("uint8", 1, 3, 4, 4)
    wide = {"out_dtype": "int32"}
    yield (
        qnn.QnnConv2D(**wide, padding=(1, 2)),
        bytes_,
        i8(2, 3, 2, 3),
        zero,
        ints([5, -9]),
        *scales,
    )
    depthwise = qnn.QnnConv2D(**wide, groups=3, channels=6)
    for count in (3, 6):
        yield depthwise, bytes_, i8(3, 2, 2, 2), zero, ints(range(count)), *scales
    yield qnn.QnnConv2D(out_dtype="int16"), bytes_, i8(2, 3, 2, 2), ints([3]), zero, *scales
    yield (
        qnn.QnnConv2DTranspose(**wide, strides=(2, 2)),
        bytes_,
        i8(3, 2, 3, 3),
        zero,
        ints([1, 2]),
        *scales,
    )
    yield (
        qnn.QnnDense(units=2, out_dtype="int64"),
        tensor("int16", 3, 5),
        i8(2, 5),
        zero,
        ints([4, 0]),
        *scales,
    )
    yield (
        qnn.QnnBatchMatmul(**wide, transpose_a=True),
        i8(2, 4, 3),
        i8(1, 4, 2),
        zero,
        ints(9),
        *scales,
    )


def quantized_layers():
    inputs, output, every_byte = at(0.05, 3), at(0.03, -20), np.arange(-128, 128).astype(np.int8)
    rows = at([0.01, 0.02, 0.07], [1, -2, 3])
    for kind in (qnn.QnnAdd, qnn.QnnSubtract, qnn.QnnMul):
        yield kind(lhs_axis=0, rhs_axis=1), i8(3, 1), i8(2, 3, 4), *rows, *rows, *output
        yield kind(), tensor("int32", 8), tensor("int32"), *inputs, *output, *output
        yield kind(), tensor("uint8", 2, 3), tensor("uint8", 3), *inputs, *rows, *at(0.2, 100)
    parts = (i8(2, 1), i8(2, 3)), *zip(inputs, output)
    yield qnn.QnnConcatenate(axis=1), *parts, *output
    for name in ("abs", "erf", "exp", "hardswish", "log", "rsqrt", "sigmoid", "sqrt", "tanh"):
        yield OPERATORS[f"qnn.{name}"](), every_byte, *inputs, *output
    yield qnn.QnnTanh(), tensor("uint8", 9), *at(0.02, 128), *at(0.01, 128)
    for alpha in (0.0, 0.1, -0.3, 1.5):
        yield qnn.QnnLeakyRelu(alpha=alpha), every_byte, *inputs, *output
    for scale in (0.004, 0.1, 1.0):
        yield qnn.QnnSoftmax(axis=0), i8(7, 5), *at(scale, 3), *at(1 / 256, -128)
    yield (
        qnn.QnnAvgPool2D(pool_size=(3, 2), padding=(1,), ceil_mode=True),
        i8(1, 2, 4, 4),
        *inputs,
        *output,
    )


FAMILIES = (
    convolutions,
    matrix_products,
    pools,
    activations,
    losses,
    normalizations,
    movements,
    resizes,
    samplings,
    requantizations,
    quantized_products,
    quantized_layers,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_compute_matches_reference(family):
    with np.errstate(all="ignore"):
        assert_compute_matches_reference(family())


@pytest.mark.soak
@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "rv32imc"])
@pytest.mark.parametrize("family", FAMILIES)
def test_compute_matches_reference_on_a_core(family, target):
    with np.errstate(all="ignore"):
        assert_compute_matches_reference(family(), target)
