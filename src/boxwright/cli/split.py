"""`boxwright split`."""

from dataclasses import replace
from typing import Annotated

import typer

from boxwright.cli import convert, options
from boxwright.cli.output import progress, say, show_json, show_table
from boxwright.datasets.export import check_destination
from boxwright.datasets.splitting.split import GroupBy, Split, split_dataset


def split(
    source: convert.Source,
    destination: convert.Destination,
    to: convert.To,
    val: Annotated[float, typer.Option(metavar="SHARE", help="The share for validation.")] = 0.2,
    test: Annotated[float, typer.Option(metavar="SHARE", help="The share for testing.")] = 0.0,
    by: Annotated[
        GroupBy, typer.Option(case_sensitive=False, help="What stays together.")
    ] = "clip",
    pattern: options.Pattern = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The same seed gives the same split.")
    ] = 0,
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not decode the images to look for duplicates.")
    ] = False,
    cfg: convert.FitCfg = None,
    boxes_only: convert.BoxesOnly = False,
    copy: convert.Copy = False,
    force: options.Force = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
) -> None:
    """Make training, validation and test sets, keeping clips whole and classes in proportion.

    Example: boxwright split project training --val 0.2 --test 0.1 --to ultralytics
    """
    dataset = options.load(source, names, skip_errors, images, one_based)
    check_destination(dataset, destination, force)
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
    exported = convert.write_dataset(result.dataset, destination, to, cfg, boxes_only, copy, force)
    if unlabelled := len(dataset) - len(result.dataset):
        note = f"{unlabelled:,} images without sound labels are in no split."
        exported = replace(exported, notes=[note, *exported.notes])
    if as_json:
        show_json(exported.as_json() | result.as_json())
    else:
        _show(result)
        convert.show_exported(exported)


def _show(result: Split) -> None:
    splits = result.as_json()["splits"]
    amounts = [
        (key.replace("_", " "), [s[key] for s in splits.values()])
        for key in ("groups", "images", "good_images")
    ]
    by_class = zip(*(s["classes"] for s in splits.values()), strict=True)
    classes = [(entries[0]["name"], [entry["boxes"] for entry in entries]) for entries in by_class]
    show_table(
        ["", *(f"{name} (aim {share:.0%})" for name, share in result.shares.items())],
        [
            [label, *(f"{n:,} ({n / sum(counts):.0%})" for n in counts)]
            for label, counts in amounts + classes
            if sum(counts)
        ],
    )
    if lacking := [name for name, counts in classes if any(counts) and not all(counts)]:
        say(
            f"Not in every split: {', '.join(lacking[:20])}{', ...' * (len(lacking) > 20)}",
            "warning",
        )
    if result.shared_clips:
        say(
            f"Leak: {len(result.shared_clips):,} clip(s) lie in two splits, "
            f"such as {result.shared_clips[0]}.",
            "warning",
        )
    if result.look_alikes:
        example = " and ".join(result.look_alikes[0])
        say(
            f"Leak: {len(result.look_alikes):,} image(s) look the same as one in another "
            f"split, such as {example}.",
            "warning",
        )
    if not result.shared_clips and not result.look_alikes:
        looked = (
            "Duplicates were not looked for."
            if result.look_alikes is None
            else "No picture does either."
        )
        say(f"No clip lies in two splits. {looked}")
