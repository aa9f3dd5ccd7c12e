"""`teach`: give a recipe its image limits, its places, a pinned model and reference parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.analysis.qualification.labelled_parts import labelled_parts
from boxwright.analysis.reference_parts import Candidate, earlier_bad_parts, with_reference_parts
from boxwright.analysis.teaching.fixture_tolerance import teach_fixtures
from boxwright.analysis.teaching.limits import Teaching, learn_from_frames, learn_limits
from boxwright.analysis.teaching.places import Proposal, propose_places
from boxwright.analysis.teaching.samples import frames_of_video, stills_by_part, with_image_count
from boxwright.analysis.truth import images_of_view
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset
from boxwright.errors import BoxwrightError, InputError
from boxwright.inspection.detectors import Detectors
from boxwright.inspection.engine import Engine
from boxwright.inspection.parts import Part
from boxwright.models.model import Model
from boxwright.progress import Progress, silent
from boxwright.quality.limits import ImageLimits
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import GUARDS
from boxwright.sources.files import Source, Still
from boxwright.storage.files import StrPath, write_file
from boxwright.storage.toml_file import TomlFile


def teach(
    images: StrPath,
    recipe: StrPath,
    model: Detectors | None = None,
    *,
    split: str | None = None,
    places: bool | None = None,
    force: bool = False,
    repin: bool = False,
    progress: Progress = silent,
) -> Teaching:
    """Learn image limits from ordinary images, and write them into a recipe as its `[image]`.

    The recipe's comments, regions and views are kept, and so are its limits that are tighter.
    Images that are unlike the rest are named in the result, and widen no limit. From labelled
    assemblies it also learns where each thing belongs, and adds a count check for each place. A
    class that has a count check already is left alone. A `[fixture]` whose parts differ in shape
    is given a `tolerance`.

    Args:
        images: a folder, a dataset or a video, taken with a sound lamp and lens. The parts may be
            good or bad, and need no labels.
        recipe: the recipe file to edit.
        model: a model's file, a loaded model or any detector. It is pinned by its hash, if it has
            one, and a few of the parts that it fails and passes are kept as reference parts.
            Where the recipe's views have different models, a dict of them by the views' names.
        split: only the images of this split of a dataset, such as "val".
        places: by default they are learnt if most parts have the same labels in the same places.
            True insists on them, and False learns none.
        force: replace the recipe's limits even by wider ones, its fixture's tolerance, and its
            reference parts even if a bad one now passes, or most that the labels call bad do.
        repin: pin this model although the recipe was tuned for another.
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        What was learnt. It has the `limits` that were written, the `outliers` among the images,
            the faults that the limits are `blind_to`, and the `checks` that were added.

    Notes:
        **Limits.** A limit lies beyond the furthest ordinary image by 3.3 / √n of that image's
        distance from the median, for n images, and by at least about 5% of the value. Up to a
        quarter of the images can be set apart as outliers. Most measures are limited on one side
        only, since a defect may be darker or sharper than anything on a good part. Up to eight
        image sizes are listed. For more, the limits lie 10% beyond those seen.

        **Presence.** The view is divided into about 400 cells. Each cell's range of grey, detail
        and colour runs from the 3rd to the 97th percentile, plus a margin, so that defects do not
        widen it. The images are cut into five runs, and each is measured against the ranges of the
        other four. That gives the share of cells that may be unusual. A share over 30% is dropped.
        Presence is not taught for tracked parts.

        **Teaching again.** Each limit becomes the tighter of the old and the new one. The cells
        stay unless the fixture's box has changed. If the old limits refuse most of the images, the
        recipe is left alone.

        **Depth.** If `[model]` has no `bits`, the least depth that holds all the 16-bit images is
        written. Where only a few bright pixels ask for that depth, you must state it.

        **Places.** They take 5 labelled parts, and use up to 300. A thing gets a place if two
        thirds of the parts have it in one spot, and things that lie loose in one pocket share a
        place. A place holds every ordinary centre, with a margin of a quarter of the thing's size,
        and ends halfway to the next place. Things that stray over 1.5 times their size need a
        fixture. If there is a folder `good` or `ok`, only its parts are used. A defect that recurs
        in one spot looks like a thing that belongs there. So without such a folder, no place is
        learnt for a lone thing, or if over a tenth of the parts have no label. Nor does a class get
        a place if its boxes differ much in size, or if the good reference parts lack it.

        **Reference parts.** About ten bad images and two good ones are kept. The bad ones have as
        few defects as can be found, cover every class, lie far apart in the view, and include the
        faintest that fails by a safe margin. Where frames are shrunk far, they are kept only if
        labels or folders `ok` and `ng` say which parts are bad, and 90% of those fail.

    Examples:
        >>> taught = bw.teach("project", "recipe.toml", model="plates.onnx")
        >>> taught.limits.size
        (960, 600)
        >>> dark = bw.read_image("bad.jpg") // 5
        >>> with bw.Inspector("recipe.toml", "plates.onnx") as inspector:
        ...     inspector.inspect(dark).verdict
        'ERROR'
    """
    refuse_to_edit_job(recipe)
    original = Rules.read(recipe)
    source = Source(images, split)
    stills, labels = _stills_and_labels(source)
    text, notes = _text_with_image_count(original, stills)
    if isinstance(model, Model) and model.settings.bits and not original.model.bits:
        text = RecipeEditor(text).set("model", "bits", model.settings.bits).text
    rules = Rules.parse(TomlFile.draft(recipe, text))
    _require_whole_parts(rules, stills)
    fixtures = teach_fixtures(source, stills, rules, force=force, progress=progress)
    if fixtures.text != text:
        text = fixtures.text
        rules = Rules.parse(TomlFile.draft(recipe, text))
    notes += fixtures.notes
    checks, warnings = [], fixtures.warnings
    for view, proposal in _proposed_places(labels, stills, rules, places, progress).items():
        taken = {check.name for own in rules.each_view.values() for check in own.checks}
        if added := proposal.as_checks(taken):
            text = RecipeEditor(text).add_checks(added, view).text
            rules = Rules.parse(TomlFile.draft(recipe, text))
        lead = f"In the view {view}: " if view else ""
        checks += added
        notes += [lead + note for note in proposal.notes]
        warnings += [lead + warning for warning in proposal.warnings]
    if model is not None:
        hashes = _tried_models(rules, model, repin=repin, force=force)
        text, pinned = _with_pins(text, rules, hashes)
        notes += pinned

    teaching = _learn(source, stills, rules, force, progress)
    text = teaching.written_into(text)
    if model is None:
        notes += _what_a_model_would_add(rules)
    elif not stills or rules.parts.track_class:
        notes.append("Reference parts are kept only of image files that show one part each.")
    else:
        candidates = _candidates(stills, labels, rules)
        text, kept = with_reference_parts(text, recipe, candidates, model, progress, force=force)
        notes += kept
    if TomlFile.read(recipe).sha256 != original.file.sha256:
        raise InputError(f"{recipe} was edited while it was taught, and is left alone. Teach again")
    write_file(Path(recipe).resolve(), text)
    warnings = [*teaching.warnings, *warnings]
    return replace(teaching, notes=tuple(notes), warnings=warnings, checks=tuple(checks))


def _stills_and_labels(source: Source) -> tuple[list[Still], Dataset | None]:
    """A folder with labels is read as a dataset, so that its masks are not taken for images."""
    if source.dataset is not None or not source.path.is_dir():
        return source.stills, source.dataset
    try:
        dataset = load_dataset(source.path, strict=False)
    except BoxwrightError:
        return source.stills, None
    if not dataset.is_bad.any():
        return source.stills, None
    paths = set(dataset.images.path)
    return [still for still in source.stills if still.path in paths] or source.stills, dataset


def _require_whole_parts(rules: Rules, stills: Sequence[Still]) -> None:
    if stills and len(rules.views) > 1 and not (rules.parts.pattern or rules.parts.by == "clip"):
        raise InputError(
            f"{rules.file.path} has views, and does not say which images are one part. Under "
            r"[parts], write a line such as pattern = '^(\d+)_' for 7_top.png and 7_side.png"
        )


def _proposed_places(
    labels: Dataset | None,
    stills: Sequence[Still],
    rules: Rules,
    is_asked: bool | None,
    progress: Progress,
) -> dict[str | None, Proposal]:
    proposals = {}
    if labels is not None and is_asked is not False and not rules.parts.track_class:
        taught = labels[np.isin(labels.images.path, [still.path for still in stills])]
        for view, own in rules.each_view.items():
            shown = taught if view is None else taught[images_of_view(taught, rules, view)]
            proposals[view] = propose_places(
                shown, own, are_assemblies=bool(is_asked), progress=progress
            )
    if is_asked and not any(proposal.places for proposal in proposals.values()):
        warnings = (warning for proposal in proposals.values() for warning in proposal.warnings)
        cause = " ".join(warnings).rstrip(".") or (
            "They need good parts with a box on each thing, of a class that the recipe has and "
            "neither allows nor counts yet"
        )
        raise InputError(f"no places could be learnt. {cause}")
    return proposals


def _text_with_image_count(rules: Rules, stills: Sequence[Still]) -> tuple[str, list[str]]:
    """State how many images a part has, if the recipe groups them and does not say."""
    counts = list(map(len, stills_by_part(stills, rules.parts).values()))
    parts = with_image_count(rules.parts, counts)
    if parts == rules.parts:
        return rules.file.text, []
    key, count = ("images", parts.images) if parts.images else ("min_images", parts.min_images)
    text = RecipeEditor(rules.file.text).set("parts", key, count).text
    return text, [f"[parts] now has {key} = {count}, as these parts have."]


def _tried_models(
    rules: Rules, model: Detectors, *, repin: bool, force: bool
) -> dict[str | None, str | None]:
    """Return the hash of each view's model, or raise if the recipe must not be given to them."""

    def unpinned(own: Rules) -> Rules:
        return replace(own, model=own.model.model_copy(update={"sha256": None}))

    bare = replace(rules.with_each_view(unpinned), image=None, reference_parts=(), unguarded=GUARDS)
    engine = Engine.open(bare, model)
    hashes = {view: identity.weights_sha256 for view, identity in engine.models.items()}
    for view, own in rules.each_view.items():
        if hashes[view] and own.model.sha256 not in (None, hashes[view]) and not repin:
            what = rules.file.path.name if view is None else f"the view {view}"
            raise InputError(
                f"{what} was tuned for another model, and its thresholds may not hold for this "
                "one. Tune again with this model, or pass `repin=True` to keep the thresholds"
            )
    # New reference parts are chosen among those that fail, so they would hide what was lost.
    for part in [] if force else earlier_bad_parts(rules):
        if engine.inspect(Part(part.name, part.views)).result.passed:
            raise InputError(
                f"{rules.file.path.name} now passes its bad reference part {part.views[0].path}. "
                "Undo what hides its defect. If that part is good now, delete its table, or pass "
                "`force=True`"
            )
    return hashes


