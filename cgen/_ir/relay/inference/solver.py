"""Gives every node a type, in the order of evaluation.

A call or a projection whose operands are not known yet gets a hole, and waits until one of the
operands' holes is filled. So the time is linear in the length of the program.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field

from cgen._base.errors import Error
from cgen._ir.relay import adt
from cgen._ir.relay.analysis import binders
from cgen._ir.relay.blocks import LetBinding, evaluation_order, schedule
from cgen._ir.relay.diagnostics import DiagnosticError
from cgen._ir.relay.expr import (
    Call,
    Constant,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
    error_at,
)
from cgen._ir.relay.inference import operators
from cgen._ir.relay.inference.coverage import unmatched_cases
from cgen._ir.relay.inference.unifier import MismatchError, Unifier, holes_in
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.types import (
    FuncType,
    IncompleteType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    walk_type,
)


@dataclass
class Typing:
    """The types of one function's nodes. They may have holes until the solver has finished."""

    function: Function
    types: dict[Expr, Type] = field(default_factory=dict)
    type_args: dict[Expr, list[Type]] = field(default_factory=dict)


@dataclass(eq=False)
class _Postponed:
    typing: Typing
    node: Call | TupleGetItem
    done: bool = False


class Blame:
    """Within `with`, an error that has no place gets the node's."""

    def __init__(self, node: Expr) -> None:
        self._node = node

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error) and not isinstance(error, DiagnosticError):
            raise error_at(self._node, error.cause, error.remedy) from None


