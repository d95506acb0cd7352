"""Tensors that must not share their bytes, although they look as if they could."""

import numpy as np
import pytest

import cgen
from tests.support import layers
from tests.support.running import check_model, least_ram

each_goal = pytest.mark.parametrize("optimize", ["speed", "ram"])


@each_goal
def test_a_tensor_that_a_loop_reads_outlives_its_last_reader(optimize):
    model = cgen.relay.fromtext("""
        def @main(%x: Tensor[(8), float32], %n: int32) {
          let %step = sort(%x);
          let %loop = fn (%i: int32, %total: Tensor[(8), float32]) -> Tensor[(8), float32] {
            if (%i < %n) {
              %loop(%i + 1, sort(cumsum(sort(%total + %step), axis=0), is_ascend=False))
            } else { %total }
          };
          %loop(0, zeros(shape=[8], dtype="float32"))
        }
    """)
    sample = [np.arange(8, 0, -1, dtype="float32"), np.array(3, "int32")]
    check_model(model, samples=[sample], optimize=optimize)


@each_goal
def test_a_slice_of_a_loop_variable_keeps_its_old_value(optimize):
    model = cgen.relay.fromtext("""
        def @main(%x: Tensor[(8), int32], %n: int32) {
          let %loop = fn (%i: int32, %now: Tensor[(8), int32], %before: Tensor[(2, 4), int32])
              -> (Tensor[(8), int32], Tensor[(2, 4), int32]) {
            if (%i < %n) {
              %loop(%i + 1, cumsum(%now, axis=0), reshape(%now, newshape=[2, 4]))
            } else { (%now, %before) }
          };
          %loop(0, %x, zeros(shape=[2, 4], dtype="int32"))
        }
    """)
    sample = [np.arange(1, 9, dtype="int32"), np.array(3, "int32")]
    check_model(model, samples=[sample], optimize=optimize)


@each_goal
def test_a_tensor_and_its_view_are_not_both_moved_into_a_concatenation(optimize):
    model = cgen.relay.fromtext("""
        def @main(%x: Tensor[(8), float32]) {
          let %sorted = sort(%x);
          let %rows = reshape(%sorted, newshape=[2, 4]);
          let %halves = split(%rows, indices_or_sections=1);
          (concatenate((%rows, %halves.0)), %sorted)
        }
    """)
    check_model(model, optimize=optimize)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "rv32imc-zve32x"])
def test_a_window_that_skips_rows_does_not_work_in_place(target):
    """A kernel's safe offset holds only for rows that lie back to back."""
    window = {"size": (3, 2), "dilation": (2, 1), "strides": (3, 1), "padding": (1, 0, 0, 0)}
    model = layers.module_of(layers.conv2d(np.random.default_rng(0), (1, 5, 2, 3), 8, **window))
    check_model(model, target, ram=least_ram(model, target))
