"""Importers of other frameworks' models, under TVM's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from cgen._base.errors import Error
from cgen._base.left_out import missing_name
from cgen._frontends.tflite import import_tflite
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.ndarray import NDArray

__all__ = ["from_onnx", "from_tflite"]


def from_tflite(
    model: Any,
    shape_dict: Mapping[str, Sequence[int]] | None = None,
    dtype_dict: Mapping[str, str] | None = None,
    op_converter: None = None,
) -> tuple[IRModule, dict[str, NDArray]]:
    """The module of a `tflite.Model`, or of a .tflite file's bytes, and its parameters.

    The weights are constants in the module, so there are no parameters.
    """
    if op_converter is not None:
        raise Error(
            "op_converter is not supported",
            remedy="Register the operator under its name: see docs/custom-operators.md.",
        )
    data = model._tab.Bytes if hasattr(model, "_tab") else model
    if not isinstance(data, bytes | bytearray | memoryview):
        raise Error(f"the model must be a tflite.Model or bytes, not {type(model).__name__}")
    module = import_tflite(bytes(data), shape_dict)
    _require_dtypes(module, dtype_dict or {}, "dtype_dict")
    return module, {}


def from_onnx(
    model: Any,
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: str | Mapping[str, str] = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
    convert_config: Mapping[str, Any] | None = None,
    export_node_renamed_model_path: str | None = None,
) -> tuple[IRModule, dict[str, NDArray]]:
    """The module of an `onnx.ModelProto`, and its parameters.

    The weights are always constants in the module, so there are no parameters. `opset` replaces
    the model's own. `convert_config` only chooses among spellings of the same result in TVM.
    """
    from cgen._frontends.onnx import import_onnx, with_opset

    if export_node_renamed_model_path is not None:
        raise Error(
            "export_node_renamed_model_path is not supported",
            remedy="Leave it out: a node without a name is named after its first output.",
        )
    for key in convert_config or {}:
        if key != "use_nt_batch_matmul":
            raise Error(f"convert_config has no option {key!r}", remedy="Leave it out.")
    module = import_onnx(with_opset(model, opset), shape)
    _require_dtypes(module, {} if isinstance(dtype, str) else dtype, "dtype")
    return module, {}


def _require_dtypes(module: IRModule, dtypes: Mapping[str, str], argument: str) -> None:
    stored = {param.name_hint: param.tensor_type.dtype for param in module["main"].params}
    for name, dtype in dtypes.items():
        if stored.get(name) != dtype:
            raise Error(
                f"the model has no {dtype} input {name!r}",
                remedy=f"Leave {argument} out: the model has the types of its inputs.",
            )


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
