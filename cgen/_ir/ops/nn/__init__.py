"""Neural network operators, `nn.*`."""

from cgen._ir.ops.nn.activation import BiasAdd, Dropout, LeakyRelu, Prelu, Relu
from cgen._ir.ops.nn.adaptive import (
    AdaptiveAvgPool1D,
    AdaptiveAvgPool2D,
    AdaptiveAvgPool3D,
    AdaptiveMaxPool1D,
    AdaptiveMaxPool2D,
    AdaptiveMaxPool3D,
    GlobalAvgPool2D,
    GlobalMaxPool2D,
)
from cgen._ir.ops.nn.blocks import (
    BatchFlatten,
    BatchToSpaceND,
    DepthToSpace,
    SpaceToBatchND,
    SpaceToDepth,
)
from cgen._ir.ops.nn.convolution import Conv1D, Conv2D, Conv3D
from cgen._ir.ops.nn.dense import BatchMatmul, Dense, Matmul
from cgen._ir.ops.nn.flow import Correlation, DeformableConv2D
from cgen._ir.ops.nn.normalization import (
    BatchNorm,
    GroupNorm,
    InstanceNorm,
    L2Normalize,
    LayerNorm,
    Lrn,
)
from cgen._ir.ops.nn.padding import Dilate, FifoBuffer, MirrorPad, Pad
from cgen._ir.ops.nn.pooling import AvgPool1D, AvgPool2D, AvgPool3D, MaxPool1D, MaxPool2D, MaxPool3D
from cgen._ir.ops.nn.softmax import (
    CrossEntropy,
    CrossEntropyWithLogits,
    FastSoftmax,
    LogSoftmax,
    NllLoss,
    Softmax,
)
from cgen._ir.ops.nn.transposed import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from cgen._ir.ops.nn.upsampling import Upsampling, Upsampling3D
