"""`qualify`: the evidence that a recipe and a model are fit for release."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np

from boxwright.analysis.qualification import agreement
from boxwright.analysis.qualification.labelled_parts import (
    LabelledPart,
    in_sampling_order,
    labelled_parts,
    with_repeats,
)
from boxwright.analysis.qualification.result import (
    Example,
    PartCounts,
    Qualification,
    Subject,
    Undisturbed,
)
from boxwright.analysis.qualification.sweeps import Sweep, planned_settings, run_sweeps
from boxwright.analysis.qualification.tightening import propose_limits
from boxwright.analysis.qualification.trials import Bench, Budget, DisturbanceLevel, Trial
from boxwright.analysis.teaching.limits import learn_limits
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.errors import BoxwrightError, InputError
from boxwright.inspection.detectors import Detectors, models_for
from boxwright.inspection.engine import Engine
from boxwright.inspection.public_recipe import Recipe, rules_of
from boxwright.media.bayer import demosaic
from boxwright.media.images import full_scale
from boxwright.progress import Progress, silent
from boxwright.quality.limits import ImageLimits
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.recipes.rules import Rules
from boxwright.storage.files import StrPath, write_file
from boxwright.storage.toml_file import TomlFile

DEFAULT_SECONDS = 300.0
DEFAULT_TOLERANCE = 0.02
DEFAULT_MAX_REFUSED = 0.02

# The shares of the budget at which the undisturbed run, and then the agreement study, end.
_UNDISTURBED_UNTIL, _AGREEMENT_UNTIL = 0.25, 0.35
_LEAST_PARTS = 40
# Simulated repeats say too little to be worth the time of more parts than this.
_MOST_SIMULATED = 100
_ADVISED_SAMPLE = 50
_MANY_ERRORS = 0.05

# Limits for a recipe that has none are taught from about this many images.
_TAUGHT_IMAGES = 300

_SEEN_IN_THE_WHOLE_FRAME = ("shift", "turn", "cover", "shadow", "smear")
_LEAST_REACH = 48


def qualify(
    truth: Dataset | StrPath,
    recipe: Recipe | StrPath,
    model: Detectors | None = None,
    *,
    split: str | None = None,
    seconds: float = DEFAULT_SECONDS,
    sample: int | None = None,
    seed: int = 0,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    up_to: Mapping[str, float] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    repeats: str | None = None,
    tighten: bool = False,
    max_refused: float = DEFAULT_MAX_REFUSED,
    progress: Progress = silent,
) -> Qualification:
    """Run a whole recipe on labelled parts, and then on worse and worse images of the bad ones.

    A gap is a strength at which bad parts that failed now pass, and are not refused. The result is
    false if it has one.

    Args:
        truth: a dataset or its path. A part is bad if its labels break the recipe's counts or
            checks, or if it lies in a folder of bad parts, such as `ng`.
        recipe: a recipe's file, or a loaded `Recipe`.
        model: a model's file, a loaded model or any callable, as for `Inspector`.
        split: only the images of this split, such as "val", or "all". By default, all but the
            training images.
        seconds: about how long to take. Parts are sampled to fit.
        sample: in place of `seconds`: judge all parts, and disturb this many bad ones.
        seed: chooses the sample, the noise and the directions.
        only: the disturbances to try, of dimmer, brighter, haze, defocus, motion, noise, shift,
            turn, cover, shadow and smear. By default, all.
        skip: those not to try.
        up_to: the strongest step of some, such as `{"turn": 5}`.
        tolerance: the share of the disturbed parts that may pass at one strength.
        repeats: parts of a clip are one part, photographed again, if the first group of this
            regular expression finds the same in their names. Without it, repeats are simulated.
        tighten: write the image limits that close gaps into the recipe, with its comments kept.
        max_refused: the share of clean parts that tighter limits may turn into an ERROR.
        progress: a function such as `tqdm`, to show how far each stage is.

    Returns:
        The qualification. Its `gaps` names the disturbances under which bad parts pass, and
            `as_json()` has every figure.

    Notes:
        **Parts** are grouped as the recipe's `[parts]` says. Sizes and regions are not applied to
        the labels, so a wrong region shows as escapes. A part that has no defect and an unlabelled
        image is left out. A recipe with `track_class` cannot be qualified.

        **A gap** takes more than `tolerance` of the disturbed parts, and at least three of them. In
        a sample of eight or fewer, a quarter is enough. Any ERROR counts as a refusal.

        **The disturbances** have 6 to 10 steps each. More are added where refusals rise suddenly,
        and where a gap begins. Their strengths, as `up_to` takes them, are:

        - `dimmer`: the share of the light lost, up to 0.9.
        - `brighter`: the share of light added, up to 4.
        - `haze`: the share of even light, up to 0.9.
        - `defocus`: a sigma in pixels, up to 8.
        - `motion`: the pixels moved, up to 20.
        - `noise`: a sigma in % of white, up to 20.
        - `shift`: a share of the shorter side, up to 0.3.
        - `turn`: degrees, up to 180.
        - `cover`, `shadow`, `smear`: the share of the view that is hidden, at half the light or
          blurred, from 0.05 to 0.9. The area is divided among the detections that made the part
          fail.

        Shift and turn copy whole pixels, so no blur gives them away. In a part with several views,
        only those with a label or a detection are disturbed, so that one camera's limits cannot
        stand in for another's.

        **Time.** Up to a quarter of `seconds` goes to undisturbed parts, and a tenth to the
        agreement study. The rest goes to as many bad parts as fit. If there are so many, at least
        40 parts are judged and 10 disturbed, however long that takes. With `sample`, the same
        `seed` gives the same findings on any run.

        **Tightening** narrows the limits on the measure that a disturbance moves, in every view and
        region. They become as tight as `teach` would make them, and tighter if the gap is still
        open. If that costs more than `max_refused`, the loosest limits that close the gap are
        taken. If those cost too much as well, they are named and not written. No limit is widened.

        **Agreement.** Without `repeats`, up to 100 parts get two simulated repeats each, with a
        shift of 2 pixels, up to 1% more or less light, and noise of 0.1%. Bounds go by the number
        of parts, not of verdicts. Effectiveness and kappa are for the sampled mix of good and bad
        parts, which is not that of the line.

    Examples:
        >>> result = bw.qualify("project/monday", "recipe.toml", "plates.onnx", only=["dimmer"],
        ...                     sample=1)
        >>> result.gaps  # The recipe waives image limits, so a dim lamp lets bad parts pass.
        ['dimmer']
    """
    _check_numbers(seconds, sample, seed, tolerance, max_refused)
    settings = planned_settings(only, skip, up_to or {})
    budget = Budget(seconds if sample is None else math.inf, progress)
    rules, dataset = rules_of(recipe), as_dataset(truth)
    model = models_for(rules, model)
    if tighten:
        refuse_to_edit_job(rules.file.path)
    if rules.parts.track_class:
        raise InputError(
            "the recipe's parts are tracks, and labelled images do not say which tracks are bad. "
            "Qualify a copy without track_class, on images that show one part each"
        )
    warnings: list[str] = []
    parts = labelled_parts(dataset, rules, split, warnings)
    if not any(part.is_bad for part in parts):
        raise InputError("the truth has no bad parts, and only those can show an escape")
    if repeats is not None:
        parts = with_repeats(parts, repeats, warnings)
    parts = in_sampling_order(parts, seed)
    bench = _bench_for(rules, model, parts, warnings)

    clean = budget.map(
        bench.as_photographed, parts, "Judging", until=_UNDISTURBED_UNTIL, least=_LEAST_PARTS
    )
    caught = _caught_parts(clean)
    study = _agreement_study(bench, parts, clean, budget)
    sweeps = run_sweeps(bench, caught[:sample], settings, tolerance, budget)
    with_verdict = [trial for trial in clean if trial.verdict != "ERROR"]
    tightening = propose_limits(
        rules.image, bench.limits, sweeps, with_verdict, tolerance, max_refused
    )
    if tighten and tightening.limits is not None:
        tightening = replace(tightening, written=_write_limits(rules, tightening.limits, warnings))

    disturbed = sweeps[0].worst.passed.of
    sampled = PartCounts(
        len(parts), len(clean), len(caught), disturbed, seed, round(budget.spent, 1)
    )
    undisturbed = Undisturbed.of(clean)
    examples = {sweep.disturbance: _example_of(bench, sweep) for sweep in sweeps}
    subject = Subject(
        truth=dataset.root.name,
        split=split,
        recipe=rules.file.path.name,
        recipe_sha256=rules.sha256,
        model=bench.engine.model.name,
        model_sha256=bench.engine.model.sha256,
        has_image_limits=rules.image is not None,
        has_fixture=bool(rules.references),
    )
    return Qualification(
        subject=subject,
        time=datetime.now().astimezone(),
        sample=sampled,
        tolerance=tolerance,
        undisturbed=undisturbed,
        sweeps={sweep.disturbance: sweep for sweep in sweeps},
        agreement=study,
        tightening=tightening,
        warnings=[*warnings, *_cautions(sampled, undisturbed)],
        examples={name: example for name, example in examples.items() if example},
    )


def _caught_parts(clean: Sequence[Trial]) -> list[LabelledPart]:
    """Only a bad part that fails as it is can show what a disturbance does."""
    bad = [trial for trial in clean if trial.part.is_bad]
    if caught := [trial for trial in bad if trial.verdict == "FAIL"]:
        return [replace(trial.part, boxes=trial.defects) for trial in caught]
    errors = [trial for trial in bad if trial.error]
    cure = "Check that the recipe, the model and the labels belong together"
    raise InputError(
        f"none of {len(bad):,} bad parts FAILs undisturbed: {len(bad) - len(errors):,} PASS, and "
        f"{len(errors):,} are an ERROR. "
        + (f"{errors[0].part.name}: {errors[0].error}" if errors else cure)
    )


def _agreement_study(
    bench: Bench, parts: Sequence[LabelledPart], clean: list[Trial], budget: Budget
) -> agreement.AgreementStudy:
    run = partial(budget.map, stage="Repeating", until=_AGREEMENT_UNTIL, least=_LEAST_PARTS)
    if repeated := [part for part in parts if part.repeats]:
        by_part = run(partial(agreement.photographed_repeats, bench), repeated)
        return agreement.AgreementStudy.of(by_part, simulated=())
    by_part = run(partial(agreement.simulated_repeats, bench), clean[:_MOST_SIMULATED])
    return agreement.AgreementStudy.of(by_part, agreement.SIMULATED)


def _cautions(sample: PartCounts, undisturbed: Undisturbed) -> Iterator[str]:
    if sample.disturbed < _ADVISED_SAMPLE:
        has_more = sample.disturbed < sample.caught or sample.judged < sample.parts
        cure = "Raise `seconds` or `sample`" if has_more else "Label more bad parts"
        yield f"{sample.disturbed} disturbed part(s) can only show a wide gap. {cure}."
    if undisturbed.errors.count > _MANY_ERRORS * undisturbed.errors.of:
        yield (
            f"{undisturbed.errors.rate:.0%} of the undisturbed parts are an ERROR, and say nothing "
            "of escapes or gaps. Check that the recipe was taught on such images."
        )
    if not undisturbed.false_rejects.of:
        yield "The truth has no good parts, so a recipe that rejects everything would look perfect."
    elif 2 * undisturbed.false_rejects.count > undisturbed.false_rejects.of:
        yield "Most good parts FAIL, so bad ones may fail by false alarms, which hides gaps."


def _check_numbers(
    seconds: float, sample: int | None, seed: int, tolerance: float, max_refused: float
) -> None:
    if not seconds > 0:
        raise InputError(f"seconds is {seconds}. Give a number over 0")
    if sample is not None and sample < 1:
        raise InputError(f"sample is {sample}. Give the number of bad parts to disturb, from 1")
    if seed < 0:
        raise InputError(f"seed is {seed}. Give a whole number from 0")
    for name, share in (("tolerance", tolerance), ("max_refused", max_refused)):
        if not 0 <= share < 1:
            raise InputError(f"{name} is {share}. Give a share under 1, such as 0.02 for 2%")


def _bench_for(
    rules: Rules,
    model: Detectors,
    parts: Sequence[LabelledPart],
    warnings: list[str],
) -> Bench:
    """Open the engine as an `Inspector` does."""
    engine = Engine.open(rules, model)
    return Bench(engine, rules.image or _taught_limits(rules, parts, warnings))


def _write_limits(rules: Rules, limits: ImageLimits, warnings: list[str]) -> bool:
    """Edit the recipe, and return whether that worked. A long run's findings are kept if not."""
    path = rules.file.path
    try:
        if TomlFile.read(path).sha256 != rules.file.sha256:
            raise InputError("it was edited after it was read. Qualify it again")
        write_file(path.resolve(), RecipeEditor(rules.file.text).set_image_limits(limits).text)
    except (BoxwrightError, OSError) as error:
        warnings.append(f"The limits were not written into {path.name}: {error}.")
        return False
    return True


