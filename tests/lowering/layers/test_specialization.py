"""What specialization makes of each kind of control flow, what that costs, and what it refuses."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._frontends.loading import load_model
from cgen._lowering.layers.program import Branch, Layer, Loop, statements
from cgen._lowering.layers.specialization import specialize
from cgen._lowering.passes.dataflow import operator_calls
from tests.support.running import check_model

LIST = "type List[A] { Cons(A, List[A]), Nil }\n"
MAYBE = "type Maybe[A] { Just(A), Nothing }\n"
POWER = "def @power(%n: int32) -> int32 { if (%n == 0) { 1 } else { 3 * @power(%n - 1) } }\n"
COUNTS = [[np.int32(n)] for n in (0, 1, 2, 5, 8)]


def specialized(model):
    return specialize(load_model(relay.fromtext(model) if isinstance(model, str) else model))


def found(program, kind):
    return [each for each in statements(program.body) if isinstance(each, kind)]


def operators(layer):
    return [operator.op_name for _, operator in operator_calls(layer.function.body)]


# Each takes one count. The number is that of the loops in its C.
PROGRAMS = {
    "a constant trip count": (
        1,
        """def @f(%i: int32, %s: int32) -> int32 {
          if (%i < 500) { @f(%i + 1, %s * 3 + %i) } else { %s } }
        def @main(%n: int32) { @f(0, %n) }""",
    ),
    "two arguments swap through views of each other": (
        1,
        """def @f(%i: int32, %a: Tensor[(2), int32], %b: Tensor[(1, 2), int32])
            -> (Tensor[(2), int32], Tensor[(1, 2), int32]) {
          if (%i > 0) { @f(%i - 1, reshape(%b, newshape=[2]), reshape(%a, newshape=[1, 2])) }
          else { (%a, %b) } }
        def @main(%n: int32) {
          @f(%n, full(%n, shape=[2], dtype="int32"),
             full(%n * 7, shape=[1, 2], dtype="int32")) }""",
    ),
    "three arguments rotate": (
        1,
        """def @f(%i: int32, %a: int32, %b: int32, %c: int32) -> (int32, int32, int32) {
          if (%i > 0) { @f(%i - 1, %b, %c, %a) } else { (%a, %b, %c) } }
        def @main(%n: int32) { @f(%n, %n, 7, 7) }""",
    ),
    "closures swap": (
        1,
        """def @f(%i: int32, %p: fn (int32) -> int32, %q: fn (int32) -> int32, %s: int32) -> int32 {
          if (%i > 0) { @f(%i - 1, %q, %p, %p(%s)) } else { %s } }
        def @main(%n: int32) {
          @f(%n, fn (%a: int32) { %a * %n }, fn (%b: int32) { %b + 3 }, 1) }""",
    ),
    "a tail call behind a let": (
        1,
        """def @f(%i: int32, %s: int32) -> int32 {
          let %r = if (%i > 0) { let %t = @f(%i - 1, %s + %i); %t } else { %s }; %r }
        def @main(%n: int32) { @f(%n, 0) }""",
    ),
    "a tail call before the empty tuple": (
        1,
        """def @main(%n: int32) {
          let %s = ref(0);
          let %f = fn (%i: int32) -> () {
            if (%i > 0) { ref_write(%s, ref_read(%s) + %i); %f(%i - 1); () } else { () } };
          %f(%n); ref_read(%s) }""",
    ),
    "a new reference in each round": (
        1,
        """def @f(%i: int32, %r: ref(int32)) -> int32 {
          if (%i > 0) { @f(%i - 1, ref(ref_read(%r) * 2 + %i)) } else { ref_read(%r) } }
        def @main(%n: int32) { let %r = ref(1); (@f(%n, %r), ref_read(%r)) }""",
    ),
    "each round keeps its reference or makes a new one": (
        3,  # It may still be the caller's, at first for certain.
        """def @f(%i: int32, %r: ref(int32)) -> int32 {
          ref_write(%r, ref_read(%r) + %i);
          if (%i > 0) { @f(%i - 1, if (mod(%i, 3) == 2) { ref(ref_read(%r) * 2) } else { %r }) }
          else { ref_read(%r) } }
        def @main(%n: int32) { let %r = ref(1); (@f(%n, %r), ref_read(%r)) }""",
    ),
    "each round keeps its closure or makes one with a new reference": (
        1,
        """def @counter(%start: int32) {
          let %r = ref(%start); fn () { ref_write(%r, ref_read(%r) + 1); ref_read(%r) } }
        def @f(%i: int32, %next: fn () -> int32, %s: int32) -> int32 {
          if (%i > 0) {
            @f(%i - 1, if (mod(%i, 3) == 2) { @counter(%s) } else { %next }, %s + %next()) }
          else { %s } }
        def @main(%n: int32) { @f(%n, @counter(%n), 0) }""",
    ),
    "functions in a tuple call each other": (
        1,
        """def @main(%n: int32) {
          let %t: (fn (int32) -> int32, fn (int32) -> int32) = (
            fn (%i: int32) { if (%i > 0) { %t.1(%i - 1) } else { %n } },
            fn (%j: int32) { if (%j > 0) { %t.0(%j - 1) } else { -1 } });
          %t.0(%n) }""",
    ),
    "the input chooses a recursive function": (
        1,
        """def @main(%n: int32) {
          let %f: fn (int32, int32) -> int32 = if (%n > 2) {
            fn (%i: int32, %s: int32) { if (%i > 0) { %f(%i - 1, %s + %i) } else { %s } }
          } else { fn (%j: int32, %t: int32) { %t * %j } };
          %f(%n, 3) }""",
    ),
    "recursion through a reference": (
        1,
        """def @main(%n: int32) {
          let %r = ref(fn (%a: int32, %b: int32) { %b });
          ref_write(%r, fn (%i: int32, %s: int32) {
            if (%i > 0) { ref_read(%r)(%i - 1, %s + %i) } else { %s } });
          ref_read(%r)(%n, 0) }""",
    ),
    "a loop carries an option": (
        1,
        MAYBE
        + """def @f(%i: int32, %m: Maybe[int32]) -> Maybe[int32] {
          if (%i > 0) { @f(%i - 1, if (mod(%i, 3) == 2) { Just(%i) } else { %m }) } else { %m } }
        def @main(%n: int32) { match (@f(%n, Nothing)) { Just(%v) => %v, Nothing => -1 } }""",
    ),
    "the body needs the counter": (
        0,
        POWER
        + """def @f(%i: int32, %s: int32) -> int32 {
          if (%i < 4) { @f(%i + 1, %s * @power(%i)) } else { %s } }
        def @main(%n: int32) { @f(0, %n) }""",
    ),
    "a list of bounded length": (
        0,
        LIST
        + """def @odd(%i: int32, %n: int32, %l: List[int32]) -> List[int32] {
          if (%i < 4) { @odd(%i + 1, %n / 2, if (mod(%n, 2) == 1) { Cons(%i, %l) } else { %l }) }
          else { %l } }
        def @sum(%l: List[int32]) -> int32 {
          match (%l) { Cons(%h, %t) => %h + 2 * @sum(%t), Nil => 1 } }
        def @main(%n: int32) { @sum(@odd(0, %n, Nil)) }""",
    ),
    "a tensor grows a fixed number of times": (
        0,
        """def @f(%i: int32, %t: Tensor[(?), int32]) -> int32 {
          if (%i < 3) { @f(%i + 1, concatenate((%t, %t + %i))) } else { sum(%t) } }
        def @main(%n: int32) { @f(0, reshape(%n, newshape=[1])) }""",
    ),
    "a helper leaves the size of the result open": (
        0,
        """def @twice(%t: Tensor[(?), int32]) -> Tensor[(?), int32] { concatenate((%t, -%t)) }
        def @main(%n: int32) { @twice(reshape(%n, newshape=[1])) }""",
    ),
    "a loop over constants gives a depth": (
        0,
        POWER
        + """def @count(%i: int32) -> int32 { if (%i < 3) { @count(%i + 1) } else { %i } }
        def @main(%n: int32) { %n + @power(@count(0)) }""",
    ),
    "a write follows the call that gives the result": (
        0,
        """def @next(%r: ref(int32)) { ref_read(%r) + 1 }
        def @f(%r: ref(int32)) { %0 = @next(%r); let %early = %0; ref_write(%r, 5); %0 }
        def @main(%n: int32) { let %r = ref(%n); let %v = @f(%r); (%v, ref_read(%r)) }""",
    ),
    "nested patterns on chosen constructors": (
        0,
        MAYBE
        + """def @when[A](%c: bool, %v: A) -> Maybe[A] { if (%c) { Just(%v) } else { Nothing } }
        def @main(%n: int32) {
          match ((@when(%n > 1, @when(%n > 4, %n)), @when(%n > 0, 1))) {
            (Just(Just(%a)), _) => %a, (Just(_), Just(%b)) => %b, (_, Nothing) => 7, _ => 9 } }""",
    ),
    "nothing needs the loop": (
        0,
        """def @f(%i: int32) -> int32 { if (%i > 0) { @f(%i - 1) } else { %i } }
        def @main(%n: int32) { let %unused = @f(%n); %n + 1 }""",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_its_loops_and_its_results(name):
    loops, text = PROGRAMS[name]
    assert len(found(specialized(text), Loop)) == loops
    check_model(relay.fromtext(text), samples=COUNTS)


def test_functions_lets_and_known_conditions_leave_one_layer():
    (layer,) = specialized(
        """def @twice[T](%f: fn (T) -> T, %v: T) -> T { %f(%f(%v)) }
        def @main(%p: (Tensor[(4), float32], float32)) {
          let %unused = if (%p.1 > 0f) { exp(%p.0) } else { %p.0 };
          let %f = fn (%v: Tensor[(4), float32], Primitive=1) { tanh(%v) };
          if (2 > 1) { @twice(%f, %p.0) * %p.1 } else { %unused } }"""
    ).body
    assert operators(layer) == ["tanh", "tanh", "multiply"]


def counted_loop(shape, step, *invariants):
    """`x = step(x, *invariants)`, as often as an input says. The invariants are passed along."""
    n, x, loop = (
        relay.var("n", shape=(), dtype="int32"),
        relay.var("x", shape=shape),
        relay.Var("f"),
    )
    i, y = relay.var("i", shape=(), dtype="int32"), relay.var("y", shape=shape)
    passed = [relay.Var("w", each.checked_type) for each in invariants]
    again = loop(i - relay.const(1), step(y, *passed), *passed)
    body = relay.Function([i, y, *passed], relay.If(i > relay.const(0), again, y))
    return relay.Function([n, x], relay.Let(loop, body, loop(n, x, *invariants)))


def test_weights_that_a_loop_passes_on_stay_constants():
    weights = relay.const(np.random.default_rng(0).uniform(-0.2, 0.2, (32, 32)), "float32")
    model = counted_loop((1, 32), lambda y, w: relay.tanh(relay.nn.dense(y, w)), weights)
    (body,) = [each for each in found(specialized(model), Layer) if "nn.dense" in operators(each)]
    assert sorted(tensor.shape for tensor in body.inputs) == [(), (1, 32)]
    sample = [np.int32(3), np.ones((1, 32), "float32")]
    compiled, _ = check_model(model, "cortex-m4", [sample])
    assert compiled.ram < 400


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_a_carried_tensor_is_updated_in_place(target):
    model = counted_loop((16, 64), lambda y: y * relay.const(0.5) + relay.const(1.0))
    compiled, _ = check_model(model, target, [[np.int32(3), np.ones((16, 64), "float32")]])
    assert compiled.ram < 4096 + 64


@pytest.mark.parametrize("optimize", ["speed", "ram"])
@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_layers_that_take_turns_work_in_loops_and_branches(target, optimize):
    random = np.random.default_rng(1)

    def conv(data):
        weights = relay.const(random.uniform(-0.3, 0.3, (3, 3, 4, 4)), "float32")
        layouts = {"data_layout": "NHWC", "kernel_layout": "HWIO"}
        return relay.nn.conv2d(data, weights, padding=(1, 1), **layouts)

    def step(y):
        residual = conv(relay.nn.relu(conv(y))) + y
        return relay.If(relay.sum(y) > relay.const(0.0), -residual, conv(relay.abs(y)) * y)

    shape = (1, 12, 8, 4)
    samples = [[np.int32(n), random.uniform(0, 1, shape).astype("float32")] for n in (0, 1, 3)]
    check_model(counted_loop(shape, step), target, samples, optimize=optimize)


def test_a_row_is_written_into_a_carried_tensor_in_place():
    text = """def @f(%i: int32, %t: Tensor[(64, 16), int32]) -> Tensor[(64, 16), int32] {
      let %row = full(%i, shape=[1, 16], dtype="int32");
      if (%i > 0) { @f(%i - 1, tflite.dynamic_update_slice(%t, %row, stack((%i, 0), axis=0))) }
      else { %t } }
    def @main(%n: int32) { @f(%n, zeros(shape=[64, 16], dtype="int32")) }"""
    compiled, _ = check_model(relay.fromtext(text), samples=COUNTS)
    assert compiled.ram < 4096 + 128


@pytest.mark.parametrize("keeps_old", [False, True])
@pytest.mark.parametrize("block", [(1, 4, 5), (2, 1, 5), (2, 3, 2), (3, 4, 5)])
def test_a_block_is_updated_wherever_it_is_put(block, keeps_old):
    text = f"""def @main(%t: Tensor[(3, 4, 5), int16], %b: Tensor[{block}, int16],
                        %at: Tensor[(3), int64]) {{
      (tflite.dynamic_update_slice(%t, %b, %at), {"%t" if keeps_old else "%b"}) }}"""
    random = np.random.default_rng(0)
    tensors = [random.integers(-99, 99, shape, "int16") for shape in ((3, 4, 5), block)]
    corners = [(0, 0, 0), (1, 1, 2), (-5, 9, 2**40)]
    check_model(relay.fromtext(text), samples=[[*tensors, np.int64(at)] for at in corners])


def test_state_is_updated_in_place():
    x, state = relay.var("x", shape=(1,)), relay.var("state", shape=(1024,))
    model = relay.Function([x, state], relay.Tuple([relay.sum(state), state + x]))
    compiled, _ = check_model(model.with_attr("initial_state", [relay.const([1.0] * 1024)]))
    assert compiled.arena_size < 64


def test_the_old_state_can_be_a_result():
    x, state = relay.var("x", shape=(4,)), relay.var("state", shape=(4,))
    model = relay.Function([x, state], relay.Tuple([state, relay.reshape(state, (2, 2)), x]))
    check_model(model.with_attr("initial_state", [relay.const([1.0] * 4)]))


def test_branches_share_memory():
    arm = "sum(cumsum(tile({}(%x), reps=[256])))"
    head = "def @main(%x: Tensor[(4), float32])"
    alone = cgen.compile(relay.fromtext(f"{head} {{ {arm.format('abs')} }}"))
    text = (
        f"{head} {{ if (sum(%x) > 0f) {{ {arm.format('abs')} }} else {{ {arm.format('exp')} }} }}"
    )
    assert cgen.compile(relay.fromtext(text)).ram < alone.ram + 64


def test_each_function_of_a_state_machine_is_specialized_a_few_times_at_most():
    def function(k):
        jumps = f"@f0(%n - 1, %s + {k})"
        for other in range(1, 7):
            jump = f"@f{other}(%n - 1, %s * 2 + {k})"
            jumps = f"if (mod(%s, 7) == {other}) {{ {jump} }} else {{ {jumps} }}"
        body = f"if (%n > 0) {{ {jumps} }} else {{ %s }}"
        return f"def @f{k}(%n: int32, %s: int32) -> int32 {{ {body} }}"

    text = "\n".join([*map(function, range(7)), "def @main(%n: int32) { @f0(%n, %n) }"])
    program = specialized(text)
    assert len(found(program, Loop)) == 1
    assert len(found(program, Branch)) <= 7 * 8


def test_deeply_nested_loops_stay_within_the_limit():
    def function(k):
        inner = f"@f{k + 1}(%n, %n, %s)" if k < 15 else "%s + 1"
        body = f"if (%i > 0) {{ @f{k}(%n, %i - 1, {inner}) }} else {{ %s }}"
        return f"def @f{k}(%n: int32, %i: int32, %s: int32) -> int32 {{ {body} }}"

    text = "\n".join([*map(function, range(16)), "def @main(%n: int32) { @f0(%n, %n, 0) }"])
    compiled = cgen.compile(relay.fromtext(text))
    assert compiled.files["model.c"].count("for (;;)") == 16


def test_a_match_that_does_not_fit_fails_the_run():
    compiled = cgen.compile(
        relay.fromtext(
            MAYBE + "def @main(%n: int32) { match? (if (%n > 0) { Just(%n) } else { Nothing }) "
            "{ Just(%v) => %v * 2 } }"
        )
    )
    assert compiled.run(np.int32(4)) == [8]
    with pytest.raises(cgen.Error, match="returned 1"):
        compiled.run(np.int32(0))


@pytest.mark.parametrize("length", [3_000, pytest.param(90_000, marks=pytest.mark.soak)])
def test_a_long_chain_of_lets_and_calls_is_one_layer(length):
    lets = "".join(f"let %v{i + 1} = @step(%v{i});\n" for i in range(length))
    (layer,) = specialized(
        f"def @step(%x: int32) {{ negative(%x) }} def @main(%v0: int32) {{ {lets} %v{length} }}"
    ).body
    assert len(operators(layer)) == length


def test_deep_recursion_needs_no_python_stack():
    (layer,) = specialized(POWER + "def @main(%n: int32) { %n + @power(3000) }").body
    assert operators(layer) == ["add"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POWER + "def @main(%n: int32) { @power(%n) }", r":1:\d+: memory depends.*work remains"),
        (POWER + "def @main(%n: int32) { %n + @power(-1) }", r":1:\d+: .*more than 50000 steps"),
        (
            LIST
            + """def @f(%i: int32, %l: List[int32]) -> int32 {
              if (%i > 0) { @f(%i - 1, Cons(%i, %l)) } else { 0 } }
            def @main(%n: int32) { @f(%n, Nil) }""",
            r":3:\d+: memory depends.*each call of @f gets a larger",
        ),
        (
            """def @f(%i: int32, %t: Tensor[(?), int8]) -> Tensor[(?), int8] {
              if (%i > 0) { @f(%i - 1, concatenate((%t, %t))) } else { %t } }
            def @main(%n: int32) { @f(%n, ones(shape=[1], dtype="int8")) }""",
            r":2:\d+: memory depends.*each call of @f gets a larger",
        ),
        (
            """def @f(%n: int32) -> Tensor[(?), int32] {
              if (%n > 0) { zeros(shape=[2], dtype="int32") }
              else { @g(zeros(shape=[3], dtype="int32")) } }
            def @g(%t: Tensor[(?), int32]) -> Tensor[(?), int32] { %t }
            def @main(%n: int32) { sum(@f(%n)) }""",
            "on one path",
        ),
        (
            "def @main(%n: int32) { let %v: int32 = (fn () { %v + %n })(); %v }",
            "%v is used before it has a value",
        ),
        (
            """def @main(%x: Tensor[(2), int8]) {
              let %y: Tensor[(?), int8] = %x; let %z: Tensor[(3), int8] = %y; -%z }""",
            "the annotations make it",
        ),
        ("def @f(%n: int32) -> int32 { @f(%n + 1) } def @main(%n: int32) { @f(%n) }", "never ends"),
        (LIST + "def @main(%n: int32) { match? (Cons(%n, Nil)) { Nil => 0 } }", ":2:.*no clause"),
    ],
)
def test_a_program_is_refused_with_place_and_reason(text, message):
    with pytest.raises(cgen.Error, match=message):
        cgen.compile(relay.fromtext(text))
