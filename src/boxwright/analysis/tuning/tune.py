"""`tune`: the threshold for a plant's goal, and an honest account of what it will do."""

from dataclasses import replace
from typing import Literal

import numpy as np

from boxwright.analysis.evaluation.match import scores_of
from boxwright.analysis.evaluation.pairs import Paired, Predictions, has_no_scores, paired
from boxwright.analysis.rates import Rate
from boxwright.analysis.teaching.places import propose_places
from boxwright.analysis.truth import images_of_view, is_for_assemblies
from boxwright.analysis.tuning.assemblies import UnderChecks
from boxwright.analysis.tuning.cases import Cases, PartImages, check_both_kinds
from boxwright.analysis.tuning.figures import (
    ClaimFigures,
    HeldOut,
    MistakeRates,
    TuningFigures,
    misses_by_class,
    mistakes_by_clip,
)
from boxwright.analysis.tuning.recipe_draft import RecipeDraft
from boxwright.analysis.tuning.request import DEFAULT_ASSURANCE, Request
from boxwright.analysis.tuning.result import Tuning
from boxwright.analysis.tuning.search import Goal
from boxwright.analysis.tuning.sentences import cautions, missed_goals
from boxwright.analysis.tuning.two_sided import TwoSidedRequest
from boxwright.analysis.tuning.under_recipe import UnderRecipe, cautions_under
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset, with_fields
from boxwright.datasets.predictions.placing import is_numbered
from boxwright.errors import InputError
from boxwright.models.load import load_model
from boxwright.models.model import Model
from boxwright.models.run_settings import RunSettings
from boxwright.progress import Progress, silent
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import Parts
from boxwright.storage.files import StrPath

_MAX_TUNED_CLASSES = 200
_ROUNDING = 1e-6
_IF_ASSEMBLIES = (
    "If the labels mark things that must be there, such as screws, tune under a recipe that says "
    "where. Write a file with the lines version = 1 and threshold = 0.5, let "
    "`boxwright teach IMAGES --recipe FILE` add the places, and give it as `recipe`"
)


