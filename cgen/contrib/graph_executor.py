"""Runs what `relay.build` gave: on the host, or under QEMU if it was built for a core."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgen import nd
from cgen._base.dtypes import Array, Shape
from cgen._base.errors import Error
from cgen._ir.relay.ndarray import NDArray
from cgen._ir.samples import describe_port
from cgen.relay.backend.executor_factory import ExecutorFactoryModule
from cgen.runtime import load_param_dict

__all__ = ["GraphModule", "create"]


class GraphModule:
    """Holds an array for each input and output. Inputs start as zeros, and state lasts."""

    def __init__(self, module: ExecutorFactoryModule) -> None:
        if not isinstance(module, ExecutorFactoryModule):
            remedy = 'Give it `relay.build(...)["default"](device)`.'
            raise Error(f"GraphModule cannot run a {type(module).__name__}", remedy=remedy)
        self.module = module
        self._ports = module.compiled.inputs
        self._inputs = [nd.empty(port.shape, port.dtype) for port in self._ports]
        self._outputs = [nd.empty(port.shape, port.dtype) for port in module.compiled.outputs]
        self._history: list[list[Array]] = []

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        """By name or position. A value that `relay.build` bound may be given again, unchanged."""
        given: dict[Any, Any] = params if key is None else {key: value, **params}
        bound = self.module.bound_params
        for name, array in given.items():
            if name not in bound:
                self._fill(self._position(name), array)
            elif not np.array_equal(array, bound[name], equal_nan=True):
                remedy = "Build again with the new value, or leave it out of `params`."
                raise Error(f"the parameter {name!r} is compiled in", remedy=remedy)

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        for name, array in load_param_dict(params_bytes).items():
            self.set_input(name, array)

    def run(self, **input_dict: Any) -> None:
        from cgen._tools.runner import run  # Compiling alone need not load it.

        self.set_input(**input_dict)
        compiled = self.module.compiled
        # Each run starts the program anew, so a model with state gets its earlier inputs again.
        samples = [*self._history, [each.numpy() for each in self._inputs]]
        for output, array in zip(self._outputs, run(compiled._artifact, samples).outputs[-1]):
            output.copyfrom(array)
        if compiled.state_size:
            self._history = samples

    def get_num_inputs(self) -> int:
        return len(self._inputs)

    def get_num_outputs(self) -> int:
        return len(self._outputs)

    def get_input_index(self, name: str) -> int:
        """-1 if there is no such input."""
        return next((index for index, port in enumerate(self._ports) if port.name == name), -1)

    def get_input_info(self) -> tuple[dict[str, Shape], dict[str, str]]:
        """The shapes and the data types, by name."""
        return {p.name: p.shape for p in self._ports}, {p.name: p.dtype for p in self._ports}

    def get_input(self, index: int | str, out: NDArray | None = None) -> NDArray:
        found = self._inputs[self._position(index)]
        return found if out is None else out.copyfrom(found)

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """Without `out`, the array that each run fills."""
        if index not in range(len(self._outputs)):
            remedy = f"The model has {len(self._outputs)}, counted from 0."
            raise Error(f"there is no output {index!r}", remedy=remedy)
        return self._outputs[index] if out is None else out.copyfrom(self._outputs[index])

    def _position(self, key: int | str) -> int:
        position = self.get_input_index(key) if isinstance(key, str) else key
        if position not in range(len(self._ports)):
            remedy = f"The inputs are: {', '.join(map(describe_port, self._ports)) or 'none'}."
            raise Error(f"there is no input {key!r}", remedy=remedy)
        return position

    def _fill(self, position: int, value: Any) -> None:
        """The value is cast to the input's type. Axes of size 1 may differ."""
        port, array = self._ports[position], np.asarray(value)
        if np.squeeze(array).shape != tuple(size for size in port.shape if size != 1):
            cause = f"the input {describe_port(port)} got an array of shape {list(array.shape)}"
            raise Error(cause, remedy="Give that shape.")
        self._inputs[position].copyfrom(array.reshape(port.shape))


def create(graph_json_str: str, libmod: ExecutorFactoryModule, device: object) -> GraphModule:
    return GraphModule(libmod)
