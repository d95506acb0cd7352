import re

import numpy as np
import pytest

from cgen._base.errors import Error
from cgen._ir.loops import te, tir
from cgen._ir.loops.c import runtime
from cgen._ir.loops.kernel import compile_kernel
from tests.support.loops import evaluate, job, run_kernels

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(-128, 128, (9, 8, 5)).astype("int8")
FILTERS = RNG.integers(-128, 128, (6, 3, 3, 5)).astype("int8")


def convolution(image, filters):
    def padded_element(y, x, c):
        inside = te.all(y >= 1, y < 10, x >= 1, x < 9)
        return te.if_then_else(inside, image[y - 1, x - 1, c], tir.const(0, "int8"))

    padded = te.compute((11, 10, 5), padded_element)
    ky, kx, c = (te.reduce_axis((0, n), name) for n, name in ((3, "ky"), (3, "kx"), (5, "c")))

    def total(y, x, o):
        product = padded[y + ky, x + kx, c].astype("int32") * filters[o, ky, kx, c]
        return te.sum(product, axis=[ky, kx, c])

    sums = te.compute((9, 8, 6), total)
    return te.compute(sums.shape, lambda y, x, o: te.max(sums[y, x, o].astype("int64") * 3 >> 2, 0))


def block_after(text, head):
    indent, rest = re.search(rf"( *){re.escape(head)}.*?\n(.*)", text, re.DOTALL).groups()
    return rest[: rest.index(f"\n{indent}}}")]


