import pytest

import cgen as tvm
from cgen import relay, te, tir


def wide(value):
    return tir.const(value, "int64")


def transformed(transform, params, body):
    return transform(tvm.IRModule.from_expr(tir.PrimFunc(params, body)))["main"].body


def lowered_narrow(schedule, args, bits):
    return tir.transform.NarrowDataType(bits)(tvm.lower(schedule, args))["main"].body


@pytest.mark.parametrize(
    ("extent", "bits", "dtype"),
    [
        (64, 32, "int32"),
        (wide(64), 32, "int32"),
        (64, 16, "int16"),
        (2**16, 16, "int32"),
        (te.var("n"), 32, "int32"),
        (te.var("n", "int64"), 32, "int64"),
    ],
    ids=str,
)
def test_narrowing_a_reduction(extent, bits, dtype):
    data, k = te.placeholder((extent,)), te.reduce_axis((0, extent))
    total = te.compute((), lambda *_: te.sum(data[k], axis=k))
    body = lowered_narrow(te.create_schedule(total.op), [data, total], bits)
    assert body[1].loop_var.dtype == body.body[1].loop_var.dtype == dtype


@pytest.mark.parametrize(
    ("extent", "bits", "dtype"),
    [
        (tir.const(2**10), 32, "int32"),
        (tir.const(2**32, "int32"), 32, "int32"),
        (wide(2**10), 32, "int32"),
        (wide(2**32), 32, "int64"),
        (tir.const(2**10), 16, "int16"),
        (tir.const(2**16), 16, "int32"),
    ],
    ids=str,
)
def test_narrowing_a_loop_over_vectors(extent, bits, dtype):
    builder = tir.ir_builder.create()
    buffers = [tir.decl_buffer((extent,), "float32x2") for _ in range(2)]
    source, target = map(builder.buffer_ptr, buffers)
    with builder.for_range(0, extent, dtype=extent.dtype) as i:
        target[i] = source[i] + 1
    loop = transformed(tir.transform.NarrowDataType(bits), buffers, builder.get())
    assert loop.loop_var.dtype == dtype


@pytest.mark.parametrize(
    ("blocks", "threads", "bits", "dtype"),
    [
        (2, 32, 32, "int32"),
        (2**30, 32, 32, "int32"),
        (wide(2), wide(32), 32, "int32"),
        (wide(2**30), wide(32), 32, "int64"),
        (2, 32, 16, "int16"),
        (2**14, 32, 16, "int32"),
    ],
    ids=str,
)
def test_narrowing_thread_axes(blocks, threads, bits, dtype):
    builder = tir.ir_builder.create()
    buffer = tir.decl_buffer((blocks, threads))
    data = builder.buffer_ptr(buffer)
    block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    builder.scope_attr(block, "thread_extent", blocks)
    builder.scope_attr(thread, "thread_extent", threads)
    data[block * threads + thread] += 1
    body = transformed(tir.transform.NarrowDataType(bits), [buffer], builder.get())
    assert body.node.var.dtype == body.body.node.var.dtype == dtype


def test_narrowing_keeps_the_end_of_a_loop_that_only_just_fits():
    i, buffer = te.var("i"), tir.decl_buffer((128,), "int32")
    loop = tir.For(i, 1, 127, tir.ForKind.SERIAL, tir.BufferStore(buffer, 1, i))
    loop = transformed(tir.transform.NarrowDataType(8), [buffer], loop)
    assert (loop.loop_var.dtype, (loop.min + loop.extent).value) == ("int8", 128)


def lowered_relay(params, body):
    cached = relay.backend.te_compiler.get().lower(relay.Function(params, body), "llvm")
    return lowered_narrow(cached.schedule, (*cached.inputs, *cached.outputs), 32)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((2**16, 2**15 + 1), (1, 2**15 + 1), "int64"),
        ((2**16, 2**15), (1, 2**15), "int32"),
        ((2**31,), (2**31,), "int32"),
        ((2**31 + 1,), (2**31 + 1,), "int64"),
    ],
)
def test_narrowing_a_relay_add(left, right, dtype):
    x, y = (relay.var("x", shape=tuple(map(wide, shape))) for shape in (left, right))
    loop = lowered_relay([x, y], relay.add(x, y))
    assert loop.loop_var.dtype == dtype
    assert len(left) == 1 or loop.body.loop_var.dtype == dtype


@pytest.mark.parametrize(("index", "dtype"), [(0, "int32"), (2**31, "int64")])
def test_narrowing_a_relay_take(index, dtype):
    x = relay.var("x", shape=(wide(2**16), wide(2**15 + 1)))
    store = lowered_relay([x], relay.op.take(x, indices=relay.const(index, dtype="int64")))
    assert store.value.index.dtype == store.value.indices[0].dtype == dtype


@pytest.mark.parametrize("make_pass", [tir.transform.ConvertSSA, tir.transform.InjectVirtualThread])
def test_ssa_renames_a_second_binding_and_its_uses(make_pass):
    i = tir.Var("i", "int32")
    loop = tir.For(i, 0, 4, tir.ForKind.SERIAL, tir.Evaluate(i))
    stray = tir.Evaluate(tir.Load("int32", i, 0))
    first, second, last = transformed(make_pass(), [], tir.SeqStmt([loop, loop, stray]))
    assert first.loop_var is first.body.value is last.value.buffer.data is i
    assert second.loop_var is second.body.value is not i


def test_ssa_moves_a_buffer_to_its_renamed_pointer():
    pointer = tir.Var("p", tvm.ir.PointerType(tvm.ir.PrimType("int32")))
    buffer = tir.decl_buffer([16], "int32", data=pointer)
    let = tir.LetStmt(pointer, pointer, tir.Evaluate(tir.BufferLoad(buffer, [0])))
    _, second = transformed(tir.transform.ConvertSSA(), [], tir.SeqStmt([let, let]))
    assert second.value is pointer
    assert second.body.value.buffer.data is second.var is not pointer


def text_after(transform, write, kind="serial"):
    builder, buffer = tir.ir_builder.create(), tir.decl_buffer((100,), "int32", "A")
    with builder.for_range(0, 3 if kind == "unroll" else 10, kind=kind) as i:
        write(builder, builder.buffer_ptr(buffer), i)
    return str(transformed(transform, [buffer], builder.get())).splitlines()


def guarded_store(builder, data, i):
    with builder.if_scope(te.all(i >= 2, i < 50)):
        data[(i * 4 + 1) // 4] = 1


def test_simplify():
    assert text_after(tir.transform.Simplify(), guarded_store) == [
        "for i in range(10):",
        "    if i >= 2:",
        "        A[i] = 1",
    ]


def test_partition():
    assert text_after(tir.transform.LoopPartition(), guarded_store) == [
        "for i in range(2, 10):",
        "    A[i] = 1",
    ]


def test_unroll():
    def write(builder, data, i):
        data[i] = i * 2

    lines = text_after(tir.transform.UnrollLoop(), write, "unroll")
    assert lines == ["A[0] = 0", "A[1] = 2", "A[2] = 4"]


def test_hoist():
    def write(builder, data, i):
        with builder.for_range(0, 5) as j:
            data[j + i * 10] = j

    assert text_after(tir.transform.HoistExpression(), write) == [
        "for i in range(10):",
        "    A_at: int32 = i * 10",
        "    for j in range(5):",
        "        A[A_at + j] = j",
    ]
