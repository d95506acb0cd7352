"""Measures what each core pays for the operations that C may emulate, and writes it to `targets/`.

    python ci/operation_prices.py [CORE...]

Each operation runs in a loop over seeded numbers. Its price is what it adds to a plain copy.
"""

import json
import sys
from dataclasses import replace

import numpy as np

from cgen._backend.emit.artifact import LayerSummary
from cgen._base.cores.core import Core, all_targets, find_target
from cgen._ir.loops.c.operators import OWN_FUNCTIONS
from cgen._ir.loops.c.runtime import header_text
from cgen._tools.runner import profile
from cgen._tools.runner.calls import function_artifact

_COUNT = 64
# `a` is any value of a typical activation, `b` is positive, and `c` lies between -1 and 1.
_OF_ANY = "atan ceil cos cosh erf exp exp2 floor nearbyint round sin sinh tan tanh trunc asinh"
_OF_POSITIVE = "log log10 log1p log2 sqrt"


def _float_operations(bits: int, suffix: str) -> dict[str, str]:
    other = "(double)(float)a" if bits == 64 else None
    operations = {
        "add": "a + b",
        "multiply": "a * b",
        "divide": "a / b",
        "compare": "(n = a < b, a)",
        "maximum": f"cgen_max_f{bits}(a, c)",
        "from integer": "i",
        "to integer": f"(n = cgen_f{bits}_to_i32(a), a)",
        **({"from float32": other} if other else {}),
        **{name: f"{name}{suffix}(a)" for name in _OF_ANY.split()},
        **{name: f"cgen_{name}_f32(a)" for name in OWN_FUNCTIONS if bits == 32},
        **{name: f"{name}{suffix}(b)" for name in _OF_POSITIVE.split()},
        **{name: f"{name}{suffix}(c)" for name in ("acos", "asin", "atanh")},
        **{name: f"{name}{suffix}(b, a)" for name in ("atan2", "copysign", "fmod", "hypot", "pow")},
    }
    return {f"float{bits} {name}": text for name, text in operations.items()}


# By the C type of `a`, `b`, `c` and the result.
_OPERATIONS = {
    "float": _float_operations(32, "f"),
    "double": _float_operations(64, ""),
    "int32_t": {"int32 divide": "a / b", "int32 divide by a constant": "a / 49"},
    "int64_t": {
        "int64 divide": "a / b",
        "int64 divide by a constant": "a / 49",
        "int64 multiply": "(int64_t)(int32_t)a * i",
        "int64 shift": "a >> (i & 31)",
    },
}
# Every probe loads all its operands, so that only the operation differs from a plain copy.
_PROBE = """
__attribute__((noinline)) static void probe{number}(volatile {type} *x, volatile int32_t *whole)
{{
    for (int k = 0; k < {count}; ++k, x += 4) {{
        const {type} a = x[0], b = x[1], c = x[2];
        const int32_t i = *whole;
        int32_t n = i;
        (void)a, (void)b, (void)c;
        x[3] = {text};
        whole[1] = n;
    }}
}}
"""
_ENTRY = """
#ifndef CGEN_CALLED_LAYER_BEGIN
#define CGEN_CALLED_LAYER_BEGIN(index)
#define CGEN_CALLED_LAYER_END(index)
#endif
volatile size_t copied = {copied};
void entry(void *const args[])
{{
{calls}
}}
"""
_COPIED_BYTES = 256


def _operands() -> list[np.ndarray]:
    random = np.random.default_rng(0)
    columns = random.normal(0, 1.5, _COUNT), random.uniform(0.1, 4, _COUNT)
    values = np.stack([*columns, random.uniform(-1, 1, _COUNT), np.zeros(_COUNT)], axis=1)
    whole = values * (1 << 14, 50, 1, 1)
    wide = whole * (1 << 20, 1 << 10, 1, 1)
    arrays = values.astype("float32"), values, whole.astype("int32"), wide.astype("int64")
    return [*arrays, np.array([77, 0], "int32")]


def prices(core: Core) -> dict[str, list[float]]:
    probes = [
        (name, slot, type_, text)
        for slot, (type_, operations) in enumerate(_OPERATIONS.items())
        for name, text in {"": "a", **operations}.items()
    ]
    source = "".join(
        _PROBE.format(number=number, type=type_, text=text, count=_COUNT)
        for number, (_, _, type_, text) in enumerate(probes)
    )
    calls = [f"probe{at}(args[{slot}], args[4])" for at, (_, slot, _, _) in enumerate(probes)]
    calls.append("memcpy(args[0], args[2], copied)")
    hooked = "\n".join(
        f"    CGEN_CALLED_LAYER_BEGIN({at}); {call}; CGEN_CALLED_LAYER_END({at});"
        for at, call in enumerate(calls)
    )
    source += _ENTRY.format(calls=hooked, copied=_COPIED_BYTES)
    includes = '#include <math.h>\n#include <string.h>\n#include "helpers.h"\n'
    files = {"probes.c": includes + source, "helpers.h": header_text(source)}
    operands = _operands()
    layers = tuple(LayerSummary(call, (), (), "", 0, 0, 0) for call in calls)
    artifact = replace(function_artifact(core, files, "entry", operands), layers=layers)
    *measured, copy = profile(artifact, operands).layers

    table = {}
    for (name, *_), layer in zip(probes, measured, strict=True):
        if not name:
            plain = layer
            continue
        extra = layer.instructions - plain.instructions, layer.cycles - plain.cycles
        code_bytes = max(layer.hot_loop_bytes - plain.hot_loop_bytes, 0)
        table[name] = [*(max(round(each / _COUNT, 1), 1) for each in extra), code_bytes]
    per_byte = (round(each / _COPIED_BYTES, 2) for each in (copy.instructions, copy.cycles))
    return {**table, "copy a byte": [*per_byte, copy.hot_loop_bytes]}


def main() -> None:
    named = [find_target(name) for name in sys.argv[1:]]
    for core in named or all_targets():
        if core.operation_table:
            rows = (f"  {json.dumps(name)}: {figures}" for name, figures in prices(core).items())
            core.operation_table.parent.mkdir(exist_ok=True)
            core.operation_table.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
