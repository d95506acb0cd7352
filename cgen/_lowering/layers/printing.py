"""A program as text: as Relay while it holds whole subgraphs, and then as a list of layers.

A model's names are escaped so that every line of a layer can also stand in a C comment.
"""

from __future__ import annotations

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from cgen._base.names import c_comment
from cgen._ir.ops import integer
from cgen._ir.ops.nn.filtering import Filtering
from cgen._ir.ops.nn.flow import DeformableConv2D
from cgen._ir.ops.nn.pooling import PoolAttributes
from cgen._ir.relay.expr import Call, Constant, Expr, Function, Tuple, TupleGetItem, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.operator import Operator
from cgen._ir.relay.traversal import rewrite
from cgen._ir.relay.types import TensorType
from cgen._lowering.layers.program import Assign, Block, Branch, Break, Layer, Loop, Program, Tensor
from cgen._lowering.passes.dataflow import operator_calls

# Names some tensors in a line of text.
Labels = Callable[[Iterable[Tensor]], str]


def describe(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 92, subsequent_indent="  ", break_long_words=False)


def layer_lines(layer: Layer) -> list[str]:
    """What a layer computes, and from which types to which."""
    operations = [_operation(*each) for each in operator_calls(layer.function.body)]
    sources, results = (", ".join(map(describe, side)) for side in (layer.inputs, layer.outputs))
    types = f"{sources or 'constants'} -> {results}"
    return [*wrapped(", ".join(operations) or "copy"), *wrapped(types)]


def _operation(call: Call, operator: Operator) -> str:
    def shape(position: int) -> tuple[int, ...]:
        return call.args[position].tensor_type.concrete_shape

    if isinstance(operator, integer.IntegerConv2D):
        window = operator.window(shape(1))
    elif isinstance(operator, Filtering):
        weights = 2 if isinstance(operator, DeformableConv2D) else 1
        window = operator.geometry(shape(0), shape(weights)).window
    elif isinstance(operator, PoolAttributes | integer.IntegerAvgPool2D):
        window = operator.window
    else:
        return c_comment(operator.op_name)
    size, stride, dilation, before, after = (
        "x".join(str(getattr(slide, field)) for slide in window)
        for field in ("taps", "stride", "dilation", "before", "after")
    )
    is_padded = any(slide.before or slide.after for slide in window)
    facts = [f"window {size}", f"stride {stride}"]
    facts += [f"dilation {dilation}"] * any(slide.dilation > 1 for slide in window)
    facts += [f"padding {before} before and {after} after" if is_padded else "no padding"]
    facts += [f"{groups} groups"] if (groups := getattr(operator, "groups", 1)) > 1 else []
    return f"{operator.op_name} ({', '.join(facts)})"


def program_lines(
    program: Program, labels: Labels, lines_of: Callable[[Layer], Iterable[str]]
) -> Iterator[str]:
    """The inputs and the state, the statements, and the outputs."""

    def declared(kind: str, tensors: Iterable[Tensor]) -> Iterator[str]:
        return (f'{kind} "{c_comment(t.name)}": {describe(t)} = {labels([t])}' for t in tensors)

    def nested(head: str, block: Block) -> list[str]:
        return [head, *(f"    {line}" for line in lines(block))] if block else []

    def lines(block: Block) -> Iterator[str]:
        for statement in block:
            if isinstance(statement, Layer):
                yield from lines_of(statement)
            elif isinstance(statement, Assign):
                yield f"copy {labels(statement.sources)} -> {labels(statement.destinations)}"
            elif isinstance(statement, Branch):
                head = f"if {labels([statement.condition])}:"
                yield from nested(head, statement.then) or [head, "    nothing"]
                yield from nested("else:", statement.otherwise)
            elif isinstance(statement, Loop):
                yield from nested("loop:", statement.body) or ["loop:", "    nothing"]
            else:
                yield "break" if isinstance(statement, Break) else "fail"

    yield from declared("input", program.inputs)
    yield from declared("state", program.state)
    yield from lines(program.body)
    yield from declared("output", program.outputs)


def layers_text(program: Program, lines_of: Callable[[Layer], list[str]] = layer_lines) -> str:
    """Tensors are numbered as they appear, since a model's names need not differ."""
    numbers: dict[Tensor, int] = defaultdict(itertools.count().__next__)

    def labels(tensors: Iterable[Tensor]) -> str:
        names = (f"t{numbers[t]}" if t.constant is None else "constant" for t in tensors)
        return ", ".join(names) or "constants"

    def lines(layer: Layer) -> list[str]:
        head = f'layer "{c_comment(layer.name)}": {labels(layer.inputs)} -> {labels(layer.outputs)}'
        return [head, *(f"    {line}" for line in lines_of(layer))]

    return "".join(f"{line}\n" for line in program_lines(program, labels, lines))


def optimized_text(program: Program) -> str:
    """One Relay module if it has no control flow; else each subgraph's Relay in its place."""
    if all(isinstance(statement, Layer | Assign) for statement in program.body):
        return infer_types(IRModule.from_expr(_as_function(program))).astext()
    return layers_text(program, lambda layer: repr(layer.function).splitlines())


def _as_function(program: Program) -> Function:
    sources = program.inputs + program.state
    params = [Var(tensor.name, TensorType(tensor.shape, tensor.dtype)) for tensor in sources]
    values: dict[Tensor, Expr] = dict(zip(sources, params))

    def read(tensors: Iterable[Tensor]) -> list[Expr]:
        return [values[t] if t.constant is None else Constant(t.constant) for t in tensors]

    for statement in program.body:
        if isinstance(statement, Assign):
            values.update(zip(statement.destinations, read(statement.sources)))
        elif isinstance(statement, Layer):
            function, outputs = statement.function, statement.outputs
            arguments: dict[Expr, Expr] = dict(zip(function.params, read(statement.inputs)))
            body = rewrite(function.body, arguments.get)
            for at, output in enumerate(outputs):
                field = body.fields[at] if isinstance(body, Tuple) else TupleGetItem(body, at)
                values[output] = field if len(outputs) > 1 else body
    signature, results = program.signature, read(program.outputs + program.state)
    attributes: dict[str, object] = {"output_tensor_names": [p.name for p in signature.outputs]}
    for side, ports in (("input", signature.inputs), ("output", signature.outputs)):
        attributes[f"{side}_scales"] = [port.scale or 0.0 for port in ports]
        attributes[f"{side}_zero_points"] = [port.zero_point for port in ports]
    if program.state:
        attributes["initial_state"] = list(map(Constant, signature.initial_state))
    return Function(params, results[0] if len(results) == 1 else Tuple(results), attrs=attributes)
