"""One operator as C: plain where bounds show that C's own is defined, else a runtime helper.

The text of a value has the value's type, except that C promotes those of under 32 bits.
"""

from __future__ import annotations

from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops import intervals
from cgen._ir.loops.c.syntax import LIBM, Text, call, converted, infix, literal, prefixed, suffix
from cgen._ir.loops.datatypes import RANGES, bits, holds, is_floating, is_signed
from cgen._ir.loops.facts import Facts

_SYMBOLS: dict[type[e.Binary], str] = {
    e.And: "&&",
    e.Or: "||",
    e.FloorDiv: "/",
    e.FloorMod: "%",
    e.Mod: "%",
}
_HELPERS: dict[type[e.Binary], str] = {
    e.Add: "add",
    e.Sub: "sub",
    e.Mul: "mul",
    e.Div: "div",
    e.Mod: "mod",
    e.FloorDiv: "floordiv",
    e.FloorMod: "floormod",
    e.Min: "min",
    e.Max: "max",
    e.ShiftLeft: "shl",
    e.ShiftRight: "shr",
}
# For float32 the runtime has these itself, shorter and faster than those of libm.
OWN_FUNCTIONS = ("erf", "exp", "tanh")
_KEEPS_FLOAT16 = ("abs", "ceil", "copysign", "floor", "nearbyint", "round", "trunc")


def _working_type(dtype: str) -> str:
    if bits(dtype) >= 32:
        return dtype
    return "float32" if is_floating(dtype) else "int32"


def _helper(name: str, dtype: str, *args: Text) -> Text:
    return call(f"cgen_{name}_{suffix(dtype)}", *args)


def _rounded(value: Text, dtype: str) -> Text:
    return call("cgen_f32_to_f16", value) if dtype == "float16" else value


def _wrapped(value: Text, dtype: str) -> Text:
    return infix(value, "!=", Text("0")) if dtype == "bool" else converted(value, dtype)


def binary_text(node: e.Binary, a: Text, b: Text, facts: Facts) -> Text:
    kind = type(node)
    if isinstance(node, e.Comparison | e.Logical | e.BitwiseAnd | e.BitwiseOr | e.BitwiseXor):
        return infix(a, _SYMBOLS.get(kind, node.symbol), b)
    work = _working_type(node.dtype)
    if isinstance(node, e.Min | e.Max):
        return _helper(_HELPERS[kind], work, a, b)
    if is_floating(node.dtype):
        value = _arithmetic(node, a, b)
        return value if _negates(node) else _rounded(value, node.dtype)
    results = intervals.of_operator(kind, facts.bounds(node.a), facts.bounds(node.b))
    is_safe = holds(work, *results) or not is_signed(work)
    name = _HELPERS[kind] if is_signed(work) else _HELPERS[kind].removeprefix("floor")
    value = _plain_integer(node, a, b, is_safe, facts) or _helper(name, work, a, b)
    return (
        value if work == node.dtype or holds(node.dtype, *results) else _wrapped(value, node.dtype)
    )


def _negates(node: e.Binary) -> bool:
    return isinstance(node, e.Mul) and isinstance(node.b, e.Constant) and node.b.value == -1


def _arithmetic(node: e.Binary, a: Text, b: Text) -> Text:
    """`a * -1` is written as `-a`, and `a + -2` as `a - 2`."""
    if _negates(node):
        return prefixed("-", a)
    if isinstance(node, e.Add | e.Sub) and isinstance(node.b, e.Constant) and b.text[0] == "-":
        return infix(a, "-" if isinstance(node, e.Add) else "+", Text(b.text[1:]))
    return infix(a, node.symbol, b)


