"""The smallest case of each fault that random programs have found, in every mode."""

import pytest

from cgen import relay
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.signature import signature_of
from cgen._ir.samples import random_samples
from cgen._tools.runner import RunOptions
from tests.differential.cases import MODES, Build, Case, check
from tests.support.running import check_model

PROGRAMS = {
    "an elementwise operator that depends on the row": """
        def @main(%x: Tensor[(4, 5), int16]) { trilu(%x, 0) }
    """,
    "GCC warns of comparing the complement of a narrow unsigned value": """
        def @main(%x: Tensor[(9), uint8], %y: Tensor[(9), uint16], %z: Tensor[(9), uint16]) {
          (cast(bitwise_not(%x), dtype="bool"), less(bitwise_not(%y), %z))
        }
    """,
    "a branch on an input that arrives by rows": """
        def @main(%x: Tensor[(3, 4), int16]) {
          if (greater(max(%x), 0i16)) { negative(%x) } else { abs(%x) }
        }
    """,
}


def in_every_mode(text):
    module = infer_types(relay.fromtext(text))
    samples = random_samples(signature_of(module["main"]).inputs, 3).inputs
    return [Case(mode.replace(" ", "_"), module, samples, mode) for mode in MODES]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_fault_is_gone(name):
    assert not check(in_every_mode(PROGRAMS[name]), Build())


def test_gcc_does_not_vectorize_with_wrong_helium_masks():
    """The pointers to four rows fill one vector, in which a constant mask picks the padding."""
    cases = in_every_mode("""
        def @main(%x: Tensor[(1, 2, 3, 2), float32]) {
          nn.conv2d(%x, ones(shape=[3, 4, 1, 2], dtype="float32"), padding=[1, 0, 2, 0],
                    data_layout="NHWC", kernel_layout="OHWI")
        }
    """)
    assert not check(cases, Build("cortex-m55", RunOptions(optimization="-O2")))


def test_a_chain_that_only_feeds_an_empty_tensor():
    module = infer_types(relay.fromtext("""
        def @main(%x: Tensor[(1, 4, 4, 2), int8], %y: Tensor[(0, 2, 2, 4), int8]) {
          %0 = qnn.conv2d(%x, full(3, shape=[4, 3, 3, 2], dtype="int8"), 1, 0, 0.1f, 0.2f,
                          channels=4, padding=[1, 1], kernel_size=[3, 3], data_layout="NHWC",
                          kernel_layout="OHWI", out_dtype="int32");
          %1 = qnn.requantize(%0, 0.02f, 0, 0.5f, 3, out_dtype="int8");
          %2 = nn.max_pool2d(%1, pool_size=[2, 2], strides=[2, 2], layout="NHWC");
          qnn.add(%2, %y, 0.5f, 3, 0.25f, 1, 0.75f, 2)
        }
    """))  # fmt: skip
    check_model(module, "rv32imc")
