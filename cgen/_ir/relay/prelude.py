"""Lists, options and trees, with the functions that TVM's prelude names."""

from __future__ import annotations

from typing import Any

from cgen._base.errors import Error
from cgen._ir.relay.adt import Constructor
from cgen._ir.relay.expr import GlobalVar
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.text import parse_module

_TEXT = """
type List[A] { Cons(A, List[A]), Nil }
type Option[A] { Some(A), None }
type Tree[A] { Rose(A, List[Tree[A]]) }

def @id[A](%x: A) -> A { %x }
def @compose[A, B, C](%f: fn (B) -> C, %g: fn (A) -> B) { fn (%x: A) -> C { %f(%g(%x)) } }
def @flip[A, B, C](%f: fn (A, B) -> C) { fn (%b: B, %a: A) -> C { %f(%a, %b) } }
def @iterate[A](%f: fn (A) -> A, %n: int32) -> fn (A) -> A {
  if (%n == 0) { fn (%x: A) { %x } } else { @compose(%f, @iterate(%f, %n - 1)) }
}

def @hd[A](%xs: List[A]) -> A { match? (%xs) { Cons(%x, _) => %x } }
def @tl[A](%xs: List[A]) -> List[A] { match? (%xs) { Cons(_, %rest) => %rest } }
def @nth[A](%xs: List[A], %n: int32) -> A {
  if (%n == 0) { @hd(%xs) } else { @nth(@tl(%xs), %n - 1) }
}
def @update[A](%xs: List[A], %n: int32, %v: A) -> List[A] {
  if (%n == 0) { Cons(%v, @tl(%xs)) } else { Cons(@hd(%xs), @update(@tl(%xs), %n - 1, %v)) }
}

def @foldl[A, B](%f: fn (A, B) -> A, %acc: A, %xs: List[B]) -> A {
  match (%xs) { Nil => %acc, Cons(%x, %rest) => @foldl(%f, %f(%acc, %x), %rest) }
}
def @foldr[A, B](%f: fn (A, B) -> B, %acc: B, %xs: List[A]) -> B {
  @foldl(@flip(%f), %acc, @rev(%xs))
}
def @foldr1[A](%f: fn (A, A) -> A, %xs: List[A]) -> A {
  match? (@rev(%xs)) { Cons(%last, %others) => @foldl(@flip(%f), %last, %others) }
}
def @rev[A](%xs: List[A]) -> List[A] { @foldl(fn (%done, %x) { Cons(%x, %done) }, Nil, %xs) }
def @length[A](%xs: List[A]) -> int32 { @foldl(fn (%n, %x) { %n + 1 }, 0, %xs) }
def @sum(%xs: List[int32]) -> int32 { @foldl(fn (%total, %x) { %total + %x }, 0, %xs) }
def @concat[A](%xs: List[A], %ys: List[A]) -> List[A] { @foldr(Cons, %ys, %xs) }
def @map[A, B](%f: fn (A) -> B, %xs: List[A]) -> List[B] {
  match (%xs) { Nil => Nil, Cons(%x, %rest) => Cons(%f(%x), @map(%f, %rest)) }
}
def @filter[A](%f: fn (A) -> bool, %xs: List[A]) -> List[A] {
  @rev(@foldl(fn (%kept, %x) { if (%f(%x)) { Cons(%x, %kept) } else { %kept } }, Nil, %xs))
}
def @zip[A, B](%xs: List[A], %ys: List[B]) -> List[(A, B)] {
  match ((%xs, %ys)) { (Cons(%x, %a), Cons(%y, %b)) => Cons((%x, %y), @zip(%a, %b)), _ => Nil }
}

def @tmap[A, B](%f: fn (A) -> B, %t: Tree[A]) -> Tree[B] {
  match (%t) { Rose(%x, %subs) => Rose(%f(%x), @map(fn (%sub) { @tmap(%f, %sub) }, %subs)) }
}
def @size[A](%t: Tree[A]) -> int32 { match (%t) { Rose(_, %subs) => 1 + @sum(@map(@size, %subs)) } }
"""


def load_library(name: str) -> IRModule:
    if name != "prelude.rly":
        raise Error(f"there is no library {name}", remedy="The only one is prelude.rly.")
    return infer_types(parse_module(_TEXT, name))


class Prelude:
    """Adds the prelude to a module. Its functions are members, such as `map` and `foldl`."""

    def __init__(self, mod: IRModule | None = None) -> None:
        self.mod = IRModule() if mod is None else mod
        self.mod.import_from_std("prelude.rly")

    def get_ctor(self, ty_name: str, canonical: str) -> Constructor:
        constructors = self.mod[self.mod.get_global_type_var(ty_name)].constructors
        return {constructor.name_hint: constructor for constructor in constructors}[canonical]

    def __getattr__(self, name: str) -> GlobalVar:
        module: Any = vars(self).get("mod", ())
        if name not in module:
            raise AttributeError(name)
        return self.mod.get_global_var(name)