def tune(
    truth: Dataset | StrPath,
    predictions: Predictions,
    *,
    split: str | None = None,
    recipe: Rules | StrPath | None = None,
    view: str | None = None,
    model: Model | StrPath | None = None,
    max_escape: float | None = None,
    max_false_reject: float | None = None,
    escape_cost: float | None = None,
    false_reject_cost: float | None = None,
    max_miss: float | None = None,
    assurance: float | None = DEFAULT_ASSURANCE,
    independent_parts: bool = False,
    each_defect: bool = False,
    per_class: bool = False,
    by: Literal["image", "clip"] = "image",
    pattern: str | None = None,
    columns: str | None = None,
    image_limits: bool = True,
    progress: Progress = silent,
) -> Tuning:
    """Choose the score at or over which a part is rejected. Give one limit, or both costs.

    Args:
        truth: a dataset or its path. A part is bad if it has a box or lies in a folder of bad
            parts. It is good only if all its images are labelled as good. Under a `recipe`, it
            is bad if its labels fail that, as an assembly's do that lacks a screw.
        predictions: a dataset, a path that `load_predictions` reads, or one `Detections` for each
            image of the truth.
        split: use only the images of this split, such as "val". By default the training images are
            left out.
        recipe: an existing recipe, or its path. The thresholds are then tuned under its regions,
            sizes, counts, checks and parts, and `save_recipe` keeps those.
        view: which of that recipe's `[views]` to tune, on that view's images and labels alone.
        model: the model that made the predictions, or its file, for the recipe to pin. Those from
            `detect`, or straight from a loaded model, say that themselves.
        max_escape: the share of bad parts that may pass.
        max_false_reject: the share of good parts that may be rejected.
        escape_cost: what one escape costs, in the mix of good and bad parts that the data has.
        false_reject_cost: what one false reject costs.
        max_miss: the share of each class's defects that may be missed. It can stand alone.
        assurance: how sure it must be that the limits hold on new parts too. If the data cannot
            support that, `goal_met` is false. None only meets them on these parts.
        independent_parts: the parts of one clip are no more alike than any others.
        each_defect: count every defect as a bad part that has no other.
        per_class: give each class its own threshold.
        by: whether a part is an image or a clip.
        pattern: a regular expression, in place of `by`. Images of one clip are one part if its
            first group finds the same text in their names.
        columns: the fields of predictions in text files, as in `load_predictions`.
        image_limits: learn the recipe's `[image]` table from these images, as `teach` does.
            Without it, the recipe says `unguarded = ["image"]`.
        progress: a function such as `tqdm`, to show how far the learning of image limits is.

    Returns:
        The tuning. It has the `threshold`, each class's in `thresholds`, the `escapes` and
            `false_rejects` that they give, and whether the goal was met in `goal_met`. `assurance`
            has what can be claimed of new parts, and `save_recipe` writes the recipe.

    Notes:
        **The search** for a single threshold is exact. It picks the score of the faintest bad part
        that must be caught. If the next lower score is more than 0.01 away, it picks the middle
        between the two. No threshold lies under the lowest score that the run kept. `max_miss`
        takes priority over any other goal. A part that the predictions do not cover in full is
        neither good nor bad.

        **Assurance** covers all the limits together, and has four steps. With independent parts, it
        is the exact binomial test of an acceptance sampling plan.

        - Measure how much the clips differ, as the intraclass correlation of their bad parts'
          scores, and again of the faintest alone. Take the highest value that is plausible.
        - Suppose a line that is right at the goal, with clips that differ that much: most a little
          better than average, and a few far worse.
        - Work out how few escapes that line would show by luck in clips of these sizes, one time in
          20 at an assurance of 0.95. If even none is too likely, the claim is not supported.
        - Take the threshold with the fewest false rejects that allows no more escapes.

        `max_false_reject` is tested too, but the threshold never rises to make room for chance,
        since that would pass more bad parts. Costs make no claim.

        **Per class,** the search starts from the single threshold and improves one class at a time,
        so it may miss the best result. It gets a third of the clips. Its thresholds are then moved
        together, and tested on the other clips. A single threshold is tested too, each test at half
        the risk, and the choice with fewer false rejects is taken. Unless `assurance` is None, no
        threshold is raised so far that over half of a class is missed.

        **Under a recipe,** its counts say which parts are bad: one pit is no fault if two are
        allowed. Its regions and sizes do not, or a region that hides defects would improve the
        figures. Single defects are counted only in classes of which none is allowed. Required and
        ignored classes keep their thresholds. A recipe with `track_class` cannot be tuned.

        **A defect is missed** if no detection of any class that reaches its threshold matches it at
        IoU 0.5. A map's region or a mask matches a label if either holds the other's centre, and it
        does so with no other label. Boxes match in that way too, if that finds over twice as many.

    Examples:
        >>> choice = bw.tune("project", "detections.jsonl", max_escape=0.1)
        >>> choice.escapes, choice.false_rejects
        (0, 0)
        >>> choice.save_recipe("tuned.toml")
    """
    goal = Goal(max_escape, max_false_reject, escape_cost, false_reject_cost)
    request = Request(goal, max_miss, assurance, independent_parts)
    pair = _with_model(paired(truth, predictions, split, columns), model)
    rules = recipe if recipe is None or isinstance(recipe, Rules) else Rules.read(recipe)
    if view is not None or (rules is not None and rules.views):
        pair, rules = _of_one_view(pair, rules, view)
    _check_usable(pair, request)
    pair = _with_the_models_names(pair)
    lowest, warnings = _lowest_score(pair.run), pair.warnings
    if (is_under := scores_of(pair.found) < lowest).any():
        pair = pair._replace(found=pair.found.keep_boxes(~is_under))
    parts = _parts(rules, by, pattern)
    images = PartImages.of(pair, pair.found.images.labelled, parts.by, parts.pattern, warnings)

    column_of = _columns(images.found, per_class)
    under = None
    if rules is not None:
        under = (UnderChecks if is_for_assemblies(rules) else UnderRecipe)(rules, images, progress)
        warnings += under.cautions
    if isinstance(under, UnderChecks):
        floor = lowest or max(float(scores_of(images.found).min(initial=1)) - _ROUNDING, 0)
        request = TwoSidedRequest(goal, max_miss, assurance, independent_parts, floor)
    source = under or images
    cases, defects = source.whole_parts(column_of), source.single_defects(column_of)
    _check_labels(cases, images, rules)
    poses = [[view.pose for view in views] for views in under.views] if under else []
    draft = RecipeDraft(images, cases.is_bad, parts, poses, rules, image_limits, progress)
    if (each_defect or max_miss is not None) and not len(defects):
        raise InputError("`each_defect` and `max_miss` count boxed defects, and the truth has none")
    if each_defect:
        cases = defects + cases[~np.isin(cases.part, defects.part)]

    top = images.unreachable_score
    choice = request.choose(cases, defects, top)
    rejected = cases.rejected_at(choice.thresholds)
    is_missed = ~defects.rejected_at(choice.thresholds)
    figures = TuningFigures(
        request=request,
        per_class=per_class,
        is_same_for_all=len(set(choice.thresholds)) == 1,
        each_defect=each_defect,
        rates=MistakeRates.of(cases, rejected),
        one_defect_escapes=Rate(int(is_missed.sum()), len(defects)),
        held_out=HeldOut.of(request, images, cases, defects),
        claims=[
            ClaimFigures.from_test(test, images.found.class_names, independent_parts)
            for test in choice.tests
        ],
        caught_by_false_alarm_only=_count_lucky_catches(cases, rejected, defects, is_missed),
        classes=misses_by_class(images, defects, choice.thresholds),
        clips=mistakes_by_clip(images, cases, rejected),
    )
    missed = missed_goals(figures)
    warnings += [*missed, *cautions(figures)]
    if rules is not None:
        warnings += cautions_under(rules, images, figures)

    common = choice.thresholds[0]
    if not figures.is_same_for_all:
        common = request.choose(cases.in_one_column(), defects.in_one_column(), top).thresholds[0]
    threshold = max(float(common), lowest)
    thresholds = _by_name(draft, under, threshold, np.maximum(choice.thresholds, lowest)[column_of])
    return Tuning(
        threshold=threshold,
        thresholds=thresholds,
        escapes=figures.rates.escapes.count,
        false_rejects=figures.rates.false_rejects.count,
        goal_met=choice.holds and not missed,
        warnings=warnings,
        curve=cases.curve(top),
        figures=figures,
        images=images,
        _cases=cases,
        _rejected=rejected,
        _draft=draft,
        _explain=under.explain if under else None,
    )


