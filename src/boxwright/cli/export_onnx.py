"""`boxwright export-onnx`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import say, show_json
from boxwright.errors import InputError
from boxwright.models.darknet_model import darknet_to_onnx
from boxwright.storage.files import refuse_to_replace, write_file


def export_onnx(
    cfg: Annotated[Path, typer.Argument(metavar="CFG", help="The Darknet network.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The .onnx file to write.")
    ],
    weights: model_options.Weights = None,
    names: options.Names = None,
    size_wh: options.Size = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Save a Darknet model as ONNX, in YOLOv5's layout, with its class names.

    The file also records the cfg's way of resizing and kind of NMS. Another runtime will not read
    those two, so set it up as the cfg says.

    Example: boxwright export-onnx defects.cfg -o defects.onnx
    """
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output} must end in .onnx")
    refuse_to_replace(output, force)
    content = darknet_to_onnx(cfg, weights, names=names, size_wh=options.parse_size(size_wh))
    write_file(output, content)
    if as_json:
        show_json({"path": str(output), "bytes": len(content), "layout": "yolov5"})
    else:
        say(f"Wrote {output}")
