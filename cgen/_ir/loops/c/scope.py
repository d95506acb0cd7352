"""One block of C: its lines, the names that are visible in it, and its expressions.

A node that is used twice, or whose text grows long, is given a local variable. So the text of an
expression stays in proportion to its DAG, and every line stays readable.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cgen._base import limits
from cgen._base.errors import Error
from cgen._ir.loops import expr as e
from cgen._ir.loops.c import operators, syntax
from cgen._ir.loops.c.syntax import Text
from cgen._ir.loops.expr import PrimExpr, Var
from cgen._ir.loops.facts import Facts
from cgen._ir.loops.nodes import Access, Address, BufferLoad, ExternCall, Select
from cgen._ir.loops.passes.accesses import is_inside
from cgen._ir.loops.visit import due_nodes, nodes, ordered

INDENT = "    "
_LONG_TEXT = 64
# An index this short is clearer when repeated than when named.
_SHORT_TEXT = 16


@dataclass(frozen=True)
class Storage:
    """What stands behind a pointer variable: an array, or one value in a variable."""

    name: str
    dtype: str
    is_scalar: bool = False

    def pointer(self) -> Text:
        return Text(f"&{self.name}" if self.is_scalar else self.name)

    def element(self, dtype: str, index: Text) -> Text:
        if dtype != self.dtype:
            return Text(f"(({syntax.memory_type(dtype)} *){self.pointer()})[{index}]")
        return Text(self.name if self.is_scalar else f"{self.name}[{index}]")


@dataclass
class Scope:
    facts: Facts
    taken: set[str]
    variables: dict[PrimExpr, Text] = field(default_factory=dict)
    memories: dict[Var, Storage] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def inner(self, facts: Facts) -> Scope:
        return Scope(facts, set(self.taken), dict(self.variables), dict(self.memories))

    def name(self, wanted: str) -> str:
        name = syntax.fresh_name(wanted, self.taken)
        self.taken.add(name)
        return name

    def local(self, wanted: str, dtype: str, value: Text) -> Text:
        name = self.name(wanted)
        self.lines.append(f"const {syntax.value_type(dtype)} {name} = {value};")
        return Text(name)

    def block(self, head: str, lines: Iterable[str]) -> None:
        if head.startswith("else"):
            head = f"{self.lines.pop()} {head}"
        self.lines += [f"{head} {{", *(INDENT + line for line in lines), "}"]

    def memory(self, data: Var) -> Storage:
        if data not in self.memories:
            raise Error(f"the buffer {data.name} is used, but is neither an argument nor allocated")
        return self.memories[data]

    def texts(self, roots: Sequence[PrimExpr]) -> list[Text]:
        """The text of each expression. The locals that they need are appended to the lines."""
        roots = [self.facts.intern(root) for root in roots]
        uses = Counter(roots)
        uses.update(operand for node in nodes(*roots) for operand in node.operands)
        return _Expressions(self, uses, {}, 0).texts(roots)


class _Expressions:
    """The expressions of one statement, or of one branch of a choice in them."""

    def __init__(
        self, scope: Scope, uses: Counter[PrimExpr], known: dict[PrimExpr, Text], depth: int
    ) -> None:
        if depth > limits.NESTING:
            remedy = "Choose between halves, so that the conditions form a tree."
            raise Error(f"conditions are nested more than {limits.NESTING} deep", remedy=remedy)
        self._scope, self._uses, self._known, self._depth = scope, uses, known, depth

    def texts(self, roots: Sequence[PrimExpr]) -> list[Text]:
        for node in due_nodes(roots, self._known, self._is_harmless):
            text = self._text(node)
            if self._deserves_name(node, text, node in set(roots)):
                text = self._scope.local(_name_for(node), node.dtype, text)
            self._known[node] = text
        return [self._known[root] for root in roots]

    def _is_harmless(self, node: PrimExpr) -> bool:
        if isinstance(node, BufferLoad):
            return is_inside(node, self._scope.facts)
        return not isinstance(node, ExternCall)

    def _deserves_name(self, node: PrimExpr, text: Text, is_root: bool) -> bool:
        if not node.operands and not node.acts:
            return False
        if node.dtype in ("handle", "void") or text.text.isidentifier():
            return False
        if self._uses[node] > 1:
            return node.reads or len(text.text) > _SHORT_TEXT
        return not is_root and (node.acts or len(text.text) > _LONG_TEXT)

    def _text(self, node: PrimExpr) -> Text:
        if isinstance(node, Select):
            return self._choice(node)
        args = [self._known[operand] for operand in node.operands]
        match node:
            case e.Var():
                return self._variable(node)
            case e.StringImm():
                return syntax.string_literal(node.value)
            case e.Constant():
                return syntax.literal(node.value, node.dtype)
            case e.Cast(dtype="bool"):
                return operators.cast_text(node, self._compared(node.value))
            case e.Comparison():
                a, b = map(self._compared, node.operands)
                return operators.binary_text(node, a, b, self._scope.facts)
            case e.Binary():
                return operators.binary_text(node, args[0], args[1], self._scope.facts)
            case e.Not(a=e.Call(name="isnan" | "isinf")) if args[0].text.endswith(" != 0"):
                return syntax.prefixed("!", Text(args[0].text.removesuffix(" != 0")))
            case e.Not():
                return syntax.prefixed("!", args[0])
            case e.Cast():
                return operators.cast_text(node, args[0])
            case e.Call():
                return operators.intrinsic_text(node, args)
            case ExternCall():
                value = syntax.call(node.name, *args)
                is_library = node.name in syntax.LIBRARY_HEADERS and node.dtype != "handle"
                needs_cast = is_library and (node.dtype, node.name[-1]) != ("float32", "f")
                return syntax.converted(value, node.dtype) if needs_cast else value
            case Access():
                return self._access(node, args[0])
        raise Error(f"{node} can be used only inside te.compute")

    def _compared(self, operand: PrimExpr) -> Text:
        """Named first, if a compiler could see a mask or a complement in it and warn of that."""

        def spelled_out(node: PrimExpr) -> Sequence[PrimExpr]:
            text = self._known.get(node)
            is_opaque = text is None or text.text.isidentifier() or isinstance(node, Access)
            return () if is_opaque else node.operands

        parts = [node for node in ordered([operand], spelled_out) if spelled_out(node)]
        if any(map(_may_complement, parts)):
            return self._scope.local("bits", operand.dtype, self._known[operand])
        return self._known[operand]

    def _variable(self, var: Var) -> Text:
        if var in self._scope.memories:
            return self._scope.memories[var].pointer()
        if var not in self._scope.variables:
            remedy = "Pass it as an argument, or use it inside the loop or reduction that binds it."
            raise Error(f"the variable {var.name} has no value here", remedy=remedy)
        return self._scope.variables[var]

    def _access(self, node: Access, index: Text) -> Text:
        memory = self._scope.memory(node.buffer.data)
        element = memory.element(node.buffer.dtype, index)
        if isinstance(node, Address):
            is_first = index.text == "0" and memory.dtype == node.buffer.dtype
            return memory.pointer() if is_first else syntax.prefixed("&", element)
        return syntax.call("cgen_f16_from_bits", element) if node.dtype == "float16" else element

    def _choice(self, node: Select) -> Text:
        scope, condition = self._scope, self._known[node.condition]
        arms: list[tuple[list[str], Text]] = []
        for value, holds in ((node.true_value, True), (node.false_value, False)):
            if value in self._known:
                arms.append(([], self._known[value]))
                continue
            inner = scope.inner(scope.facts.given(node.condition, holds))
            branch = _Expressions(inner, self._uses, dict(self._known), self._depth + 1)
            arms.append((inner.lines, branch.texts([value])[0]))
        if not any(lines for lines, _ in arms):
            return syntax.ternary(condition, arms[0][1], arms[1][1])
        # Its name is in none of the branches, where it would be hidden.
        words = {word for lines, _ in arms for line in lines for word in syntax.words(line)}
        name = syntax.fresh_name("chosen", scope.taken | words)
        scope.taken.add(name)
        scope.lines.append(f"{syntax.value_type(node.dtype)} {name};")
        for head, (lines, text) in zip((f"if ({condition})", "else"), arms):
            scope.block(head, [*lines, f"{name} = {text};"])
        return Text(name)


def _may_complement(node: PrimExpr) -> bool:
    """GCC reads `255 - x` on a byte as `~x`, too."""
    is_mask = isinstance(node, e.BitwiseAnd | e.BitwiseOr | e.BitwiseXor)
    return is_mask or node.dtype in ("uint8", "uint16")


def _name_for(node: PrimExpr) -> str:
    if node.dtype == "bool":
        return "test"
    if isinstance(node, BufferLoad):
        return "x"
    return "t" if node.reads else "n"
