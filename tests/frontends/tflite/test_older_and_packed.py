"""Forms that TensorFlow Lite Micro's plain kernels do not take: lists, uint8 and packed weights."""

import importlib
from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
import tflite

import cgen
from cgen._frontends.tflite import import_tflite, read_c_array
from cgen._ir.interpreter import run_model
from tests.support.running import check_model
from tests.support.tflite_builder import Model, Subgraph, Tensor, constant, options, single

RNG = np.random.default_rng(0)


def outputs_of(data, *sample):
    return run_model(import_tflite(data), [list(sample)])[0]


def stored_value(tensor, metadata=()):
    """What the importer makes of a constant."""
    model = single("DENSIFY", [tensor], tensor.like(sparsity=None, scale=None))
    model.metadata.update(metadata)
    return outputs_of(model.to_bytes())[0]


def test_a_list_is_filled_in_a_loop_and_read_from_another():
    model, number, items = Model(), Tensor((), "int32"), Tensor((), "variant")
    test, body, main = Subgraph(model), Subgraph(model), model.main
    for part in (test, body):
        step, source, filled = (part.input((), each) for each in ("int32", "variant", "variant"))
    test.returns(test.op("LESS", [test.inputs[0], constant(5)], Tensor((), "bool")))
    row = body.op("FlexTensorListGetItem", [source, step, constant(-1)], Tensor((2, 3)))
    square = body.op("MUL", [row, row], row.like())
    backwards = body.op("SUB", [constant(4), step], number.like())
    filled = body.op("FlexTensorListSetItem", [filled, backwards, square], items.like())
    body.returns(body.op("ADD", [step, constant(1)], number.like()), source, filled)

    listed = main.op("FlexTensorListFromTensor", [main.input((5, 2, 3)), constant(-1)], items)
    length = main.op("FlexTensorListLength", [listed], number.like())
    empty = main.op("FlexTensorListReserve", [constant([-1, 3]), length], items.like())
    loop = options("While", CondSubgraphIndex=test.index, BodySubgraphIndex=body.index)
    results = [number.like(), items.like(), items.like()]
    last = main.op("WHILE", [constant(0), listed, empty], results, loop)[2]
    main.returns(main.op("FlexTensorListStack", [last, constant(-1)], Tensor((5, 1, 3))))
    x = RNG.random((5, 2, 3), np.float32)
    _, result = check_model(import_tflite(model.to_bytes()), samples=[[x]])
    np.testing.assert_array_equal(result.outputs[0][0], (x * x)[::-1])


def test_a_flex_operator_that_stays_refused_names_the_remedy():
    model = single("FlexTensorListPushBack", [Tensor((2,))], Tensor((), "variant"))
    with pytest.raises(cgen.Error, match=r"(?s)FlexTensorListPushBack.*without SELECT_TF_OPS"):
        import_tflite(model.to_bytes())


def branching_network(dtype):
    """The same real numbers in either type. Each branch of the concatenation has its own scale."""
    rng, offset = np.random.default_rng(1), 128 * (dtype == "uint8")

    def image(channels, scale=0.05):
        return Tensor((1, 6, 6, channels), dtype, scale, offset - 9)

    def conv(x, filters, kind="CONV_2D"):
        shape = (filters, 3, 3, x.shape[3]) if kind == "CONV_2D" else (1, 3, 3, filters)
        steps = rng.integers(-100, 100, shape)
        weights = constant(steps + offset - 7, dtype, scale=0.002, zero_point=offset - 7)
        bias = constant(rng.integers(-99, 99, filters))
        table = "Conv2D" if kind == "CONV_2D" else "DepthwiseConv2D"
        unit = dict.fromkeys(["StrideH", "StrideW", "DilationHFactor", "DilationWFactor"], 1)
        return main.op(kind, [x, weights, bias], image(filters), options(table, **unit))

    main = Model().main
    main.inputs = [image(4)]
    first = conv(main.inputs[0], 8)
    total = main.op("ADD", [first, conv(first, 8, "DEPTHWISE_CONV_2D")], image(8))
    joined = options("Concatenation", Axis=3)
    both = main.op("CONCATENATION", [total, conv(first, 4)], image(12), joined)
    return main.returns(
        main.op(
            "LOGISTIC", [conv(both, 4)], replace(image(4), scale=1 / 256, zero_point=offset - 128)
        )
    ).model.to_bytes()


