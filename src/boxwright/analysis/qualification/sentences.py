"""A qualification in sentences, for the terminal and the page alike."""

from boxwright.analysis.disturbances import DISTURBANCES
from boxwright.analysis.qualification.agreement import AgreementStudy
from boxwright.analysis.qualification.result import Qualification, Undisturbed
from boxwright.analysis.qualification.sweeps import Sweep
from boxwright.analysis.rates import Rate

_NO_LIMIT_SEES_IT = "The part moves less than image limits can tell."
_ADD_A_FIXTURE = (
    "Add a [fixture]: regions then follow the part, and one that leaves the frame is an ERROR."
)
_NARROW_THE_FIXTURE = (
    "Give the [fixture] a box that must stay in view, and a max_shift and max_angle short of the "
    "gap, or train the model on such poses."
)
_COVER_CURE = (
    "If the recipe has no [image.presence], teach it again. If it has, the limits cannot tell such "
    "a fault from the parts' own variety: add a [fixture], or [[image.regions]] on places that "
    "never vary, and teach again, or require a class that is always there."
)


def headline(result: Qualification) -> str:
    """The finding."""
    if result.gaps:
        return f"Bad parts pass, and nothing refuses them, under: {', '.join(result.gaps)}."
    scope = ", under the chosen disturbances" if result.not_tried or _cut_short(result) else ""
    return f"No gap was found on {result.sample.disturbed:,} bad parts{scope}."


def undisturbed_sentences(figures: Undisturbed) -> list[str]:
    """The three rates."""
    causes = ", ".join(f"{cause} {count:,}" for cause, count in figures.causes.items())
    return [
        f"Bad parts that escape: {figures.escapes}.",
        f"Good parts that are rejected: {figures.false_rejects}.",
        f"Parts that are an ERROR: {figures.errors}." + (f" Causes: {causes}." if causes else ""),
    ]


def rule_sentences(result: Qualification) -> list[str]:
    """What was sampled, what counts as a gap, and what so many parts cannot show."""
    sample, fewest = result.sample, result.fewest_for_a_gap
    bound = f"{Rate(fewest - 1, sample.disturbed).upper:.1%} of such parts"
    if fewest > 1:
        bound += f", or {Rate(0, sample.disturbed).upper:.1%} if none of the sample passed"
    lines = [
        f"{sample.judged:,} of {sample.parts:,} parts were judged undisturbed. Of the "
        f"{sample.caught:,} bad ones that FAIL, {sample.disturbed:,} were taken at random and "
        "tried at every strength of each simulated disturbance.",
        f"A gap is a strength at which {fewest:,} or more of them PASS: over "
        f"{result.tolerance * 100:g}%, and at least three parts or a quarter of the sample. Fewer "
        "are taken for borderline parts, which flip at any touch.",
        f"A step without a gap may still pass up to {bound}.",
    ]
    if any(DISTURBANCES[name].is_local for name in result.sweeps):
        lines.append(
            "Covers, shadows and smears were aimed at the defects. One on less than 5% of the view "
            "was not tried, and can hide a small defect."
        )
    if result.not_tried:
        lines.append(f"Not tried: {', '.join(result.not_tried)}.")
    if cut_short := _cut_short(result):
        lines.append(f"Tried only up to: {', '.join(cut_short)}.")
    return lines


def _cut_short(result: Qualification) -> list[str]:
    return [
        f"{name} {sweep.steps[-1].strength:g}"
        for name, sweep in result.sweeps.items()
        if sweep.steps[-1].strength < DISTURBANCES[name].strengths[-1]
    ]


def sweep_sentence(sweep: Sweep) -> str:
    """Where bad parts begin to pass, and where the recipe begins to refuse."""
    strongest, worst = sweep.steps[-1].strength, sweep.worst
    refusal = "No step has half of the parts refused."
    if sweep.refuses_from is not None:
        refusal = f"Half or more are refused at {sweep.refuses_from:g}."
    if not worst.passed.count:
        return f"No bad part passes up to {strongest:g} ({sweep.unit}). {refusal}"
    most = f"Passes at the worst step, {worst.strength:g}: {worst.passed}."
    if sweep.gap is None:
        return f"There is no gap up to {strongest:g} ({sweep.unit}). {most} {refusal}"
    return f"The gap begins at {sweep.gap[0]:g} ({sweep.unit}). {most} {refusal}"


def cure(result: Qualification, disturbance: str) -> str:
    """What to do about one gap."""
    tightening = result.tightening
    if disturbance in tightening.closes:
        if tightening.written:
            return "The limits that were written into the recipe close it."
        return "Image limits can close it: `tighten=True` writes them."
    if disturbance in ("shift", "turn"):
        fixture = _NARROW_THE_FIXTURE if result.subject.has_fixture else _ADD_A_FIXTURE
        return f"{_NO_LIMIT_SEES_IT} {fixture}"
    if DISTURBANCES[disturbance].is_local:
        return _COVER_CURE
    otherwise = "Lower the threshold, train on such images, or teach a region that never varies."
    if price := tightening.too_costly.get(disturbance):
        return (
            f"Limits that close it would refuse {price.count:,} of {price.of:,} clean parts, "
            f"which is more than `max_refused` allows. {otherwise}"
        )
    return f"No image limits were found that tell these images from clean ones. {otherwise}"


def tightening_sentences(result: Qualification) -> list[str]:
    """What tighter limits do and cost. There is nothing to say without a gap."""
    tightening, lines = result.tightening, []
    if tightening.closes:
        kind = "Tighter" if result.subject.has_image_limits else "Taught"
        lines += [
            f"{kind} image limits close the gap under: {', '.join(tightening.closes)}.",
            f"Their price, in clean parts that become an ERROR: {tightening.price}.",
            f"They were written into {result.subject.recipe}. They were fitted to this sample, "
            "so qualify the edited recipe again, with another `seed` or other parts."
            if tightening.written
            else "The recipe was not changed. `tighten=True` writes them into it.",
        ]
    if tightening.leaves:
        lines.append(f"Image limits leave the gap under: {', '.join(tightening.leaves)}.")
    return lines


def agreement_rows(agreement: AgreementStudy) -> list[tuple[str, str, Rate]]:
    """Each figure's name, its meaning and its value."""
    return [
        ("Effectiveness", "parts judged rightly every time", agreement.effectiveness),
        ("Miss rate", "passes of bad parts", agreement.miss_rate),
        ("False alarm rate", "rejections of good parts", agreement.false_alarm_rate),
        ("Repeatability", "parts with the same verdict every time", agreement.repeatability),
    ]


def agreement_sentence(agreement: AgreementStudy) -> str:
    """Where the repeats came from."""
    parts = agreement.repeatability.of
    verdicts = agreement.miss_rate.of + agreement.false_alarm_rate.of
    counted = f"{parts:,} parts got {verdicts:,} verdicts"
    if not agreement.simulated:
        return f"{counted}, each on images of its own. Nothing was simulated."
    return (
        f"{counted}. The repeats were simulated, with {', '.join(agreement.simulated)}. "
        "Parts that are really loaded again vary more: give such images with `repeats`."
    )
