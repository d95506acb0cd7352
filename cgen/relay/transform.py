"""Passes over Relay modules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn

from cgen._base.left_out import missing_name
from cgen._ir.relay.expr import Expr
from cgen._ir.relay.inference import infer_in_place, infer_types
from cgen._ir.relay.module import IRModule
from cgen._ir.relay.passes import (
    FunctionPass,
    InferType,
    ModulePass,
    PassContext,
    PassInfo,
    Sequential,
    function_pass,
    module_pass,
)
from cgen._ir.relay.text import parse_module
from cgen._ir.relay.types import Type
from cgen._lowering.passes import algebra, folding, normalizations, scales
from cgen._lowering.passes.dead_code import remove_dead_code
from cgen._lowering.passes.effects import has_references
from cgen._lowering.passes.fusion import MAX_GROUP, fuse_operators
from cgen._lowering.passes.layouts import sinking
from cgen._lowering.passes.layouts.conversion import conversion_rules
from cgen._lowering.passes.rewriting import apply_rules
from cgen._lowering.passes.sharing import share_common

__all__ = [
    "AnnotateSpans",
    "BackwardFoldScaleAxis",
    "ConvertLayout",
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FoldConstantExpr",
    "FoldScaleAxis",
    "ForwardFoldScaleAxis",
    "FunctionPass",
    "FuseOps",
    "InferType",
    "InferTypeLocal",
    "PassContext",
    "Sequential",
    "SimplifyExpr",
    "SimplifyInference",
    "build_config",
    "function_pass",
    "module_pass",
]


def InferTypeLocal(expr: Expr) -> Type:
    """Give `expr` and its nodes their types, in place. It may have free variables."""
    return infer_in_place(expr)


def AnnotateSpans() -> ModulePass:
    """Print and parse the module, so that errors can point into its text."""

    def reparse(module: IRModule, _: PassContext) -> IRModule:
        return infer_types(parse_module(module.astext(), "GeneratedSource"))

    return ModulePass(reparse, PassInfo(0, "AnnotateSpans"))


def _on_functions(
    name: str, opt_level: int, transform: Callable[[Expr, IRModule, PassContext], Expr]
) -> ModulePass:
    """A pass that gives `transform` each function of the module, with its types."""
    info = PassInfo(opt_level, name, ["InferType"])
    each = FunctionPass(transform, info)
    return ModulePass(lambda module, context: each.run(infer_types(module), context), info)


def SimplifyInference() -> ModulePass:
    """Spell out dropout and the normalizations in plain operators, as they act at inference."""
    rules = normalizations.RULES
    return _on_functions("SimplifyInference", 0, lambda f, *_: apply_rules(f, rules))


def SimplifyExpr() -> ModulePass:
    """Merge runs of reshapes, transposes, casts and clips, and drop what changes nothing."""
    rules = (
        algebra.drop_same_type,
        algebra.merge_reshapes,
        algebra.plain_cast,
        algebra.merge_casts,
        algebra.drop_neutral_operand,
        algebra.merge_clamps,
        sinking.merge_transposes,
    )
    return _on_functions("SimplifyExpr", 0, lambda f, *_: apply_rules(f, rules))


def FoldConstant(fold_qnn: bool = False) -> ModulePass:
    """Compute what depends on constants alone. `qnn.*` operators stay, unless `fold_qnn`."""

    def fold(module: IRModule, context: PassContext) -> IRModule:
        has_effects = has_references(module)
        each = FunctionPass(lambda f, *_: folding.fold_constants(f, fold_qnn, has_effects), info)
        return each.run(infer_types(module), context)

    info = PassInfo(2, "FoldConstant", ["InferType"])
    return ModulePass(fold, info)


def FoldConstantExpr(expr: Expr, mod: IRModule, fold_qnn: bool = False) -> Expr:
    """`FoldConstant` for one expression, which may use the module's functions."""
    infer_in_place(expr, mod)
    has_effects = has_references(mod) or has_references(IRModule.from_expr(expr))
    return folding.fold_constants(expr, fold_qnn, has_effects)


def BackwardFoldScaleAxis() -> ModulePass:
    """Fold a constant scale for each channel into the convolution or dense layer before it."""
    rules = [scales.fold_backward(any_weights=True)]
    return _on_functions("BackwardFoldScaleAxis", 3, lambda f, *_: apply_rules(f, rules))


def ForwardFoldScaleAxis() -> ModulePass:
    """Fold a constant scale for each channel into the convolution or dense layer after it."""
    rules = [scales.fold_forward(any_weights=True)]
    return _on_functions("ForwardFoldScaleAxis", 3, lambda f, *_: apply_rules(f, rules))


def FoldScaleAxis() -> Sequential:
    """Fold scales backwards, then forwards, and compute the new weights."""
    passes = [BackwardFoldScaleAxis(), ForwardFoldScaleAxis(), FoldConstant()]
    return Sequential(passes, name="FoldScaleAxis")


def EliminateCommonSubexpr(fskip: Callable[[Expr], bool] | None = None) -> ModulePass:
    """Merge equal operators on the same operands, except those for which `fskip` is true."""
    return _on_functions("EliminateCommonSubexpr", 3, lambda f, *_: share_common(f, fskip))


def DeadCodeElimination(inline_once: bool = False, ignore_impurity: bool = False) -> ModulePass:
    """Remove unread lets. Those that touch references stay, unless `ignore_impurity`."""

    def remove(module: IRModule, context: PassContext) -> IRModule:
        has_effects = not ignore_impurity and has_references(module)
        each = FunctionPass(lambda f, *_: remove_dead_code(f, has_effects, inline_once), info)
        return each.run(module, context)

    info = PassInfo(1, "DeadCodeElimination")
    return ModulePass(remove, info)


def FuseOps(fuse_opt_level: int = -1) -> ModulePass:
    """Group operators into primitive functions. At level 0 each is alone; -1 asks the context."""

    def fuse(function: Expr, _: IRModule, context: PassContext) -> Expr:
        level = context.opt_level if fuse_opt_level == -1 else fuse_opt_level
        max_size = context.config.get("relay.FuseOps.max_depth", MAX_GROUP)
        return fuse_operators(function, max_size if level else 1)

    return _on_functions("FuseOps", 0, fuse)


def ConvertLayout(desired_layouts: Mapping[str, Sequence[str]]) -> ModulePass:
    """Give operators other layouts, as in `{"nn.conv2d": ["NHWC", "default"]}`.

    The operators between them follow, so that few `layout_transform` calls remain.
    """
    rules = conversion_rules(desired_layouts)
    return _on_functions("ConvertLayout", 3, lambda f, *_: share_common(apply_rules(f, rules)))


def build_config(
    opt_level: int = 2,
    required_pass: Iterable[str] | None = None,
    disabled_pass: Iterable[str] | None = None,
) -> PassContext:
    """What older scripts call `PassContext`."""
    return PassContext(opt_level, required_pass, disabled_pass)


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
