"""The networks and helpers of relay.testing."""

import numpy as np
import pytest

from cgen import relay
from cgen.relay import testing
from tests.support import corpus

NETWORKS = {
    "dcgan": lambda: testing.dcgan.get_workload(1),
    "densenet": lambda: testing.densenet.get_workload(batch_size=1),
    "dqn": lambda: testing.dqn.get_workload(1),
    "inception_v3": testing.inception_v3.get_workload,
    "lstm_1_1": lambda: testing.lstm.get_workload(1, 1),
    "lstm_4_4": lambda: testing.lstm.get_workload(4, 4),
    "mlp": lambda: testing.mlp.get_workload(1),
    "mobilenet": testing.mobilenet.get_workload,
    "resnet_18": testing.resnet.get_workload,
    "squeezenet_1_0": testing.squeezenet.get_workload,
    "squeezenet_1_1": lambda: testing.squeezenet.get_workload(version="1.1"),
}


@corpus.needs_corpus
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_prints_as_in_tvm(name):
    module, params = NETWORKS[name]()
    text = (corpus.ROOT / "relay" / "workloads" / f"{name}.relay").read_text(encoding="utf-8")
    assert [
        param.name_hint for param in module["main"].params if param.name_hint != "data"
    ] == list(params)
    assert module.astext() == relay.fromtext(text).astext()


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: testing.dcgan.get_net(2, ngf=2, layout="NHWC"), (2, 64, 64, 3)),
        (lambda: testing.dqn.get_net(2, 5, (84, 84, 4), layout="NHWC"), (2, 5)),
        (lambda: testing.inception_v3.get_net(1, 7, (3, 299, 299), "float16"), (1, 7)),
        (lambda: testing.lstm.get_net(2, 3, batch_size=4), (4, 3)),
        (
            lambda: testing.mobilenet.mobile_net(4, (1, 64, 64, 3), "float32", 0.25, True, "NHWC"),
            (1, 4),
        ),
        (lambda: testing.resnet.get_net(1, 10, 20, (3, 28, 28)), (1, 10)),
        (lambda: testing.resnet.get_net(1, 10, 50, (64, 64, 3), "NHWC"), (1, 10)),
        (lambda: testing.squeezenet.get_net(2, (3, 64, 64), 6, "1.1", "float32"), (2, 6)),
    ],
)
def test_other_sizes_and_layouts_type_check(build, shape):
    assert testing.run_infer_type(build()).body.checked_type.shape == shape


def test_a_workload_runs_and_its_weights_repeat():
    module, params = testing.mlp.get_workload(2, num_classes=3, image_shape=(5,))
    again = testing.mlp.get_workload(2, num_classes=3, image_shape=(5,))[1]
    assert all(np.array_equal(params[name].numpy(), again[name].numpy()) for name in params)
    assert 0 < np.abs(params["fc1_weight"].numpy()).max() <= np.sqrt(6 / (5 + 128))
    assert not params["fc1_bias"].numpy().any()
    run = relay.create_executor(mod=module).evaluate()
    np.testing.assert_allclose(run(testing.rand("float32", 2, 5), **params).numpy().sum(1), 1, 1e-6)


def test_a_parameter_with_an_unknown_kind_of_name_is_refused():
    with pytest.raises(ValueError, match="must end in weight"):
        testing.create_workload(relay.nn.relu(relay.var("x", shape=(2,))))


def test_run_infer_type_gives_an_expression_for_an_expression():
    x = relay.var("x", shape=(2, 3))
    typed = testing.run_infer_type(relay.nn.relu(relay.nn.batch_flatten(relay.nn.relu(x))))
    assert typed.checked_type == relay.TensorType((2, 3))
    assert testing.count_ops(typed) == {"nn.relu": 2, "nn.batch_flatten": 1}
