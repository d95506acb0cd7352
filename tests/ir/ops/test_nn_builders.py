"""The builders of relay.nn, relay.image and relay.qnn."""

import inspect

import pytest

from cgen._ir.relay.expr import TupleGetItem, Var
from cgen._ir.relay.operator import OPERATORS
from cgen.relay import qnn
from cgen.relay.op import image, nn

MODULES = {"nn": nn, "image": image, "qnn": qnn}
NAMES = [name for name in sorted(OPERATORS) if name.partition(".")[0] in MODULES]
X, Y = Var("x"), Var("y")

# A value for each kind of attribute that a builder requires.
SAMPLES = {
    "int": 1,
    "int | None": 1,
    "float": 0.5,
    "bool": True,
    "str": "NCHW",
    "Sizes": 1,
    "Sizes | None": 1,
    "Sequence[int]": [1, 1],
    "Widths": [[0, 1]],
}


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"qnn.concatenate"}))
def test_each_operator_has_a_builder_that_keeps_the_order_of_its_operands(name):
    module, _, function = name.partition(".")
    builder = getattr(MODULES[module], function)
    arguments = [
        Var(parameter.name) if parameter.annotation == "Expr" else SAMPLES[parameter.annotation]
        for parameter in inspect.signature(builder).parameters.values()
        if parameter.default is parameter.empty
    ]
    built = builder(*arguments)
    call = getattr(built, "tuple_value", built)
    assert call.op.name == name
    assert len(call.args) == len(inspect.signature(call.operator.infer).parameters)
    operands = [argument for argument in arguments if isinstance(argument, Var)]
    assert list(call.args[: len(operands)]) == operands


def test_one_number_serves_every_axis_and_padding_names_both_sides():
    attrs = nn.conv2d(X, Y, strides=2, padding=[1, 3], kernel_size=5).operator
    assert (attrs.strides, attrs.padding, attrs.kernel_size) == ((2, 2), (1, 3, 1, 3), (5, 5))
    assert nn.max_pool3d(X, pool_size=2, padding=1).operator.padding == (1,) * 6


def test_defaults_that_differ_from_those_of_the_text():
    assert nn.leaky_relu(X).operator.alpha == 0.01
    assert nn.lrn(X).operator.alpha == 1e-5
    assert nn.batch_matmul(X, Y).operator.transpose_b
    assert qnn.batch_matmul(X, Y, X, Y, X, Y).operator.transpose_b
    resize = image.resize2d(X, (2, 3)).operator
    assert (resize.roi, resize.rounding_method, resize.out_dtype) == ((0, 0, 0, 0), "", "")


def test_builders_that_choose_another_operator():
    assert nn.matmul(X, Y, transpose_b=True).op.name == "nn.dense"
    assert nn.global_avg_pool3d(X).operator == nn.adaptive_avg_pool3d(X, (1, 1, 1)).operator
    assert isinstance(nn.dropout(X), TupleGetItem)


def test_lists_of_operands_become_tuples():
    call = qnn.op.concatenate([X, Y], [Y, X], (X, X), X, Y, axis=1)
    assert [argument.fields for argument in call.args[:3]] == [(X, Y), (Y, X), (X, X)]
