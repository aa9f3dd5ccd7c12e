"""`boxwright detect`."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from boxwright.arrays import Array
from boxwright.cli import model_options, options
from boxwright.cli.output import complain, progress, say, show_json, show_table
from boxwright.cluster import on_ray
from boxwright.datasets.discovery.folders import refuse_drawn_pictures
from boxwright.drawing.draw import draw_detections
from boxwright.media.images import encode_picture
from boxwright.media.video import VideoWriter
from boxwright.models.detect_exports import frame_names, write_coco_results, write_prelabels
from boxwright.models.detect_run import run_detection
from boxwright.models.detector import ModelDetector, ModelFile
from boxwright.models.model import DEFAULT_CONFIDENCE
from boxwright.models.settings import DEFAULT_OVERLAP, DetectorSettings
from boxwright.sources.files import Source
from boxwright.sources.frame import Frame
from boxwright.storage.files import (
    PICTURES_MARKER,
    new_pictures_folder,
    refuse_to_replace,
    write_file,
)
from boxwright.storage.run_records import COCO_NAME, FILE_NAME, FrameRecord, read_frame_records


def detect(
    source: model_options.Source,
    model: model_options.ModelFile,
    output: options.Output = options.DEFAULT_OUTPUT / "detect",
    confidence: model_options.Confidence = None,
    iou: model_options.Iou = None,
    tile: model_options.Tile = None,
    overlap: model_options.Overlap = DEFAULT_OVERLAP,
    combine: model_options.Combine = None,
    every_class: Annotated[
        bool,
        typer.Option("--every-class", help="A box reports all its classes, not only the best."),
    ] = False,
    draw: Annotated[bool, typer.Option("--draw", help="Also write pictures, or a video.")] = False,
    labels: Annotated[
        bool, typer.Option("--labels", help="Also write a model-labelled clip project.")
    ] = False,
    coco: Annotated[bool, typer.Option("--coco", help="Also write COCO results.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a run that was stopped.")
    ] = False,
    force: options.Force = False,
    split: options.Split = None,
    images: options.ImagesFolder = None,
    label_format: options.FormatRead = None,
    weights: model_options.Weights = None,
    names: options.Names = None,
    layout: model_options.Layout = None,
    size: options.Size = None,
    bits: model_options.Bits = None,
    provider: model_options.Provider = "cpu",
    ray: options.Ray = None,
    as_json: options.Json = False,
) -> None:
    """Run a model on images or video, and write one record per frame to detections.jsonl.

    Scores of 0.25 and more are kept unless --confidence says otherwise. Exits with 1 if a frame
    could not be read or run.

    Example: boxwright detect line.mp4 --model defects.cfg --combine 8 --draw -o out
    """
    frames = model_options.open_source(source, split, images, label_format)
    least = model_options.parse_confidence(confidence, DEFAULT_CONFIDENCE)
    settings = DetectorSettings.checked(
        size=options.parse_size(size),
        tile=options.parse_size(tile),
        overlap=overlap,
        combine_gap=combine,
        iou=iou,
        bits=bits,
        every_class=every_class,
    )
    detector = ModelDetector.open(
        ModelFile(model, weights, names, layout, provider), settings, least
    )
    if labels:
        refuse_drawn_pictures(source)
        # Somebody may have corrected them since.
        refuse_to_replace(output / "model-labelled", force)
    with on_ray(ray) as mapper:
        totals = run_detection(
            frames, detector, output, resume=resume, force=force, progress=progress, mapper=mapper
        )

    def pairs(stage: str) -> Iterable[tuple[Frame, FrameRecord]]:
        return progress(
            zip(frames.frames(), read_frame_records(output / FILE_NAME), strict=False),
            stage,
            totals.frames,
        )

    written = [output / FILE_NAME]
    if force:  # What an earlier run derived from its records no longer fits them.
        for stale in (COCO_NAME, "detections.mp4"):
            (output / stale).unlink(missing_ok=True)
        if (output / "pictures" / PICTURES_MARKER).exists():
            shutil.rmtree(output / "pictures")
    if coco and totals.errors:
        complain("Error: no COCO results were written: a failed frame would read as a good part.")
    elif coco:
        written.append(output / COCO_NAME)
        write_coco_results(written[-1], frames, read_frame_records(output / FILE_NAME))
    if labels:
        written.append(output / "model-labelled")
        write_prelabels(
            written[-1], frames, pairs("Writing labels"), detector.model.class_names, model.name
        )
    if draw:
        written.append(_draw(output, frames, pairs("Drawing")))
    if totals.errors:
        complain(
            f"Error: {totals.errors:,} frame(s) have no result. The first: {totals.first_error}"
        )
    if as_json:
        show_json(totals.as_json() | {"written": [str(path) for path in written]})
    else:
        say(f"{totals.frames:,} frames, {totals.detections:,} detections.")
        if totals.classes:
            show_table(("Class", "Detections"), totals.classes.most_common())
        say("\n".join(f"Wrote {path}" for path in written))
    if totals.errors:
        raise typer.Exit(1)


def _draw(output: Path, source: Source, pairs: Iterable[tuple[Frame, FrameRecord]]) -> Path:
    drawn: Iterator[tuple[str, Array]] = (
        (name, draw_detections(frame.image, record.detections))
        for (frame, record), name in zip(pairs, frame_names(source), strict=False)
        if frame.image is not None and record.detections is not None
    )
    if source.fps:
        with VideoWriter(output / "detections.mp4", source.fps) as video:
            for _, picture in drawn:
                video.write(picture)
        return output / "detections.mp4"
    with new_pictures_folder(output / "pictures") as folder:
        for name, picture in drawn:
            content, suffix = encode_picture(picture)
            write_file(folder / f"{name}{suffix}", content)
    return output / "pictures"
