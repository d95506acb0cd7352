"""Loop passes: plain functions from a statement to an equivalent statement."""
