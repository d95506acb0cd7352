"""Random Relay programs full of control flow, as text. All end, and all need bounded memory.

They compute in int32, so that C and the interpreter must take the same branches.
"""

import itertools
import random

import numpy as np

TYPES = {
    "scalar": "int32",
    "vector": "Tensor[(4), int32]",
    "pair": "(int32, Tensor[(4), int32])",
    "shape": "Shape",
    "function": "fn (Tensor[(4), int32]) -> Tensor[(4), int32]",
    "reference": "ref(Tensor[(4), int32])",
}
_KINDS = ["vector"] * 4 + list(TYPES)
_HEAD = """type Shape { Empty, Point(int32), Line(Tensor[(4), int32], int32) }
def @repeat[S](%n: int32, %step: fn (S) -> S, %state: S) -> S {
  if (%n <= 0) { %state } else { @repeat(%n - 1, %step, %step(%state)) }
}
"""


def random_program(seed, depth=3):
    return _Writer(seed).module(depth)


def random_program_samples(seed, count=8):
    rng = np.random.default_rng(seed)
    shapes = [(), (), (4,), (4,)]
    return [[rng.integers(-9, 9, shape, "int32") for shape in shapes] for _ in range(count)]


class _Writer:
    """A scope is a list of (kind, name)."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.functions = []

    def name(self):
        return f"%v{next(self.numbers)}"

    def module(self, depth):
        scope = [("scalar", "%m"), ("scalar", "%n"), ("vector", "%x"), ("vector", "%y")]
        lets = ""
        for start in ("%x", "%y"):
            scope.append(("reference", self.name()))
            lets += f"  let {scope[-1][1]} = ref({start});\n"
        for kind in self.random.choices(_KINDS, k=3):
            name = self.name()
            lets += f"  let {name} = {self.value(kind, scope, depth)};\n"
            scope.append((kind, name))
        results = ", ".join(self.shown(kind, name) for kind, name in scope[3:])
        vector = TYPES["vector"]
        main = f"def @main(%m: int32, %n: int32, %x: {vector}, %y: {vector})"
        return "\n".join([_HEAD, *self.functions, f"{main} {{\n{lets}  ({results})\n}}\n"])

    def shown(self, kind, name):
        if kind == "shape":
            a, b, c = self.name(), self.name(), self.name()
            clauses = f"Empty => %x, Point({a}) => %x + {a}, Line({b}, {c}) => {b} - {c}"
            return f"match ({name}) {{ {clauses} }}"
        return {"function": f"{name}(%x)", "reference": f"ref_read({name})"}.get(kind, name)

    def value(self, kind, scope, depth):
        known = [name for each, name in scope if each == kind]
        if known and self.random.random() < (0.25 if depth > 0 else 0.8):
            return self.random.choice(known[-4:])
        plain = getattr(self, kind)
        if depth <= 0 or self.random.random() < 0.3:
            return plain(scope, depth - 1)
        forms = [self.branch, self.branch, self.let, self.write, self.match]
        forms += [self.loop, self.loop, self.machine, self.repeat]
        return self.random.choice(forms)(kind, scope, depth - 1)

    def scalar(self, scope, depth):
        if depth < -1:
            return str(self.random.randrange(3))
        s, v = self.value("scalar", scope, depth), self.value("vector", scope, depth)
        return self.random.choice([f"({s} + 1)", f"sum({v})", f"take({v}, {s})", "2"])

    def vector(self, scope, depth):
        if depth < -1:
            return self.random.choice(
                ['zeros(shape=[4], dtype="int32")', 'full(3, shape=[4], dtype="int32")']
            )
        kind = self.random.choice(["vector"] * 3 + ["scalar", "pair", "function", "reference"])
        a, b = self.value("vector", scope, depth), self.value(kind, scope, depth)
        low, high = (
            f"strided_slice(%s, begin=[{at}], end=[{at + 2}], strides=[1], axes=None)"
            for at in (0, 2)
        )
        forms = {
            "scalar": [f"({a} + {b})"],
            "pair": [f"({b}).1"],
            "function": [f"({b})({a})"],
            "reference": [f"ref_read({b})"],
            "vector": [
                f"({a} * 3 - {b})",
                f"cumsum({a})",
                f"reshape(reshape({a}, newshape=[2, 2]), newshape=[4])",
                f"reshape(transpose(reshape({a}, newshape=[2, 2]), axes=[1, 0]), newshape=[4])",
                f"concatenate(({high % a}, {low % b} + 1))",
                f"split(concatenate(({a}, {b})), indices_or_sections=2).1",
            ],
        }
        return self.random.choice(forms[kind])

    def pair(self, scope, depth):
        return f"({self.value('scalar', scope, depth)}, {self.value('vector', scope, depth)})"

    def shape(self, scope, depth):
        s, v = self.value("scalar", scope, depth), self.value("vector", scope, depth)
        return self.random.choice(["Empty", f"Point({s})", f"Line({v}, {s})"])

    def function(self, scope, depth):
        # A closure that captured another one could grow with each round of a loop.
        name, visible = self.name(), [each for each in scope if each[0] != "function"]
        body = self.value("vector", [*visible, ("vector", name)], depth)
        return f"fn ({name}: {TYPES['vector']}) {{ {body} }}"

    def reference(self, scope, depth):
        return self.random.choice([name for kind, name in scope if kind == "reference"])

    def condition(self, scope, depth):
        return f"floor_mod({self.value('scalar', scope, depth - 1)}, 3) > 0"

    def count(self, scope):
        return self.random.choice(["3", f"floor_mod({self.value('scalar', scope, 0)}, 4)"])

    def branch(self, kind, scope, depth):
        then, otherwise = (self.value(kind, scope, depth) for _ in range(2))
        return f"(if ({self.condition(scope, depth)}) {{ {then} }} else {{ {otherwise} }})"

    def let(self, kind, scope, depth):
        name, bound = self.name(), self.random.choice(_KINDS)
        body = self.value(kind, [*scope, (bound, name)], depth)
        if bound == "reference":
            return f"(let {name} = ref({self.value('vector', scope, depth)}); {body})"
        return f"(let {name} = {self.value(bound, scope, depth)}; {body})"

    def write(self, kind, scope, depth):
        target, value = self.value("reference", scope, 0), self.value("vector", scope, depth)
        return (
            f"(let {self.name()} = ref_write({target}, {value}); {self.value(kind, scope, depth)})"
        )

    def match(self, kind, scope, depth):
        v, s = self.name(), self.name()
        line = self.value(kind, [*scope, ("vector", v), ("scalar", s)], depth)
        clauses = f"Line({v}, {s}) => {{ {line} }}, _ => {{ {self.value(kind, scope, depth)} }}"
        return f"(match ({self.value('shape', scope, depth)}) {{ {clauses} }})"

    def repeat(self, kind, scope, depth):
        name = self.name()
        step = f"fn ({name}: {TYPES[kind]}) {{ {self.value(kind, [*scope, (kind, name)], depth)} }}"
        return f"@repeat({self.count(scope)}, {step}, {self.value(kind, scope, depth - 1)})"

    def loop(self, kind, scope, depth):
        name, kinds = self.name(), [kind, kind, self.random.choice(_KINDS)]
        function = self.round("fn ", [name], kinds, scope, depth)
        return f"(let {name} = {function}; {self.start(name, kinds, scope, depth)})"

    def machine(self, kind, scope, depth):
        """Global functions that call each other in tail position."""
        names = [f"@f{next(self.numbers)}" for _ in range(self.random.choice([2, 3]))]
        kinds = [kind, "scalar", "vector", "reference"]
        for name in names:
            function = self.round(f"def {name}", names, kinds, [], depth - 1)
            self.functions.append(function)
        return self.start(names[0], kinds, scope, depth)

    def start(self, name, kinds, scope, depth):
        arguments = ", ".join(self.value(kind, scope, depth - 1) for kind in kinds)
        return f"{name}({self.count(scope)}, {arguments})"

    def round(self, head, callees, kinds, scope, depth):
        counter, params = self.name(), [(kind, self.name()) for kind in kinds]
        scope = [*scope, ("scalar", counter), *params]

        def jump():
            arguments = ", ".join(
                self.value(kind, scope, self.random.choice([0, depth])) for kind in kinds
            )
            return f"{self.random.choice(callees)}({counter} - 1, {arguments})"

        again = jump()
        if self.random.random() < 0.5:
            other = jump() if self.random.random() < 0.6 else self.value(kinds[0], scope, 0)
            again = f"if ({self.condition(scope, 0)}) {{ {again} }} else {{ {other} }}"
        listed = ", ".join(f"{name}: {TYPES[kind]}" for kind, name in params)
        body = f"if ({counter} <= 0) {{ {self.value(kinds[0], scope, 0)} }} else {{ {again} }}"
        return f"{head}({counter}: int32, {listed}) -> {TYPES[kinds[0]]} {{ {body} }}"
