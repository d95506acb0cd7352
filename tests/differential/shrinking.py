"""Cuts a failing case down while it still fails in the same stage, and saves what is left."""

from dataclasses import replace

import numpy as np

from cgen import Error
from cgen._ir.interpreter import run_model
from cgen._ir.relay.analysis import free_vars
from cgen._ir.relay.expr import Call, Function, If, Let, Tuple, Var
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.traversal import post_order, with_children
from cgen._ir.relay.types import TensorType
from tests.differential.cases import check


def describe_shrunk(case, build, folder):
    case, failure = shrink(case, build)
    how = f"{build.target}, {case.mode}, {build.options.optimization}"
    return f"{save(case, folder)} ({how}): {failure.message}\n{case.module}"


def shrink(case, build):
    """The smallest case found, and its failure."""
    failure = check([case], build)[case.name]

    def still_fails(smaller):
        nonlocal failure
        found = check([smaller], build).get(case.name)
        if not found or found.stage != failure.stage:
            return False
        failure = found
        return True

    return reduce_case(case, still_fails), failure


def reduce_case(case, still_fails):
    while True:
        candidates = (each for each in _candidates(case) if each and _size(each) < _size(case))
        smaller = next(filter(still_fails, candidates), None)
        if smaller is None:
            return case
        case = smaller


def save(case, folder):
    """Write the model, and its samples as `cgen run --inputs` reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{case.name}.relay"
    path.write_text(case.module.astext(), encoding="utf-8")
    columns = {f"in_{index}": np.stack(each) for index, each in enumerate(zip(*case.samples))}
    np.savez(path.with_suffix(".npz"), **columns)
    return path


def _size(case):
    main = case.module["main"]
    return len(post_order(main)) + len(main.attrs) + len(case.module.functions)


def _candidates(case):
    """Stop at a node; start at a node; leave a node out. Each is None if it is not a program."""
    main = case.module["main"]
    nodes = [node for node in post_order(main.body) if isinstance(node, Call | If | Let)]
    tensors = [node for node in nodes if isinstance(node.known_type, TensorType)]
    closed = [node for node in tensors if set(free_vars(node)) <= set(main.params)]
    state = _next_state(main)
    for node in closed:
        yield _with_body(case, node)
        if state:
            yield _with_body(case, Tuple([node, *state]))
    for node in reversed(closed):
        yield _starting_at(case, node)
    for node in tensors:
        # Leaving out a loop's test or its counter's step would make it endless.
        if node in closed or (isinstance(node, Call) and node.operator and node.known_type.rank):
            for child in node.children():
                if child.known_type == node.known_type:
                    yield _with_body(case, _substituted(main.body, node, child))


def _next_state(main):
    count = len(main.attrs.get("initial_state", ()))
    return main.body.fields[-count:] if count and isinstance(main.body, Tuple) else ()


def _substituted(body, old, new):
    copies = {old: new}
    for node in post_order(body):
        if node is not old:
            copies[node] = with_children(node, [copies[child] for child in node.children()])
    return copies[body]


def _starting_at(case, node):
    main = case.module["main"]
    state = _next_state(main)
    probe = _with_body(case, Tuple([node, *state]) if state else node)
    if probe is None:
        return None
    variable = Var(f"cut{_size(case)}", node.known_type)
    values = [outputs[0] for outputs in run_model(probe.module, probe.samples)]
    return _with_body(case, _substituted(main.body, node, variable), {variable: values})


def _with_body(case, body, new_inputs=None):
    """The state is kept only while the body is a tuple, which then ends with the next state."""
    main = case.module["main"]
    columns = dict(zip(main.params, zip(*case.samples)))
    state = list(main.params[len(columns) :]) if isinstance(body, Tuple) else []
    columns |= new_inputs or {}
    used = set(free_vars(body))
    inputs = [variable for variable in columns if variable in used]
    attributes = {"initial_state": main.attrs["initial_state"]} if state else {}
    function = Function([*inputs, *state], body, attrs=attributes)
    samples = [[columns[each][row] for each in inputs] for row in range(len(case.samples))]
    module = IRModule(case.module.functions, case.module.type_definitions)
    module["main"] = function
    try:
        module = infer_types(module)
        run_model(module, samples)
    except Error:
        return None
    return replace(case, module=module, samples=samples, expected=None)
