"""`boxwright split`."""

from dataclasses import replace
from typing import Annotated

import typer

from boxwright.analysis.training_set import TrainingSet
from boxwright.cli import convert, options
from boxwright.cli.output import progress, say, show_json, show_table
from boxwright.datasets.export import ExportOptions, Format
from boxwright.datasets.split import GroupBy, Split, contents_of, split_dataset
from boxwright.datasets.tiling import Tiling

_MOST_CLASSES_NAMED = 20


def split(
    source: convert.Source,
    destination: convert.Destination,
    to: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help="The format to write. Default: clips, or folders."),
    ] = None,
    val: Annotated[float, options.share("The share for validation.")] = 0.2,
    test: Annotated[float, options.share("The share for testing.")] = 0.0,
    by: Annotated[
        GroupBy,
        typer.Option(
            case_sensitive=False, help="Group images by this, and keep each group in one set."
        ),
    ] = "clip",
    pattern: options.Pattern = None,
    seed: convert.Seed = 0,
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not decode the images to look for duplicates.")
    ] = False,
    cfg: convert.FitCfg = None,
    size: convert.CfgSize = None,
    tile: convert.Tile = None,
    overlap: convert.Overlap = None,
    empty_tiles: convert.EmptyTiles = None,
    bits: convert.Bits = None,
    boxes_only: convert.BoxesOnly = False,
    copy: convert.Copy = True,
    force: options.Force = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
) -> None:
    """Make training, validation and test sets, keeping clips whole and classes in proportion.

    Exits with 1 if the same picture had to go into two splits.

    Example: boxwright split project training --val 0.2 --test 0.1 --to ultralytics
    """
    tile_wh, overlap_xy = options.parse_size(tile), options.parse_size(overlap)
    tiling = Tiling.from_arguments(tile_wh, overlap_xy, empty_tiles, seed)
    export = ExportOptions(
        to or "clips", tiling=tiling, bits=bits, copy=copy, boxes_only=boxes_only
    )
    training_set = TrainingSet(destination, export, force, cfg, options.parse_size(size))
    dataset = options.load(source, names, skip_errors, images, one_based, label_format)
    if to is None and dataset.format == "folders":
        training_set = replace(training_set, options=replace(export, to="folders"))
    training_set.check_destination(dataset)
    result = split_dataset(
        dataset,
        val,
        test,
        by=by,
        pattern=pattern,
        seed=seed,
        find_duplicates=not quick,
        progress=progress,
    )
    exported = training_set.write_split(result, progress)
    if as_json:
        show_json(convert.exported_json(exported) | result.as_json())
    else:
        _show_balance(result)
        _show_leaks(result)
        convert.show_exported(exported)
    if result.look_alikes:
        raise typer.Exit(1)


def _show_balance(result: Split) -> None:
    splits = [contents_of(result, name) for name in result.shares]
    counted = [
        ("groups", [split.groups for split in splits]),
        ("images", [split.images for split in splits]),
        ("good images", [split.good_images for split in splits]),
    ]
    for class_id, name in result.dataset.classes.items():
        counted.append((name, [split.boxes[class_id] for split in splits]))
    for name in sorted(set(result.dataset.images.defect) - {""}):
        counted.append((f"{name} (no boxes)", [split.defects.get(name, 0) for split in splits]))
    headings = [f"{name} (aim {share:.0%})" for name, share in result.shares.items()]
    rows = [
        [label, *(f"{count:,} ({count / sum(counts):.0%})" for count in counts)]
        for label, counts in counted
        if sum(counts)
    ]
    show_table(["", *headings], rows)

    lacking = result.classes_not_in_every_split
    if len(lacking) > _MOST_CLASSES_NAMED:
        lacking = [*lacking[:_MOST_CLASSES_NAMED], "..."]
    if lacking:
        say(f"Not in every split: {', '.join(lacking)}", "warning")


def _show_leaks(result: Split) -> None:
    recordings = set(result.dataset.images.recording)
    if result.shared_clips:
        say(
            f"Leak: {len(result.shared_clips):,} clip(s) lie in two splits, "
            f"such as {result.shared_clips[0]}.",
            "warning",
        )
    elif len(recordings) > 1:
        say("No clip lies in two splits.")
    elif recordings == {""}:
        say("The folders are classes, and no clips.")
    else:
        say("All images are in one clip, so clips could not be kept apart.")

    if result.look_alikes is None:
        say("Duplicates were not looked for.")
    elif result.look_alikes:
        example = " and ".join(result.look_alikes[0])
        say(
            f"Leak: {len(result.look_alikes):,} image(s) look the same as one in another "
            f"split, such as {example}. Too little would be left to split if they stayed together. "
            "Delete the copies, or pass --quick if they are different parts.",
            "warning",
        )
    else:
        say("No picture lies in two splits.")
