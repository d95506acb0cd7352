"""Layers become channels-last ones with their windows folded in, and transposes cancel."""

import itertools

import pytest

from cgen._lowering.layers.recognition import recognize
from tests.support.rewrites import operators, optimized, parsed, rewritten


def test_a_channels_first_network_keeps_one_transpose():
    text = """def @main(%x: f32[1, 4, 8, 8], %w: f32[4, 4, 3, 3], %b: f32[4], %d: f32[128, 5]) {
        %0 = nn.pad(%x, 0f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]]);
        %1 = nn.relu(nn.bias_add(nn.conv2d(%0, %w), %b));
        %2 = concatenate((nn.conv2d(%1, %w, padding=[1, 1]) + %x, %1), axis=1);
        %3 = nn.adaptive_max_pool2d(%2, output_size=[4, 4]);
        nn.matmul(nn.batch_flatten(%3), %d, units=5) }"""
    assert rewritten(text) == (
        "transpose nn.conv2d add nn.relu nn.conv2d add concatenate nn.max_pool2d reshape nn.dense"
    )


def test_sequences_become_images_of_one_row():
    text = """def @main(%x: f32[1, 4, 20], %w: f32[4, 4, 3], %b: f32[4]) {
        %0 = nn.relu(nn.bias_add(nn.conv1d(%x, %w), %b));
        %1 = nn.max_pool1d(%0, pool_size=[2], strides=[2]);
        mean(nn.conv1d(nn.pad(%1, 0f, pad_width=[[0, 0], [0, 0], [2, 0]]), %w), axis=[2]) }"""
    assert rewritten(text) == (
        "transpose reshape nn.conv2d add nn.relu nn.max_pool2d nn.conv2d reshape mean"
    )


@pytest.mark.parametrize("indices", ["", "2", "2, 3"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_transposes_pass_gathers(indices, axis):
    text = f"""def @main(%x: f32[2, 3, 4], %i: i32[{indices}]) {{
        %0 = repeat(transpose(%x, axes=[2, 0, 1]), repeats=2, axis={axis});
        take(%0, %i, axis={axis}, mode="wrap") }}"""
    assert rewritten(text).removesuffix(" transpose") == "repeat take"


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))))
@pytest.mark.parametrize("length", [6, 12, 24])
def test_a_dense_layer_takes_a_transpose_within_its_rows(axes, length):
    text = f"""def @main(%x: f32[4, 2, 1, 3], %w: f32[5, {length}]) {{
        %0 = reshape(transpose(%x, axes={list(axes)}), newshape=[-1, {length}]);
        nn.dense(%0, %w, units=5) }}"""
    stays_in_rows = length == 24 or next(axis for axis in axes if axis != 2) == 0
    assert ("transpose" not in rewritten(text)) == stays_in_rows


def test_transposes_that_do_not_match_stay():
    text = "def @main(%x: f32[2, 3, 4], %x1: f32[2, 4, 3]) { transpose(%x, axes=[0, 2, 1]) + %x1 }"
    assert rewritten(text) == "transpose add"


@pytest.mark.parametrize(
    ("source", "value", "expected"),
    [
        ("%x", "0f", "nn.pad nn.max_pool2d"),
        ("nn.relu(%x)", "0f", "nn.relu nn.max_pool2d"),
        ("nn.relu(%x)", "0.5f", "nn.relu nn.pad nn.max_pool2d"),
    ],
)
def test_padding_folds_into_a_maximum_only_if_it_never_wins(source, value, expected):
    text = f"""def @main(%x: f32[1, 5, 5, 2]) {{
        %0 = nn.pad({source}, {value}, pad_width=[[0, 0], [1, 1], [1, 1], [0, 0]]);
        nn.max_pool2d(%0, pool_size=[2, 2], layout="NHWC") }}"""
    assert rewritten(text) == expected


def test_padding_of_nothing_stays():
    text = """def @main(%x: f32[1, 0, 4, 2]) {
        %0 = nn.pad(nn.relu(%x), 0f, pad_width=[[0, 0], [1, 1], [0, 0], [0, 0]]);
        nn.max_pool2d(%0, pool_size=[2, 2], layout="NHWC") }"""
    assert rewritten(text) == "nn.relu nn.pad nn.max_pool2d"


def test_batch_blocks_become_dilation():
    text = """def @main(%x: f32[1, 7, 8, 3], %w: f32[4, 3, 3, 3], %b: f32[4]) {
        %0 = nn.space_to_batch_nd(%x, block_shape=[2, 2], paddings=[[2, 3], [2, 2]]);
        %1 = nn.conv2d(%0, %w, data_layout="NHWC") + %b;
        nn.relu(nn.batch_to_space_nd(%1, block_shape=[2, 2], crops=[[0, 1], [0, 0]])) }"""
    function = optimized(parsed(text))
    assert operators(function) == "nn.conv2d add nn.relu"
    assert recognize(function.body, lambda _: 1).form.window.dilation == (2, 2)


def test_a_transposed_convolution_becomes_a_plain_one_and_a_shuffle():
    text = """def @main(%x: f32[1, 5, 5, 3], %w: f32[3, 2, 4, 4], %b: f32[2]) {
        %0 = nn.conv2d_transpose(%x, %w, strides=[2, 2], padding=[1, 1], data_layout="NHWC");
        nn.relu(%0 + %b) }"""
    assert rewritten(text) == "nn.conv2d add nn.relu reshape transpose reshape strided_slice"


def test_layers_keep_their_names():
    text = """def @main(%x: f32[1, 4, 8, 8], %w: f32[4, 4, 3, 3]) {
        nn.conv2d(%x, %w) /* span=stem:0:0 */ }"""
    assert optimized(parsed(text)).body.args[0].layer_name == "stem"


@pytest.mark.parametrize(
    ("rows", "other", "expected"),
    [
        (1, "%x2", "nn.batch_matmul"),
        (1, "transpose(%x2, axes=[0, 2, 1])", "nn.batch_matmul"),
        (8, "%x2", "transpose nn.batch_matmul"),
    ],
)
def test_a_run_time_matrix_is_transposed_only_where_that_pays(rows, other, expected):
    text = f"""def @main(%x: f32[2, {rows}, 6], %x2: f32[2, 6, 6]) {{
        nn.batch_matmul(%x, {other}, transpose_b=True) }}"""
    assert rewritten(text) == expected
