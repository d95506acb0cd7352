"""The options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cgen._base.cores.core import all_targets
from cgen._base.errors import UsageError
from cgen._base.files import check_not_an_input, is_same_file
from cgen._lowering.custom.plugins import load_plugin
from cgen._tools.cli.console import working

if TYPE_CHECKING:
    from cgen._ir.relay.module import IRModule
    from cgen._tools.compiler import Compiled

_SHAPE = r"\s*,?\s*(.+?):\s*\[((?:\s*\d{1,9}\s*,)*(?:\s*\d{1,9})?)\s*\]\s*"


def option(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


_CORES = ", ".join(each.name for each in all_targets())
_TARGET_HELP = f"{_CORES}; or a part that `cgen fit` lists, such as stm32l4r5."
_MODEL_HELP = "A .tflite, .onnx or .relay file, or a TFLite model in a C array."
Model = Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
Models = Annotated[list[Path], typer.Argument(metavar="MODEL...", help=_MODEL_HELP)]
Folder = Annotated[Path, option("-o", "--output", metavar="DIR", help="The folder to write.")]
Inputs = Annotated[
    Path | None, option(metavar="FILE", help="The samples, as .npz or .wav. Default: a random one.")
]
WavStep = Annotated[
    int | None,
    option(metavar="SAMPLES", help="How far apart the inputs from a .wav start, if they overlap."),
]
Outputs = Annotated[Path | None, option(metavar="FILE.npz", help="Where to write the outputs.")]
Labels = Annotated[
    Path | None, option(metavar="FILE", help="Each sample's class, to report the accuracy.")
]
TimeLimit = Annotated[float, option(metavar="SECONDS", help="The time limit for one sample.")]
Depfile = Annotated[
    Path | None, option(metavar="FILE", help="Write Make rules that name every file read.")
]


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How to read a model."""

    params: Annotated[
        Path | None, option(metavar="FILE", help="A .params or .npz file with the model's weights.")
    ] = None
    input_shapes: Annotated[
        str, option(metavar="SHAPES", help='Fix open dimensions, as in "x:[1,3,32,32] y:[1,4]".')
    ] = ""
    plugin: Annotated[
        list[Path] | None,
        option(metavar="FILE", help="A Python file that registers custom operators. Repeatable."),
    ] = None

    def __post_init__(self) -> None:
        for path in self.plugin or []:
            load_plugin(path)

    def sources(self, *models: Path) -> list[Path]:
        """The files that these options and the models make a command read."""
        return [*models, *filter(None, [self.params]), *(self.plugin or [])]

    def check_files(
        self, model: Path, inputs: Path | None, outputs: Path | None, labels: Path | None
    ) -> None:
        """Outputs may join the file of the inputs, but replace no other that is read."""
        if labels and not inputs:
            raise UsageError(
                "--labels needs --inputs", remedy="Give the samples that they belong to."
            )
        own_labels = None if is_same_file(labels, inputs) else labels
        check_not_an_input(outputs, [*self.sources(model), own_labels])


