"""Type rules, reached through the builders."""

import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._ir.relay.expr import Call, Tuple, TupleWrapper, Var, const
from cgen._ir.relay.types import AnyDim, TensorType, TupleType, tensor_leaves
from cgen.relay import op

OPEN = AnyDim()


def x(*shape, dtype="float32"):
    return Var("x", TensorType(shape, dtype))


def i(*shape):
    return x(*shape, dtype="int32")


def type_of(expr):
    if isinstance(expr, TupleWrapper):
        return type_of(expr.astuple())
    if isinstance(expr, Tuple):
        return TupleType(map(type_of, expr.fields))
    if isinstance(expr, Call):
        return expr.operator.infer(*map(type_of, expr.args))
    return expr.checked_type


def name_of(case):
    call = case.astuple() if isinstance(case, TupleWrapper) else case
    return call.operator.op_name if isinstance(call, Call) else ""


SHAPES = [
    (op.add(x(OPEN, 1, OPEN), x(3, 5)), [(OPEN, 3, 5)]),
    (op.exp(data=x(OPEN)), [(OPEN,)]),
    (op.where(i(1), x(OPEN, 1), x(2)), [(OPEN, 2)]),
    (op.reshape(x(OPEN, 3, 4), (0, -1)), [(OPEN, 12)]),
    (op.reshape(x(OPEN, 3, 4), [-1, 4]), [(OPEN, 4)]),
    (op.reshape(x(2, 3), np.int64(-1)), [(6,)]),
    (op.reverse_reshape(x(2, 3, 4), const([-1, 0])), [(6, 4)]),
    (op.squeeze(x(OPEN, 1, OPEN), [1, 2]), [(OPEN,)]),
    (op.expand_dims(x(OPEN), -1, 2), [(OPEN, 1, 1)]),
    (op.concatenate([x(OPEN, 2), x(3, OPEN)], 1), [(3, OPEN)]),
    (op.concatenate(op.split(x(6), 3).astuple(), 0), [(6,)]),
    (op.stack((x(OPEN), x(3)), -1), [(3, 2)]),
    (op.split(x(OPEN, 2), np.array([1, 4])), [(1, 2), (3, 2), (OPEN, 2)]),
    (op.transpose(x(OPEN, 2, 3)), [(3, 2, OPEN)]),
    (op.tile(x(OPEN, 2), 3), [(OPEN, 6)]),
    (op.repeat(x(OPEN, 2), 2, 0), [(OPEN, 2)]),
    (op.strided_slice(x(OPEN, 9), [1], [8], [3], axes=[1]), [(OPEN, 3)]),
    (op.strided_set(x(4, 4), x(2, 2), [0, 0], [2, 2]), [(4, 4)]),
    (op.take(x(OPEN, 7), i(OPEN, 2), axis=0), [(OPEN, 2, 7)]),
    (op.gather(x(2, 7), 1, i(2, 3)), [(2, 3)]),
    (op.layout_transform(x(OPEN, 7), "NC", "CN4c"), [(2, OPEN, 4)]),
    (op.sum(x(OPEN, 3), 1, keepdims=True), [(OPEN, 1)]),
    (op.argmax(x(OPEN, 3), axis=0, select_last_index=True), [(3,)]),
    (op.std(x(OPEN, 3), 0), [(3,)]),
    (op.mean_std(x(1, 2, 3), 2), [(1, 2), (1, 2)]),
    (op.mean_variance(x(1, 2, 3), 2, exclude=True), [(3,), (3,)]),
    (op.logsumexp(x(2, 3), -1), [(2,)]),
    (op.cumsum(x(OPEN, 2)), [(OPEN,)]),
    (op.topk(x(OPEN, 9), const(4)), [(OPEN, 4), (OPEN, 4)]),
    (op.einsum([x(OPEN, 2), x(2, 5)], "ij,jk->ik"), [(OPEN, 5)]),
    (op.arange(const(5.0)), [(5,)]),
    (op.arange(i(), dtype="int32"), [(OPEN,)]),
    (op.zeros(3, np.dtype("int8")), [(3,)]),
    (op.full(const(1)), [()]),
    (op.meshgrid([x(2), x(3)], "xy"), [(3, 2), (3, 2)]),
    (op.collapse_sum_to(x(2, 3), (3,)), [(3,)]),
    (op.sparse_to_dense(i(2), [5], x(2)), [(5,)]),
    (op.matrix_set_diag(x(3, 4), x(2, 3), (0, 1), "LEFT_RIGHT"), [(3, 4)]),
    (op.trilu(x(3, 4), -1), [(3, 4)]),
    (op.stft(x(OPEN, 20), 8), [(OPEN, 5, 7, 2)]),
    (op.stft(x(1, 20), 8, window=x(OPEN)), [(1, 5, 7, 2)]),
    (op.dft(x(4), x(4)), [(4,), (4,)]),
    (op.annotation.stop_fusion(x(2)), [(2,)]),
    (op.vision.get_valid_counts(x(1, OPEN, 6), 0.5), [(1,), (1, OPEN, 6), (1, OPEN)]),
    (op.vision.non_max_suppression(x(1, 5, 6), i(1), i(1, 5)), [(1, 5), (1, 1)]),
    (op.vision.roi_align(x(1, 3, 8, 8), x(OPEN, 5), (2, 2), 1), [(OPEN, 3, 2, 2)]),
    (op.vision.multibox_prior(x(1, 1, 2, 3), ratios=[1, 2]), [(1, 12, 4)]),
]

