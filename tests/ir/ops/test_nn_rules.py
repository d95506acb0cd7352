"""Type rules of nn.*, image.* and qnn.*: what they deduce, carry and refuse."""

import pytest

from cgen._base.errors import Error
from cgen._ir.ops import image, nn, qnn
from cgen._ir.relay.types import AnyDim, TensorType, TupleType


def f32(*shape):
    return TensorType(shape, "float32")


def i8(*shape):
    return TensorType(shape, "int8")


def i32(*shape):
    return TensorType(shape, "int32")


IMAGE = f32(1, 4, 6, 6)
PAIR = (f32(), i32())
ZEROS_AND_SCALES = (i32(), i32(), f32(), f32())

DEDUCED = [
    (nn.Conv2D(channels=8, kernel_size=(3, 2)), IMAGE, [f32(8, 4, 3, 2)]),
    (
        nn.Conv2D(channels=8, kernel_size=(3, 2), groups=2, kernel_layout="HWIO"),
        IMAGE,
        [f32(3, 2, 2, 8)],
    ),
    (nn.Conv2D(channels=8), IMAGE, [None]),
    (nn.Conv1D(channels=5, kernel_size=(3,), data_layout="NWC"), f32(1, 9, 2), [f32(5, 2, 3)]),
    (nn.Conv2DTranspose(channels=6, kernel_size=(2, 3), groups=2), IMAGE, [f32(4, 3, 2, 3)]),
    (
        nn.DeformableConv2D(channels=2, kernel_size=(3, 3)),
        IMAGE,
        [f32(1, 18, 4, 4), f32(2, 4, 3, 3)],
    ),
    (nn.Dense(units=3), f32(2, 7), [f32(3, 7)]),
    (nn.Matmul(units=3, transpose_a=True), f32(2, 7), [f32(2, 3)]),
    (nn.BiasAdd(axis=-1), IMAGE, [f32(6)]),
    (nn.Prelu(), IMAGE, [f32(4)]),
    (nn.BatchNorm(), IMAGE, [f32(4)] * 4),
    (nn.LayerNorm(), IMAGE, [f32(6)] * 2),
    (qnn.QnnDense(units=3, out_dtype="int32"), i8(2, 7), [i8(3, 7), None, None, None, None]),
]


@pytest.mark.parametrize(("operator", "data", "expected"), DEDUCED)
def test_parameters_follow_from_the_data(operator, data, expected):
    assert list(operator.deduce(data, *[None] * len(expected))) == [data, *expected]
    assert not any(operator.deduce(*[None] * (len(expected) + 1)))


OPEN_BATCH = [
    (nn.Conv2D(strides=(2, 2)), [f32(3, 4, 2, 2)], (3, 3, 3)),
    (nn.Conv2DTranspose(), [f32(4, 3, 2, 2)], (3, 7, 7)),
    (nn.Dense(units=None), [f32(5, 6)], (4, 6, 5)),
    (nn.MaxPool2D(pool_size=(2, 2)), [], (4, 5, 5)),
    (nn.GlobalAvgPool2D(), [], (4, 1, 1)),
    (nn.BatchFlatten(), [], (144,)),
    (nn.Softmax(), [], (4, 6, 6)),
    (nn.GroupNorm(num_groups=2), [f32(4), f32(4)], (4, 6, 6)),
    (nn.Pad(pad_width=((0, 0), (0, 0), (1, 2), (0, -1))), [f32()], (4, 9, 5)),
    (nn.DepthToSpace(block_size=2), [], (1, 12, 12)),
    (nn.Upsampling(scale_h=2, scale_w=1.5), [], (4, 12, 9)),
    (nn.Correlation(), [IMAGE], (9, 4, 4)),
    (image.Resize2D(size=(2, 3)), [], (4, 2, 3)),
    (image.GridSample(), [f32(1, 2, 5, 3)], (4, 5, 3)),
    (image.Dilation2D(), [f32(4, 2, 2)], (4, 5, 5)),
    (qnn.QnnQuantize(out_dtype="int8", axis=1), [f32(4), i32(4)], (4, 6, 6)),
]


@pytest.mark.parametrize(("operator", "others", "rest"), OPEN_BATCH)
def test_an_open_batch_is_carried_through(operator, others, rest):
    batch = AnyDim()
    result = operator.infer(f32(batch, 4, 6, 6), *others)
    assert result.shape[0] is batch
    assert result.shape[1:] == rest


def test_an_open_image_size_gives_an_open_output_size():
    result = nn.Conv2D().infer(f32(1, 4, AnyDim(), 6), f32(2, 4, 3, 3))
    assert isinstance(result.shape[2], AnyDim)
    assert result.shape[3] == 4


def test_a_grouped_transposed_convolution_takes_a_scale_for_each_channel():
    convolve = qnn.QnnConv2DTranspose(groups=4, out_dtype="int32")
    result = convolve.infer(i8(1, 4, 6, 6), i8(4, 1, 2, 2), i32(), i32(), f32(), f32(4))
    assert result == i32(1, 4, 7, 7)


