"""Custom operators. One that is registered under the same name stands for it."""

from __future__ import annotations

import struct
from typing import Any

from flatbuffers import flexbuffers
from tflite import BuiltinOperator

from cgen._base.errors import Error
from cgen._frontends.tflite.layer import CONVERTERS, TfliteLayer
from cgen._frontends.tflite.model import TfliteOperation
from cgen._ir.relay.attributes import checked_operator
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.operator import OPERATORS


def is_built_in(operation: TfliteOperation) -> bool:
    """Whether it is left to the converters, rather than to an operator that the user registers."""
    kind = operation.kind
    is_known = kind in CONVERTERS and not hasattr(BuiltinOperator, kind)
    return not operation.is_custom or (is_known and kind not in OPERATORS)


def convert_custom(layer: TfliteLayer) -> list[Expr]:
    """The keys of the operator's options are the attributes of the registered one."""
    operator = checked_operator(OPERATORS[layer.kind], custom_options(layer))
    return layer.graph.apply_custom(operator, layer.inputs())


def custom_options(layer: TfliteLayer) -> dict[str, Any]:
    options = layer.operation.custom_options
    try:
        return dict(flexbuffers.GetRoot(options).AsMap.Value) if options else {}
    except (struct.error, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Error("its options are not a FlexBuffers map") from error