REFUSALS = [
    (op.add(x(3), x(4)), "do not broadcast"),
    (op.add(x(3), i(3)), "different data types"),
    (op.left_shift(x(3), x(3)), "not float32"),
    (op.exp(i(3)), "not int32"),
    (op.reinterpret(x(2), "int8"), "differ in width"),
    (op.clip(x(2), np.nan, 1), "not a number"),
    (op.fixed_point_multiply(i(2), 2**31, 0), "no int32"),
    (op.reshape(x(2, 3), (4, -1)), "has 6 elements"),
    (op.reshape(x(2, 3), (-1, -1)), "more than one -1"),
    (op.reshape(x(6), (-3,)), "past the end"),
    (op.reshape(x(6), (-4, -1, -1)), "cannot split"),
    (op.reshape(x(6), (-5,)), "no meaning"),
    (op.squeeze(x(2), 0), "not 1"),
    (op.squeeze(x(OPEN)), "open dimension"),
    (op.expand_dims(x(2), 0, 10**9), "limit"),
    (op.transpose(x(2, 3), (0, -2)), "twice"),
    (op.concatenate([x(2, 3), x(2, 4)], 0), "tensor 1 must have shape"),
    (op.concatenate([], 0), "one or more"),
    (op.split(x(5), 2), "equal sections"),
    (op.split(x(5), [3, 2]), "rise strictly"),
    (op.strided_slice(x(5), [0], [5], [0]), "stride is 0"),
    (op.slice_like(x(2), x(3)), "cannot take 3"),
    (op.broadcast_to(x(2, 3), (3,)), "does not broadcast"),
    (op.zeros((-1,), "int8"), "negative"),
    (op.layout_transform(x(2, 3), "NC", "NH"), "different axes"),
    (op.layout_transform(x(2, 3), "NC", "NC4h"), "not a layout"),
    (op.sum(x(3), 2), "out of range"),
    (op.max(x(0)), "empty"),
    (op.mean(x(200, dtype="int8")), "does not fit"),
    (op.take(x(3), x(3)), "integer type"),
    (op.take(x(0), i(3)), "empty"),
    (op.take(x(3), i(3), mode="raise"), "mode must be one of"),
    (op.gather(x(2, 3), 0, i(2, 4)), "exceed"),
    (op.gather_nd(x(2), i(2, 3)), "2 coordinates for 1 axes"),
    (op.scatter_nd(x(4, 2), i(1, 3), x(3, 3)), "the updates must have shape"),
    (op.topk(x(3), 4), "only 3"),
    (op.einsum([x(2, 3)], "ii"), "differ in size"),
    (op.einsum([x(2)], "i->j"), "in an operand"),
    (op.arange(const(1.0), const(0.0)), "do not lead"),
    (op.stft(x(1, 4), 8), "exceeds"),
    (op.vision.non_max_suppression(x(1, 5, 5), i(1), i(1, 5)), "column 5"),
    (op.vision.yolo_reorg(x(1, 3, 4, 4), 2), "must divide"),
]


@pytest.mark.parametrize(("expr", "shapes"), SHAPES, ids=name_of)
def test_shapes(expr, shapes):
    assert [leaf.shape for leaf in tensor_leaves(type_of(expr))] == shapes


@pytest.mark.parametrize(("expr", "cause"), REFUSALS, ids=name_of)
def test_refusals(expr, cause):
    with pytest.raises(Error, match=cause):
        type_of(expr)


def test_a_symbol_survives_where_its_dimension_does():
    batch = AnyDim("n")
    data = x(batch, 2, 3)
    result = op.sum(op.reshape(op.add(data, data), (0, -1)), 1)
    assert type_of(result).shape == (batch,)


def test_an_attribute_cannot_be_computed():
    with pytest.raises(Error, match="newshape of reshape must be known at compile time"):
        op.reshape(x(2), i(1))
