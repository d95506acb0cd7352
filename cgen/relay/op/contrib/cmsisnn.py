"""CMSIS-NN, whose place cgen's own kernels take."""

from collections.abc import Mapping
from typing import Any

from cgen._ir.relay.inference import infer_types
from cgen._ir.relay.module import IRModule
from cgen._tools.executors import with_params

__all__ = ["partition_for_cmsisnn"]


def partition_for_cmsisnn(
    mod: IRModule, params: Mapping[str, Any] | None = None, mod_name: str = "default", **opts: Any
) -> IRModule:
    """Binds the parameters. The module stays whole: the target's `-mcpu` chooses the kernels."""
    return infer_types(with_params(mod, params))
