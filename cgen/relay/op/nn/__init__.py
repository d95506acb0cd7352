"""Neural network operators: `relay.nn`."""

from cgen.relay.op.nn import _activations, _moving, _pooling, _products
from cgen.relay.op.nn._activations import *  # noqa: F403
from cgen.relay.op.nn._moving import *  # noqa: F403
from cgen.relay.op.nn._pooling import *  # noqa: F403
from cgen.relay.op.nn._products import *  # noqa: F403

__all__ = []
__all__ += _activations.__all__
__all__ += _moving.__all__
__all__ += _pooling.__all__
__all__ += _products.__all__
