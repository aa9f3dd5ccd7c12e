"""`boxwright qualify`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.analysis.disturbances import DISTURBANCES
from boxwright.analysis.qualification import qualify as qualifying
from boxwright.analysis.qualification import sentences
from boxwright.analysis.qualification.result import Qualification
from boxwright.cli import model_options, options
from boxwright.cli.output import open_result, progress, say, show_json, show_table
from boxwright.errors import InputError
from boxwright.inspection.public_recipe import Recipe
from boxwright.render.html import refuse_foreign_page
from boxwright.render.publish import publish_qualification
from boxwright.threads import threads_per_item


def qualify(
    truth: options.Truth,
    recipe: Annotated[
        Path, typer.Option("--recipe", metavar="FILE", help="The recipe to qualify.")
    ],
    model: model_options.OptionalModels = None,
    output: options.Output = options.DEFAULT_OUTPUT / "qualify",
    split: options.Split = None,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="About how long to take. Parts are sampled to fit.")
    ] = qualifying.DEFAULT_SECONDS,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", help="In place of --seconds: disturb this many bad parts."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the sample and the noise.")] = 0,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help=f"Try only these of: {', '.join(DISTURBANCES)}."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Do not try these disturbances.")
    ] = None,
    up_to: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=STRENGTH", help="The strongest step, as in turn=5. Repeatable."),
    ] = None,
    tolerance: Annotated[
        float, options.share("Of disturbed bad parts, may pass at one step.")
    ] = qualifying.DEFAULT_TOLERANCE,
    repeats: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help=r"Parts are one part, photographed again, if this finds the same: '^(\d+)_'.",
        ),
    ] = None,
    tighten: Annotated[
        bool, typer.Option("--tighten", help="Write image limits that close gaps into the recipe.")
    ] = False,
    max_refused: Annotated[
        float, options.share("Of clean parts, tighter limits may refuse.")
    ] = qualifying.DEFAULT_MAX_REFUSED,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    skip_errors: options.SkipErrors = False,
    weights: model_options.Weights = None,
    layout: model_options.Layout = None,
    provider: model_options.Provider = "cpu",
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Run a recipe on labelled parts, and find where worse images let bad parts pass.

    Writes index.html, which can be mailed, and qualification.json. Exits with 1 if there is a
    gap: a strength at which bad parts that failed now pass, and nothing refuses them.

    Example: boxwright qualify held-out --recipe recipe.toml --model defects.onnx -o evidence
    """
    loaded, strongest = Recipe.load(recipe), _parse_up_to(up_to or [])
    # A folder that cannot be written is better found before the run than after it.
    refuse_foreign_page(output / "index.html")
    labels = options.load(truth, names, skip_errors, images, one_based, label_format)
    output.mkdir(parents=True, exist_ok=True)
    result = qualifying.qualify(
        labels,
        loaded,
        model_options.open_models(
            model, weights, names, layout, provider, threads_per_item(len(labels)), loaded
        ),
        split=split,
        seconds=seconds,
        sample=sample,
        seed=seed,
        only=only or (),
        skip=skip or (),
        up_to=strongest,
        tolerance=tolerance,
        repeats=repeats,
        tighten=tighten,
        max_refused=max_refused,
        progress=progress,
    )
    page = publish_qualification(result, output)
    if as_json:
        show_json(result.as_json())
    else:
        _show(result)
        say(f"Wrote {page}")
    if show:
        open_result(page)
    if result.gaps:
        raise typer.Exit(1)


def _parse_up_to(texts: list[str]) -> dict[str, float]:
    strongest = {}
    for text in texts:
        name, _, number = text.partition("=")
        try:
            strongest[name] = float(number.strip().removesuffix("%"))
        except ValueError:
            raise InputError(f"{text!r} is not a strength. Write it as --up-to turn=5") from None
        if "%" in number and name.strip().lower() != "noise":  # That one is in percent already.
            strongest[name] /= 100
    return strongest


def _show(result: Qualification) -> None:
    say("\n".join(sentences.undisturbed_sentences(result.undisturbed)))
    rows = [
        (
            f"{name} ({sweep.unit})",
            None if sweep.refuses_from is None else f"{sweep.refuses_from:g}",
            f"{sweep.worst.passed.count:,} of {sweep.worst.passed.of:,}",
            None if sweep.gap is None else "{:g} to {:g}".format(*sweep.gap),
        )
        for name, sweep in result.sweeps.items()
    ]
    show_table(("Disturbance", "Refused at", "Most passed", "Gap"), rows)
    say("\n".join(sentences.rule_sentences(result)))
    say(f"\n{sentences.agreement_sentence(result.agreement)}")
    for name, _, rate in sentences.agreement_rows(result.agreement):
        say(f"{name}: {rate}.")
    if changes := result.tightening.changes:
        show_table(("Limit", "As qualified", "Tightened"), changes)
    say("\n".join(sentences.tightening_sentences(result)))
    for name in result.tightening.leaves:
        say(f"{name}: {sentences.cure(result, name)}", "fix")
    for warning in result.warnings:
        say(warning, "warning")
    say(sentences.headline(result), "error" if result.gaps else "")
