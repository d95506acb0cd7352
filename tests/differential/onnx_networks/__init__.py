"""Random .onnx networks over sequences or images: in float, or with each layer between Q and DQ."""

from tests.differential.onnx_networks import arithmetic, movement, windows  # noqa: F401 (layers)
from tests.differential.onnx_networks.network import Network


def random_onnx(seed, samples):
    """The file's bytes, samples for it, and how many of its layers may each be one step off."""
    network = Network(seed, samples)
    x = network.given(network.samples[0][0])
    if network.stored:
        x = network.dequantized(x, network.rng.uniform(2, 6) / network.steps, network.zero_point())
    layers = network.draw_layers(network.int(2, 4))
    layers += network.pick([], [arithmetic.dense], [windows.global_pool, arithmetic.dense])
    for layer in layers:
        x = network.requantized(layer(network, x))
    if network.stored is None:
        return network.to_bytes(x), network.samples, 0
    return network.to_bytes(network.nodes[-1].input[0]), network.samples, len(layers)
