"""`--integer-io` and `--channels-last`, on each format's spelling of a conversion."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cgen
from cgen._frontends.loading import load_model
from cgen._frontends.onnx import import_onnx
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from cgen._ir.relay.signature import signature_of
from cgen._ir.relay.text import parse_module, print_module
from cgen._tools.interface import Interface
from tests.support import tflite_builder as tflite
from tests.support.onnx_builder import Builder
from tests.support.running import check_model

RELAY = """
def @main(%x: Tensor[(1, 4, 6), float32]) {
  let %moved = reshape(transpose(%x, axes=[0, 2, 1]), newshape=[1, 24]);
  %0 = qnn.quantize(%moved, 0.05f, 3, out_dtype="int8");
  %1 = qnn.requantize(%0, 0.05f, 3, 0.1f, -7, out_dtype="int8");
  reshape(qnn.dequantize(%1, 0.1f, -7, out_dtype="float32"), newshape=[4, 6])
}
"""


def relay_model(text=RELAY):
    return load_model(parse_module(text))


def onnx_model(dtype="int8", size=6):
    g = Builder()

    def on_grid(x, scale, zero_point):
        grid = np.array(scale, "float32"), np.array(zero_point, dtype)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid), *grid)

    stored = np.random.default_rng(0).integers(-99, 99, (2, 3, 3, 3)).astype("int8")
    weights = g.DequantizeLinear(stored, np.array(0.004, "float32"))
    result = on_grid(g.Conv(on_grid(g.input(1, 3, size, size + 1), 0.05, 100), weights), 0.1, 90)
    return import_onnx(g.model([result]))


def tflite_model():
    model = tflite.Model()
    g = model.main
    stored = g.op("QUANTIZE", [g.input((1, 9))], tflite.Tensor((1, 9), "int8", 0.05, -4))
    g.returns(g.op("DEQUANTIZE", [stored], tflite.Tensor((1, 9))))
    return import_tflite(model.to_bytes())


MODELS = {
    "relay": relay_model,
    "onnx": onnx_model,
    "unsigned onnx": lambda: onnx_model("uint8"),
    "printed onnx": lambda: relay_model(print_module(onnx_model())),
    "tflite": tflite_model,
}


@pytest.mark.parametrize("source", MODELS)
@pytest.mark.filterwarnings("error")
def test_integers_mean_what_the_floats_did(source):
    plain = MODELS[source]()
    module = Interface(integer_io=True).applied_to(plain)
    signature = signature_of(module["main"])
    (given,), (result,) = signature.inputs, signature.outputs
    assert (given.dtype, result.dtype) == ("int8", "int8")
    stored = np.random.default_rng(1).integers(-128, 128, given.shape).astype("int8")

    def real(port, values):
        return (values.astype("float32") - port.zero_point) * np.float32(port.scale)

    expected = run_model(plain, [[real(given, stored)]])[0][0]
    assert_array_equal(real(result, run_model(module, [[stored]])[0][0]), expected)


def test_channels_last_leaves_one_tuned_layer():
    plain = onnx_model()
    module = Interface(channels_last=True).applied_to(plain)
    image = np.random.default_rng(2).normal(size=(1, 3, 6, 7)).astype("float32")
    expected = run_model(plain, [[image]])[0][0].transpose(0, 2, 3, 1)
    assert_array_equal(run_model(module, [[image.transpose(0, 2, 3, 1)]])[0][0], expected)
    options = {"integer_io": True, "channels_last": True}
    check_model(plain, **options)
    layers = cgen.compile(plain, "cortex-m0", **options)._artifact.layers
    assert [layer.operators for layer in layers] == [("integer.conv2d",)]


def test_an_image_that_is_channels_last_already_stays():
    g = Builder()
    image = g.Transpose(g.input(1, 3, 3, 3), perm=[0, 3, 1, 2])
    result = g.Transpose(g.Conv(image, g.weights(3, 3, 1, 1)), perm=[0, 2, 3, 1])
    with pytest.warns(UserWarning, match="--channels-last changes nothing"):
        Interface(channels_last=True).applied_to(import_onnx(g.model([result])))


def test_an_image_that_is_only_flattened_is_known_by_its_shape():
    g = Builder()
    plain = import_onnx(g.model([g.Flatten(g.input(1, 3, 5, 6))]))
    module = Interface(channels_last=True).applied_to(plain)
    image = g.random(1, 3, 5, 6)
    assert_array_equal(run_model(module, [[image.transpose(0, 2, 3, 1)]])[0][0][0], image.ravel())


def test_floats_that_the_model_computes_with_stay():
    option = Interface(integer_io=True)
    text = RELAY.replace("reshape(qnn.dequantize", "reshape(exp(qnn.dequantize")
    with pytest.warns(UserWarning, match="leaves the output 'output' in floating point"):
        module = option.applied_to(relay_model(text.replace('"float32")', '"float32"))')))
    assert signature_of(module["main"]).inputs[0].dtype == "int8"
    with pytest.raises(cgen.Error, match="cgen quantize"):
        option.applied_to(relay_model("def @main(%x: Tensor[(4), float32]) { %x / 2f }"))
    with pytest.warns(UserWarning, match="--integer-io changes nothing"):
        option.applied_to(relay_model("def @main(%x: Tensor[(4), int8]) { %x }"))


def test_a_division_that_truncates_is_no_conversion():
    model = relay_model('def @main(%x: Tensor[(4), float32]) { cast(%x / 2f, dtype="int8") }')
    with pytest.raises(cgen.Error, match="finds no conversion"):
        Interface(integer_io=True).applied_to(model)


def test_a_peak_of_float_conversions_is_explained(command, tmp_path):
    (tmp_path / "m.relay").write_text(print_module(onnx_model(size=16)))
    compile_ = ("compile", "m.relay", "--target", "generic", "-o", "out")
    assert "--integer-io" in command(*compile_).out
    assert "--integer-io" in command(*compile_, "--ram", "99").err
    assert "--integer-io" not in command(*compile_, "--integer-io", "--channels-last").out
    assert "int8" in command("print", "m.relay", "--integer-io").out.partition(") ->")[0]


def test_heavy_float_layers_without_an_fpu_get_a_warning():
    g = Builder()
    model = import_onnx(g.model([g.MatMul(g.input(1, 128), g.weights(128, 64))]))
    with pytest.warns(UserWarning, match="cgen quantize"):
        cgen.compile(model, "rv32imc")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cgen.compile(model, "cortex-m4")
