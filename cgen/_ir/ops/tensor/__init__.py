"""The operators on plain tensors. Each class is named after its operator, in CamelCase."""

from cgen._ir.ops.tensor.arithmetic import (
    Add,
    Divide,
    FloorDivide,
    FloorMod,
    Maximum,
    Minimum,
    Mod,
    Multiply,
    Power,
    Subtract,
    TruncDivide,
    TruncMod,
)
from cgen._ir.ops.tensor.broadcast import (
    BroadcastTo,
    BroadcastToLike,
    CollapseSumLike,
    CollapseSumTo,
)
from cgen._ir.ops.tensor.conversion import Cast, CastLike, Reinterpret
from cgen._ir.ops.tensor.creation import (
    Arange,
    Full,
    FullLike,
    NdarraySize,
    Ones,
    OnesLike,
    ShapeOf,
    Zeros,
    ZerosLike,
)
from cgen._ir.ops.tensor.einsum import Einsum
from cgen._ir.ops.tensor.fixed_point import FixedPointMultiply, FixedPointMultiplyPerAxis
from cgen._ir.ops.tensor.fourier import Dft, Stft
from cgen._ir.ops.tensor.functions import (
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Cos,
    Cosh,
    Erf,
    Exp,
    FastErf,
    FastExp,
    FastTanh,
    Log,
    Log2,
    Log10,
    Rsqrt,
    Sigmoid,
    Sin,
    Sinh,
    Sqrt,
    Tan,
    Tanh,
)
from cgen._ir.ops.tensor.indexing import AdvIndex, Gather, GatherNd, Take, UnravelIndex
from cgen._ir.ops.tensor.joining import Concatenate, Meshgrid, Split, Stack
from cgen._ir.ops.tensor.layout import LayoutTransform
from cgen._ir.ops.tensor.logic import (
    BitwiseAnd,
    BitwiseNot,
    BitwiseOr,
    BitwiseXor,
    Equal,
    Greater,
    GreaterEqual,
    LeftShift,
    Less,
    LessEqual,
    LogicalAnd,
    LogicalNot,
    LogicalOr,
    LogicalXor,
    NotEqual,
    RightShift,
)
from cgen._ir.ops.tensor.movement import (
    Repeat,
    Reverse,
    ReverseSequence,
    SlidingWindow,
    Tile,
    Transpose,
)
from cgen._ir.ops.tensor.reduction import (
    All,
    Any,
    Argmax,
    Argmin,
    Max,
    Mean,
    Min,
    Prod,
    Sum,
    Variance,
)
from cgen._ir.ops.tensor.reshape import (
    ContribReverseReshape,
    ExpandDims,
    Reshape,
    ReshapeLike,
    Reshaping,
    Squeeze,
)
from cgen._ir.ops.tensor.scan import Cumprod, Cumsum
from cgen._ir.ops.tensor.scatter import InvertPermutation, ScatterElements, ScatterNd, SparseToDense
from cgen._ir.ops.tensor.selection import MatrixSetDiag, OneHot, SequenceMask, Trilu, Where
from cgen._ir.ops.tensor.slicing import SliceLike, StridedSet, StridedSlice
from cgen._ir.ops.tensor.sorting import Argsort, Searchsorted, Sort, Topk
from cgen._ir.ops.tensor.unary import (
    Abs,
    Ceil,
    Clip,
    Copy,
    Floor,
    Isfinite,
    Isinf,
    Isnan,
    Negative,
    Round,
    Sign,
    StopFusion,
    Trunc,
)
