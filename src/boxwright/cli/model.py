"""`boxwright model`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import say, show_json
from boxwright.drawing.draw import draw_detections
from boxwright.media.images import encode_picture, read_image
from boxwright.storage.files import new_pictures_folder, safe_name, write_file


@model_options.with_model_flags
def model(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An .onnx file, or a Darknet .cfg.")],
    image: Annotated[
        Path | None, typer.Argument(metavar="IMAGE", help="A frame to try the model on.")
    ] = None,
    output: options.Output = options.DEFAULT_OUTPUT / "model",
    flags: model_options.ModelFlags = model_options.NO_FLAGS,
    as_json: options.Json = False,
) -> None:
    """Say how a model is read and why: its layout, input, classes, built-in cuts, hash and speed.

    With an image, draw what the model finds there, and warn if the image is shrunk so far that
    thin defects can be lost.

    Example: boxwright model defects.onnx bad-part.png
    """
    detector = flags.open(file)
    pixels = None if image is None else read_image(image)
    description = detector.describe(pixels)
    written = []
    if image is not None and pixels is not None and description.detections is not None:
        picture = draw_detections(detector.developed(pixels), description.detections)
        content, suffix = encode_picture(picture)
        name = f"{safe_name(image.stem)}{suffix}"
        with new_pictures_folder(output / "pictures") as folder:
            write_file(folder / name, content)
        written.append(str(output / "pictures" / name))
    if as_json:
        show_json(description.as_json() | {"written": written})
    else:
        say(str(description))
        for path in written:
            say(f"Wrote {path}")