def test_uint8_arithmetic_equals_int8_and_runs_on_its_kernels():
    x = RNG.integers(-128, 128, (1, 6, 6, 4))
    (signed,) = outputs_of(branching_network("int8"), x.astype(np.int8))
    module = import_tflite(branching_network("uint8"))
    compiled, result = check_model(module, "cortex-m4", [[(x + 128).astype(np.uint8)]])
    np.testing.assert_array_equal(result.outputs[0][0], signed.astype(int) + 128)
    assert len(np.unique(signed)) > 20
    assert not any(layer.fallback_reason for layer in compiled._artifact.layers)


def test_a_concatenation_of_uint8_rescales_its_parts():
    parts = Tensor((3,), "uint8", 0.5, 10), Tensor((2,), "uint8", 0.2, 100)
    model = single("CONCATENATION", parts, Tensor((5,), "uint8", 0.5, 10))
    (joined,) = outputs_of(model.to_bytes(), np.uint8([1, 2, 3]), np.uint8([0, 151]))
    assert joined.tolist() == [1, 2, 3, 0, 30]


def test_zeros_with_a_scale_of_zero_are_zeros():
    x, zeros = Tensor((4,), "int8", 0.5, 3), constant([0] * 4, "int8", scale=0.0)
    values = np.int8([-128, 0, 3, 127])
    for kind, expected in (("ADD", values), ("MUL", [3] * 4)):
        (result,) = outputs_of(single(kind, [x, zeros], x.like()).to_bytes(), values)
        np.testing.assert_array_equal(result, expected)


def sparse_blocks(dense, width):
    """Rows are dense, blocks of `width` columns are listed, and each block is dense."""
    blocks = dense.reshape(len(dense), -1, width)
    kept = blocks.any(axis=2)

    def table(writer):
        lists = {"Segments": np.cumsum([0, *kept.sum(1)]), "Indices": np.nonzero(kept)[1]}
        fields = {"Format": tflite.DimensionType.SPARSE_CSR}
        for name, values in lists.items():
            fields[f"Array{name}"] = writer.table("Uint16Vector", Values=values.astype(np.uint16))
            fields[f"Array{name}Type"] = tflite.SparseIndexVector.Uint16Vector
        levels = [{"DenseSize": len(dense)}, fields, {"DenseSize": width}]
        return writer.table(
            "SparsityParameters",
            TraversalOrder=np.int32([0, 1, 2]),
            BlockMap=np.int32([1]),
            DimMetadata=[writer.table("DimensionMetadata", **level) for level in levels],
        )

    return Tensor(dense.shape, dense.dtype.name, data=blocks[kept].tobytes(), sparsity=table)