def _plain_integer(node: e.Binary, a: Text, b: Text, is_safe: bool, facts: Facts) -> Text | None:
    """C's own operator, if it is right. `is_safe` tells that the result does not overflow."""
    left, right = facts.bounds(node.a), facts.bounds(node.b)
    is_constant = isinstance(node.b, e.IntImm)
    if isinstance(node, e.ShiftLeft | e.ShiftRight):
        if not is_safe or not right.within(0, bits(_working_type(node.dtype)) - 1):
            return None
        if isinstance(node, e.ShiftRight) or left.low >= 0:
            return infix(a, node.symbol, Text(str(right.low)) if is_constant else b)
        can_multiply = is_constant and holds(_working_type(node.dtype), 0, 1 << right.low)
        return infix(a, "*", literal(1 << right.low, node.dtype)) if can_multiply else None
    if isinstance(node, e.Add | e.Sub | e.Mul):
        return _arithmetic(node, a, b) if is_safe else None
    if isinstance(node, e.FloorDiv | e.FloorMod):
        if is_constant and right.low > 0 and right.low.bit_count() == 1:
            if isinstance(node, e.FloorMod):
                return infix(a, "&", literal(right.low - 1, node.dtype))
            return infix(a, ">>", Text(str(right.low.bit_length() - 1)))
        if left.low < 0 or right.low < 0:
            return None
    if right.holds(0) or right.holds(-1):
        return None
    return infix(a, _SYMBOLS.get(type(node), "/"), b)


def cast_text(node: e.Cast, value: Text) -> Text:
    source, target = node.value.dtype, node.dtype
    if target == "bool":
        return infix(value, "!=", literal(0, source))
    work = _working_type(source)
    if is_floating(source) and target in RANGES:
        wide = _working_type(target)
        result = call(f"cgen_{suffix(work)}_to_{suffix(wide)}", value)
        return result if wide == target else converted(result, target)
    if target not in ("float16", "float32"):
        return converted(value, target)
    if (source, target) == ("float64", "float16"):
        return call("cgen_f64_to_f16", value)
    if source in ("int64", "uint64"):
        value = call(f"cgen_{suffix(source)}_to_f32", value)
    elif work != "float32":
        value = converted(value, "float32")
    return _rounded(value, target)


def intrinsic_text(node: e.Call, args: list[Text]) -> Text:
    name, source = node.name, node.args[0].dtype if args else ""
    if name == "reinterpret":
        return _reinterpreted(args[0], source, node.dtype)
    if source in RANGES and name in ("abs", "clz", "popcount"):
        return _integer_intrinsic(node, args[0])
    if name in ("isnan", "isinf"):
        return infix(call(name, *args), "!=", Text("0"))
    function = {"abs": "fabs"}.get(name, name) + ("" if source == "float64" else "f")
    if function not in LIBM or source != node.dtype or not is_floating(source):
        remedy = "ret stands alone in an Evaluate, and C functions are called by call_extern."
        raise Error(f"cannot compile {node} here", remedy=remedy)
    if (name, source) == ("nextafter", "float16"):
        raise Error("C has no nextafter for float16", remedy="Step its bits, with reinterpret.")
    is_own = name in OWN_FUNCTIONS and source != "float64"
    value = _helper(name, "float32", *args) if is_own else call(function, *args)
    return value if name in _KEEPS_FLOAT16 else _rounded(value, node.dtype)


def _reinterpreted(value: Text, source: str, target: str) -> Text:
    unsigned = f"uint{bits(source)}"
    if is_floating(source):
        pattern = call(f"cgen_{suffix(source)}_bits", value)
        return pattern if target == unsigned else converted(pattern, target)
    pattern = value if source == unsigned else converted(value, unsigned)
    return call(f"cgen_{suffix(target)}_from_bits", pattern)


def _integer_intrinsic(node: e.Call, value: Text) -> Text:
    source = node.args[0].dtype
    width = bits(source)
    if node.name == "abs":
        result = _helper("abs", _working_type(source), value)
        return result if width >= 32 else converted(result, source)
    pattern = converted(value, f"uint{width}") if is_signed(source) else value
    result = _helper(node.name, f"uint{max(width, 32)}", pattern)
    if node.name == "clz" and width < 32:
        return infix(result, "-", Text(str(32 - width)))
    return result if node.dtype == "int32" else converted(result, node.dtype)
