"""What `--hop` and `--features` mean, and what they refuse."""

import subprocess
import sys
import wave

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cgen
from cgen._backend.planner.flash import plan_calls
from cgen._frontends.loading import load_model
from cgen._ir.interpreter import run_model
from cgen._ir.relay.text import parse_module
from cgen._tools.interface import Interface
from tests.support import corpus
from tests.support.cli import EXAMPLES
from tests.support.oracles import run_tflite_micro
from tests.support.running import check_model


def identity(shape, dtype, scale=0.0, zero_point=0):
    sides = (
        f"{side}_scales=[{scale}f], {side}_zero_points=[{zero_point}]"
        for side in ("input", "output")
    )
    return f"def @main(%x: Tensor[{shape}, {dtype}], {', '.join(sides)}) {{ %x }}"


def model(text):
    return load_model(parse_module(text))


def stateful(body):
    x, total = cgen.relay.var("x", shape=(1, 4)), cgen.relay.var("total", shape=(1, 4))
    main = cgen.relay.Function([x, total], cgen.relay.Tuple(body(x, total)))
    return load_model(main.with_attr("initial_state", [cgen.relay.const(np.ones((1, 4)))]))


def test_the_window_starts_at_the_zero_point():
    samples = [[np.array([[at, at + 1]], "int8")] for at in (1, 3, 5)]
    _, result = check_model(model(identity((1, 5), "int8", 0.5, -7)), samples=samples, hop=2)
    windows = [[-7, -7, -7, 1, 2], [-7, 1, 2, 3, 4], [2, 3, 4, 5, 6]]
    assert [each[0][0].tolist() for each in result.outputs] == windows


def test_state_that_remembers_the_input_is_refused():
    summing = stateful(lambda x, total: [total, x + total])
    with pytest.raises(cgen.Error, match="state that remembers 'x'"):
        cgen.compile(summing, hop=1)
    assert cgen.compile(summing, hop=4).inputs[0].shape == (1, 4)
    check_model(stateful(lambda x, total: [x * total, total + total]), hop=1)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--hop 0", 2, "--hop cannot be 0"),
        ("--time-axis 0", 2, "--time-axis needs --hop"),
        ("--hop 6", 1, "at most 5"),
        ("--hop 1 --time-axis 2", 1, "has no axis 2"),
        ("--features missing.relay", 1, "missing.relay"),
        ("--features m.relay --hop 2", 1, "gives a hop of 5, not 2"),
    ],
)
def test_wrong_options_are_explained(options, status, message, command, tmp_path):
    (tmp_path / "m.relay").write_text(identity((1, 5), "int8"))
    outcome = command("eval", "m.relay", *options.split())
    assert (outcome.status, message in outcome.err) == (status, True)


@pytest.mark.parametrize(
    ("front", "network", "given", "expected"),
    [
        (("float32",), ("int8", 0.5, 3), [1.1, -900], [3, 3, 5, -128]),
        (("int8", 0.5, 1), ("float32",), [3, -1], [0, 0, 1, -1]),
        (("int16", 0.25, 0), ("int8", 0.5, -2), [8, 4000], [-2, -2, 2, 127]),
        (("int8",), ("int8", 0.5, -2), [8, 9], [-2, -2, 8, 9]),
        (("uint16",), ("float32",), [8, 60000], [0, 0, 8, 60000]),
    ],
)
def test_features_are_converted_for_the_network(front, network, given, expected):
    features, samples = model(identity("(2)", *front)), [[np.array(given, front[0])]]
    _, result = check_model(
        model(identity((1, 2, 2), *network)), samples=samples, features=features
    )
    assert result.outputs[0][0].ravel().tolist() == expected


def test_a_front_end_keeps_its_own_state_and_functions():
    text = "def @twice(%y: Tensor[(1, 4), float32]) {{ {} }}\n"
    text += "def @main(%x: Tensor[(1, 4), float32]) {{ @twice(%x) }}"
    network, front = (model(text.format(body)) for body in ("%y + %y", "%y * %y"))
    sample = [np.full((1, 4), 3, "float32")]
    assert run_model(Interface(features=front).applied_to(network), [sample])[0][0][0, 0] == 18
    summing = stateful(lambda x, total: [x + total, x + total])
    window = model(identity((1, 2, 4), "float32"))
    _, result = check_model(window, samples=[sample] * 2, features=summing)
    assert result.outputs[1][0][0, :, 0].tolist() == [4, 7]


@pytest.mark.parametrize(
    ("front", "message"),
    [
        (identity("(5)", "int8"), "no part of the input"),
        (identity((3, 2), "int8"), "in the model's order"),
        (identity("(3)", "float32"), "no known conversion"),
        ("def @main(%x: Tensor[(3), int8]) { (%x, %x) }", "one output, not 2"),
    ],
)
def test_a_front_end_that_does_not_fit_is_refused(front, message):
    with pytest.raises(cgen.Error, match=message):
        cgen.compile(model(identity((1, 4, 3), "int8")), features=model(front))


@corpus.needs_corpus
@pytest.mark.filterwarnings("ignore:the model's strides")
@pytest.mark.parametrize(
    ("word", "label"), [("yes", 2), pytest.param("no", 3, marks=pytest.mark.soak)]
)
def test_micro_speech_hears_its_words_without_floats(word, label):
    front = corpus.ROOT / "field" / "audio_preprocessor.tflite"
    network = corpus.ROOT / "tflite" / "models" / "micro_speech.tflite"
    with wave.open(str(front.with_name(f"{word}.wav"))) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    frames = [[sound[None, start : start + 480]] for start in range(0, 49 * 320, 320)]
    compiled, result = check_model(network, "cortex-m0", frames, features=front)
    features = np.reshape(run_tflite_micro(front.read_bytes(), frames, 1), (1, -1))
    assert_array_equal(
        result.outputs[-1], run_tflite_micro(network.read_bytes(), [[features]], 1)[0]
    )
    assert result.outputs[-1][0].argmax() == label
    assert not any(
        "float" in call or "double" in call for call in plan_calls(compiled._artifact.plan)
    )


def test_the_motion_example_tells_its_activities(tmp_path):
    make = ["make", "-s", f"BUILD={tmp_path}", f"PYTHON={sys.executable}"]
    done = subprocess.run(
        make, cwd=EXAMPLES / "motion", input="", capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-3:] == ["rest", "walk", "shake"]
