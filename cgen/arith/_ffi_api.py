"""The one solver that TVM offers only under this name."""

from cgen._ir.loops.inequalities import solve_as_condition as SolveInequalitiesAsCondition

__all__ = ["SolveInequalitiesAsCondition"]