REFUSED = [
    (nn.Conv2D(), [IMAGE, f32(2, 3, 3, 3)], r"shape \(2, 4, 3, 3\), not \(2, 3, 3, 3\)"),
    (nn.Conv2D(channels=5), [IMAGE, f32(2, 4, 3, 3)], "5 output channels"),
    (nn.Conv2D(kernel_size=(2, 2)), [IMAGE, f32(2, 4, 3, 3)], r"\(2, 4, 2, 2\)"),
    (nn.Conv2D(groups=4), [IMAGE, f32(4, 4, 3, 3)], r"\(4, 1, 3, 3\)"),
    (nn.Conv2D(groups=2, channels=4), [IMAGE, f32(2, 2, 3, 3)], r"\(4, 2, 3, 3\)"),
    (nn.Conv2D(groups=2), [IMAGE, f32(3, 2, 3, 3)], "3 output channels do not divide"),
    (nn.Conv2D(groups=0), [IMAGE, f32(2, 4, 3, 3)], "groups must be positive"),
    (nn.Conv2D(), [IMAGE, f32(2, 4, 7, 3)], "window of 7 does not fit"),
    (nn.Conv2D(strides=(0, 1)), [IMAGE, f32(2, 4, 3, 3)], "strides must be positive"),
    (nn.Conv2D(strides=(1,)), [IMAGE, f32(2, 4, 3, 3)], "strides must have length 2"),
    (nn.Conv2D(padding=(1, 1, 1)), [IMAGE, f32(2, 4, 3, 3)], "padding must be"),
    (nn.Conv2D(padding=(-1, 0)), [IMAGE, f32(2, 4, 3, 3)], "must not be negative"),
    (nn.Conv2D(data_layout="NCHW4c"), [IMAGE, f32(2, 4, 3, 3)], "data_layout"),
    (nn.Conv2D(strides=(1, 1 << 40)), [IMAGE, f32(2, 4, 3, 3)], "must be below"),
    (nn.Conv2DTranspose(padding=(4, 4)), [IMAGE, f32(4, 2, 1, 1)], "padding leaves"),
    (nn.Dense(units=None), [f32(2, 7), f32(3, 6)], "7 terms"),
    (nn.Dense(units=4), [f32(2, 7), f32(3, 7)], "units is 4"),
    (nn.BatchMatmul(), [f32(2, 3, 4), f32(3, 4, 5)], "do not broadcast"),
    (nn.BiasAdd(), [IMAGE, f32(6)], r"bias along axis 1 must have shape \(4\)"),
    (nn.BiasAdd(), [IMAGE, i32(4)], "different data types"),
    (nn.MaxPool2D(pool_size=(2, 2), layout="NCHH"), [IMAGE], "each axis once"),
    (nn.MaxPool2D(pool_size=(2, 2), out_layout="NHWC"), [IMAGE], "keeps the layout"),
    (nn.AdaptiveAvgPool2D(output_size=(0, 2)), [IMAGE], "output_size must be positive"),
    (nn.Softmax(), [i8(3)], "floating-point"),
    (nn.Softmax(axis=4), [IMAGE], "out of range"),
    (nn.GroupNorm(num_groups=3), [IMAGE, f32(4), f32(4)], "do not divide"),
    (nn.Lrn(size=4), [IMAGE], "odd"),
    (nn.Lrn(size=2**63 - 1), [IMAGE], "size must be below"),
    (nn.Correlation(stride1=1 << 40), [IMAGE, IMAGE], "must be below"),
    (nn.Correlation(max_displacement=3), [IMAGE, IMAGE], "too short"),
    (nn.Pad(pad_width=((1, 1),)), [IMAGE, f32()], "4 pairs"),
    (nn.Pad(pad_width=((3, 0),), pad_mode="reflect"), [f32(3), f32()], "at least 4"),
    (nn.Pad(pad_width=((-2, -2),)), [f32(3), f32()], "cannot be removed"),
    (nn.MirrorPad(pad_width=((4, 0),)), [f32(3)], "at least 4"),
    (nn.FifoBuffer(), [f32(4), f32(3)], "do not fit"),
    (nn.SpaceToDepth(block_size=4), [IMAGE], "does not divide"),
    (nn.Upsampling(scale_h=0.01, scale_w=1), [IMAGE], "must be positive"),
    (image.Resize2D(), [IMAGE], "size must have length 2"),
    (image.Resize2D(size=(2, 2), method="area"), [IMAGE], "method must be one of"),
    (
        image.Resize2D(size=(2, 2), coordinate_transformation_mode="tf_crop_and_resize"),
        [IMAGE],
        "roi",
    ),
    (image.GridSample(), [IMAGE, f32(1, 5, 5, 2)], "the grid must have shape"),
    (qnn.QnnConv2D(), [i8(1, 4, 6, 6), i8(2, 4, 3, 3), *ZEROS_AND_SCALES], "out_dtype"),
    (qnn.QnnQuantize(out_dtype="int8"), [IMAGE, f32(4), i32()], "a vector of 6"),
    (qnn.QnnRequantize(out_dtype="int8"), [i8(3), i32(), i32(), *PAIR], "must be float32"),
    (qnn.QnnRequantize(out_dtype="int8", rounding="EVEN"), [i8(3), *PAIR, *PAIR], "rounding"),
    (qnn.QnnTanh(), [i32(3), *PAIR, *PAIR], "not int32"),
    (
        qnn.QnnConcatenate(),
        [TupleType([i8(2), i8(2)]), TupleType([f32()]), TupleType([i32()]), *PAIR],
        "as many scales",
    ),
]


@pytest.mark.parametrize(("operator", "types", "cause"), REFUSED)
def test_a_wrong_call_is_refused_with_its_cause(operator, types, cause):
    with pytest.raises(Error, match=cause):
        operator.infer(*types)
