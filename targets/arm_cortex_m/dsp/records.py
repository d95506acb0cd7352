"""The constants of a convolution, in the order that its filter loop reads them.

A group's constants are one record for each tile of filters: biases, weights, then the words of the
epilogue. Where all filters share those words, they stand once, before the first record.
"""

from __future__ import annotations

import numpy as np

from cgen._backend.kernels.packing import PackedConstants, records, tiled, words
from cgen._backend.kernels.requantization import folded_bias
from cgen._base.dtypes import Array, item_bytes
from cgen._lowering.layers.forms import IntegerConv

from .epilogue import RAISE, DspScaling
from .products import DspProducts, WeightStorage


def second_filters(conv: IntegerConv) -> Array:
    """Whether each filter is the second of its pair."""
    return np.tile(np.arange(conv.result.channels // conv.groups) % 2 == 1, conv.groups)


def weight_storage(conv: IntegerConv) -> WeightStorage:
    """The fastest that the weights allow. Packed ones also need sums that can be raised."""
    weights, seconds = conv.weights, np.flatnonzero(second_filters(conv))
    if not conv.weights_fit(8):
        return WeightStorage.HALFWORDS
    # Only here does `256 * second + first` not fit 16 bits.
    overflows = ((weights[seconds] == -128) & (weights[seconds - 1] < 0)).any()
    return (
        WeightStorage.BYTES
        if overflows or item_bytes(conv.source.dtype) > 1
        else WeightStorage.PACKED
    )


def weight_tiles(weights: Array, products: DspProducts) -> Array:
    """`[filter, use, half]`, cut into tiles of filters that are each in the order of use."""
    tiles = tiled(weights, 2 * products.pairs).reshape(-1, products.pairs, 2, *weights.shape[1:])
    if products.weights is WeightStorage.HALFWORDS:
        return tiles.astype(np.int16).transpose(0, 3, 1, 2, 4)
    tiles = tiles.astype(np.int8)
    if products.packed:
        tiles[:, :, 1] -= tiles[:, :, 0] < 0  # The low byte's sign borrows from the high byte.
    return tiles.transpose(0, 3, 1, 4, 2)


def alike_filters(conv: IntegerConv, products: DspProducts, scaling: DspScaling) -> int:
    """How many neighbours in each tile of a dense layer have the same words for the epilogue."""
    if (conv.result.height, conv.result.width, conv.groups) != (1, 1, 1):
        return 1
    finish = scaling.words_when(second_filters(conv) & products.packed)
    counts = (count for count in (8, 4, 2) if count <= 2 * products.pairs)
    firsts = {count: finish[np.arange(len(finish)) // count * count] for count in counts}
    return next((count for count, first in firsts.items() if (first == finish).all()), 1)


def filter_records(
    conv: IntegerConv, products: DspProducts, scaling: DspScaling, shared: bool, alike: int
) -> PackedConstants:
    raised = second_filters(conv) & products.packed
    seconds = np.flatnonzero(raised)
    bias = folded_bias(conv) + scaling.adjustment
    bias[seconds] = (bias[seconds] << RAISE) + bias[seconds - 1]
    bias = bias if products.long_sums else words(bias)
    weights = products.patch.ordered(conv.weights)
    finish = words(scaling.words if shared else scaling.words_when(raised))

    def group(filters: Array) -> bytes:
        tile = 2 * products.pairs
        fields = [tiled(bias[filters], tile), weight_tiles(weights[filters], products)]
        if shared:
            return finish.tobytes() + records(*fields)
        return records(*fields, tiled(finish[filters[::alike]], tile // alike))

    data = b"".join(map(group, np.split(np.arange(len(weights)), conv.groups)))
    record = f"for each {2 * products.pairs} filters: biases; weights in order of use"
    scalings = f"a scaling for each {alike}" if alike > 1 else "scaling"
    layout = f"the scaling of all filters, then {record}" if shared else f"{record}; {scalings}"
    return PackedConstants(data, layout if conv.groups == 1 else f"for each group: {layout}")
