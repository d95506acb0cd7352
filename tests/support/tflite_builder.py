"""Builds .tflite files, so that tests need no stored models.

model = Model()
x = model.main.input((1, 4), "int8", scale=0.5)
y = model.main.op("RELU", [x], x.like(scale=0.25))
data = model.main.returns(y).model.to_bytes()
"""

import importlib
from dataclasses import dataclass, replace

import flatbuffers
import numpy as np
import tflite


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple
    dtype: str = "float32"
    scale: object = None  # a number, or one for each channel
    zero_point: int = 0
    axis: int = 0
    data: object = None
    variable: bool = False
    name: str = ""
    signature: object = None
    sparsity: object = None  # a function from the writer to a table

    def like(self, **changes):
        """A new tensor with the same type and quantization."""
        return replace(self, **{"data": None, "name": "", "variable": False, **changes})


def constant(values, dtype="int32", **quantization):
    array = np.asarray(values, dtype)
    return Tensor(array.shape, dtype, data=array.tobytes(), **quantization)


def options(table, **fields):
    """Builtin options, such as `options("Softmax", Beta=1.0)`."""
    return f"{table}Options", fields


class Subgraph:
    def __init__(self, model):
        self.model, self.index = model, len(model.subgraphs)
        self.inputs, self.outputs, self.operations = [], [], []
        model.subgraphs.append(self)

    def input(self, shape, dtype="float32", **fields):
        self.inputs.append(Tensor(tuple(shape), dtype, **fields))
        return self.inputs[-1]

    def op(self, kind, inputs, result=(), options=None):
        """Add an operator and give back `result`, a tensor or a list of them.

        A kind that is no builtin one is custom, and its options are bytes.
        """
        outputs = [result] if isinstance(result, Tensor) else list(result)
        self.operations.append((kind, list(inputs), outputs, options))
        return result

    def returns(self, *tensors):
        self.outputs = list(tensors)
        return self


class Model:
    def __init__(self):
        self.subgraphs, self.metadata = [], {}
        self.main = Subgraph(self)

    def to_bytes(self):
        return _Writer().model(self.subgraphs, self.metadata)


def single(kind, inputs, result, options=None):
    """A model of one operator. Its inputs are the tensors without data."""
    main = Model().main
    main.inputs = [t for t in inputs if t is not None and t.data is None and not t.variable]
    main.op(kind, inputs, result, options)
    return main.returns(*main.operations[0][2]).model


class _Writer:
    def __init__(self):
        self.builder = flatbuffers.Builder(0)
        self.kinds = {}
        self.buffers = [self.table("Buffer")]

    def table(self, name, /, **fields):
        """Fields go by the schema's names. Vectors are arrays, and vectors of tables are lists."""
        module = importlib.import_module(f"tflite.{name}")
        stored = {key: self.stored(value) for key, value in fields.items() if value is not None}
        module.Start(self.builder)
        for key, value in stored.items():
            getattr(module, f"{name}Add{key}")(self.builder, value)
        return module.End(self.builder)

    def stored(self, value):
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, bytes):
            self.builder.Prep(16, len(value))
            return self.builder.CreateByteVector(value)
        if isinstance(value, np.ndarray):
            return self.builder.CreateNumpyVector(value)
        if isinstance(value, list):
            self.builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                self.builder.PrependUOffsetTRelative(offset)
            return self.builder.EndVector()
        return value

    def model(self, subgraphs, metadata):
        graphs = [self.subgraph(subgraph) for subgraph in subgraphs]
        codes = [self.code(kind) for kind in self.kinds]
        entries = []
        for name, data in metadata.items():
            self.buffers.append(self.table("Buffer", Data=data))
            entries.append(self.table("Metadata", Name=name, Buffer=len(self.buffers) - 1))
        parts = {"OperatorCodes": codes, "Subgraphs": graphs, "Buffers": self.buffers}
        root = self.table("Model", Version=3, Metadata=entries or None, **parts)
        self.builder.Finish(root, b"TFL3")
        return bytes(self.builder.Output())

    def code(self, kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        return self.table(
            "OperatorCode",
            BuiltinCode=number,
            DeprecatedBuiltinCode=min(number, 127),
            CustomCode=kind if number == tflite.BuiltinOperator.CUSTOM else None,
        )

    def subgraph(self, subgraph):
        numbers = {}

        def indices(tensors):
            found = [-1 if t is None else numbers.setdefault(t, len(numbers)) for t in tensors]
            return np.array(found, np.int32)

        inputs = indices(subgraph.inputs)
        operators = [
            self.operator(kind, indices(reads), indices(writes), options)
            for kind, reads, writes, options in subgraph.operations
        ]
        outputs = indices(subgraph.outputs)
        tensors = [self.tensor(tensor, number) for tensor, number in numbers.items()]
        return self.table(
            "SubGraph", Tensors=tensors, Inputs=inputs, Outputs=outputs, Operators=operators
        )

    def operator(self, kind, inputs, outputs, options):
        fields = {"OpcodeIndex": self.kinds.setdefault(kind, len(self.kinds))}
        if isinstance(options, bytes):
            fields["CustomOptions"] = options
        elif options:
            name, values = options
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, name)
            fields["BuiltinOptions"] = self.table(name, **values)
        return self.table("Operator", Inputs=inputs, Outputs=outputs, **fields)

    def tensor(self, tensor, number):
        if tensor.data is not None:
            self.buffers.append(self.table("Buffer", Data=tensor.data))
        quantization = None
        if tensor.scale is not None:
            scales = np.atleast_1d(np.array(tensor.scale, np.float32))
            quantization = self.table(
                "QuantizationParameters",
                Scale=scales,
                ZeroPoint=np.full(scales.shape, tensor.zero_point, np.int64),
                QuantizedDimension=tensor.axis,
            )
        return self.table(
            "Tensor",
            Shape=np.array(tensor.shape, np.int32),
            ShapeSignature=tensor.signature and np.array(tensor.signature, np.int32),
            Type=getattr(tflite.TensorType, tensor.dtype.upper()),
            Buffer=0 if tensor.data is None else len(self.buffers) - 1,
            Name=tensor.name or f"t{number}",
            Quantization=quantization,
            IsVariable=tensor.variable,
            Sparsity=tensor.sparsity and tensor.sparsity(self),
        )
