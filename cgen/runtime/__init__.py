"""Arrays, tuples and `.params` files."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from cgen import nd as ndarray
from cgen._ir.relay.serialization import decode_params, encode_params
from cgen.nd import Device, NDArray, cpu, device
from cgen.runtime import container, vm

__all__ = [
    "Device",
    "NDArray",
    "container",
    "convert",
    "cpu",
    "device",
    "load_param_dict",
    "load_param_dict_from_file",
    "ndarray",
    "save_param_dict",
    "save_param_dict_to_file",
    "vm",
]


def convert(value: Any, span: object = None) -> Any:
    """A list becomes a tuple, as in a node. Maps, strings and numbers serve as they are."""
    return tuple(value) if isinstance(value, list) else value


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    return bytearray(encode_params(params))


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, NDArray]:
    return {name: NDArray(array) for name, array in decode_params(bytes(param_bytes)).items()}


def save_param_dict_to_file(params: Mapping[str, Any], path: str | PathLike[str]) -> None:
    Path(path).write_bytes(encode_params(params))


def load_param_dict_from_file(path: str | PathLike[str]) -> dict[str, NDArray]:
    return load_param_dict(Path(path).read_bytes())
