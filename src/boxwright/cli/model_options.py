"""The arguments of the commands that run a model."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli.output import complain
from boxwright.datasets.formats.reading import LabelFormat
from boxwright.errors import InputError
from boxwright.models.layouts import LAYOUTS
from boxwright.sources import files as frames

Source = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="An image, a folder, a dataset or a video.")
]
ModelFile = Annotated[
    Path, typer.Option("--model", metavar="FILE", help="An .onnx file, or a Darknet .cfg.")
]
OptionalModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="An .onnx file, or a Darknet .cfg.")
]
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
    str, typer.Option("--provider", metavar="NAME", help="Where ONNX Runtime runs: cpu, cuda, ...")
]
Tile = Annotated[
    str | None,
    typer.Option("--tile", metavar="WxH", help="Run on tiles of this size, such as 640."),
]
Overlap = Annotated[
    int, typer.Option("--overlap", metavar="PIXELS", help="What neighbouring tiles share.")
]
Combine = Annotated[
    float | None,
    typer.Option("--combine", metavar="GAP", help="Combine boxes at most GAP pixels apart."),
]


def open_source(
    path: Path,
    split: str | None = None,
    images: Path | None = None,
    label_format: LabelFormat | None = None,
) -> frames.Source:
    """The source, with a word on stderr about what is in it and will not be looked at."""
    source = frames.Source(path, split, images, label_format)
    if source.skipped:
        complain(
            f"Note: {len(source.skipped):,} file(s) or export(s) are not looked at, "
            f"such as {source.skipped[0]}"
        )
    return source


def parse_confidence(texts: list[str] | None, default: float) -> dict[str, float]:
    """`0.3` and `scratch=0.1`, as thresholds by class, with "*" for the rest."""
    thresholds = {"*": default}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        try:
            thresholds[name.strip() or "*"] = float(value.replace(",", "."))
        except ValueError:
            raise InputError(f"{text!r} is not a confidence. Write 0.3, or scratch=0.3") from None
    return thresholds
