"""`boxwright demo`."""

from dataclasses import replace
from pathlib import Path

from boxwright.analysis.evaluation.evaluate import evaluate as score
from boxwright.analysis.report import build_report
from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.analysis.tuning.tune import tune as choose_threshold
from boxwright.cli import inspect, options, report
from boxwright.cli.output import open_result, progress, say, show_json
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.inspection.inspector import Inspector
from boxwright.inspection.public_recipe import Recipe, rules_of
from boxwright.inspection.saved import detecting_from_saved
from boxwright.render.publish import publish_evaluation, publish_report, publish_tuning
from boxwright.render.verdicts_page import publish_verdicts
from boxwright.sources.files import Source
from boxwright.storage.files import new_pictures_folder
from boxwright.storage.run_records import FILE_NAME
from boxwright.synthetic import predictions
from boxwright.synthetic.project import CFG_NAME, NOTICE, write_project


def demo(
    output: options.Output = Path("boxwright-demo"),
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Generate a synthetic project and predictions; report, review, tune and inspect on them.

    Nothing is downloaded.

    Example: boxwright demo -o demo --show
    """
    project, decisions = output / "synthetic-plates", output / "decisions"
    write_project(project, progress)
    dataset = load_dataset(project)
    result = build_report(dataset, cfg=project / CFG_NAME)
    page = publish_report(result, output, NOTICE, progress)

    notice = f"{NOTICE} {predictions.NOTICE}"
    with new_pictures_folder(decisions) as folder:
        predictions.write_predictions(dataset, folder / FILE_NAME)
    found = load_predictions(decisions / FILE_NAME, dataset)
    evaluation, tuning = score(dataset, found), choose_threshold(dataset, found, max_escape=0.05)
    review_page = publish_evaluation(evaluation, decisions / "review", notice, progress)
    replace(tuning, warnings=[*tuning.warnings, notice]).save_recipe(decisions / "recipe.toml")
    tuning_page = publish_tuning(tuning, decisions / "recipe.html", project.name, notice)
    source, recipe = Source(project), Recipe.load(decisions / "recipe.toml")
    saved = detecting_from_saved(rules_of(recipe), source, decisions, None)
    with Inspector(recipe, saved, decisions / "verdicts") as inspector:
        list(inspector.inspect_all(source, progress=progress))
    summary, verdicts_page = publish_verdicts(decisions / "verdicts", project.name, notice)

    if as_json:
        parts = {
            "evaluation": evaluation.as_json(),
            "tuning": tuning.as_json(),
            "verdicts": summary.as_json(),
        }
        show_json(result.as_json() | {"synthetic": True} | parts)
    else:
        say(f"{NOTICE}\nProject: {project}")
        report.show_findings(result, page)
        say(f"\n{predictions.NOTICE}\nAP50 {evaluation.ap50:.3f}. Review: {review_page}")
        say("\n".join([*tuning_sentences(tuning.as_json())[:2], f"Threshold: {tuning_page}", ""]))
        inspect.show_summary(summary, verdicts_page)
    if show:
        open_result(page)