@dataclass(frozen=True, kw_only=True)
class ModelOptions(SourceOptions):
    """How to change its inputs and outputs too."""

    integer_io: Annotated[
        bool, typer.Option("--integer-io", help="Drop the float conversions at the model's ends.")
    ] = False
    channels_last: Annotated[
        bool, typer.Option("--channels-last", help="Take and give NCHW images as NHWC.")
    ] = False
    hop: Annotated[
        int | None, option(metavar="N", help="Take only the newest N entries of a sliding window.")
    ] = None
    time_axis: Annotated[
        int, option(metavar="AXIS", help="The axis along which it slides. Default: 1.")
    ] = 1
    features: Annotated[
        Path | None, option(metavar="FRONT", help="A model that runs first, and feeds input 0.")
    ] = None

    def sources(self, *models: Path) -> list[Path]:
        return super().sources(*models, *filter(None, [self.features]))

    def load(self, model: Path) -> "IRModule":
        from cgen._frontends.loading import in_file, load_model
        from cgen._tools.interface import Interface

        interface = Interface(**self._interface)
        module = load_model(model, self.params, parse_shapes(self.input_shapes))
        with in_file(model):
            return interface.applied_to(module)

    @property
    def _interface(self) -> dict[str, Any]:
        """The options that change the model's interface, as keywords of `cgen.compile`."""
        names = ("integer_io", "channels_last", "hop", "time_axis", "features")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class CompileOptions(ModelOptions):
    """How to compile a model."""

    target: Annotated[str, option(metavar="TARGET", help=_TARGET_HELP)]
    clock: Annotated[
        float | None, option(metavar="MHZ", help="The clock. Default: the part's usual one.")
    ] = None
    name: Annotated[
        str | None, option(metavar="NAME", help="The prefix of C names. Default: the file's stem.")
    ] = None
    optimize: Annotated[str, option(metavar="GOAL", help="speed (default), ram or flash.")] = (
        "speed"
    )
    ram: Annotated[
        str | None, option(metavar="BYTES", help="The most for arena plus state, such as 24k.")
    ] = None
    flash: Annotated[
        str | None, option(metavar="BYTES", help="The most for constants plus estimated code.")
    ] = None
    pool: Annotated[
        list[str] | None,
        option(metavar="NAME=BYTES", help="A memory to use. Repeat it, the fastest first."),
    ] = None
    io: Annotated[
        str,
        option(
            metavar="MODE",
            help="arena (default); external adds NAME_run_io; rows takes input 0 row by row.",
        ),
    ] = "arena"
    step: Annotated[
        str | None,
        option(metavar="N", help="Add NAME_step, which returns within N instructions, or 2ms."),
    ] = None
    weights_section: Annotated[
        str | None, option(metavar="SECTION", help="The linker section for the weights.")
    ] = None
    api: Annotated[
        str, option(metavar="API", help="cgen (default); tvmgen adds microTVM's interface.")
    ] = "cgen"
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Add NAME_self_test, which checks a stored sample.")
    ] = False

    def compile(self, model: Path, *, named_after_file: bool = False) -> "Compiled":
        from cgen._tools.compiler import compile

        with working(f"Compiling {model.name}"):
            return compile(
                model,
                self.target,
                clock=self.clock,
                name=None if named_after_file else self.name,
                optimize=self.optimize,
                ram=self.ram,
                flash=self.flash,
                params=self.params,
                input_shapes=parse_shapes(self.input_shapes),
                pools=_parse_pools(self.pool or []),
                io=self.io,
                step=self.step,
                weights_section=self.weights_section,
                api=self.api,
                self_test=self.self_test,
                **self._interface,
            )


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread the dataclass that a command takes first into one option for each field."""
    first, *own = inspect.signature(command, eval_str=True).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    @functools.wraps(command)
    def spread(**arguments: Any) -> None:
        options = first.annotation(**{name: arguments.pop(name) for name in shared})
        command(options, **arguments)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread


def parse_shapes(text: str) -> dict[str, tuple[int, ...]]:
    if re.sub(_SHAPE, "", text).strip():
        raise UsageError(
            f"cannot read --input-shapes {text!r}", remedy='Write it as "x:[1,3,32,32] y:[1,4]".'
        )
    shapes: dict[str, tuple[int, ...]] = {}
    for name, sizes in re.findall(_SHAPE, text):
        shape = tuple(map(int, re.findall(r"\d+", sizes)))
        if shapes.setdefault(name, shape) != shape:
            raise UsageError(f"--input-shapes gives {name!r} two shapes", remedy="Name it once.")
    return shapes


def _parse_pools(pools: list[str]) -> dict[str, str]:
    sizes: dict[str, str] = {}
    for pool in pools:
        name, equals, size = pool.partition("=")
        if not equals or name in sizes:
            raise UsageError(
                f"cannot use --pool {pool}", remedy="Name each pool once, as in --pool dtcm=16k."
            )
        sizes[name] = size
    return sizes
