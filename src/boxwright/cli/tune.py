"""`boxwright tune`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from boxwright.analysis.tuning import tune as tuning
from boxwright.analysis.tuning.request import DEFAULT_ASSURANCE
from boxwright.analysis.tuning.result import Tuning
from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.cli import options
from boxwright.cli.flags import fill_in
from boxwright.cli.output import complain, open_result, progress, say, show_json, show_table
from boxwright.cli.teach import show_limits
from boxwright.errors import InputError
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.render.html import refuse_foreign_page
from boxwright.render.publish import publish_tuning
from boxwright.storage.files import refuse_to_replace, safe_name


def tune(
    truth: options.Truth,
    predictions: options.Predictions,
    max_escape: Annotated[float | None, options.share("Of bad parts, may pass.")] = None,
    max_false_reject: Annotated[
        float | None, options.share("Of good parts, may be rejected.")
    ] = None,
    escape_cost: Annotated[
        float | None, typer.Option(metavar="COST", help="Of one bad part passed.")
    ] = None,
    false_reject_cost: Annotated[
        float | None, typer.Option(metavar="COST", help="Of one good part rejected.")
    ] = None,
    max_miss: Annotated[
        float | None, options.share("Of each class's defects, may be missed.")
    ] = None,
    assurance: Annotated[
        str,
        typer.Option(metavar="LEVEL", help="How sure the limits must be on new parts, or none."),
    ] = str(DEFAULT_ASSURANCE),
    independent_parts: options.IndependentParts = False,
    each_defect: Annotated[
        bool, typer.Option("--each-defect", help="Count every defect as its part's only one.")
    ] = False,
    split: options.Split = None,
    recipe: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Tune under this recipe's rules, and keep them."),
    ] = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="Tune this one of the recipe's views.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model to pin, if `detect` did not run it."),
    ] = None,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Give each class its own threshold.")
    ] = False,
    by: Annotated[
        Literal["image", "clip"],
        typer.Option(
            case_sensitive=False,
            help="Group images into parts by this. The recipe calls it parts.by.",
        ),
    ] = "image",
    pattern: options.Pattern = None,
    image_limits: Annotated[
        bool,
        typer.Option(help="Learn what a fit image is. Without it, the recipe waives that guard."),
    ] = True,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="Write the recipe here, and a page beside it."
        ),
    ] = None,
    force: options.Force = False,
    accept_missed_goal: Annotated[
        bool,
        typer.Option("--accept-missed-goal", help="Write a recipe that misses the goal even here."),
    ] = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    columns: options.Columns = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Choose the threshold by escapes and false rejects per part, and write a recipe.

    Exits with 1 if a limit on escapes or misses is not assured of new parts, or some predictions
    match no image. With too few parts the safest recipe is written. If even they miss the goal,
    none is, and it exits with 1 too.

    Example: boxwright tune training run --max-escape 0.01 -o recipe.toml
    """
    page_file = options.DEFAULT_OUTPUT / "tune/index.html"
    if output:
        page_file = output.with_suffix(f".{safe_name(view)}.html" if view else ".html")
        if output.suffix.lower() != ".toml":
            raise InputError(f"-o names the recipe, and {output} must end in .toml")
        if recipe is not None:
            refuse_to_edit_job(recipe)
        is_edit = recipe is not None and recipe.resolve() == output.resolve()
        refuse_to_replace(output, force or is_edit)
        refuse_foreign_page(page_file)
        fill_in("--recipe RECIPE", "--recipe", output)
    fill_in("teach IMAGES", "teach", truth)
    labels = options.load(truth, names, skip_errors, images, one_based, label_format)
    found = options.load_found(predictions, labels, skip_errors, columns)
    result = tuning.tune(
        labels,
        found,
        split=split,
        recipe=recipe,
        view=view,
        model=model,
        max_escape=max_escape,
        max_false_reject=max_false_reject,
        escape_cost=escape_cost,
        false_reject_cost=false_reject_cost,
        max_miss=max_miss,
        assurance=_parse_assurance(assurance),
        independent_parts=independent_parts,
        each_defect=each_defect,
        per_class=per_class,
        by=by,
        pattern=pattern,
        image_limits=image_limits,
        progress=progress,
    )
    page = None
    is_written = output is not None and (accept_missed_goal or not result.misses_goal_on_its_data)
    if output and is_written:
        result.save_recipe(output, force=force, accept_missed_goal=accept_missed_goal)
    if output or show:
        page = publish_tuning(
            result,
            page_file,
            labels.root.name,
        )
    if as_json:
        show_json(result.as_json())
    else:
        _show(result)
        for written in filter(None, (output if is_written else None, page)):
            say(f"Wrote {written}")
    if output and not is_written:
        complain("No recipe was written, since it misses the goal. --accept-missed-goal writes it.")
    if page and show:
        open_result(page)
    options.exit_if_unmatched(found)
    if not result.is_proven_for_bad_parts:
        raise typer.Exit(1)


def _parse_assurance(text: str) -> float | None:
    if text.strip().lower() == "none":
        return None
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--assurance is a level such as 0.95, or none, not {text!r}") from None


def _show(result: Tuning) -> None:
    figures = result.figures
    say("\n".join(tuning_sentences(figures, result.threshold)))
    classes = [(c.name, result.thresholds[c.name], c.defects, c.missed) for c in figures.classes]
    show_table(("Class", "Threshold", "Defects", "Missed"), classes)
    clips = [(c.name, c.bad_parts, c.good_parts, c.escapes, c.false_rejects) for c in figures.clips]
    show_table(("Clip", "Bad parts", "Good parts", "Escapes", "False rejects"), clips)
    if result.image_limits:
        show_limits(result.image_limits)
    for sentence in result.on_reference_parts:
        say(sentence)
    for warning in result.warnings + result.recipe_warnings:
        say(warning, "warning")
