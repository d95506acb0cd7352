"""Layers that only move or pick elements."""

import math

import numpy as np

from tests.differential.onnx_networks.arithmetic import activation
from tests.differential.onnx_networks.network import layer


@layer(2)
def concatenation(n, x):
    other = n.requantized(activation(n, x)) if n.int(0, 2) else n.constant(*n.shape(x))
    return n.Concat(*[x, other][:: n.pick(1, -1)], axis=n.axis())


@layer(2)
def split(n, x):
    axis = n.axis()
    length = n.shape(x)[axis]
    if length == 1:
        return n.Concat(x, x, axis=axis)
    first = n.int(1, length - 1)
    parts = n.Split(x, [first, length - first], axis=axis, outputs=2)
    return n.Concat(*parts[::-1], axis=axis) if n.int(0, 1) else n.pick(*parts)


@layer(3)
def pad(n, x):
    mode = n.pick("constant", "constant", "edge", "reflect", "wrap")
    most = [0, n.pick(0, 0, 1), *[2] * n.rank]
    if mode in ("reflect", "wrap"):
        most = np.minimum(most, np.array(n.shape(x)) - 1).tolist()
    value = n.pick(None, 0.5) if mode == "constant" else None
    return n.Pad(x, [n.int(0, limit) for limit in most * 2], value, mode=mode)


@layer(2)
def sliced(n, x):
    axis = n.axis()
    bounds = n.pick((n.shape(x)[axis] // 3, 99, axis, n.int(1, 2)), (-1, -99, axis, -n.int(1, 2)))
    return n.Slice(x, *([each] for each in bounds))


@layer()
def gather(n, x):
    axis = n.axis()
    length = n.shape(x)[axis]
    return n.Gather(x, n.ints(-length, length - 1, n.int(1, 6)), axis=axis)


@layer(2)
def transpose(n, x):
    return n.Transpose(x, perm=[0, *map(int, 1 + n.rng.permutation(n.rank + 1))])


@layer()
def shuffle_channels(n, x):
    shape = n.shape(x)
    grouped = n.Reshape(x, [0, math.gcd(shape[1], n.pick(2, 4)), -1, math.prod(shape[2:])])
    return n.Reshape(n.Transpose(grouped, perm=[0, 2, 1, 3]), n.Shape(x))


@layer()
def move_blocks(n, x):
    _, channels, *image = n.shape(x)
    if n.rank == 2 and channels % 4 == 0:
        return n.DepthToSpace(x, blocksize=2, mode=n.pick("DCR", "CRD"))
    if n.rank == 2 and image[0] % 2 == image[1] % 2 == 0:
        return n.SpaceToDepth(x, blocksize=2)
    return n.Tile(x, [1, *n.ints(1, 2, n.rank + 1)])


@layer()
def where(n, x):
    mask = n.random(*(n.pick(size, 1) for size in n.shape(x))) > 0
    return n.Where(mask, x, n.requantized(activation(n, x)))