class Solver:
    def __init__(self, module: IRModule) -> None:
        self._module = module
        self.unifier = Unifier()
        self._signatures: dict[str, Type] = {}
        self._postponed: list[_Postponed] = []
        self._waiting: defaultdict[Type, list[_Postponed]] = defaultdict(list)

    def declare(self, function: Function, name: str | None = None) -> Typing:
        """Make a function known by what its annotations say, before any body is looked at."""
        typing = Typing(function)
        with Blame(function):
            params = [self._variable(typing, param) for param in function.params]
            result = self._written(function.ret_type)
        typing.types[function] = FuncType(params, result, function.type_params)
        if name is not None:
            self._signatures[name] = typing.types[function]
        return typing

    def visit(self, typing: Typing) -> None:
        order = evaluation_order(typing.function)
        params = typing.function.params
        if len(set(params)) < len(params) or any(map(binders, order[:-1])):
            schedule(typing.function)  # It checks the scopes of variables.
        for node in order:
            with Blame(node):
                typing.types[node] = self._type_of(typing, node)
            if self.unifier.filled:
                self._resume()

    def finish(self) -> None:
        """A callee that is still unknown must be a function of the arguments that it is given."""
        for postponed in self._postponed:
            call, types = postponed.node, postponed.typing.types
            if not postponed.done and isinstance(call, Call) and call.operator is None:
                assumed = FuncType([types[arg] for arg in call.args], types[call])
                with Blame(call):
                    self._require(types[call.op], assumed, "the callee")
                self._resume()

    def _resume(self) -> None:
        ready: deque[_Postponed] = deque()
        while self.unifier.filled or ready:
            while self.unifier.filled:
                ready.extend(self._waiting.pop(self.unifier.filled.pop(), ()))
            if ready and not (postponed := ready.popleft()).done:
                with Blame(postponed.node):
                    self._retry(postponed)

    def _retry(self, postponed: _Postponed) -> None:
        typing, node = postponed.typing, postponed.node
        result = self._attempt(typing, node)
        if result is None:
            self._wait(postponed)
        else:
            postponed.done = True
            self._require(result, typing.types[node], "the result")

    def _wait(self, postponed: _Postponed) -> None:
        for operand in postponed.node.children():
            for hole in holes_in(self.unifier.resolve(postponed.typing.types[operand])):
                if postponed not in self._waiting[hole][-1:]:
                    self._waiting[hole].append(postponed)

    def _require(self, actual: Type, wanted: Type, what: str) -> Type:
        try:
            return self.unifier.unify(wanted, actual)
        except MismatchError:
            actual, wanted = self.unifier.resolve(actual), self.unifier.resolve(wanted)
            raise Error(f"{what} has the type {actual}, but must have {wanted}") from None

    def _type_of(self, typing: Typing, node: Expr) -> Type:
        types = typing.types
        match node:
            case Call() | TupleGetItem():
                if result := self._attempt(typing, node):
                    return result
                self._postponed.append(_Postponed(typing, node))
                self._wait(self._postponed[-1])
                return IncompleteType()
            case Constant():
                return operators.supported(node.tensor_type)
            case Var():
                return self._variable(typing, node)
            case GlobalVar():
                if node.name_hint not in self._signatures:
                    raise Error(f"@{node.name_hint} is not defined")
                return self._signatures[node.name_hint]
            case Tuple():
                return self.unifier.resolve(TupleType(types[item] for item in node.fields))
            case LetBinding():
                variable = self._variable(typing, node.var)
                return self._require(types[node.value], variable, "the value")
            case Let():
                return types[node.body]
            case Function():
                return self._function(typing, node)
            case If():
                self._require(types[node.cond], TensorType((), "bool"), "the condition")
                return self._require(
                    types[node.false_branch], types[node.true_branch], "the else branch"
                )
            case RefCreate():
                return self.unifier.resolve(RefType(types[node.value]))
            case RefRead():
                return self._content(types[node.ref])
            case RefWrite():
                self._require(types[node.value], self._content(types[node.ref]), "the new value")
                return TupleType(())
            case adt.Constructor():
                return self._constructor(node)
            case adt.Match():
                return self._match(typing, node)
        raise Error(f"the operator {node} is not a value", remedy="Wrap its call in a function.")

    def _variable(self, typing: Typing, variable: Var) -> Type:
        if variable not in typing.types:
            with Blame(variable):
                typing.types[variable] = self._written(variable.type_annotation)
        return typing.types[variable]

    def _written(self, annotation: Type | None) -> Type:
        """Check a type that the program states. Where it states none, a hole."""
        type_ = self.unifier.resolve(annotation or IncompleteType())
        for part in walk_type(type_):
            if isinstance(part, TensorType):
                operators.supported(part)
            elif isinstance(part, TypeCall):
                count = len(self._module[part.func].type_vars)
                if len(part.args) != count:
                    raise Error(f"{part.func} takes {count} type argument(s), not {len(part.args)}")
        return type_

    def _function(self, typing: Typing, function: Function) -> Type:
        declared = typing.types.get(function)
        result = declared.parts()[-1] if declared else self._written(function.ret_type)
        self._require(typing.types[function.body], result, "the body")
        params = [typing.types[param] for param in function.params]
        return self.unifier.resolve(FuncType(params, result, function.type_params))

    def _content(self, reference: Type) -> Type:
        return self._require(reference, RefType(IncompleteType()), "the reference").parts()[0]

    def _attempt(self, typing: Typing, node: Call | TupleGetItem) -> Type | None:
        """The node's type, or None if too little is known of its operands."""
        operands = [self.unifier.resolve(typing.types[child]) for child in node.children()]
        if isinstance(node, Call) and node.operator is not None:
            return self._operator_call(node, operands)
        if isinstance(operands[0], IncompleteType):
            return None
        if isinstance(node, Call):
            return self._function_call(typing, node, operands[0], operands[1:])
        if not isinstance(operands[0], TupleType) or not 0 <= node.index < len(operands[0].fields):
            raise Error(f"{operands[0]} has no field {node.index}")
        return operands[0].fields[node.index]

    def _operator_call(self, call: Call, args: list[Type]) -> Type | None:
        assert call.operator is not None
        operators.check_arity(call.operator, len(args))
        if any(map(holes_in, args)):
            known = [None if holes_in(arg) else arg for arg in args]
            for index, deduced in enumerate(operators.deduced_types(call.operator, known)):
                if deduced is not None and known[index] is None:
                    self._require(args[index], self._written(deduced), f"argument {index + 1}")
            args = [self.unifier.resolve(arg) for arg in args]
            if any(map(holes_in, args)):
                return None
        return operators.result_type(call.operator, args)

    def _function_call(self, typing: Typing, call: Call, callee: Type, args: list[Type]) -> Type:
        if not isinstance(callee, FuncType):
            raise Error(f"only a function can be called, and this is a {callee}")
        if len(args) != len(callee.arg_types):
            raise Error(f"the function takes {len(callee.arg_types)} argument(s), not {len(args)}")
        callee, type_args = self.unifier.instantiate(callee)
        if len(call.type_args) > len(type_args):
            raise Error(f"the function takes {len(type_args)} type argument(s)")
        for given, hole in zip(call.type_args, type_args):
            self.unifier.unify(hole, self._written(given))
        typing.type_args[call] = type_args
        for index, (arg, param) in enumerate(zip(args, callee.arg_types)):
            self._require(arg, param, f"argument {index + 1}")
        return callee.ret_type

    def _constructor(self, constructor: adt.Constructor) -> FuncType:
        data = self._module[constructor.belong_to]
        for own in data.constructors:
            if own.name_hint == constructor.name_hint:
                inputs = map(self._written, own.inputs)
                return FuncType(inputs, data.header(*data.type_vars), data.type_vars)
        raise Error(f"{data.header} has no constructor {constructor.name_hint}")

    def _match(self, typing: Typing, node: adt.Match) -> Type:
        result: Type = IncompleteType()
        for clause in node.clauses:
            self._pattern(typing, clause.lhs, typing.types[node.data])
            result = self._require(typing.types[clause.rhs], result, "a clause")
        if node.complete and (case := next(unmatched_cases(node, self._module), None)):
            raise Error(f"no clause fits {case}", remedy="Add one, or write `match?`.")
        return result

    def _pattern(self, typing: Typing, pattern: adt.Pattern, value: Type) -> None:
        fields: tuple[Type, ...] = tuple(IncompleteType() for _ in pattern.patterns)
        if isinstance(pattern, adt.PatternVar):
            self._require(
                value, typing.types[pattern.var], f"the value of %{pattern.var.name_hint}"
            )
        elif isinstance(pattern, adt.PatternTuple):
            self._require(value, TupleType(fields), "the matched value")
        elif isinstance(pattern, adt.PatternConstructor):
            constructor, _ = self.unifier.instantiate(self._constructor(pattern.constructor))
            fields = constructor.arg_types
            if len(fields) != len(pattern.patterns):
                raise Error(f"{pattern.constructor.name_hint} has {len(fields)} field(s)")
            self._require(value, constructor.ret_type, "the matched value")
        for part, type_ in zip(pattern.patterns, fields):
            self._pattern(typing, part, type_)
