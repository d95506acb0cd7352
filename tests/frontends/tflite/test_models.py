"""What imported models compute and show, on models small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers
from numpy.testing import assert_allclose, assert_array_equal

from cgen._base.errors import Error
from cgen._frontends.tflite import import_tflite, read_c_array
from cgen._ir.interpreter import run_model
from cgen._ir.relay.expr import Call, Constant
from cgen._ir.relay.operator import OPERATORS, Operator, Pattern, operator
from cgen._ir.relay.signature import Port, signature_of
from cgen._ir.relay.text import parse_module, print_module
from cgen._ir.relay.traversal import post_order
from cgen.relay.frontend import from_tflite
from tests.frontends.tflite import stateful
from tests.support.tflite_builder import Model, Subgraph, Tensor, constant, options, single


def run(model, *samples, shapes=None):
    """The first output for each sample, after the module has been printed and parsed."""
    module = parse_module(print_module(import_tflite(model.to_bytes(), shapes)))
    dtypes = [tensor.dtype for tensor in model.main.inputs]
    arrays = [list(map(np.array, sample, dtypes)) for sample in samples]
    return [outputs[0] for outputs in run_model(module, arrays)]


def nodes(model, kind):
    main = import_tflite(model.to_bytes())["main"]
    return [node for node in post_order(main) if isinstance(node, kind)]


def relu():
    data = Tensor((1, 3), "int8", 0.5, -1, name="serving:0", signature=(-1, 3))
    return single("RELU", [data], Tensor((1, 3), "int8", 0.25, 2, name="net/relu;1"))


def test_signature_and_layer_names_come_from_the_tensors():
    signature = signature_of(import_tflite(relu().to_bytes())["main"])
    assert signature.inputs == (Port("serving:0", (1, 3), "int8", 0.5, -1),)
    assert signature.outputs == (Port("net/relu;1", (1, 3), "int8", 0.25, 2),)
    assert [call.layer_name for call in nodes(relu(), Call)] == ["net/relu;1"]


def test_input_shapes_set_an_open_batch():
    (result,) = run(relu(), [[[-5, 0, 3], [127, -1, 1]]], shapes={"serving:0": (2, 3)})
    assert_array_equal(result, [[2, 4, 10], [127, 2, 6]])


def test_shape_arithmetic_is_folded():
    main = Model().main
    data = main.input((2, 3, 4))
    shape = main.op("SHAPE", [data], Tensor((3,), "int32"))
    first = options("StridedSlice", ShrinkAxisMask=1)
    bounds = [constant([0]), constant([1]), constant([1])]
    batch = main.op("STRIDED_SLICE", [shape, *bounds], Tensor((), "int32"), first)
    new_shape = main.op("PACK", [batch, constant(-1)], Tensor((2,), "int32"))
    model = main.returns(main.op("RESHAPE", [data, new_shape], Tensor((1, 1)))).model
    (reshape,) = nodes(model, Call)
    assert reshape.checked_type.shape == (2, 12)


def test_hybrid_weights_stay_int8():
    weights = constant([[1, 2], [3, -4]], "int8", scale=[0.5, 0.25])
    model = single("FULLY_CONNECTED", [Tensor((1, 2)), weights, None], Tensor((1, 2)))
    assert_allclose(run(model, [[[2, 10]]])[0], [[11, -8.5]])
    assert [c.array.dtype for c in nodes(model, Constant) if c.array.size == 4] == [np.int8]


def test_int4_weights_unpack_low_nibble_first():
    weights = Tensor((1, 3), "int4", 1.0, data=bytes([0xF1, 0x08]))
    data = Tensor((1, 3), "int8", 1.0)
    model = single("FULLY_CONNECTED", [data, weights, None], data.like(shape=(1, 1)))
    assert run(model, [[[100, 10, 1]]])[0].item() == 100 - 10 - 8


def test_a_zero_point_of_weights_is_folded():
    weights = constant([[127, -128]], "int8", scale=1.0, zero_point=-100)
    data = Tensor((1, 2), "int8", 1.0)
    model = single("FULLY_CONNECTED", [data, weights, None], data.like(shape=(1, 1)))
    assert run(model, [[[1, 4]]])[0].item() == 227 - 4 * 28


def test_round_goes_to_even_and_quantize_away_from_zero():
    halves = [[-1.5, -0.5, 0.5, 1.5, 2.5, 2.6]]
    rounded = run(single("ROUND", [Tensor((6,))], Tensor((6,))), halves)[0]
    assert_array_equal(rounded, [-2, 0, 0, 2, 2, 3])
    stored = run(single("QUANTIZE", [Tensor((6,))], Tensor((6,), "int8", 1.0, 125)), halves)[0]
    assert_array_equal(stored, [123, 124, 126, 127, 127, 127])


def test_division_of_small_values_is_right():
    data = Tensor((3,), "int8", 1.0)
    model = single("DIV", [data, data.like()], data.like(scale=0.25))
    assert_array_equal(run(model, [[1, 0, -9], [127, 100, -3]])[0], [0, 0, 12])


def test_strided_slice_takes_an_ellipsis_and_new_axes():
    data = np.arange(24).reshape(2, 3, 4)
    masks = options("StridedSlice", NewAxisMask=1, EllipsisMask=2, BeginMask=4, EndMask=4)
    bounds = [constant([0, 0, 0]), constant([0, 0, 0]), constant([1, 1, -2])]
    model = single("STRIDED_SLICE", [Tensor(data.shape), *bounds], Tensor(()), masks)
    assert_array_equal(run(model, [data])[0], data[None, ..., ::-2])


@pytest.mark.parametrize(("begin", "mask", "expected"), [(-2, 0, [4, 5]), (3, 1, [0, 1])])
def test_a_relative_end_counts_from_the_first_position(begin, mask, expected):
    inputs = [Tensor((6,)), constant([begin]), constant([2]), constant([1])]
    table = options("StridedSlice", Offset=True, BeginMask=mask)
    model = single("STRIDED_SLICE", inputs, Tensor((2,)), table)
    assert_array_equal(run(model, [range(6)])[0], expected)


def test_floor_mod_of_floats_is_exact():
    model = single("FLOOR_MOD", [Tensor((2,)), Tensor((2,))], Tensor((2,)))
    assert_array_equal(run(model, [[1e9, 1e9], [7, -7]])[0], [6, -1])


def test_a_scale_of_0_means_plain_integers():
    data = Tensor((2,), "int32", scale=0.0)
    assert_array_equal(run(single("ABS", [data], data.like()), [[-3, 2]])[0], [3, 2])
    model = single("REDUCE_MAX", [data, constant([0])], data.like(shape=()))
    assert run(model, [[-3, 2]])[0] == 2


def test_strided_slice_takes_a_row_chosen_at_run_time():
    inputs = [Tensor((3, 2)), Tensor((1,), "int32"), constant([0]), constant([1])]
    model = single("STRIDED_SLICE", inputs, Tensor((2,)), options("StridedSlice", ShrinkAxisMask=1))
    rows = [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(run(model, [rows, [1]], [rows, [-1]]), [[3, 4], [5, 6]])


def test_a_branch_updates_state_only_when_it_is_taken():
    totals = run(stateful.total_if_chosen(), [[True], [1, 2]], [[False], [5, 5]], [[True], [1, 1]])
    assert_array_equal(totals, [[11, 22], [11, 22], [12, 23]])


def test_a_loop_updates_state_through_a_handle():
    totals = run(stateful.total_of_repeats(), [3, [1, 2]], [0, [7, 7]], [2000, [1, 0]])
    assert_array_equal(totals, [[3, 6], [3, 6], [2003, 6]])


def test_slices_around_a_row_become_an_update():
    (rows,) = run(stateful.doubling_rows(), [2, [[1, 2], [3, 4], [5, 6], [7, 8]]])
    assert_array_equal(rows, [[1, 2], [6, 8], [10, 12], [7, 8]])


@pytest.fixture
def scale_operator():
    @operator("Scale", Pattern.ELEMWISE)
    class Scale(Operator):
        times: int

        def infer(self, data):
            return data

        def reference(self, data):
            return data * self.times

    yield
    del OPERATORS["Scale"]


def scaling(inputs=1, **attributes):
    tensors = [Tensor((2,)) for _ in range(inputs)]
    return single("Scale", tensors, Tensor((2,)), bytes(flexbuffers.Dumps(attributes)))


@pytest.mark.usefixtures("scale_operator")
def test_a_registered_operator_stands_for_a_custom_one():
    assert_array_equal(run(scaling(times=3), [[1, 2]])[0], [3, 6])
    for model, message in (
        (scaling(times=3, offset=1), "no attribute offset"),
        (scaling(times="three"), "times"),
        (scaling(), "times"),
        (scaling(inputs=2, times=3), "too many"),
    ):
        with pytest.raises(Error, match=message):
            import_tflite(model.to_bytes())


def test_unsupported_operators_are_listed_together():
    main = Model().main
    data = main.input((2,), "int16", scale=1.0)
    for kind in ("UNIQUE", "ethos-u", "SIN", "RELU", "UNIQUE"):
        data = main.op(kind, [data], data.like())
    with pytest.raises(Error) as refusal:
        import_tflite(main.returns(data).model.to_bytes())
    assert refusal.value.cause == "unsupported operators: SIN on int16, UNIQUE, ethos-u (custom)"
    assert "docs/custom-operators.md" in refusal.value.remedy


def calling_itself():
    model = Model()
    again = Subgraph(model)
    for graph in (model.main, again):
        flag = graph.input((), "bool")
        both = options("If", ThenSubgraphIndex=1, ElseSubgraphIndex=1)
        graph.returns(graph.op("IF", [flag, flag], flag.like(), both))
    return model


VECTOR = Tensor((4,), name="x")
INDEX = Tensor((1,), "int32")
BYTES = Tensor((1, 2, 2, 1), "int8", 0.5, name="a")
FINER = BYTES.like(scale=0.25, name="b")
REFUSED = {
    "CONCATENATION.*'a' and 'b' are quantized differently": single(
        "CONCATENATION", [BYTES, FINER], BYTES.like()
    ),
    "ADD_N.*quantized differently": single("ADD_N", [BYTES, FINER], BYTES.like()),
    "MAX_POOL_2D.*quantized differently": single("MAX_POOL_2D", [BYTES], FINER),
    "PADV2.*quantized differently": single(
        "PADV2", [BYTES, constant([[0, 0]] * 4), constant(1, "int8", scale=2.0)], BYTES.like()
    ),
    "scale 1/256 and the zero point -128": single(
        "SOFTMAX", [BYTES], FINER, options("Softmax", Beta=1.0)
    ),
    "scale 1/16 and the zero point 127": single("LOG_SOFTMAX", [BYTES], FINER),
    "zero point must be -128": single("LOGISTIC", [BYTES], FINER),
    "the weights 't1' are uint8": single(
        "FULLY_CONNECTED", [VECTOR, constant([[255] * 4], "uint8", scale=0.5)], Tensor((1, 1))
    ),
    "table of 5,000,000 entries": single("RANGE", [*map(constant, (0, 5_000_000, 1))], INDEX),
    "option WeightsFormat is not supported": single(
        "FULLY_CONNECTED",
        [VECTOR, constant([[1] * 4], "float32")],
        Tensor((1, 1)),
        options("FullyConnected", WeightsFormat=1),
    ),
    "ADD 'y': the fused activation TANH": single(
        "ADD",
        [VECTOR, VECTOR.like()],
        VECTOR.like(name="y"),
        options("Add", FusedActivationFunction=4),
    ),
    "multiples is computed at run time": single("TILE", [VECTOR, INDEX], VECTOR.like()),
    "only known at run time": single("SLICE", [VECTOR, constant([0]), INDEX], VECTOR.like()),
    "does not lie within": single("SLICE", [VECTOR, constant([3]), constant([2])], VECTOR.like()),
    "input 'x': its dimension 1 is open": single(
        "ABS", [replace(VECTOR, shape=(1, 1), signature=(1, -1))], VECTOR.like()
    ),
    "has no scale": single("TANH", [VECTOR.like(dtype="int8")], VECTOR.like(dtype="int8")),
    "needs 16 bytes but has 3": single("ABS", [VECTOR.like(data=b"abc")], VECTOR.like()),
    "above the limit of 256 MiB": single("TILE", [VECTOR, constant([2**30])], VECTOR.like()),
    "too deeply": calling_itself(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_gives_the_cause(message):
    with pytest.raises(Error, match=message):
        import_tflite(REFUSED[message].to_bytes())


def test_a_shape_for_an_unknown_input_lists_the_inputs():
    with pytest.raises(Error, match="Its inputs are 'serving:0'"):
        import_tflite(relu().to_bytes(), {"x": (1, 3)})


def test_from_tflite_takes_the_schema_object():
    model = tflite.Model.GetRootAs(relu().to_bytes(), 0)
    module, params = from_tflite(model, {"serving:0": [4, 3]}, {"serving:0": "int8"})
    assert module["main"].params[0].checked_type.shape == (4, 3)
    assert params == {}
    with pytest.raises(Error, match="no float32 input"):
        from_tflite(model, dtype_dict={"serving:0": "float32"})


@pytest.mark.parametrize("literal", ["0x{:02x}", "0X{:X}u", "{}", "0{:o}"])
def test_a_model_is_read_from_a_c_array(literal):
    data = relu().to_bytes()
    body = ", // a row }\n".join(map(literal.format, data))
    source = (
        '#include "model.h"\n/* {1, 2} */ int sizes[] = {300, kRows};\n'
        f"namespace nn {{ alignas(16) const unsigned char model[] = {{\n{body},\n}}; }}\n"
    )
    assert read_c_array(source) == data
    with pytest.raises(Error, match="holds 2"):
        read_c_array(source * 2)


def test_a_header_without_the_array_is_refused():
    with pytest.raises(Error, match="no array"):
        read_c_array("extern const unsigned char model[];")
