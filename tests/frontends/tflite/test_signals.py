"""The audio operators: the interpreter against TensorFlow Lite Micro, and C against both."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import cgen
from cgen._frontends.tflite import import_tflite
from cgen._ir.interpreter import run_model
from tests.frontends.tflite import signals
from tests.frontends.tflite.signals import BUILDERS, custom, samples_for
from tests.support.oracles import run_tflite_micro
from tests.support.running import check_model
from tests.support.seeds import seeds
from tests.support.tflite_builder import Model, Tensor, constant, options


def assert_equals_tflite_micro(model, rng):
    data, samples, outputs = model.to_bytes(), samples_for(model, rng), model.main.outputs
    theirs = run_tflite_micro(data, samples, len(outputs))
    for actual, expected in zip(run_model(import_tflite(data), samples), theirs, strict=True):
        # Beside a flag that is false, TFLite Micro leaves the result unwritten.
        first = outputs[-1] is signals.VALID and not expected[-1]
        for ours, wanted in zip(actual[first:], expected[first:], strict=True):
            if ours.dtype == np.float32:
                np.testing.assert_allclose(ours, wanted, 1e-5, 1e-5 * np.abs(wanted).max())
            else:
                np.testing.assert_array_equal(ours, wanted, strict=True)


@pytest.mark.parametrize("seed", seeds(1, 10))
@pytest.mark.parametrize("kind", BUILDERS)
def test_the_interpreter_equals_tflite_micro(kind, seed):
    rng = np.random.default_rng(seed)
    for _ in range(8):
        assert_equals_tflite_micro(BUILDERS[kind](rng), rng)


@pytest.mark.parametrize("dtype", ["int16", "int32"])
@pytest.mark.parametrize("build", [signals.rfft, signals.irfft])
def test_every_butterfly_rounds_as_in_tflite_micro(build, dtype):
    rng = np.random.default_rng(0)
    for length in (4, 6, 10, 240, 450):
        assert_equals_tflite_micro(build(rng, dtype, length), rng)


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_compiled_operators_equal_the_interpreter(seed):
    rng, main = np.random.default_rng(seed), Model().main
    # The operators' own tests compile the transforms. The circular buffers may end a run.
    for kind in sorted(BUILDERS, key=lambda kind: kind == "circular_buffers"):
        if "fft" not in kind:
            part = BUILDERS[kind](rng).main
            main.inputs += part.inputs
            main.operations += part.operations
            main.outputs += [each for each in part.outputs if each is not signals.VALID]
    check_model(import_tflite(main.model.to_bytes()), "cortex-m4", samples_for(main.model, rng))


def test_layers_behind_a_circular_buffer_keep_their_results_between_their_runs():
    main = Model().main
    newest = main.input((1, 1, 1, 1), "int8", scale=1.0, zero_point=-3)
    slots = newest.like(shape=(1, 2, 1, 1), variable=True)
    main.op("CIRCULAR_BUFFER", [newest], slots, bytes(flexbuffers.Dumps({"cycles_max": 3})))
    flat = main.op("RESHAPE", [slots], newest.like(shape=(2,)))
    module = import_tflite(main.returns(flat).model.to_bytes())
    _, run = check_model(module, samples=[[np.full((1, 1, 1, 1), n, np.int8)] for n in range(7)])
    assert [out.tolist() for (out,) in run.outputs] == [
        *[[-3, -3]] * 2,
        *[[1, 2]] * 3,
        *[[4, 5]] * 2,
    ]


@pytest.mark.parametrize(
    ("shape", "lengths"), [((2, 1, 9), (1, 12)), ((5, 8), (6, 7)), ((4, 6), (3, 6))]
)
def test_rfft2d_and_its_parts_equal_numpy(shape, lengths):
    main, data = Model().main, np.random.default_rng(0).normal(size=shape).astype(np.float32)
    spectrum = np.fft.rfft2(data, lengths)
    bins = Tensor(spectrum.shape, "complex64")
    main.op("RFFT2D", [main.input(shape), constant(lengths)], bins, options("Rfft2d"))
    flat = main.op("RESHAPE", [bins, constant([-1])], bins.like(shape=(spectrum.size,)))
    parts = [main.op(kind, [flat], Tensor(flat.shape)) for kind in ("REAL", "IMAG", "COMPLEX_ABS")]
    _, run = check_model(import_tflite(main.returns(*parts).model.to_bytes()), samples=[[data]])
    for actual, part in zip(run.outputs[0], (np.real, np.imag, np.abs), strict=True):
        np.testing.assert_allclose(actual, part(spectrum).ravel(), atol=1e-5)


def complex_output():
    main, bins = Model().main, Tensor((1, 3), "complex64")
    return main.returns(main.op("RFFT2D", [main.input((1, 4)), constant([1, 4])], bins)).model


PCM = Tensor((8,), "int16")
REFUSALS = {
    "must go through COMPLEX_ABS": complex_output(),
    "cannot have the length 14": custom("SignalRfft", [PCM], PCM.like(), T=7, fft_length=14),
    "8 samples do not fit": custom("SignalRfft", [PCM], PCM.like(), T=7, fft_length=4),
    "delay_length is missing": custom("SignalDelay", [PCM], PCM.like()),
    "not a 32-bit integer": custom("SignalDelay", [PCM], PCM.like(), delay_length="3"),
    "option gain is not supported": custom("SignalDelay", [PCM], PCM.like(), gain=3),
    "above the limit": custom("SignalDelay", [PCM], PCM.like(), delay_length=2**31 - 1),
    "not within 0:4": custom("SignalEnergy", [PCM], PCM.like(), start_index=0, end_index=5),
    "not a multiple of its step": custom(
        "SignalFramer", [PCM], [PCM.like(), signals.VALID], frame_size=4, frame_step=3, prefill=1
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_says_why(cause):
    with pytest.raises(cgen.Error, match=cause):
        import_tflite(REFUSALS[cause].to_bytes())