def test_a_padded_convolution_has_a_plain_interior():
    fast, small = job(convolution, IMAGE, FILTERS), job(convolution, IMAGE, FILTERS, compact=True)
    interior = block_after(fast[0].body, "for (int32_t x = 1; x < 7; ++x)")
    assert "acc += " in interior
    assert not re.search(r"[?/%]|\bif\b|div|mod", interior)
    assert fast[0].scratch_bytes == 0
    assert "cgen_mul" not in fast[0].body
    assert "(int64_t)acc" not in fast[0].body
    assert small[0].estimated_code_bytes < fast[0].estimated_code_bytes / 3
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(IMAGE.astype(int), ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1)
    )
    expected = np.maximum(np.einsum("yxcij,oijc->yxo", windows, FILTERS) * 3 >> 2, 0)
    for (result,) in run_kernels([fast, small], sanitize=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("compact", [False, True])
def test_the_condition_of_a_reduction_becomes_the_bounds_of_its_loops(compact):
    def define(image):
        def window(y, x):
            ky, kx = te.reduce_axis((0, 5)), te.reduce_axis((-1, 2))
            row, column = 2 * y + ky - 3, x - kx
            inside = te.all(row >= 0, row < 9, column >= 0, column < 8)
            return te.sum(image[row, column, 0].astype("int32"), axis=[ky, kx], where=inside)

        return te.compute((8, 8), window)

    each = job(define, IMAGE, compact=compact)
    assert not re.search(r"\bif\b|\?", each[0].body)
    padded = np.pad(IMAGE[:, :, 0].astype(int), ((3, 7), (1, 1)))
    expected = np.lib.stride_tricks.sliding_window_view(padded, (5, 3))[::2].sum((2, 3))
    np.testing.assert_array_equal(run_kernels([each], sanitize=True)[0][0], expected)


def test_a_load_that_a_loop_does_not_change_is_made_before_it():
    def define(data, scales):
        return te.compute((9, 8), lambda i, j: data[i, j, 0] * scales[0, 0, 0, i % 5])

    each = job(define, IMAGE, FILTERS)
    assert "in1[" not in block_after(each[0].body, "for (int32_t j")
    expected = IMAGE[:, :, 0] * FILTERS[0, 0, 0, np.arange(9) % 5, None]
    np.testing.assert_array_equal(run_kernels([each])[0][0], expected)


def test_accesses_are_proved_in_bounds_unless_data_decides():
    assert job(convolution, IMAGE, FILTERS, compact=True)[0].unproven_accesses() == []
    data, at = te.placeholder((7,)), te.placeholder((3,), "int32")
    clamped = te.compute((3,), lambda i: data[te.max(te.min(at[i], 6), 0)])
    guarded = te.compute(
        (3,), lambda i: te.if_then_else(te.all(at[i] >= 0, at[i] < 7), data[at[i]], 0.0)
    )
    bare = te.compute((3,), lambda i: data[at[i]])
    kernel = compile_kernel([data, at], [clamped, guarded, bare])
    assert kernel.unproven_accesses() == ["in0[in1[i]]"]


def test_mirrored_indices_and_uneven_windows_are_proved_in_bounds():
    data, at = te.placeholder((5,)), te.placeholder((7,), "int32")

    def mirrored(i):
        return data[te.min(at[i] % 8, 8 - at[i] % 8)]

    def uneven(i):
        start = i * 5 // 7
        k = te.reduce_axis((0, (i * 5 + 11) // 7 - start))
        return te.sum(data[start + k], axis=k)

    def between_loaded_ends(i):
        k = te.reduce_axis((te.max(te.min(at[i], 5), 0), te.max(te.min(at[6 - i], 5), 0)))
        return te.sum(data[k], axis=k)

    results = [te.compute((7,), each) for each in (mirrored, uneven, between_loaded_ends)]
    assert compile_kernel([data, at], results).unproven_accesses() == []


def test_a_reshape_is_one_loop_without_division_and_may_run_in_place():
    def reshaped(data):
        def element(i, j):
            flat = i * 12 + j
            return data[flat // 40, flat // 5 % 8, flat % 5]

        return te.compute((30, 12), element)

    kernel = job(reshaped, IMAGE)[0]
    assert kernel.text("copy").splitlines() == [
        "static void copy(const int8_t *in0, int8_t *out0)",
        "{",
        "    for (int32_t i = 0; i < 360; ++i) {",
        "        out0[i] = in0[i];",
        "    }",
        "}",
    ]
    assert (kernel.safe_offsets, kernel.headers) == ((0,), ())
    assert not re.search("float|double", runtime.header_text(kernel.text("copy")))


def test_what_is_read_elsewhere_or_later_cannot_share_the_output():
    a, b = te.placeholder((6, 6)), te.placeholder((6, 6))
    mixed = te.compute((6, 6), lambda i, j: a[j, i] + b[i, j])
    assert compile_kernel([a, b], [mixed]).safe_offsets == (4 * 25, 0)
    later = te.compute((6, 6), lambda i, j: b[i, j] * 2)
    assert compile_kernel([a, b], [mixed, later]).safe_offsets[1] is None


def test_a_result_may_overwrite_what_has_been_read():
    a = te.placeholder((4, 8), "int16")
    shifted = te.compute((4, 8), lambda i, j: te.if_then_else(j < 7, a[i, j + 1], a[i, j]))
    narrowed = te.compute((4, 8), lambda i, j: a[i, j].astype("int8"))
    widened = te.compute((4, 8), lambda i, j: a[i, j].astype("int32"))
    safe_offsets = [
        compile_kernel([a], [result]).safe_offsets for result in (shifted, narrowed, widened)
    ]
    assert safe_offsets == [(0,), (0,), (2 * 31,)]


def test_upsampling_splits_its_loops_and_concatenation_its_range():
    def define(data):
        upsampled = te.compute((27, 8, 5), lambda y, x, c: data[y // 3, x, c])
        joined = te.compute(
            (18,), lambda i: te.if_then_else(i < 9, data[i, 0, 0], data[i - 9, 1, 1])
        )
        return upsampled, joined

    each = job(define, IMAGE)
    assert not re.search("[?/%]", each[0].body)
    upsampled, joined = run_kernels([each])[0]
    np.testing.assert_array_equal(upsampled, IMAGE.repeat(3, 0))
    np.testing.assert_array_equal(joined, np.concatenate([IMAGE[:, 0, 0], IMAGE[:, 1, 1]]))


def test_odd_outputs():
    def define(data, unused):
        doubled = te.compute((), lambda: data[1] * 2)
        empty = te.compute((0, 3), lambda i, j: data[j])
        return data, doubled, doubled, empty, te.constant(np.float16([0.1, np.inf]))

    copy, first, second, empty, table = evaluate(define, np.int32([4, 5, 6]), np.float32([1]))
    assert (copy.tolist(), first, second, empty.shape) == ([4, 5, 6], 10, 10, (0, 3))
    np.testing.assert_array_equal(table, np.float16([0.1, np.inf]))


def test_equal_tables_are_stored_once():
    def define():
        rows, columns = (te.constant(np.int16([3, 1, 2])) for _ in range(2))
        return te.compute((3, 3), lambda i, j: rows[i] - columns[j])

    each = job(define)
    assert each[0].table_bytes == 6
    assert run_kernels([each])[0][0].tolist() == [[0, 2, 1], [-2, 0, -1], [-1, 1, 0]]


def test_costly_stages_live_in_scratch_which_is_reused():
    def define(data):
        for _ in range(5):
            k = te.reduce_axis((0, 8))
            data = te.compute((8,), lambda i, x=data, k=k: te.sum(x[k], axis=k, where=k <= i))
        return data

    each = job(define, expected := np.arange(8, dtype="int32"))
    for _ in range(5):
        expected = expected.cumsum()
    assert each[0].scratch_bytes == 2 * 8 * 4
    np.testing.assert_array_equal(run_kernels([each], sanitize=True)[0][0], expected)


def test_a_reduction_under_a_guard_runs_only_there():
    def define(data):
        k = te.reduce_axis((0, 8))
        peaks = te.compute((9,), lambda i: te.max(data[i, k, 0], axis=k))
        zero = tir.const(0, "int8")
        return te.compute(
            (1,), lambda i: te.if_then_else(data[0, 0, 0] < 9, peaks[data[0, 0, 0]], zero)
        )

    image = IMAGE.copy()
    jobs = [
        job(define, np.where(np.arange(360).reshape(9, 8, 5), image, np.int8(at))) for at in (3, 99)
    ]
    assert [out[0][0] for out in run_kernels(jobs, sanitize=True)] == [IMAGE[3, :, 0].max(), 0]
    assert "for (" in block_after(jobs[0][0].body, "if (")


def test_shared_subexpressions_and_long_chains_stay_linear():
    def step(x, i, where):
        return where(i % 2 == 0, (x >> 1) ^ x, where(i % 3 == 0, x * 3, 7))

    def define(data):
        def element(i):
            x = data[i]
            for _ in range(40):
                x = step(x, i, te.if_then_else)
            return x

        chain = te.compute((7,), element)
        for _ in range(1100):
            chain = te.compute((7,), lambda i, x=chain: x[i] ^ 5 * i)
        return chain

    each = job(define, expected := np.arange(7, dtype="int32") * 1001)
    assert len(each[0].body) < 60_000
    for _ in range(40):
        expected = step(expected, np.arange(7), np.where)
    np.testing.assert_array_equal(run_kernels([each])[0][0], expected)


def test_every_float16_survives_and_rounds_to_even():
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        middles = (halves[:-1].astype("float64") + halves[1:]) / 2
        near = np.stack([middles * (1 - 1e-12), middles, middles * (1 + 1e-12)]).ravel()
        cases = [(halves, "float32"), (near, "float16"), (near.astype("float32"), "float16")]
        jobs = [
            job(lambda x, dtype=dtype: te.compute(x.shape, lambda i: x[i].astype(dtype)), array)
            for array, dtype in cases
        ]
        for (result,), (array, dtype) in zip(run_kernels(jobs), cases):
            np.testing.assert_array_equal(result, array.astype(dtype))


def test_a_float16_nan_keeps_its_bits():
    def define(data):
        return te.compute(data.shape, lambda i: tir.reinterpret("uint16", data[i]))

    patterns = np.uint16([0x7C01, 0x7E00, 0xFD55, 0x7C00])
    assert evaluate(define, patterns.view("float16"))[0].tolist() == patterns.tolist()


def test_nested_reductions_may_share_an_axis():
    def define(data):
        k = te.reduce_axis((0, 4))
        inner = te.sum(data[k], axis=k)
        return te.compute((), lambda: te.sum(te.if_then_else(k < 1, inner, 0), axis=k))

    assert evaluate(define, np.int32([1, 2, 3, 4])) == [10]


def test_bit_intrinsics():
    def define(data):
        def element(i):
            x = data[i]
            as_float = tir.reinterpret("float32", x)
            return tir.clz(x), tir.clz(x.astype("int8")), te.popcount(x.astype("int64")), as_float

        return te.compute(data.shape, element)

    values = np.int32([0, 1, -1, 0x3F800000, 77])
    wide, narrow, ones, floats = evaluate(define, values, target="cortex-m0")
    assert (wide.tolist(), narrow.tolist()) == ([32, 31, 0, 2, 25], [8, 7, 0, 8, 1])
    assert ones.tolist() == [0, 1, 64, 7, 4]
    np.testing.assert_array_equal(floats, values.view("float32"))


def test_comparing_masks_draws_no_warning():
    def define(data):
        def element(i):
            x, y = data[i], data[1 - i]
            return (x & 2) == 1, ~x == y, (~x).astype("bool"), (255 - x).astype("uint8") == y

        return te.compute((2,), element)

    never, *always = evaluate(define, np.uint8([3, 252]))
    assert not never.any()
    assert np.all(always)


def test_an_extern_stage_calls_a_c_function():
    def define(data):
        def call(ins, outs):
            return tir.call_extern("int32", "swap", ins[0].access_ptr("r"), outs[0].data)

        return te.extern((2,), [data], call)

    each = job(define, np.int32([1, 2]))
    assert list(each[0].prototypes) == ["swap"]
    source = "static int swap(const int32_t *a, int32_t *b) { b[0] = a[1]; b[1] = a[0]; return 0; }"
    assert run_kernels([each], sources=source)[0][0].tolist() == [2, 1]


def test_a_call_stays_when_its_result_is_stored_and_never_read():
    def statements(ins, outs):
        builder = tir.ir_builder.create()
        status = builder.allocate("int32", (1,), "status")
        status[0] = tir.call_extern("int32", "fill", outs[0].data)
        return builder.get()

    source = "static int fill(int32_t *out) { return *out = 7; }"
    assert evaluate(lambda: te.extern((), [], statements, dtype="int32"), sources=source) == [7]


def test_a_reduction_that_two_stages_read_is_computed_once():
    data, k = te.placeholder((9,)), te.reduce_axis((0, 9))
    total = te.compute((), lambda: te.sum(data[k], axis=k), "total")
    root, power = (te.compute((), lambda f=f: f(total())) for f in (te.sqrt, te.exp))
    result = te.compute((9,), lambda i: data[i] * root() + power())
    body = compile_kernel([data], [result]).body
    assert body.count("+=") == 1
    assert "const float total = acc;" in body


def test_a_costly_stage_is_not_stored_just_to_be_padded():
    data = te.placeholder((4, 6))
    powers = te.compute((4, 6), lambda i, j: te.exp(data[i, j]))
    padded = te.compute((4, 7), lambda i, j: te.if_then_else(j > 0, powers[i, j - 1], 0.0))
    repeated = te.compute((4, 6, 2), lambda i, j, _: powers[i, j])
    assert [compile_kernel([data], [x]).scratch_bytes for x in (padded, repeated)] == [0, 96]


def test_conditions_nested_too_deep_are_refused():
    data = te.placeholder((300,), "int32")

    def element():
        result = tir.const(0)
        for at in range(300):
            result = te.if_then_else(data[at] > 0, at, result)
        return result

    with pytest.raises(Error, match="nested more than 100 deep"):
        compile_kernel([data], [te.compute((), element)])
