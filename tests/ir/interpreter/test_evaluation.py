"""The meaning of programs, and how Python calls them."""

import numpy as np
import pytest

import cgen
from cgen import relay
from cgen._base import limits
from cgen._ir.interpreter import run_model
from cgen.relay.backend.interpreter import ConstructorValue, RefValue


def main_of(text, kind="debug"):
    return relay.create_executor(kind, relay.parse(text)).evaluate()


def plain(value):
    if isinstance(value, relay.TupleValue):
        return tuple(map(plain, value))
    return value.numpy().tolist()


BODIES = {
    "let %k = 2; let %f = fn (%v) { %v * %k }; let %k = 5; %f(%k)": 10,
    "let %r = ref(1); let %a = ref_read(%r); ref_write(%r, 2); (%a, ref_read(%r))": (1, 2),
    # A shared node is evaluated once, even where a closure is the first to use it.
    "%0 = ref(0); let %f = fn () { ref_write(%0, ref_read(%0) + 1) }; %f(); %f(); ref_read(%0)": 2,
    "let %f = fn () { %0 = ref(0); ref_write(%0, ref_read(%0) + 1); ref_read(%0) }; %f() + %f()": 2,
    "let %r = ref(0); if (False) { ref_write(%r, 1) } else { () }; ref_read(%r)": 0,
    "match ((1, (2, 3))) { (%a, (_, %b)) => %a - %b }": -2,
    "let %b = 1; let %c = { let %b = 10; %b }; (%b, %c)": (1, 10),
    # TVM's parser lets the first binding outlive round brackets.
    "let %b = 1; let %c = (let %b = 10; %b); (%b, %c)": (10, 10),
}


@pytest.mark.parametrize("body", BODIES)
def test_meaning(body):
    assert plain(main_of(f"def @main() {{ {body} }}")()) == BODIES[body]


COUNT = "def @main(%n: int32) -> int32 {{ if (%n == 0) {{ 0 }} else {{ let %m = %n - 1; {} }} }}"


def test_recursion_uses_no_python_stack():
    assert plain(main_of(COUNT.format("@main(%m) + 1"))(3000)) == 3000


def test_only_tail_calls_run_in_constant_space(monkeypatch):
    monkeypatch.setattr(limits, "CALL_DEPTH", 5)
    assert plain(main_of(COUNT.format("@main(%m)"))(100)) == 0
    with pytest.raises(cgen.Error, match="nested more than 5"):
        main_of(COUNT.format("@main(%m) + 1"))(100)


def test_while_loop():
    i, total = relay.var("i", "int32"), relay.var("total", "int32")
    one = relay.const(1)
    loop = relay.loops.while_loop(lambda i, _: i >= one, [i, total], lambda i, t: [i - one, t + i])
    assert plain(relay.create_executor().evaluate(loop(relay.const(4), one))) == (0, 11)


def test_prelude():
    text = """
    def @main() {
      let %l = @concat(Cons(1, Cons(2, Nil)), Cons(3, Nil));
      let %minus = fn (%a: int32, %b: int32) { %a - %b };
      (@foldl(%minus, 0, %l), @foldr(%minus, 0, %l), @foldr1(%minus, @update(%l, 1, 9)),
       @nth(@zip(%l, @rev(%l)), 2), @length(@filter(fn (%v) { %v > 1 }, %l)),
       @iterate(fn (%v) { %v * 2 }, 3)(1), @size(@tmap(@id, Rose(1, Cons(Rose(2, Nil), Nil)))))
    }"""
    module = relay.parse(text, init_module=relay.Prelude().mod)
    assert plain(relay.create_executor(mod=module).evaluate()()) == (-6, 2, -5, (3, 1), 2, 8, 2)


@pytest.mark.parametrize(
    ("args", "keywords", "cause"),
    [
        ((1, 2, 3), {}, "too many"),
        ((1,), {"a": 1, "b": 2}, "duplicate argument: a"),
        ((), {"a": 1}, "missing b"),
        ((1, 2), {"c": 1}, "no parameter c"),
        ((1, np.int32(2)), {}, "argument b: expected int8, but got int32"),
        ((1, 300), {}, "argument b: expected int8"),
        ((1, np.ones(2, "int8")), {}, r"got Tensor\[\(2\), int8\]"),
    ],
)
def test_wrong_arguments(args, keywords, cause):
    function = main_of("def @main(%a: int8, %b: int8) { %a - %b }")
    assert plain(function(5, b=cgen.nd.array(np.int8(3)))) == 2
    with pytest.raises(cgen.Error, match=cause):
        function(*args, **keywords)


@pytest.mark.parametrize("given", [2**32 + 5, [2**32], 2**80, 0.5, float("nan"), [1, [2]]])
def test_python_numbers_are_not_wrapped_or_rounded_to_integers(given):
    with pytest.raises(cgen.Error, match="argument a: expected int32"):
        main_of("def @main(%a: int32) { %a }")(given)


@pytest.mark.parametrize("kind", ["debug", "aot"])
def test_arrays_may_have_either_byte_order(kind):
    x, values = relay.var("x", shape=(2,)), np.array([1, 2], ">f4")
    function = relay.Function([x], x + relay.const(values))
    assert plain(relay.create_executor(kind).evaluate(function)(values)) == [2, 4]