def _taught_limits(
    rules: Rules, parts: Sequence[LabelledPart], warnings: list[str]
) -> ImageLimits | None:
    enough = max(_TAUGHT_IMAGES // len(parts[0].views), 1)
    stills = [view for part in parts[:enough] for view in part.views]
    try:
        return learn_limits(stills, rules=rules).limits
    except InputError as error:
        warnings.append(f"The recipe has no image limits, and none can be proposed: {error}.")
        return None


def _example_of(bench: Bench, sweep: Sweep) -> Example | None:
    """One part that passes where the gap begins, as 8-bit pixels: around its defect, or whole."""
    step = next((step for step in sweep.steps if step.is_gap), None)
    if step is None:
        return None
    part = step.escaped[0].part
    view = max(range(len(part.views)), key=lambda number: len(part.boxes[number]))
    frame = part.views[view].read()
    change = DisturbanceLevel(sweep.disturbance, step.strength).change_for(part, view)
    before, after = frame.image, bench.changed_frame(frame, view, change).image
    if before is None or after is None:
        return None
    if bayer := bench.engine.rules.rules_of_image(view, frame.name).model.bayer:
        before, after = demosaic(before, bayer), demosaic(after, bayer)
    white = full_scale(before)
    if len(part.boxes[view]) and sweep.disturbance not in _SEEN_IN_THE_WHOLE_FRAME:
        before, after = (_around(pixels, part.boxes[view][0]) for pixels in (before, after))
    return Example(part.name, step.strength, _in_8_bits(before, white), _in_8_bits(after, white))


def _around(pixels: Array, box: Array) -> Array:
    reach = max(int((box[2:] - box[:2]).max()), _LEAST_REACH)
    last = np.maximum(np.array(pixels.shape[1::-1]) - 2 * reach, 0)
    left, top = ((box[:2] + box[2:]) / 2 - reach).clip(0, last).astype(int)
    return pixels[top : top + 2 * reach, left : left + 2 * reach]


def _in_8_bits(pixels: Array, white: int) -> Array:
    """Both pictures get one scale, or a dimmed one would be brightened again."""
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