def _with_pins(
    text: str, rules: Rules, hashes: Mapping[str | None, str | None]
) -> tuple[str, list[str]]:
    """One model that all views run alike is pinned at the top."""
    has_own = any("model" in view.model_fields_set for view in rules.table.views.values())
    if len(set(hashes.values())) == 1 and not has_own:
        hashes = {None: next(iter(hashes.values()))}
    editor, notes = RecipeEditor(text), []
    for view, sha256 in hashes.items():
        if sha256 is not None:
            editor.pin_model(sha256, view)
            whose = "" if view is None else f" of the view {view}"
            notes.append(f"The model{whose} is pinned by its hash, {sha256[:12]}.")
    return editor.text, notes


def _learn(
    source: Source, stills: Sequence[Still], rules: Rules, widen: bool, progress: Progress
) -> Teaching:
    if stills:
        return learn_limits(stills, rules=rules, widen=widen, progress=progress)
    return learn_from_frames(
        frames_of_video(source, rules, progress),
        rules.image or ImageLimits(),
        rules.model.bits,
        rules=rules,
        has_one_part=not rules.parts.track_class,
        widen=widen,
    )


def _what_a_model_would_add(rules: Rules) -> list[str]:
    if all(own.model.sha256 for own in rules.each_view.values()) or "model" in rules.unguarded:
        return []
    return ["The recipe names no model, so it runs no model's file. Teach with `model` to pin one."]


def _candidates(stills: Sequence[Still], labels: Dataset | None, rules: Rules) -> list[Candidate]:
    """Group the images into parts, and say which are bad as far as the labels do."""
    labelled = [] if labels is None else labelled_parts(labels, rules, "all", [])
    is_bad = {part.views[0].path: part.is_bad for part in labelled}
    return [
        Candidate(name, views, is_bad.get(views[0].path))
        for name, views in stills_by_part(stills, rules.parts).items()
    ]
