"""Run generic kernels on numpy arrays."""

import numpy as np

from cgen._base.cores.core import find_target
from cgen._ir.loops import te
from cgen._ir.loops.c import runtime
from cgen._ir.loops.kernel import compile_kernel
from cgen._tools.runner import RunOptions
from cgen._tools.runner.calls import call_function

STRICT = ("-pedantic", "-Wall", "-Wextra", "-Werror", "-Wdouble-promotion", "-Wshadow")


def placeholders(arrays):
    return [te.placeholder(array.shape, array.dtype.name) for array in arrays]


def run_kernels(jobs, target="generic", *, sanitize=False, optimization="-O1", sources=""):
    """Build all the jobs as one program and run it. Returns a list of outputs for each.

    A job is `(kernel, input arrays, output tensors)`. `sources` is C that the kernels call.
    """
    arrays, definitions, calls, positions = [], [], [], []
    for number, (kernel, inputs, outputs) in enumerate(jobs):
        first = len(arrays)
        arrays += [np.asarray(array) for array in inputs]
        positions.append(range(len(arrays), len(arrays) + len(outputs)))
        arrays += [np.ones(tensor.concrete_shape, tensor.dtype) for tensor in outputs]
        if kernel.scratch_bytes:
            arrays.append(np.full(kernel.scratch_bytes, 0xA5, np.uint8))
        definitions.append(kernel.text(f"kernel{number}"))
        arguments = ", ".join(f"args[{at}]" for at in range(first, len(arrays)))
        calls.append(f"    kernel{number}({arguments});")
    headers = sorted({header for kernel, _, _ in jobs for header in kernel.headers})
    lines = [f"#include <{header}>" for header in headers]
    lines += [f'#include "{runtime.HEADER}"', sources, *definitions]
    text = "\n".join([*lines, "void entry(void *const args[])", "{", *calls, "}", ""])
    files = {"kernels.c": text, runtime.HEADER: runtime.header_text(text)}
    options = RunOptions(optimization=optimization, extra_flags=STRICT, sanitize=sanitize)
    results = call_function(find_target(target), files, "entry", arrays, options)
    return [[results[at] for at in span] for span in positions]


def run_kernel(kernel, arrays, outputs, target="generic", **options):
    return run_kernels([(kernel, arrays, outputs)], target, **options)[0]


def job(define, *arrays, **options):
    """The job that computes `define(*tensors)`, which gives a tensor or several, on the arrays."""
    inputs = placeholders(arrays)
    result = define(*inputs)
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    return compile_kernel(inputs, outputs, **options), arrays, outputs


def evaluate(define, *arrays, target="generic", **options):
    """The list of arrays that `define(*tensors)` computes."""
    return run_kernels([job(define, *arrays)], target, **options)[0]
