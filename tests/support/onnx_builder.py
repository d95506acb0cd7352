"""Builds small ONNX models with seeded weights, and runs them in ONNX Runtime, the oracle."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from cgen._frontends.onnx import import_onnx
from cgen._ir.interpreter import run_model
from tests.support.oracles import run_onnx_runtime


def typed(name, dtype, shape):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)


class Builder:
    """`b.Relu(x)` adds a node and gives its output's name. Arrays become initializers."""

    def __init__(self, seed=0, prefix="t"):
        self.rng = np.random.default_rng(seed)
        self.prefix, self.count = prefix, 0
        self.nodes, self.inputs, self.initializers = [], [], []
        self.sample = {}

    def name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.normal(0, scale, shape), np.float32)

    def weights(self, *shape):
        return self.random(*shape, scale=np.prod(shape[1:]) ** -0.5)

    def given(self, array):
        """An input with this value in the sample."""
        name, array = self.name(), np.asarray(array)
        self.inputs.append(typed(name, array.dtype, array.shape))
        self.sample[name] = array
        return name

    def input(self, *shape):
        return self.given(self.random(*shape))

    def operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, self.name()))
        return self.initializers[-1].name

    def node(self, kind, *inputs, outputs=1, **attributes):
        domain, _, name = kind.rpartition(".")
        names = [self.name() for _ in range(outputs)]
        operands = list(map(self.operand, inputs))
        self.nodes.append(helper.make_node(name, operands, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, kind):
        return lambda *inputs, **attributes: self.node(kind, *inputs, **attributes)

    def inner(self):
        """A builder for a subgraph."""
        return Builder(self.rng.integers(1000), self.name() + "_")

    def graph(self, outputs):
        names = [outputs] if isinstance(outputs, str) else outputs
        untyped = [ValueInfoProto(name=name) for name in names]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, untyped, self.initializers)

    def model(self, outputs, opset=21, ml=3):
        versions = {"": opset, "ai.onnx.ml": ml, "com.microsoft": 1}
        imports = [helper.make_opsetid(*entry) for entry in versions.items()]
        return helper.make_model(self.graph(outputs), opset_imports=imports, ir_version=10)


def built(define, seed=0):
    """The model that `define(builder)` describes, and a sample. `define.opset` is optional."""
    builder = Builder(seed)
    return builder.model(define(builder), **getattr(define, "versions", {})), builder.sample


def versions(**chosen):
    """Decorates a model's definition with the `opset` or `ml` version that it is written in."""

    def decorate(define):
        define.versions = chosen
        return define

    return decorate


def oracle(model, sample):
    return run_onnx_runtime(model.SerializeToString(), [list(sample.values())])[0]


def imported_outputs(model, sample):
    return run_model(import_onnx(model.SerializeToString()), [list(sample.values())])[0]


def assert_matches_oracle(model, sample, atol=1e-5):
    for actual, wanted in zip(imported_outputs(model, sample), oracle(model, sample), strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), 1e-4, atol)


def float_outputs(model):
    """Declare the outputs as float32, which ONNX Runtime's quantizer needs."""
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    return model
