"""Custom operators. One that is registered under the same name stands for it."""

from __future__ import annotations

import struct
from typing import Any

from flatbuffers import flexbuffers

from cgen._base.errors import Error
from cgen._frontends.tflite.layer import TfliteLayer
from cgen._ir.relay.attributes import checked_operator
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.operator import OPERATORS


def convert_custom(layer: TfliteLayer) -> list[Expr]:
    """The keys of the operator's options are the attributes of the registered one."""
    operator = checked_operator(OPERATORS[layer.kind], _attributes(layer.operation.custom_options))
    return layer.graph.apply_custom(operator, layer.inputs())


def _attributes(options: bytes) -> dict[str, Any]:
    try:
        return dict(flexbuffers.GetRoot(options).AsMap.Value) if options else {}
    except (struct.error, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Error("its options are not a FlexBuffers map") from error