def _of_one_view(pair: Paired, rules: Rules | None, view: str | None) -> tuple[Paired, Rules]:
    """Keep a view's images, and its rules without the counts that only a whole part can reach."""
    if rules is None:
        raise InputError("`view` names a view of a recipe, so give `recipe` too")
    own = rules.named_view(view)
    if any(isinstance(each, int) for each in own.views_of_regions):
        raise InputError(
            "a region names its views by position, which one view's images do not have. Write it "
            "under [[views.NAME.regions]]"
        )
    keep = images_of_view(pair.truth, rules, str(view))
    if not keep.any():
        raise InputError(f"none of the images is of the view {view}")
    of_part = {
        name: replace(rule, required=0, allowed=None)
        for name, rule in own.classes.items()
        if rule.required and name not in own.own_counts
    }
    note = (
        f"These figures are of the view {view} alone, on the defects that are labelled in it. Each "
        "view adds its own false rejects."
    )
    pair = Paired(pair.truth[keep], pair.found[keep], pair.run, [*pair.warnings, note])
    return pair, replace(own, classes=own.classes | of_part)


def _with_model(pair: Paired, model: Model | StrPath | None) -> Paired:
    """Take the user's word for which model made the predictions, unless they say otherwise."""
    if model is None:
        return pair
    loaded = model if isinstance(model, Model) else load_model(model)
    if pair.run is None:
        # The confidence that it was loaded with says nothing of predictions made elsewhere.
        return pair._replace(run=replace(loaded.run_settings, confidence={"*": 0}))
    if pair.run.model_sha256 != loaded.sha256:
        raise InputError(f"the predictions were not made by {loaded.name}. Run it, and tune again")
    return pair