def test_unannotated_variables_take_the_types_of_their_values():
    x = relay.var("x")
    executor = relay.create_executor()
    assert executor.evaluate(x + x, binds={x: np.ones(2)}).dtype == "float64"
    assert executor.evaluate(relay.Function([x], x + x))(np.int8(1)).dtype == "int8"


def test_references_constructors_and_closures_cross_the_boundary():
    module = relay.parse("""
        type Box { Box(int32) }
        def @adder(%b: Box) { match (%b) { Box(%n) => fn (%v: int32) { %v + %n } } }
        def @main(%f: fn (int32) -> int32, %r: ref(int32)) { ref_write(%r, %f(ref_read(%r))) }""")
    executor = relay.create_executor(mod=module)
    adder = executor.evaluate(module.get_global_var("adder"))
    _, box = module.get_type("Box")
    closure, cell = adder(ConstructorValue(box.tag, [3], box)), RefValue(4)
    executor.evaluate()(closure, cell)
    assert isinstance(closure, relay.Closure) and plain(cell.value) == 7
    with pytest.raises(cgen.Error, match="expected int32"):
        adder(ConstructorValue(box.tag, [3.0], box))


def test_open_dimensions_are_checked_when_they_are_known():
    function = main_of("def @main(%a: Tensor[(?), int8], %b: Tensor[(?), int8]) {\n%a + %b }")
    assert plain(function([1, 2], [3])) == [4, 5]
    with pytest.raises(cgen.Error, match=r":2:4: add: .* do not broadcast"):
        function([1, 2], [1, 2, 3])


def test_result_that_contradicts_an_annotation_is_refused():
    module = relay.parse("def @main(%x: Tensor[(?), int8]) { let %y: Tensor[(3), int8] = %x; -%y }")
    with pytest.raises(cgen.Error, match=r"a result is a Tensor\[\(2\)"):
        run_model(module, [[np.ones(2, "int8")]])


def test_products_are_limited_where_dimensions_were_open(monkeypatch):
    monkeypatch.setattr(limits, "PRODUCTS", 100)
    square = main_of("def @main(%x: Tensor[(?, ?), float32]) { nn.dense(%x, %x, units=None) }")
    assert square(np.ones((2, 2), "float32")).shape == (2, 2)
    with pytest.raises(cgen.Error, match="products"):
        square(np.ones((9, 9), "float32"))


def test_memory_counts_what_a_loop_keeps_and_not_what_it_drops(monkeypatch):
    monkeypatch.setattr(limits, "RAM_BYTES", 16_000)
    text = """
    type Rows { Row(Tensor[(1000), int32], Rows), End }
    def @loop(%n: int32, %rows: Rows) -> int32 {
      let %row = full(%n, shape=[1000], dtype="int32");
      let %first = fn () { take(%row, 0) };
      if (%first() == 0) { 0 } else { @loop(%n - 1, Row(%row, TAIL)) }
    }
    def @main() { @loop(6, End) }"""
    with pytest.raises(cgen.Error, match="holds more than the limit"):
        main_of(text.replace("TAIL", "%rows"))()
    assert plain(main_of(text.replace("TAIL", "End"))()) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("type S { On, Off } def @main() { match? (Off) { On => 1 } }", "no clause fits"),
        ('def @main() { ones(shape=[100000, 100000], dtype="int8") }', "limit"),
        ("def @main() { let %x: int32 = fn () { %x }(); %x }", "before it has a value"),
    ],
)
def test_failure_at_run_time(text, cause):
    with pytest.raises(cgen.Error, match=cause):
        main_of(text)()


def test_model_flattens_tuples_and_carries_state():
    text = "def @main(%p: (int32, int32), %sum: int32) { %0 = %sum + %p.0 * %p.1; ((-%0,), %0) }"
    module = relay.parse(text)
    module["main"] = module["main"].with_attr("initial_state", [relay.const(100)])
    samples = np.array([[1, 2], [3, 4]], "int32")
    assert run_model(module, samples) == [[-102], [-114]]
    with pytest.raises(cgen.Error, match="takes 2 input"):
        run_model(module, samples[:, :1])


@pytest.mark.parametrize("kind", ["graph", "aot"])
def test_compiled_executor(kind):
    text = "def @main(%p: (int8, int8), %v: Tensor[(?), int8]) { (%p.1, (%v * %p.0,)) }"
    function = main_of(text, kind)
    assert plain(function((2, 3), v=[1, 5])) == (3, ([2, 10],))
    assert plain(function((2, 3), v=[4])) == (3, ([8],))


def test_compiled_executor_gives_a_function_with_open_dimensions_several_shapes():
    text = """
    def @flip(%v: Tensor[(?), int8]) { -%v }
    def @main(%x: Tensor[(1), int8]) { (@flip(%x), @flip(concatenate((%x, %x)))) }"""
    assert plain(main_of(text, "aot")([3])) == ([-3], [-3, -3])


def test_compiled_executor_takes_the_state_as_an_argument():
    module = relay.parse("def @main(%x: int8, %s: int8, input_scales=[0.5f]) { (%x * %s, %x) }")
    module["main"] = module["main"].with_attr("initial_state", [relay.const(1, "int8")])
    assert plain(relay.create_executor("aot", module).evaluate()(2, 3)) == (6, 2)


def test_compiled_executor_runs_an_expression_that_calls_main():
    module = relay.parse("def @main(%x: int32) { %x * %x }")
    call = -module.get_global_var("main")(relay.const(3))
    assert plain(relay.create_executor("graph", module).evaluate(call)) == -9
