"""The libraries to which TVM hands parts of a model."""

from cgen.relay.op.contrib import cmsisnn

__all__ = ["cmsisnn"]