def _with_the_models_names(pair: Paired) -> Paired:
    """Name the classes as the line will, where they were matched by id for want of names."""
    if pair.run is None:
        return pair
    names = list(pair.run.class_names)
    if not is_numbered(pair.truth) and any(name != f"class_{i}" for i, name in enumerate(names)):
        return pair
    names += [f"class_{i}" for i in range(len(names), len(pair.found.class_names))]
    truth, found = (with_fields(side, class_names=names) for side in (pair.truth, pair.found))
    return pair._replace(truth=truth, found=found)


def _check_usable(pair: Paired, request: Request) -> None:
    if has_no_scores(pair.found):
        raise InputError("the predictions have no scores: save them with their confidences")
    if pair.has_training_images and request.assurance is not None:
        raise InputError(
            "these are training images, on which a model does better than on new parts. Tune on "
            "others, or give `assurance=None` and claim nothing"
        )


def _check_labels(cases: Cases, images: PartImages, rules: Rules | None) -> None:
    """Raise unless there are good parts and bad ones, and it is clear what the labels mark."""
    if rules is None or not is_for_assemblies(rules):
        cure = _IF_ASSEMBLIES if images.truth.batch.counts.any() and cases.is_bad.all() else ""
    elif cases.is_bad.all():
        cure = "The labels of every part fail the recipe: check its places and classes"
    else:
        cure = "Add parts that lack something, and label what they do have"
    check_both_kinds(cases, cure)
    # The recipe would pass only assemblies that lack everything.
    if rules is None and propose_places(images.truth).is_assembly:
        raise InputError(
            "nearly all parts have the same labels in the same places, as assemblies do. "
            f"{_IF_ASSEMBLIES}. If they mark defects, give that file as it is"
        )


def _lowest_score(run: RunSettings | None) -> float:
    """Return the score from which the predictions are complete. No threshold may lie under it."""
    return max(min(run.confidence.values()), run.built_in_cut or 0) if run else 0.0


def _parts(rules: Rules | None, by: Literal["image", "clip"], pattern: str | None) -> Parts:
    """Say what a part is. A recipe's counts mean something only for its own kind of part."""
    asked = Parts(by=by, pattern=pattern)
    if rules is None:
        return asked
    if asked != Parts() and (by, pattern) != (rules.parts.by, rules.parts.pattern):
        raise InputError("the recipe's [parts] says what a part is: leave out `by` and `pattern`")
    return rules.parts


def _columns(found: Dataset, per_class: bool) -> Array:
    """Return the column of scores, and so the threshold, that each class id uses."""
    class_ids = np.array(list(found.classes), int)
    if per_class and len(class_ids) > _MAX_TUNED_CLASSES:
        raise InputError(f"thresholds are tuned per class for up to {_MAX_TUNED_CLASSES} classes")
    column_of = np.zeros(len(found.class_names), int)
    if per_class:
        column_of[class_ids] = np.arange(len(class_ids))
    return column_of


def _count_lucky_catches(cases: Cases, rejected: Array, defects: Cases, is_missed: Array) -> int:
    """Count the bad parts that are rejected although all their boxed defects are missed."""
    all_missed = np.setdiff1d(defects.part, defects.part[~is_missed])
    return int((cases.is_bad & rejected & np.isin(cases.part, all_missed)).sum())


def _by_name(
    draft: RecipeDraft, under: UnderRecipe | None, common: float, by_id: Array
) -> dict[str, float]:
    """Name each class's threshold. Those of an earlier recipe that were not tuned stay."""
    earlier = draft.earlier.classes if draft.earlier else {}
    thresholds = dict.fromkeys([*draft.class_ids, *earlier], common)
    thresholds |= {name: float(by_id[i]) for i, name in draft.images.found.classes.items()}
    return thresholds | {
        name: rule.threshold for name, rule in earlier.items() if under and not under.is_tuned(name)
    }
