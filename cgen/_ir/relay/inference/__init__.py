"""Type inference: unification, with an operator's rule applied once its arguments are known."""

from cgen._ir.relay.inference.annotation import infer_in_place, infer_types

__all__ = ["infer_in_place", "infer_types"]
