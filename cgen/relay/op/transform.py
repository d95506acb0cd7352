"""Builders for the operators that convert, reshape, move and index elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized

from cgen._ir.ops import tensor as ops
from cgen._ir.ops.checks import require_choice
from cgen._ir.relay.expr import Call, Constant, Expr, Tuple, TupleWrapper, const
from cgen.relay.op._arguments import called
from cgen.relay.op._building import Integers, as_expr, as_tuple, call

__all__ = [
    "adv_index",
    "arange",
    "broadcast_to",
    "broadcast_to_like",
    "cast",
    "cast_like",
    "collapse_sum_like",
    "collapse_sum_to",
    "cumprod",
    "cumsum",
    "dft",
    "expand_dims",
    "full",
    "full_like",
    "gather",
    "gather_nd",
    "invert_permutation",
    "layout_transform",
    "matrix_set_diag",
    "meshgrid",
    "one_hot",
    "reinterpret",
    "repeat",
    "reshape",
    "reshape_like",
    "reverse",
    "reverse_reshape",
    "reverse_sequence",
    "scatter_elements",
    "scatter_nd",
    "sequence_mask",
    "slice_like",
    "sliding_window",
    "sparse_to_dense",
    "split",
    "squeeze",
    "stft",
    "strided_set",
    "strided_slice",
    "take",
    "tile",
    "transpose",
    "trilu",
    "unravel_index",
    "where",
]


def sliding_window(data: Expr, axis: int, window_shape: Integers, strides: Integers) -> Call:
    return call(ops.SlidingWindow, data, axis=axis, window_shape=window_shape, strides=strides)


def cast(data: Expr, dtype: str) -> Call:
    return call(ops.Cast, data, dtype=dtype)


def cast_like(data: Expr, dtype_like: Expr) -> Call:
    return call(ops.CastLike, data, dtype_like)


def reinterpret(data: Expr, dtype: str) -> Call:
    return call(ops.Reinterpret, data, dtype=dtype)


def expand_dims(data: Expr, axis: int, num_newaxis: int = 1) -> Call:
    return call(ops.ExpandDims, data, axis=axis, num_newaxis=num_newaxis)


def transpose(data: Expr, axes: Integers | None = None) -> Call:
    return call(ops.Transpose, data, axes=axes)


def squeeze(data: Expr, axis: Integers | None = None) -> Call:
    return call(ops.Squeeze, data, axis=axis)


def reshape(data: Expr, newshape: Integers, allowzero: bool = False) -> Call:
    return call(ops.Reshape, data, newshape=newshape, allowzero=allowzero)


def reverse_reshape(data: Expr, newshape: Integers) -> Call:
    return call(ops.ContribReverseReshape, data, newshape=newshape)


def reshape_like(
    data: Expr,
    shape_like: Expr,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Call:
    return called(ops.ReshapeLike, locals())


def scatter_elements(
    data: Expr, indices: Expr, updates: Expr, axis: int = 0, reduction: str = "update"
) -> Call:
    return call(ops.ScatterElements, data, indices, updates, axis=axis, reduction=reduction)


def scatter_nd(data: Expr, indices: Expr, updates: Expr, mode: str = "update") -> Call:
    return call(ops.ScatterNd, data, indices, updates, mode=mode)


def take(
    data: Expr, indices: Expr, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Call:
    return call(ops.Take, data, indices, axis=axis, batch_dims=batch_dims, mode=mode)


def full(fill_value: Expr, shape: Integers = (), dtype: str = "") -> Call:
    return call(ops.Full, fill_value, shape=shape, dtype=dtype)


def full_like(data: Expr, fill_value: Expr) -> Call:
    return call(ops.FullLike, data, fill_value)


def repeat(data: Expr, repeats: int, axis: int) -> Call:
    return call(ops.Repeat, data, repeats=repeats, axis=axis)


def tile(data: Expr, reps: Integers) -> Call:
    return call(ops.Tile, data, reps=reps)


def reverse(data: Expr, axis: int) -> Call:
    return call(ops.Reverse, data, axis=axis)


def reverse_sequence(data: Expr, seq_lengths: Expr, seq_axis: int = 1, batch_axis: int = 0) -> Call:
    return call(ops.ReverseSequence, data, seq_lengths, seq_axis=seq_axis, batch_axis=batch_axis)


def where(condition: Expr, x: Expr, y: Expr) -> Call:
    return call(ops.Where, condition, x, y)


def broadcast_to(data: Expr, shape: Integers) -> Call:
    return call(ops.BroadcastTo, data, shape=shape)


def broadcast_to_like(data: Expr, broadcast_type: Expr) -> Call:
    return call(ops.BroadcastToLike, data, broadcast_type)


def collapse_sum_like(data: Expr, collapse_type: Expr) -> Call:
    return call(ops.CollapseSumLike, data, collapse_type)


def slice_like(data: Expr, shape_like: Expr, axes: Integers | None = None) -> Call:
    return call(ops.SliceLike, data, shape_like, axes=axes)


def layout_transform(data: Expr, src_layout: str, dst_layout: str) -> Call:
    return call(ops.LayoutTransform, data, src_layout=src_layout, dst_layout=dst_layout)


def gather(data: Expr, axis: int, indices: Expr) -> Call:
    return call(ops.Gather, data, indices, axis=axis)


def gather_nd(
    data: Expr, indices: Expr, batch_dims: int = 0, index_rank: int | None = None
) -> Call:
    return call(ops.GatherNd, data, indices, batch_dims=batch_dims, index_rank=index_rank)


def sequence_mask(data: Expr, valid_length: Expr, mask_value: float = 0, axis: int = 0) -> Call:
    return call(ops.SequenceMask, data, valid_length, mask_value=mask_value, axis=axis)


def one_hot(
    indices: Expr, on_value: Expr, off_value: Expr, depth: int | Constant, axis: int, dtype: str
) -> Call:
    return call(ops.OneHot, indices, on_value, off_value, depth=depth, axis=axis, dtype=dtype)


def unravel_index(indices: Expr, shape: Expr) -> Call:
    return call(ops.UnravelIndex, indices, shape)


def adv_index(inputs: Expr | Iterable[Expr]) -> Call:
    return call(ops.AdvIndex, as_tuple(inputs))


def invert_permutation(data: Expr) -> Call:
    return call(ops.InvertPermutation, data)


def arange(
    start: Expr, stop: Expr | None = None, step: Expr | None = None, dtype: str = "float32"
) -> Call:
    if stop is None:
        start, stop = const(0, dtype), start
    bounds = {"start": start, "stop": stop, "step": const(1, dtype) if step is None else step}
    known = {name: bound if isinstance(bound, Constant) else None for name, bound in bounds.items()}
    return call(ops.Arange, *bounds.values(), **known, dtype=dtype)


def meshgrid(data: Iterable[Expr], indexing: str = "ij") -> TupleWrapper:
    vectors = Tuple(data)
    return TupleWrapper(call(ops.Meshgrid, vectors, indexing=indexing), len(vectors.fields))


def collapse_sum_to(data: Expr, shape: Sequence[int] | Constant) -> Call:
    return call(ops.CollapseSumTo, data, as_expr(shape, "int32"), shape=shape)


def split(data: Expr, indices_or_sections: int | Sequence[int], axis: int = 0) -> TupleWrapper:
    cuts = indices_or_sections
    count = len(cuts) + 1 if isinstance(cuts, Sized) else int(cuts)
    return TupleWrapper(call(ops.Split, data, indices_or_sections=cuts, axis=axis), count)


def strided_slice(
    data: Expr,
    begin: Integers,
    end: Integers,
    strides: Integers | None = None,
    axes: Integers | None = None,
    slice_mode: str = "end",
) -> Call:
    strides = [1] if strides is None else strides
    return called(ops.StridedSlice, locals())


def strided_set(
    data: Expr,
    v: Expr,
    begin: Expr | Sequence[int],
    end: Expr | Sequence[int],
    strides: Expr | Sequence[int] | None = None,
) -> Call:
    bounds = (begin, end, [1] if strides is None else strides)
    return call(ops.StridedSet, data, v, *map(as_expr, bounds))


def sparse_to_dense(
    sparse_indices: Expr,
    output_shape: Integers,
    sparse_values: Expr,
    default_value: Expr | float = 0,
) -> Call:
    args = (sparse_indices, sparse_values, as_expr(default_value))
    return call(ops.SparseToDense, *args, output_shape=output_shape)


def matrix_set_diag(
    data: Expr, diagonal: Expr, k: int | Sequence[int] = 0, align: str = "RIGHT_LEFT"
) -> Call:
    require_choice(align, ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"), "align")
    band = k if isinstance(k, Sequence) else [k]
    return call(
        ops.MatrixSetDiag,
        data,
        diagonal,
        k1=band[0],
        k2=band[-1],
        super_diag_right_align=align.startswith("RIGHT"),
        sub_diag_right_align=align.endswith("RIGHT"),
    )


def cumsum(
    data: Expr, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None
) -> Call:
    return call(ops.Cumsum, data, axis=axis, dtype=dtype or "", exclusive=bool(exclusive))


def cumprod(
    data: Expr, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None
) -> Call:
    return call(ops.Cumprod, data, axis=axis, dtype=dtype or "", exclusive=bool(exclusive))


def stft(
    data: Expr,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Expr | None = None,
    normalized: bool = False,
    onesided: bool = True,
) -> Call:
    window = call(ops.Ones, shape=n_fft, dtype="int32") if window is None else window
    hop_length = n_fft // 4 if hop_length is None else hop_length
    win_length = n_fft if win_length is None else win_length
    return called(ops.Stft, locals())


def dft(re_data: Expr, im_data: Expr, inverse: bool | None = False) -> TupleWrapper:
    return TupleWrapper(call(ops.Dft, re_data, im_data, inverse=bool(inverse)), 2)


def trilu(data: Expr, k: Expr | int, upper: bool = True) -> Call:
    return call(ops.Trilu, data, as_expr(k, "int32"), upper=upper)
