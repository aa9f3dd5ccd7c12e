"""The steps of `boxwright demo`: generate, report, detect, evaluate, tune, inspect, and try."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.analysis.evaluation.evaluate import Evaluation, evaluate
from boxwright.analysis.report import Report, build_report
from boxwright.analysis.tuning.result import Tuning
from boxwright.analysis.tuning.tune import tune
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.demo.assembly import AssemblyTour, run_assembly_tour
from boxwright.errors import MissingDependencyError, OutputExistsError
from boxwright.inspection.public_recipe import Recipe, rules_of
from boxwright.inspection.saved import detecting_from_saved
from boxwright.inspector.inspector import Inspector
from boxwright.models.detect_run import run_detection
from boxwright.models.load import load_model
from boxwright.models.model import Model
from boxwright.progress import Progress, silent
from boxwright.records.history import Summary
from boxwright.render.publish import publish_evaluation, publish_report, publish_tuning
from boxwright.render.records_pages import publish_verdicts
from boxwright.sources.files import Source
from boxwright.storage.files import new_folder, write_file
from boxwright.storage.run_records import FILE_NAME
from boxwright.synthetic import network
from boxwright.synthetic.project import CFG_NAME, NOTICE, write_later_clips, write_project

# Scores far under any sensible threshold are kept, so that `tune` has all of them to choose from.
_LEAST_SCORE = 0.05
# Six clips with 71 bad plates can assure about 12%, and nothing lower.
_MAX_ESCAPE = 0.15
_DIM_LAMP = 0.2
# What a file manager leaves in any folder that it has shown.
_NOT_THE_USERS = (".DS_Store", "Thumbs.db")


@dataclass(frozen=True)
class TourFiles:
    """Where the demo puts everything, under one output folder."""

    output: Path

    @property
    def project(self) -> Path:
        """The labelled clips."""
        return self.output / "synthetic-plates"

    @property
    def new_plates(self) -> Path:
        """More labelled clips, which have no say in the recipe."""
        return self.output / "new-plates"

    @property
    def decisions(self) -> Path:
        """The predictions, and all that follows from them."""
        return self.output / "decisions"

    @property
    def brackets(self) -> Path:
        """The second job: its parts, its recipe and its verdicts."""
        return self.output / "brackets"

    @property
    def model(self) -> Path:
        """A copy of the network."""
        return self.decisions / network.NETWORK_FILE.name

    @property
    def recipe(self) -> Path:
        """The tuned threshold and the image limits."""
        return self.decisions / "recipe.toml"

    def note_as_ours(self) -> None:
        """List what the demo's folders hold now, as what a later demo may replace."""
        write_file(self._list, json.dumps({"version": 1, "files": self._hashes()}))

    def refuse_to_lose_work(self) -> None:
        """Raise if the demo's folders hold a file that no demo left there like that."""
        try:
            ours = dict(json.loads(self._list.read_bytes())["files"])
        except (OSError, ValueError, KeyError, TypeError):
            ours = {}
        if theirs := [name for name, now in self._hashes().items() if ours.get(name) != now]:
            raise OutputExistsError(
                f"{self.output} holds {len(theirs):,} file(s) that were added or changed, such as "
                f"{theirs[0]}. Choose another output, or pass `force=True` to delete them"
            )

    @property
    def _list(self) -> Path:
        return self.output / ".demo-files.json"

    def _hashes(self) -> dict[str, str]:
        hashes = {}
        for folder in (self.project, self.new_plates, self.decisions, self.brackets):
            for path in sorted(folder.rglob("*")):
                name = path.relative_to(self.output).as_posix()
                if path.is_symlink():
                    hashes[name] = "a link"
                elif path.is_file() and path.name not in _NOT_THE_USERS:
                    with path.open("rb") as file:
                        hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return hashes


@dataclass(frozen=True)
class NewPlates:
    """What the recipe does with plates that it was not tuned on. An ERROR rejects a plate too."""

    bad_parts: int
    good_parts: int
    escapes: int
    false_rejects: int

    def __str__(self) -> str:
        return (
            f"Of the plates in two new clips, {self.escapes} of {self.bad_parts} bad ones pass, "
            f"and {self.false_rejects} of {self.good_parts} good ones are rejected."
        )


@dataclass(frozen=True)
class DimLamp:
    """How many of the new bad plates pass with the lamp at a share of its brightness."""

    lamp: float
    bad_parts: int
    escapes_without_limits: int
    escapes_with_limits: int

    def __str__(self) -> str:
        return (
            f"With the lamp at {self.lamp:.0%}, the threshold alone would pass "
            f"{self.escapes_without_limits} of those {self.bad_parts} bad plates. "
            f"With the recipe's image limits, {self.escapes_with_limits} pass."
        )


