"""Opens a model by its suffix, and makes it ready to run: parameters bound, shapes fixed, typed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cgen._ir.ops  # noqa: F401  Text names the operators, so they must be registered.
from cgen._base.errors import Error
from cgen._base.files import read_file, read_text
from cgen._ir.relay.binding import bind_params, fix_input_shapes
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.serialization import decode_params
from cgen._ir.relay.text import parse_module
from cgen._ir.samples import read_arrays

Shapes = Mapping[str, Sequence[int]]

_C_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp")
_TORCH = 'torch.onnx.export(model.eval(), (example_input,), "model.onnx")'
_KERAS = (
    'open("model.tflite", "wb").write(tf.lite.TFLiteConverter'
    ".from_keras_model(keras.models.load_model({path})).convert())"
)
# For the files that frameworks save: the line of Python that exports one.
_EXPORTS = {
    ".pt2": 'torch.onnx.export(torch.export.load({path}), f="model.onnx")',
    ".pt": _TORCH,
    ".pth": _TORCH,
    ".keras": _KERAS,
    ".h5": _KERAS,
    ".hdf5": _KERAS,
}


def load_model(
    model: Path | IRModule | Expr,
    params: Path | Mapping[str, Any] | None = None,
    input_shapes: Shapes | None = None,
) -> IRModule:
    if isinstance(params, Path):
        with in_file(params):
            is_numpy = params.suffix.lower() == ".npz"
            params = read_arrays(params) if is_numpy else decode_params(read_file(params))
    with in_file(model if isinstance(model, Path) else None):
        if isinstance(model, Path) and model.suffix.lower() == ".onnx":
            from cgen._frontends.onnx import import_onnx

            return import_onnx(read_file(model), input_shapes, model.parent, params)
        if isinstance(model, Path):
            module = _read(model, input_shapes or {})
        else:
            module = model if isinstance(model, IRModule) else IRModule.from_expr(model)
            module = _with_shapes(module, input_shapes or {})
        return infer_types(bind_params(module, params) if params else module)


@contextmanager
def in_file(path: Path | None) -> Iterator[None]:
    """Make errors name the file, unless they do already."""
    try:
        yield
    except Error as error:
        if path is not None and str(path) not in str(error):
            error.at(str(path))
        raise


def _read(path: Path, shapes: Shapes) -> IRModule:
    suffix = path.suffix.lower()
    # The importers load large packages, so each is imported only for its own format.
    if suffix == ".tflite" or suffix in _C_SUFFIXES:
        from cgen._frontends.tflite import import_tflite, read_c_array

        data = read_c_array(read_text(path)) if suffix in _C_SUFFIXES else read_file(path)
        return import_tflite(data, shapes)
    if suffix in (".relay", ".txt"):
        return _with_shapes(parse_module(read_text(path), str(path)), shapes)
    read_file(path)  # A wrong path is the likelier mistake, so it is told first.
    if suffix in _EXPORTS:
        line = _EXPORTS[suffix].format(path=repr(str(path)))
        cause = f"the suffix {suffix} is that of a file which only its own framework can read"
        raise Error(cause, remedy=f"Export the model in Python, and give cgen the result:\n{line}")
    raise Error(
        "the suffix does not tell the model's format",
        remedy="Name it .tflite, .onnx or .relay; or .cc for a TFLite model in a C array.",
    )


def _with_shapes(module: IRModule, shapes: Shapes) -> IRModule:
    if "main" not in module:
        raise Error("the module has no @main", remedy="Name the model's function @main.")
    return fix_input_shapes(module, shapes) if shapes else module
