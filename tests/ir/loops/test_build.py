import numpy as np
import pytest

import cgen as tvm
from cgen import te, tir

RNG = np.random.default_rng(0)


def built(*args, target="llvm"):
    return tvm.build(te.create_schedule(args[-1].op), args, target)


@pytest.mark.parametrize("target", ["llvm", "cortex-m4", "rv32imc"])
def test_ret_with_scalar_arguments(target):
    a, scale = te.var("a"), te.var("scale", "float32")
    builder = tir.ir_builder.create()
    with builder.if_scope(a < 0):
        builder.emit(tir.ret(-1.0))
    builder.emit(tir.ret((5 + a) * scale))
    function = tvm.build(tir.PrimFunc([a, scale], builder.get()), target=target)
    assert (function(5, 0.5), function(-3, 2.0)) == (5.0, -1.0)


def test_ret_of_a_constant_from_a_module():
    function = tir.PrimFunc([], tir.Evaluate(tir.ret(tir.const(0)))).with_attr(
        "global_symbol", "main"
    )
    assert tvm.build(tvm.IRModule({"main": function}))() == 0


def test_symbolic_shapes_with_an_intermediate():
    rows, columns = te.var("rows"), te.size_var("columns")
    data, k = te.placeholder((rows, columns), name="data"), te.reduce_axis((0, columns))
    total = te.compute((rows,), lambda i: te.sum(data[i, k], axis=k))
    function = built(data, te.compute(data.shape, lambda i, j: data[i, j] / total[i]), target="c")
    for shape in [(2, 3), (5, 1)]:
        x, out = RNG.random(shape, "float32"), tvm.nd.empty(shape)
        function(tvm.nd.array(x), out)
        np.testing.assert_allclose(out.numpy(), x / x.sum(1, keepdims=True), rtol=1e-6)


def test_argmax_reduces_two_values():
    def combine(best, other):
        keep = best[1] >= other[1]
        return tir.Select(keep, best[0], other[0]), tir.Select(keep, best[1], other[1])

    argmax = te.comm_reducer(combine, lambda i, v: (tir.const(-1, i), te.min_value(v)))
    data, k = te.placeholder((3, 7)), te.reduce_axis((0, 7))
    index, value = te.compute((3,), lambda i: argmax((k.var, data[i, k]), axis=k))
    x, at, top = RNG.random((3, 7), "float32"), np.zeros(3, "int32"), np.zeros(3, "float32")
    built(data, index, value)(x, at, top)
    assert (at.tolist(), top.tolist()) == (x.argmax(1).tolist(), x.max(1).tolist())


def test_a_combiner_calls_c_under_a_condition():
    norm = te.comm_reducer(
        lambda x, y: tir.call_pure_extern(x.dtype, "hypotf", x, y), lambda t: tir.const(0, t)
    )
    data, k = te.placeholder((5,)), te.reduce_axis((1, 5))
    out = np.zeros((), "float32")
    result = te.compute((), lambda: norm(data[k], axis=k, where=data[k] > 0))
    built(data, result)(np.float32([9, 3, -1, 4, 12]), out)
    assert out == 13


def test_while_allocate_and_else():
    def collatz(ins, outs):
        builder = tir.ir_builder.create()
        start, steps = builder.buffer_ptr(ins[0]), builder.buffer_ptr(outs[0])
        with builder.for_range(0, 3, kind="parallel") as i:
            state = builder.allocate("int32", (2,), name="state", scope="local")
            state[0], state[1] = start[i], 0
            with builder.while_loop(state[0] * state[0] > state[0]):
                state[1] += 1
                with builder.if_scope(state[0] % 2 == 0):
                    state[0] //= 2
                with builder.else_scope():
                    state[0] = state[0] * 3 + 1
            steps[i] = state[1]
        return builder.get()

    data, out = te.placeholder((3,), "int32"), np.zeros(3, "int32")
    built(data, te.extern((3,), [data], collatz))(np.int32([1, 6, 27]), out)
    assert out.tolist() == [0, 8, 111]