@dataclass(frozen=True)
class Tour:
    """What each step found, and its page. The last three are None if no network could be run."""

    files: TourFiles
    is_simulated: bool
    report: Report
    report_page: Path
    evaluation: Evaluation
    review_page: Path
    tuning: Tuning
    tuning_page: Path
    verdicts: Summary
    verdicts_page: Path
    new_plates: NewPlates | None
    dim_lamp: DimLamp | None
    brackets: AssemblyTour | None

    def as_json(self) -> dict[str, Any]:
        """Give the report's figures, with those of the later steps under keys of their own.

        Keys:
            - `synthetic`: always true.
            - `simulated_predictions`: true if no network could run. The last three are then null.
            - `evaluation`, `tuning`, `verdicts`: as from `evaluate`, `tune` and `inspect`.
            - `new_plates`: `bad_parts`, `good_parts`, `escapes` and `false_rejects`.
            - `dim_lamp`: `lamp`, `bad_parts`, `escapes_without_limits` and `escapes_with_limits`.
            - `brackets`: their `tuning`, and under `new` each one's `flaw`, `part`, `verdict` and
              `reasons`.
        """
        return self.report.as_json() | {
            "synthetic": True,
            "simulated_predictions": self.is_simulated,
            "evaluation": self.evaluation.as_json(),
            "tuning": self.tuning.as_json(),
            "verdicts": self.verdicts.as_json(),
            "new_plates": asdict(self.new_plates) if self.new_plates else None,
            "dim_lamp": asdict(self.dim_lamp) if self.dim_lamp else None,
            "brackets": self.brackets.as_json() if self.brackets else None,
        }


def run_tour(output: Path, progress: Progress = silent, *, force: bool = False) -> Tour:
    """Run every step into `output`. Without `force`, only what a demo left there is replaced."""
    files = TourFiles(output)
    if not force:
        files.refuse_to_lose_work()
    write_project(files.project, progress)
    try:
        return _run_steps(files, progress)
    finally:
        files.note_as_ours()


def _run_steps(files: TourFiles, progress: Progress) -> Tour:
    title, output = files.project.name, files.output
    write_later_clips(files.new_plates, progress)
    dataset = load_dataset(files.project)
    report = build_report(dataset, cfg=files.project / CFG_NAME, project=[files.project])
    report_page = publish_report(report, output, NOTICE, progress)

    detector = _open_network()
    notice = f"{NOTICE} {network.NETWORK_NOTICE if detector else network.SIMULATED_NOTICE}"
    _predict(dataset, detector, files, progress)
    found = load_predictions(files.decisions / FILE_NAME, dataset)
    evaluation = evaluate(dataset, found)
    review_page = publish_evaluation(evaluation, files.decisions / "review", notice, progress)

    tuning = tune(dataset, found, max_escape=_MAX_ESCAPE, progress=progress)
    replace(tuning, warnings=[*tuning.warnings, notice]).save_recipe(files.recipe)
    tuning_page = publish_tuning(tuning, files.recipe.with_suffix(".html"), title, notice)

    _inspect(files, progress)
    verdicts, verdicts_page = publish_verdicts(files.decisions / "verdicts", title, notice)
    new_plates = dim_lamp = None
    if detector is not None:
        new_plates, dim_lamp = _try_new_plates(files, detector, tuning.threshold, progress)
    return Tour(
        files=files,
        is_simulated=detector is None,
        report=report,
        report_page=report_page,
        evaluation=evaluation,
        review_page=review_page,
        tuning=tuning,
        tuning_page=tuning_page,
        verdicts=verdicts,
        verdicts_page=verdicts_page,
        new_plates=new_plates,
        dim_lamp=dim_lamp,
        brackets=run_assembly_tour(files.brackets, progress) if detector else None,
    )


def _open_network() -> Model | None:
    """Load the demo's network, or give None if the `detect` extra is not installed."""
    try:
        return load_model(network.NETWORK_FILE, confidence=_LEAST_SCORE)
    except MissingDependencyError:
        return None


def _predict(
    dataset: Dataset, detector: Model | None, files: TourFiles, progress: Progress
) -> None:
    """Start the folder of decisions anew, with the network and a record for each image."""
    with new_folder(files.decisions) as folder:
        shutil.copyfile(network.NETWORK_FILE, folder / files.model.name)
        if detector is None:
            network.write_predictions(dataset, folder / FILE_NAME)
        else:
            source = Source(files.project)
            run_detection(source, detector, folder, resume=False, force=False, progress=progress)


def _inspect(files: TourFiles, progress: Progress) -> None:
    """Judge every plate by the recipe, from the saved predictions."""
    source, recipe = Source(files.project), Recipe.load(files.recipe)
    saved = detecting_from_saved(rules_of(recipe), source, files.decisions, None)
    with Inspector(recipe, saved, files.decisions / "verdicts") as inspector:
        list(inspector.inspect_all(source, progress=progress))


def _try_new_plates(
    files: TourFiles, model: Model, threshold: float, progress: Progress
) -> tuple[NewPlates, DimLamp]:
    """Judge the new plates, and the bad ones again as if the lamp were failing."""
    plates = load_dataset(files.new_plates)
    escapes = false_rejects = dim_escapes = unseen_when_dim = 0
    with Inspector(files.recipe, model) as inspector:
        for plate in progress(plates, "Trying new plates", len(plates)):
            image = plate.read_image()
            if plate.is_good:
                false_rejects += not inspector.inspect(image).passed
                continue
            escapes += inspector.inspect(image).passed
            dim = (image * np.float32(_DIM_LAMP)).astype(np.uint8)
            dim_escapes += inspector.inspect(dim).passed
            unseen_when_dim += all(score < threshold for _, score, _, _ in model(dim))
    bad = int(plates.is_bad.sum())
    return (
        NewPlates(bad, len(plates) - bad, escapes, false_rejects),
        DimLamp(_DIM_LAMP, bad, unseen_when_dim, dim_escapes),
    )
