"""Functions that build calls of operators, under the names of TVM 0.19."""

from cgen._ir.relay.expr import Op as _Op
from cgen.relay.op import algorithm, annotation, image, nn, reduce, tensor, transform, vision
from cgen.relay.op import op as op  # Not in `__all__`, where it would replace `relay.op`.
from cgen.relay.op.algorithm import *  # noqa: F403
from cgen.relay.op.reduce import *  # noqa: F403
from cgen.relay.op.tensor import *  # noqa: F403
from cgen.relay.op.transform import *  # noqa: F403

get = _Op.get

__all__ = ["annotation", "get", "image", "nn", "vision"]
__all__ += algorithm.__all__
__all__ += reduce.__all__
__all__ += tensor.__all__
__all__ += transform.__all__