@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("int8", 16), ("float16", 1)])
def test_sparse_weights_are_made_dense(dtype, width):
    dense = RNG.integers(1, 99, (5, 32)) * (RNG.random((5, 32 // width)) < 0.4).repeat(width, 1)
    np.testing.assert_array_equal(stored_value(sparse_blocks(dense.astype(dtype), width)), dense)


def test_sparse_weights_that_do_not_fit_their_shape_are_refused():
    tensor = sparse_blocks(np.ones((5, 32), np.float32), 4)
    with pytest.raises(cgen.Error, match="does not fit its shape"):
        stored_value(replace(tensor, shape=(5, 16)))


@pytest.mark.parametrize("per_channel", [False, True])
def test_weights_that_tensorflow_lite_micro_compressed_are_the_same(per_channel):
    package = "tflite_micro.tensorflow.lite.micro.compression"
    spec, compress = (
        pytest.importorskip(f"{package}.spec"),
        importlib.import_module(f"{package}.compress"),
    )
    values = RNG.choice([-90, -3, 0, 17, 120], (1, 3, 3, 6))
    weights = constant(values, "int8", scale=[0.01] * 6, axis=3)
    x = Tensor((1, 3, 3, 6), "int8", 0.1)
    unit = dict.fromkeys(["StrideH", "StrideW", "DilationHFactor", "DilationWFactor"], 1)
    plain = single(
        "DEPTHWISE_CONV_2D", [x, weights], x.like(scale=0.5), options("DepthwiseConv2D", **unit)
    ).to_bytes()
    method = spec.LookUpTableCompression(3, spec.PerChannel(3) if per_channel else spec.PerTensor())
    packed = bytes(compress.compress(plain, [spec.Tensor(0, 1, [method])]))
    assert b"TFLM_DECODE" in packed
    sample = RNG.integers(-128, 128, x.shape, np.int8)
    np.testing.assert_equal(outputs_of(packed, sample), outputs_of(plain, sample))


def compression_metadata(tensor, buffer, bits):
    builder = flatbuffers.Builder(0)
    builder.StartObject(3)
    builder.PrependInt32Slot(0, tensor, 0)
    builder.PrependUint32Slot(1, buffer, 0)
    builder.PrependUint8Slot(2, bits, 0)
    table = builder.EndObject()
    for slot in (0, 1):  # the tensors of a subgraph, then the subgraphs
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        table = builder.EndObject()
    builder.Finish(table)
    return bytes(builder.Output())


def test_weights_that_its_metadata_lists_as_compressed():
    indices = Tensor((2, 3), "int16", scale=[1, 1], data=bytes([0b00011010, 0b01000000]))
    tables = np.int16([5, -6, 700, 1, 2, 3]).tobytes()
    metadata = {"tables": tables, "COMPRESSION_METADATA": compression_metadata(0, 2, 2)}
    assert stored_value(indices, metadata).tolist() == [[5, -6, 700], [3, 2, 1]]


@pytest.mark.parametrize(
    "spell",
    [
        lambda byte: f"\\x{byte:02X}",
        lambda byte: f"\\{byte:03o}",
        lambda byte: (
            chr(byte)
            if chr(byte) in "TFL/*#{}"
            else {10: "\\n", 34: '\\"'}.get(byte, f"\\{byte:03o}")
        ),
    ],
)
def test_a_model_is_read_from_a_string_literal(spell):
    data = single("ABS", [Tensor((4,), name='/* "#\n// {')], Tensor((4,))).to_bytes()
    lines = ("".join(map(spell, data[at : at + 20])) for at in range(0, len(data), 20))
    literals = "".join(f'\n  "{line}" // a "comment' for line in lines)
    assert read_c_array(f'#include "model.h"\nconst char model[] ={literals}\n;') == data


def test_compiled_source_is_told_from_a_missing_array():
    with pytest.raises(cgen.Error, match=r"(?s)EON.*Export it for TensorFlow Lite"):
        read_c_array("const TensorInfo_t tensorData[] = { { kTfLiteArenaRw, kTfLiteInt8 } };")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensor: setattr(tensor, "type", 19), "type int2 is not"),
        (lambda tensor: setattr(tensor, "externalBuffer", 1), "external buffer"),
        (lambda tensor: setattr(tensor.quantization, "detailsType", 2), "blockwise quantization"),
    ],
)
def test_newer_features_are_refused_by_name(change, cause):
    schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")
    x = Tensor((4,), "int8", 0.5)
    model = schema.ModelT.InitFromPackedBuf(single("RELU", [x], x.like()).to_bytes())
    change(model.subgraphs[0].tensors[0])
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    with pytest.raises(cgen.Error, match=cause) as refusal:
        import_tflite(bytes(builder.Output()))
    assert "again" not in refusal.value.remedy
