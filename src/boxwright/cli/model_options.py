"""The arguments of the commands that run a model."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from boxwright.boxes.tile_grid import DEFAULT_OVERLAP
from boxwright.cli import options
from boxwright.cli.flags import fill_in
from boxwright.errors import InputError
from boxwright.inspection.detectors import OTHER_VIEWS, Detectors
from boxwright.models import detector, prepare
from boxwright.models.function_file import FunctionFile, named_models, split_function_name
from boxwright.models.layouts import LAYOUTS
from boxwright.models.load import open_model
from boxwright.models.model import DEFAULT_CONFIDENCE, Model
from boxwright.models.settings import DetectorSettings
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import VIEW_NAME

_FUNCTION_HELP = "An .onnx file, a Darknet .cfg, or your own function, as in line.py:detect."
_VIEWS_OPTION = typer.Option(
    "--model", metavar="[VIEW=]FILE", help=f"{_FUNCTION_HELP} Repeatable, for a recipe's views."
)
OneModel = Annotated[str, typer.Option("--model", metavar="FILE", help=_FUNCTION_HELP)]
OptionalModel = Annotated[str | None, typer.Option("--model", metavar="FILE", help=_FUNCTION_HELP)]
OptionalModels = Annotated[list[str] | None, _VIEWS_OPTION]
Weights = Annotated[
    Path | None,
    typer.Option("--weights", metavar="FILE", help="Darknet weights, if not beside the cfg."),
]
Layout = Annotated[
    str | None,
    typer.Option(
        "--layout", metavar="NAME", help=f"If the ONNX file does not say: {', '.join(LAYOUTS)}."
    ),
]
Confidence = Annotated[
    list[str] | None,
    typer.Option(
        "--confidence",
        metavar="[CLASS=]SCORE",
        help="The least score kept, for all or one class. Repeatable.",
    ),
]
Iou = Annotated[
    float | None,
    typer.Option("--iou", metavar="IOU", help="The NMS threshold. Default: the model family's."),
]
Bits = Annotated[
    int | None, typer.Option("--bits", metavar="N", help="The depth of 16-bit frames, such as 12.")
]
Provider = Annotated[
    str,
    typer.Option(
        "--provider",
        metavar="NAME",
        help="Where the model runs: cpu, cuda, tensorrt or openvino, and any options, as in "
        "tensorrt,device=1,half=true,cache=engines.",
    ),
]
Tile = Annotated[
    str | None,
    typer.Option("--tile", metavar="WxH", help="Run on tiles of this size, such as 640."),
]
Overlap = Annotated[
    Any,
    typer.Option(
        "--overlap",
        metavar="PIXELS",
        parser=str,
        help="What neighbouring tiles share: 64, or 105x59 for across and down.",
    ),
]
Combine = Annotated[
    float | None,
    typer.Option(
        "--combine", metavar="GAP", help="Mini-Box Combiner: join boxes at most GAP pixels apart."
    ),
]

EveryClass = Annotated[
    bool, typer.Option("--every-class", help="A box reports all its classes, not only the best.")
]
Bayer = Annotated[
    str | None,
    typer.Option("--bayer", metavar="PATTERN", help="For raw frames: RGGB, BGGR, GRBG or GBRG."),
]
Mean = Annotated[
    str | None,
    typer.Option("--mean", metavar="A,B,C", help="Subtracted from pixels that run from 0 to 1."),
]
Deviation = Annotated[
    str | None,
    typer.Option("--deviation", metavar="A,B,C", help="What the pixels are then divided by."),
]
ChannelOrder = Annotated[
    str | None,
    typer.Option("--channel-order", metavar="rgb|bgr", help="The order that the network wants."),
]
Resize = Annotated[
    str | None,
    typer.Option("--resize", metavar="WAY", help=f"One of: {', '.join(get_args(prepare.Resize))}."),
]
Antialias = Annotated[
    bool | None,
    typer.Option(
        "--antialias/--no-antialias",
        help="Whether shrinking averages all pixels. Default: the layout's way.",
    ),
]
ClassSlots = Annotated[
    str | None,
    typer.Option(
        "--class-slots", metavar="RULE", help="Which are classes: all, skip-first or skip-last."
    ),
]
Activation = Annotated[
    str | None,
    typer.Option(
        "--activation",
        metavar="NAME",
        help="For a segmentation or classifier: softmax or sigmoid for logits, or else none.",
    ),
]
Background = Annotated[
    list[str] | None,
    typer.Option(
        "--background",
        metavar="CLASS",
        help="Their class that means a good part, by name or number, or none. Repeatable.",
    ),
]
MaskLevel = Annotated[
    float | None,
    typer.Option(
        "--mask-level", metavar="SCORE", help="Where a map's regions are outlined. Default: 0.5."
    ),
]


@dataclass(frozen=True)
class ModelFlags:
    """The flags that say how a model is opened and run. Each field becomes one flag."""

    confidence: Confidence = None
    iou: Iou = None
    tile: Tile = None
    overlap: Overlap = DEFAULT_OVERLAP
    combine: Combine = None
    every_class: EveryClass = False
    weights: Weights = None
    names: options.Names = None
    layout: Layout = None
    size_wh: options.Size = None
    bits: Bits = None
    bayer: Bayer = None
    mean: Mean = None
    deviation: Deviation = None
    channel_order: ChannelOrder = None
    resize: Resize = None
    antialias: Antialias = None
    class_slots: ClassSlots = None
    activation: Activation = None
    background: Background = None
    mask_level: MaskLevel = None
    provider: Provider = "cpu"

    def open(self, model: Path, default_confidence: float = DEFAULT_CONFIDENCE) -> Model:
        """Load the model as the flags say."""
        given = {
            key: value for key, value in vars(self).items() if key in DetectorSettings.model_fields
        }
        given |= {
            "size": options.parse_size(self.size_wh),
            "tile": options.parse_size(self.tile),
            "overlap": options.parse_size(str(self.overlap)),
            "combine_gap": self.combine,
            "background": self.background or None,
            "mean": _parse_numbers(self.mean, "--mean"),
            "deviation": _parse_numbers(self.deviation, "--deviation"),
        }
        opened = open_model(
            detector.ModelFile(model, self.weights, self.names, provider=self.provider),
            DetectorSettings.checked(**given),
            _parse_confidence(self.confidence, default_confidence),
        )
        opened.warn_if_under_cut()
        return opened

    def open_any(self, model: str, confidence: float = DEFAULT_CONFIDENCE) -> Model | FunctionFile:
        """Load a model's file as `open` does, or a user's function, to which no flag applies."""
        function = split_function_name(model)
        if function is None:
            return self.open(Path(model), confidence)
        if replace(self, overlap=str(self.overlap)) != ModelFlags(overlap=str(DEFAULT_OVERLAP)):
            raise InputError(f"{model} runs as it is written, so leave out the flags for a model")
        return FunctionFile.load(Path(function[0]), function[1])


def by_view(texts: list[str], flag: str) -> dict[str, str]:
    """Sort `side=b.onnx` and `a.onnx` by view. One that names none is for all other views."""
    given = {}
    for text in texts:
        view, _, rest = text.partition("=")
        is_path = Path((split_function_name(text) or [text])[0]).exists()  # Such as "lr=0.1.onnx".
        if is_path or not (rest and VIEW_NAME.fullmatch(view.strip())):
            view, rest = OTHER_VIEWS, text
        if view.strip() in given:
            raise InputError(
                f"{flag} is given twice. Name each one's view, as in {flag} top={rest}"
            )
        given[view.strip()] = rest.strip()
    return given


def open_models(
    texts: list[str] | None,
    weights: Path | None,
    names: Path | None,
    layout: str | None,
    provider: str,
    threads: int = 0,
    rules: Rules | None = None,
) -> Detectors:
    """Turn each `--model` into what a recipe is opened with. A job needs none."""
    if not texts:
        if rules is None or rules.job is None:
            raise InputError("give --model. Only a job from `boxwright pack` brings its own")
        if weights or names or layout:
            raise InputError("--weights, --names and --layout go with --model. A job has its own")
        return rules.job.models(provider, threads)
    given = by_view(texts, "--model")
    files = [("--model", text) for text in texts] + [("--weights", weights), ("--names", names)]
    fill_in("--model MODEL", *(word for pair in files if pair[1] for word in pair))
    opened_as = detector.ModelFile("", weights, names, layout, provider, threads)
    return named_models(given[OTHER_VIEWS] if list(given) == [OTHER_VIEWS] else given, opened_as)


def with_model_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `ModelFlags`, in the place of its `flags`."""
    flags = inspect.signature(ModelFlags).parameters
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += flags.values() if parameter.name == "flags" else [parameter]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in flags}
        command(flags=ModelFlags(**given), **arguments)

    # Typer reads both the signature and the annotations.
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


NO_FLAGS = ModelFlags()


def _parse_numbers(text: str | None, flag: str) -> list[float] | None:
    """`0.485,0.456,0.406`, in brackets or not. A number may be a fraction, such as `1/255`."""
    if text is None:
        return None
    parts = re.split(r"[\s,;]+", text.strip(" []()"))
    try:
        return [_parse_fraction(part) for part in parts]
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{flag} {text} is not numbers. Write them as 0.485,0.456,0.406") from None


def _parse_fraction(text: str) -> float:
    numerator, is_fraction, denominator = text.partition("/")
    return float(numerator) / float(denominator) if is_fraction else float(text)


def _parse_confidence(texts: list[str] | None, default: float) -> dict[str, float]:
    """`0.3` and `scratch=0.1`, as thresholds by class, with "*" for the rest."""
    thresholds = {"*": default}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        try:
            thresholds[name.strip() or "*"] = float(value.replace(",", "."))
        except ValueError:
            raise InputError(f"{text!r} is not a confidence. Write 0.3, or scratch=0.3") from None
    return thresholds
