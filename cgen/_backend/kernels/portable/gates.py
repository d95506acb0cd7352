"""Gates in C: a statement for each term."""

from __future__ import annotations

from collections.abc import Iterator

from cgen._backend.kernels.c_builder import CBuilder, CIndex
from cgen._backend.kernels.gates.terms import (
    Term,
    TermOp,
    gate_kernel,
    gate_summary,
    result_term,
    terms_in,
)
from cgen._backend.kernels.kernel import Built, Kernel
from cgen._backend.kernels.portable.stores import number
from cgen._base.cores.core import Core
from cgen._base.dtypes import c_type
from cgen._lowering.layers.forms import Form, Gates

# The text of each operation, and about how many instructions it takes.
_EXPRESSIONS = {
    TermOp.ADD: ("{0} + {1}", 1),
    TermOp.SUBTRACT: ("{0} - {1}", 1),
    TermOp.MULTIPLY: ("{0} * {1}", 1),
    TermOp.XOR: ("{0} ^ {1}", 1),
    TermOp.ABS: ("({0} ^ ({0} >> 31)) - ({0} >> 31)", 2),
    TermOp.LOW_HALF: ("{0} & 0xffff", 1),
    TermOp.SEGMENT: ("sigmoid[{0}]", 3),
    TermOp.SHIFT_LEFT: ("{0} * ((int32_t)1 << {1})", 1),
    TermOp.SHIFT_RIGHT: ("{0} >> {1}", 1),
    TermOp.HIGH: ("(int32_t)((int64_t){0} * {1} >> 32)", 2),
    TermOp.ROUND_HIGH: ("(int32_t)(((int64_t){0} * {1} + 0x40000000) >> 31)", 8),
}
_SPILLED_WORDS = 8


def gate_kernels(form: Form, core: Core) -> Iterator[Kernel]:
    if not isinstance(form, Gates) or form.is_one_step or not (root := result_term(form)):
        return
    code, terms = CBuilder(), terms_in(root)
    for operand in sorted({t.operand for t in terms if t.operation is TermOp.READ}):
        code.reader(f"source{operand}", form.sources[operand].dtype, f"in[{operand}]")
    if any(term.operation is TermOp.SEGMENT for term in terms):
        code.reader("sigmoid", "int32", "constants")
    code.writer("result", form.result.dtype, "out[0]")
    names = {term: number(term.low, "int32") for term in terms if term.is_number}
    with code.loop("i", form.units) as i:
        for index, term in enumerate(each for each in terms if not each.is_number):
            names[term] = f"v{index}"
            _define(code, core, term, names, i)
        code(f"result[{i}] = ({c_type(form.result.dtype)}){names[root]};", 1 + len(form.sources))
    built = code.built("gates", gate_summary(form), variables=_SPILLED_WORDS)
    yield gate_kernel("portable", form, built)


def _define(code: CBuilder, core: Core, term: Term, names: dict[Term, str], i: CIndex) -> None:
    operation, name = term.operation, names[term]
    args = [names[arg] for arg in term.args]
    if operation is TermOp.READ:
        code(f"const int32_t {name} = source{term.operand}[{i + term.start}];")
    elif operation is TermOp.CLAMP:
        x, low, high = term.args
        code(f"int32_t {name} = {args[0]};", 0)
        if x.low < low.low:
            code(f"{name} = {name} < {args[1]} ? {args[1]} : {name};", 2)
        if x.high > high.low:
            code(f"{name} = {name} > {args[2]} ? {args[2]} : {name};", 2)
    elif operation in (TermOp.HIGH, TermOp.ROUND_HIGH) and core.is_minimal:
        code(f"int32_t {name};", 0)
        code.call(_pieced_product(operation is TermOp.ROUND_HIGH), f"&{name}", *args)
    else:
        text, instructions = _EXPRESSIONS[operation]
        code(f"const int32_t {name} = {text.format(*args)};", instructions)


def _pieced_product(rounds: bool) -> Built:
    """For a core that would call a library to multiply into 64 bits."""
    code = CBuilder()
    code("const int32_t x_high = x >> 16, x_low = x & 0xffff;", 2)
    code("const int32_t high = factor >> 16, low = factor & 0xffff;", 2)
    code(
        "const int32_t first = x_high * low + (int32_t)((uint32_t)x_low * (uint32_t)low >> 16);", 6
    )
    code("const int32_t second = x_low * high + (first & 0xffff);", 3)
    code("const int32_t upper = x_high * high + (first >> 16);", 3)
    if rounds:
        code("*result = 2 * upper + (((second >> 14) + 1) >> 1);", 5)
    else:
        code("*result = upper + (second >> 16);", 2)
    name, scale = ("round_high", "2^31, rounded") if rounds else ("high", "2^32, rounded down")
    parameters = ("int32_t *result", "int32_t x", "int32_t factor")
    summary = f"x * factor / {scale}, for a factor that is not negative."
    return code.built(f"{name}_product", summary, parameters, inline=True)
