"""`boxwright pack`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import say, show_json, show_table
from boxwright.inspection.detectors import OTHER_VIEWS
from boxwright.inspection.packing import pack_job
from boxwright.models.function_file import split_function_name
from boxwright.recipes.rules import Rules


def pack(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe to pack.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="NAME.job", help="The file to write.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="[VIEW=]FILE",
            help="An .onnx file or a Darknet .cfg. Repeatable, for a recipe's views.",
        ),
    ] = None,
    weights: model_options.Weights = None,
    names: options.Names = None,
    layout: model_options.Layout = None,
    provider: model_options.Provider = "cpu",
    force: Annotated[bool, typer.Option("--force", help="Replace the job if it exists.")] = False,
    as_json: options.Json = False,
) -> None:
    """Put a recipe, its models and its images into one file, which then needs no --model.

    The job is written only if it opens as it would on the line. Its records have the same hashes
    as those of the loose files. `boxwright unpack` takes the files out again.

    Example: boxwright pack recipe.toml --model defects.onnx -o boards.job
    """
    rules, typed = Rules.read(recipe), model_options.by_view(model or [], "--model")
    # A function is handed on as text, so that it is refused without being run.
    function = next((text for text in typed.values() if split_function_name(text)), None)
    models = (
        {OTHER_VIEWS: function}
        if function
        else model_options.open_models(model, weights, names, layout, provider, rules=rules)
    )
    packed = pack_job(rules, models, output, force=force)
    if as_json:
        show_json(packed.as_json())
        return
    show_table(("File", "Bytes"), list(packed.files.items()))
    say(f"Recipe {packed.recipe_sha256[:12]}, model {packed.model_sha256[:12]}. The job opens.")
    say(f"Wrote {packed.path}")
