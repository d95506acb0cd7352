"""Whole models: inputs, external data, functions, custom operators, and refusals."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from cgen import relay
from cgen._base import limits
from cgen._base.errors import Error
from cgen._frontends.loading import load_model
from cgen._frontends.onnx import import_onnx
from cgen._ir.interpreter import run_model
from cgen._ir.ops.tensor.elementwise import UnaryOperator
from cgen._ir.relay.operator import OPERATORS, Pattern, operator
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.traversal import post_order
from tests.frontends.onnx.floats import MODELS
from tests.support.onnx_builder import (
    Builder,
    assert_matches_oracle,
    built,
    imported_outputs,
    typed,
)


def with_inputs(*shapes):
    b = Builder()
    b.inputs = [typed(f"x{index}", "float32", shape) for index, shape in enumerate(shapes)]
    return b.model(b.Sum(*(each.name for each in b.inputs)))


def input_shapes(module):
    return [port.shape for port in signature_of(module["main"]).inputs]


def test_a_symbolic_batch_is_one_unless_given():
    model = with_inputs(["n", 3], ["n", 3])
    assert input_shapes(import_onnx(model)) == [(1, 3), (1, 3)]
    assert input_shapes(import_onnx(model, {"x1": [4, 3]})) == [(4, 3), (4, 3)]


def test_any_other_open_dimension_must_be_given():
    model = with_inputs([1, "length"])
    with pytest.raises(Error, match=r"input 'x0': its dimension 1 is open\n.*--input-shapes"):
        import_onnx(model)
    with pytest.raises(Error, match="no input 'y'"):
        import_onnx(model, {"y": [1, 2]})


def test_from_onnx():
    module, params = relay.frontend.from_onnx(with_inputs(["n", 3]), {"x0": (2, 3)}, opset=13)
    assert (input_shapes(module), params) == ([(2, 3)], {})
    with pytest.raises(Error, match="no int8 input"):
        relay.frontend.from_onnx(with_inputs([3]), dtype={"x0": "int8"})
    with pytest.raises(Error, match="ModelProto"):
        relay.frontend.from_onnx("model.onnx")


def test_every_call_has_its_layers_name():
    model, _ = built(MODELS["normalizations"])
    calls = [n for n in post_order(import_onnx(model)["main"].body) if isinstance(n, relay.Call)]
    assert {call.layer_name for call in calls} == {node.output[0] for node in model.graph.node}


def test_the_missing_package_is_named(tmp_path):
    onnx.save(with_inputs([3]), tmp_path / "model.onnx")
    program = (
        "import sys, runpy; sys.modules['onnx'] = None; runpy.run_module('cgen', {}, '__main__')"
    )
    command = [sys.executable, "-c", program, "print", tmp_path / "model.onnx"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "relay-cgen[onnx]" in result.stderr


def saved_with_external_data(folder, location, **entries):
    b = Builder()
    model = b.model(b.Add(b.input(2), np.zeros(2)))
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_beside_the_model(tmp_path):
    np.float32([9, 1, 2, 9]).tofile(tmp_path / "weights")
    module = load_model(saved_with_external_data(tmp_path, "weights", offset=4, length=8))
    assert run_model(module, [[np.zeros(2, np.float32)]])[0][0].tolist() == [1, 2]
    with pytest.raises(Error, match="too short"):
        load_model(saved_with_external_data(tmp_path, "weights", offset=12, length=8))
    for offset in (-1, 10**30, "x"):
        with pytest.raises(Error, match="cannot read its data"):
            load_model(saved_with_external_data(tmp_path, "weights", offset=offset))
    with pytest.raises(Error, match="'other', which is missing"):
        load_model(saved_with_external_data(tmp_path, "other"))


@pytest.mark.parametrize("location", ["../weights", "{root}/weights", "link", "linked/weights"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    np.zeros(2, np.float32).tofile(tmp_path / "weights")
    path = saved_with_external_data(tmp_path / "model", location.format(root=tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "weights")
    (path.parent / "linked").symlink_to(tmp_path)
    with pytest.raises(Error, match="outside the model's folder"):
        load_model(path)


def with_function(body, **attributes):
    b = Builder()
    model = b.model(b.node("local.Block", b.input(5), **attributes))
    default = helper.make_attribute("slope", 0.5)
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "Block", ["x"], ["y"], [body], imports, [], [default])
    model.functions.append(function)
    model.opset_import.append(imports[1])
    return model, b.sample


@pytest.mark.parametrize("attributes", [{}, {"slope": 0.25}])
def test_a_local_function_takes_attributes(attributes):
    body = helper.make_node("LeakyRelu", ["x"], ["y"])
    body.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    assert_matches_oracle(*with_function(body, **attributes))


def test_a_recursive_function_is_refused():
    with pytest.raises(Error, match="nest over"):
        import_onnx(with_function(helper.make_node("Block", ["x"], ["y"], domain="local"))[0])


def test_all_unsupported_operators_are_listed():
    b = Builder()
    inner = b.inner()
    branch = inner.graph(inner.Det(b.input(2, 2)))
    choice = b.If(True, then_branch=branch, else_branch=branch)
    with pytest.raises(
        Error, match=r"Det, Unique, acme\.add\n.*operators\.md.*\n.*custom-operators"
    ):
        import_onnx(b.model(b.node("acme.add", b.Unique(choice))))


@pytest.mark.parametrize("name", ["Gain", "acme.Gain"])
def test_a_registered_operator_stands_for_a_custom_one(name):
    @operator(name, Pattern.ELEMWISE)
    class Gain(UnaryOperator):
        factor: float

        def on_arrays(self, x):
            return x * self.factor

    b = Builder()
    model = b.model(b.node("acme.Gain", b.given(np.float32([1, 2])), factor=3.0))
    try:
        assert imported_outputs(model, b.sample)[0].tolist() == [3, 6]
    finally:
        del OPERATORS[name]


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="older Gemms take only matrices")
def test_gemm_transposes_each_matrix_of_a_batch():
    b = Builder()
    left, right = b.random(2, 2, 2), b.random(2, 3)
    (actual,) = imported_outputs(b.model(b.Gemm(b.given(left), right, transA=1), 29), b.sample)
    np.testing.assert_allclose(actual, left.swapaxes(1, 2) @ right, atol=1e-6)


def ones(b, count):
    return b.ConstantOfShape([count], value=helper.make_tensor("", TensorProto.INT64, [1], [1]))


def wide_input(b, *shape):
    b.inputs.append(typed("wide", "float32", shape))
    return "wide"


def many_sparse_tensors(b):
    value, index = (onnx.numpy_helper.from_array(x) for x in (np.float32([1]), np.int64([0])))
    sparse = helper.make_sparse_tensor(value, index, [60_000_000])
    return [b.Constant(sparse_value=sparse) for _ in range(3)]


# Each model is a few hundred bytes.
GREEDY = {
    "eye": lambda b: b.EyeLike(wide_input(b, 8000, 8000)),
    "range": lambda b: b.Range(0, 30_000_000, 1),
    "many_ranges": lambda b: [b.Range(0, 3_000_000, 1) for _ in range(9)],
    "mel": lambda b: b.MelWeightMatrix(5000, 9000, 8000, 0.0, 4000.0),
    "wrap": lambda b: b.Pad(b.input(2), [0, 50_000_000], mode="wrap"),
    "resize": lambda b: b.Resize(b.input(2), None, None, [8_000_000], mode="cubic"),
    "unpooling": lambda b: b.MaxPool(wide_input(b, 1, 1, 9000), kernel_shape=[3000], outputs=2),
    "long_shape": lambda b: b.Reshape(b.input(1), ones(b, 1_000_000)),
    "sparse": many_sparse_tensors,
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_cannot_make_large_constants(name):
    with pytest.raises(Error, match="the limit"):
        import_onnx(built(GREEDY[name])[0])


def test_a_constant_counts_each_time_that_its_function_is_called(monkeypatch):
    monkeypatch.setattr(limits, "IMPORTED_BYTES", 1000)
    value = onnx.numpy_helper.from_array(np.zeros(200, np.float32))
    model, _ = with_function(helper.make_node("Constant", [], ["y"], value=value))
    import_onnx(model)
    model.graph.node.append(model.graph.node[0])
    with pytest.raises(Error, match="constants take over"):
        import_onnx(model)


REFUSALS = {
    "the attribute slope is not supported": lambda b: b.Relu(b.input(3), slope=1.0),
    "the attribute alpha has the wrong type": lambda b: b.Elu(b.input(3), alpha="high"),
    "the attribute mode cannot be 'x'": lambda b: b.Pad(b.input(3), [1, 1], mode="x"),
    "its shape must be a constant": lambda b: b.Reshape(b.input(3), b.given([3])),
    "element type bfloat16": lambda b: b.Cast(b.input(3), to=TensorProto.BFLOAT16),
    "an index is out of range": lambda b: b.Gather(b.input(3), 3),
    "training mode": lambda b: b.Dropout(b.input(3), 0.5, True),
    "above the limit of 256 MiB": lambda b: b.Expand(b.input(1), [1 << 20, 1 << 20]),
    "the attribute gain is not supported": lambda b: b.node(
        "com.microsoft.QLinearSigmoid", np.int8([1]), 1.0, None, 1.0, None, gain=2
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_layer_and_the_cause(cause):
    with pytest.raises(Error, match=rf"^[\w.]+ 't\d': .*{cause}"):
        import_onnx(built(REFUSALS[cause])[0])