def test_threads_over_vectors():
    builder, buffer = tir.ir_builder.create(), tir.decl_buffer((3,), "float32x4")
    data, thread = builder.buffer_ptr(buffer), te.thread_axis("threadIdx.x")
    builder.scope_attr(thread, "thread_extent", 3)
    data[thread] = data[thread] * 2 + tir.Ramp(thread, 10, 4)
    x = np.ones((3, 4), "float32")
    tvm.build(tir.PrimFunc([buffer], builder.get()))(x)
    assert x.tolist() == [[2 + row + 10 * lane for lane in range(4)] for row in range(3)]


def test_names_that_c_reserves_stay_text():
    data = te.placeholder((2,), name="int */ x")
    function = built(data, te.compute((2,), lambda INFINITY: data[INFINITY] + 1, name="for"))
    out = np.zeros(2, "float32")
    function(np.float32([1, 2]), out)
    assert out.tolist() == [2, 3]
    assert "const cgen_f32 *int_x, cgen_f32 *v_for" in function.get_source()


def test_wrong_calls_and_programs_are_refused():
    data = te.placeholder((4,), name="data")
    copy = te.compute((4,), lambda i: data[i])
    function, out = built(data, copy), np.zeros(4, "float32")
    with pytest.raises(tvm.Error, match="takes 2 arguments"):
        function(out)
    with pytest.raises(tvm.Error, match=r"data must be float32 of shape \(4,\), and got float64"):
        function(np.zeros(4), out)
    with pytest.raises(tvm.Error, match="placeholder data is read, but is not an argument"):
        built(copy)
    with pytest.raises(tvm.Error, match="runs from 1 to 4"):
        built(data, te.compute((4,), lambda i: data[i + 1]))
    with pytest.raises(tvm.Error, match="variable free has no value"):
        built(te.compute((4,), lambda i: i + te.var("free")))
    with pytest.raises(tvm.Error, match="unknown target"):
        built(data, copy, target="cuda")
    with pytest.raises(tvm.Error, match="no scheduling language"):
        tvm.create_schedule([copy.op])[copy]


PAIRS, WORDS = tir.decl_buffer((2,), "int32x2", "pairs"), tir.decl_buffer((2, 2), "int32", "words")
LANES, HALF, SMALL = tir.Ramp(0, 1, 2), te.var("half", "float16"), te.var("small", "int8")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (WORDS.vstore(0, PAIRS.vload(0, "int32x4")), "its index cannot be a vector too"),
        (tir.ret(WORDS[LANES, 0]), "cannot be made of int32x2"),
        (tir.ret(tir.Select(LANES > 0, 1, 2)), "cannot be made of boolx2"),
        (tir.ret(LANES), "returns one number"),
        (tir.call_extern("void", "f", LANES), "cannot take or give a vector"),
        (tir.ret(tir.nextafter(HALF, HALF + HALF)), "no nextafter for float16"),
        (tir.ret(tir.Call("int32", "tir.exp", [HALF])), "cannot compile exp"),
        (tir.ret(tir.Call("int32", "tir.now", [])), "cannot compile now"),
        (tir.Let(SMALL, tir.call_extern("int8", "f"), 1), "small is not always used"),
        (tir.For(SMALL, 0, 200, 0, tir.Evaluate(SMALL)), "cannot count to 199"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_c_would_get_wrong_is_refused(body, message):
    statement = body if isinstance(body, tir.Stmt) else tir.Evaluate(body)
    with pytest.raises(tvm.Error, match=message):
        tvm.build(tir.PrimFunc([PAIRS, WORDS, HALF], statement))


def test_a_very_long_run_of_bindings_is_refused():
    builder, value = tir.ir_builder.create(), te.var("x")
    parameters = [value]
    for _ in range(2000):
        value = builder.let("square", value * value)
    builder.emit(tir.ret(value))
    with pytest.raises(tvm.Error, match="nested too deep"):
        tvm.build(tir.PrimFunc(parameters, builder.get()))
