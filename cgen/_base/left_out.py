"""The parts of TVM that cgen leaves out on purpose, and what to tell a script that asks for one."""

from cgen._base.errors import Error

GPU_KINDS = ("cuda", "metal", "nvptx", "opencl", "rocm", "vulkan", "webgpu")
NO_GPU = (
    "cgen has no GPU targets",
    'Use "llvm" or "c" for the host, or a core as in "c -mcpu=cortex-m4".',
)
NO_PROJECT_API = (
    "cgen does not build, flash or connect to a project",
    "Build the C with your platform's own tools: see docs/firmware.md. To run the model from "
    "Python, use `contrib.graph_executor.GraphModule`; for a board, `cgen run --port`.",
)
_NO_TUNING = (
    "cgen has no tuning",
    "Remove that step: the compiler chooses each kernel from its model of the core.",
)
_NO_GRADIENTS = "cgen has no gradients", "Train in your framework, and compile the trained model."
_NO_IMPORTER = (
    "cgen has no importer for this framework",
    "Export the model as TFLite or ONNX, and use `from_tflite` or `from_onnx`.",
)
_NO_REQUANTIZE_CONFIG = (
    "cgen has no global setting for rounding",
    "Give `rounding` and `compute_dtype` to each `qnn.requantize`.",
)

_REASONS = {
    "requantize_config": _NO_REQUANTIZE_CONFIG,
    **dict.fromkeys((*GPU_KINDS, "gpu"), NO_GPU),
    **dict.fromkeys(("auto_scheduler", "autotvm", "meta_schedule"), _NO_TUNING),
    **dict.fromkeys(("autotvm_build_func", "AutoTvmModuleLoader"), _NO_TUNING),
    **dict.fromkeys(("FirstOrderGradient", "LazyGradientInit", "gradient"), _NO_GRADIENTS),
    **dict.fromkeys(("Session", "create_local_graph_executor"), NO_PROJECT_API),
    **dict.fromkeys(("from_keras", "from_mxnet", "from_pytorch", "from_tensorflow"), _NO_IMPORTER),
}


def refusal(place: str, reason: tuple[str, str]) -> Error:
    cause, remedy = reason
    return Error(cause, place=place, remedy=remedy)


def missing_name(module: str, name: str) -> Exception:
    """For a module's `__getattr__`. `from ... import` would hide an `AttributeError`'s text."""
    if name in _REASONS:
        return refusal(f"{module}.{name}", _REASONS[name])
    return AttributeError(f"module {module!r} has no attribute {name!r}")
