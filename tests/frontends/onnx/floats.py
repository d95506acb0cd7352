"""Definitions of models, by name. Most draw their shapes and attributes from the builder's seed."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support.onnx_builder import versions

MODELS = {}
ML = "ai.onnx.ml."


def model(define):
    MODELS[define.__name__] = define
    return define


def pick(b, *choices):
    return choices[b.rng.integers(len(choices))]


def ints(b, low, high, count):
    return b.rng.integers(low, high + 1, count).tolist()


def window(b, dilated=True):
    """Random data sizes and attributes of a window of one to three axes."""
    count = pick(b, 1, 2, 2, 3)
    kernel = ints(b, 1, 3, count)
    attributes = {"kernel_shape": kernel, "strides": ints(b, 1, 3, count)}
    if b.rng.random() < 0.3:
        attributes["auto_pad"] = pick(b, "VALID", "SAME_UPPER", "SAME_LOWER")
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    else:
        attributes["pads"] = [int(b.rng.integers(taps)) for taps in kernel * 2]
        if dilated:
            attributes["dilations"] = ints(b, 1, 2, count)
    return ints(b, 5, 8, count), attributes


@model
def conv(b):
    (sizes, attributes), groups = window(b), pick(b, 1, 2, 4)
    weights = b.weights(4, 4 // groups, *attributes["kernel_shape"])
    return b.Conv(b.input(2, 4, *sizes), weights, b.random(4), group=groups, **attributes)


@model
def conv_transpose(b):
    (sizes, attributes), groups = window(b), pick(b, 1, 2)
    attributes["output_padding"] = [int(b.rng.integers(s)) for s in attributes["strides"]]
    weights = b.weights(4, 3, *attributes["kernel_shape"])
    bias = b.random(3 * groups)
    return b.ConvTranspose(b.input(1, 4, *sizes), weights, bias, group=groups, **attributes)


@model
def pools(b):
    sizes, attributes = window(b)
    x = b.input(2, 2, *sizes)
    attributes["ceil_mode"] = pick(b, 0, 1) if "pads" in attributes else 0
    return [
        *b.MaxPool(x, outputs=2, storage_order=pick(b, 0, 1), **attributes),
        b.AveragePool(x, count_include_pad=pick(b, 0, 1), **attributes),
        b.LpPool(x, p=pick(b, 1, 2, 3), **attributes),
        b.GlobalMaxPool(x),
        b.GlobalAveragePool(x),
    ]


@model
def resize(b):
    transforms = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {
        "mode": pick(b, "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": pick(b, *transforms, "half_pixel_symmetric"),
        "nearest_mode": pick(b, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    x = b.input(1, 2, *ints(b, 3, 7, 2))
    scales = [1, 1, pick(b, 0.5, 1.5, 2.0, 3.0), pick(b, 0.75, 2.0, 2.5)]
    sized = b.Resize(x, None, None, [1, 2, *ints(b, 8, 12, 2)], **attributes)
    return [b.Resize(x, None, scales, **attributes), sized]


@model
def pads(b):
    x, widths = b.input(2, 4, 5), [0, *ints(b, -1, 2, 2), 0, *ints(b, 0, 2, 2)]
    modes = ("reflect", "edge", "wrap")
    return [b.Pad(x, widths, 1.5), *(b.Pad(x, np.abs(widths), mode=mode) for mode in modes)]


@model
def slices(b):
    x, step = b.input(4, 6, 5), pick(b, 1, 2, -1, -3)
    cut = b.Slice(x, ints(b, -8, 8, 2), ints(b, -8, 8, 2), [1, -1], [step, step])
    moved = b.ScatterND(x, np.indices((2, 3)).transpose(1, 2, 0) + 1, b.input(2, 3, 5))
    backwards = b.Slice(x, [-1], [2**63 - 1], [0], [-1])
    return [cut, backwards, moved, b.Gather(x, ints(b, -6, 5, 3), axis=1), b.Gather(x, b.given(-2))]


def reductions_of(b, as_input):
    x, axes, keepdims = b.input(2, 3, 4), pick(b, [0], [-1], [0, 2], [1, 2]), pick(b, 0, 1)
    kinds = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    inputs, attributes = ([axes], {}) if as_input else ([], {"axes": axes})
    reduced = [b.node(f"Reduce{k}", x, *inputs, keepdims=keepdims, **attributes) for k in kinds]
    rows = ("Softmax", "LogSoftmax", "Hardmax", "ArgMax", "ArgMin")
    return [*reduced, *(b.node(kind, x, axis=axes[0]) for kind in rows)]


@model
def reductions(b):
    return reductions_of(b, as_input=True)


@model
@versions(opset=11)
def old_reductions(b):
    return reductions_of(b, as_input=False)


@model
def activations(b):
    x = b.given(b.random(40, scale=4))
    kinds = ("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Round")
    kinds += ("Selu", "Shrink", "Softplus", "Softsign", "ThresholdedRelu")
    others = [b.Gelu(x, approximate="tanh"), b.PRelu(x, b.random(40)), b.Clip(x, None, 0.5)]
    return [*(b.node(kind, x) for kind in kinds), *others]


@model
def normalizations(b):
    x, vectors = b.input(2, 4, 3, 5), [b.random(4), b.random(4)]
    return [
        b.BatchNormalization(x, *vectors, b.random(4), abs(b.random(4)) + 0.1),
        b.InstanceNormalization(x, *vectors),
        b.GroupNormalization(x, *vectors, num_groups=2),
        b.LayerNormalization(x, b.random(3, 5), b.random(3, 5), axis=2),
        b.LpNormalization(x, p=pick(b, 1, 2), axis=1),
        b.LRN(x, size=3),
    ]


@model
def products(b):
    left = pick(b, (4,), (3, 4), (2, 3, 4), (2, 1, 3, 4))
    right = pick(b, (4,), (4, 5), (2, 4, 5), (1, 2, 4, 5))
    x = b.input(*left)
    gemm = b.Gemm(b.input(4, 3), b.random(4, 5), b.random(3, 1), transA=1, alpha=0.5, beta=2.0)
    einsum = b.Einsum(b.input(2, 3, 4), b.input(2, 4), equation="bij,bj->bi")
    return [b.MatMul(x, b.input(*right)), b.MatMul(x, b.random(*right)), gemm, einsum]


def recurrent(b, kind, gates, states, **attributes):
    direction = pick(b, "forward", "reverse", "bidirectional")
    count, steps = 1 + (direction == "bidirectional"), pick(b, 1, 4, 5)
    inputs = [b.input(steps, 2, 3), b.weights(count, gates * 4, 3), b.weights(count, gates * 4, 4)]
    inputs.append(pick(b, None, b.random(count, gates * 8)))
    inputs.append(b.given(np.int32([steps, pick(b, 0, 1)])) if pick(b, 0, 1) else None)
    inputs += [b.input(count, 2, 4) if pick(b, 0, 1) else None for _ in range(states)]
    inputs += [pick(b, None, b.random(count, 12))] if kind == "LSTM" else []
    attributes |= pick(b, {}, {"clip": 0.4}) | {"direction": direction, "hidden_size": 4}
    if pick(b, 0, 1):
        attributes["activations"] = ["HardSigmoid", "Softsign", "Tanh"][: gates - 1 or 1] * count
        attributes |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
    return b.node(kind, *inputs, outputs=1 + states, **attributes)


@model
def rnn(b):
    return recurrent(b, "RNN", 1, 1)


@model
def gru(b):
    return recurrent(b, "GRU", 3, 1, linear_before_reset=pick(b, 0, 1))


@model
def lstm(b):
    return recurrent(b, "LSTM", 4, 2, input_forget=pick(b, 0, 0, 1))


@model
@versions(opset=23)
def attention(b):
    query, key, value = (b.input(1, heads, 5, 4) for heads in (4, 2, 2))
    return b.Attention(query, key, value, is_causal=pick(b, 0, 1))


def loop_body(b, *shapes):
    body = b.inner()
    return body, body.given(0), body.given(True), *(body.input(*shape) for shape in shapes)


@model
def counted_loop(b):
    rows, outer = b.input(4, 3), b.Relu(b.input(3))
    body, step, condition, total = loop_body(b, (3,))
    new = body.Add(body.Mul(total, outer), body.Gather(rows, step))
    graph = body.graph([body.Identity(condition), new, body.Neg(new)])
    return b.Loop(4, True, b.input(3), body=graph, outputs=2)


@model
def nested_loop_with_a_condition(b):
    factor = b.Abs(b.input(2))
    body, _, _, value = loop_body(b, (2,))
    inner, _, condition, sums = loop_body(body, (2,))
    inner_graph = inner.graph([inner.Identity(condition), inner.Add(sums, factor)])
    new = body.Loop(3, True, value, body=inner_graph)
    graph = body.graph([body.Less(body.ReduceSum(new, keepdims=0), 20.0), new])
    return b.Loop(b.given(9), b.given(pick(b, True, True, False)), b.input(2), body=graph)


@model
def loop_that_builds_a_list(b):
    x = b.input(3, 4)
    body, step, condition = loop_body(b)
    body.inputs.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None))
    head = body.Slice(x, [0], body.Unsqueeze(body.Add(step, 1), [0]))
    graph = body.graph([body.Identity(condition), body.SequenceInsert("list", head)])
    return b.ConcatFromSequence(b.Loop(3, True, b.SequenceEmpty(), body=graph), axis=0)


@model
def scan(b):
    body = b.inner()
    total = body.Add(body.input(2), body.Mul(body.input(2), body.input(2)))
    attributes = {"scan_input_axes": [0, 1], "scan_input_directions": ints(b, 0, 1, 2)}
    attributes |= {"scan_output_axes": [pick(b, 0, 1)], "scan_output_directions": [pick(b, 0, 1)]}
    inputs = b.input(2), b.input(3, 2), b.input(2, 3)
    graph = body.graph([total, body.Tanh(total)])
    return b.Scan(*inputs, body=graph, num_scan_inputs=2, outputs=2, **attributes)


@model
def branch(b):
    x, then, other = b.input(3), b.inner(), b.inner()
    branches = {"then_branch": then.graph(then.Exp(x)), "else_branch": other.graph(other.Neg(x))}
    return b.If(b.Greater(b.ReduceSum(x), 0.0), **branches)


@model
def preprocessing(b):
    x, codes = b.input(2, 3), b.given(np.array([3, 9, 5]))
    holes = b.given(np.float32([[1, np.nan, 2]]))
    return [
        b.node(ML + "Scaler", x, offset=b.random(3), scale=b.random(3)),
        b.node(ML + "Normalizer", x, norm=pick(b, "MAX", "L1", "L2")),
        b.node(ML + "Binarizer", x, threshold=0.2),
        b.node(
            ML + "Imputer", holes, imputed_value_floats=b.random(3), replaced_value_float=np.nan
        ),
        b.node(ML + "ArrayFeatureExtractor", x, [2, 0]),
        b.node(ML + "FeatureVectorizer", x, x, inputdimensions=[2, 4]),
        b.node(ML + "OneHotEncoder", codes, cats_int64s=[5, 3, 4]),
        b.node(ML + "LabelEncoder", codes, keys_int64s=[5, 3], values_floats=[0.5, 1.5]),
    ]


@model
def linear_models(b):
    x, transform = b.input(4, 3), pick(b, "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
    line = {"coefficients": b.random(9), "intercepts": b.random(3)}
    labels = {"classlabels_ints": [7, 2, 5], "post_transform": transform}
    classes = b.node(ML + "LinearClassifier", x, outputs=2, **line, **labels)
    return [*classes, b.node(ML + "LinearRegressor", x, targets=3, **line)]


@model
def support_vectors(b):
    x, classes = b.input(6, 3), pick(b, 2, 3, 4)
    kernel = {"kernel_type": pick(b, "LINEAR", "POLY", "RBF", "SIGMOID")}
    kernel |= {"kernel_params": [0.3, 0.5, 2.0], "support_vectors": b.random(classes * 6)}
    line = {"coefficients": b.random(classes * 2), "rho": b.random(1), "n_supports": classes * 2}
    pairs = {"coefficients": b.random((classes - 1) * classes * 2)}
    pairs |= {"rho": b.random(classes * (classes - 1) // 2), "vectors_per_class": [2] * classes}
    pairs["classlabels_ints"] = list(range(classes))
    voted = b.node(ML + "SVMClassifier", x, outputs=2, **kernel, **pairs)
    return [*voted, b.node(ML + "SVMRegressor", x, **kernel, **line)]


def forest(b, prefix, targets, draw, one_each=False):
    """Three random trees over four features."""
    nodes, leaves = [], []
    for tree in range(3):
        pending, count = [(0, 0)], 1
        for node, depth in pending:
            if depth == 4 or (depth and b.rng.random() < 0.3):
                nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
                scored = [pick(b, *range(targets))] if one_each else range(targets)
                leaves += [(tree, node, target, draw()) for target in scored]
                continue
            mode = pick(b, "BRANCH_LEQ", "BRANCH_LEQ", "BRANCH_GT")
            test = mode, pick(b, 0, 1, 2, 3), b.rng.normal()
            nodes.append((tree, node, *test, count, count + 1, pick(b, 0, 1)))
            pending += [(count, depth + 1), (count + 1, depth + 1)]
            count += 2
    names = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, (*zip(*nodes), *zip(*leaves))))


@model
def tree_regressor(b):
    x = b.given(np.where(b.rng.random((8, 4)) < 0.1, np.nan, b.random(8, 4)))
    attributes = {"aggregate_function": pick(b, "SUM", "AVERAGE", "MIN", "MAX"), "n_targets": 2}
    attributes |= forest(b, "target", 2, b.rng.normal)
    return b.node(ML + "TreeEnsembleRegressor", x, base_values=b.random(2), **attributes)


@model
def trees_with_one_weight_in_a_leaf(b):
    x, kind = b.input(8, 4), ML + "TreeEnsembleRegressor"
    return [
        b.node(
            kind,
            x,
            n_targets=4,
            aggregate_function=name,
            **forest(b, "target", 4, b.rng.normal, True),
        )
        for name in ("SUM", "AVERAGE", "MIN", "MAX")
    ]


@model
def tree_classifiers(b):
    x = b.input(8, 4)

    def classifier(labels, targets, draw, **attributes):
        attributes |= forest(b, "class", targets, draw) | {"classlabels_int64s": labels}
        return b.node(ML + "TreeEnsembleClassifier", x, outputs=2, **attributes)

    return [
        *classifier([4, 2, 9], 3, b.rng.normal, post_transform=pick(b, "NONE", "SOFTMAX")),
        *classifier([0, 1], 1, lambda: b.rng.random() / 3),
        *classifier([0, 1], 1, b.rng.normal, post_transform="LOGISTIC", base_values=[0.2]),
    ]


@model
def spectra(b):
    signal = b.given(b.random(1, 24, 1, scale=0.1))
    frames = b.STFT(signal, 4, b.HannWindow(8), 8)
    return [frames, b.DFT(b.input(2, 6, 2), inverse=pick(b, 0, 1)), b.DFT(signal, onesided=1)]


@model
def images(b):
    x = b.input(2, 3, 8, 8)
    return [
        b.GridSample(x, b.input(2, 3, 3, 2), padding_mode=pick(b, "zeros", "border")),
        b.DepthToSpace(b.SpaceToDepth(x, blocksize=2), blocksize=2, mode="CRD"),
        b.Col2Im(b.input(1, 8, 12), [5, 4], [2, 2], strides=[2, 1], pads=[1, 0, 0, 1]),
    ]


@model
def fills(b):
    fill = numpy_helper.from_array(np.float32([2.5]))
    x = b.input(3, 40)
    positions = b.Cast(b.Range(0, b.Gather(b.Shape(x), 1), 1), to=TensorProto.FLOAT)
    return b.Add(b.Mul(x, b.ConstantOfShape(b.Shape(x), value=fill)), positions)
