"""A project's report: every analysis of its labels, and what they mean in plain words."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.analysis.anchors import AnchorAnalysis, calculate_anchors
from boxwright.analysis.box_stats import BoxStats, box_statistics
from boxwright.analysis.grid import GridAnalysis, analyze_grid
from boxwright.analysis.input_size import GEOMETRY_ALONE
from boxwright.analysis.network_view import NetworkInput
from boxwright.arrays import Array
from boxwright.datasets.check import check_dataset
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.problems import Problem
from boxwright.errors import as_typed
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath

DEFAULT_SIZE = (416, 416)
REPORT_VERSION = 1

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")

# A class with under a tenth of the commonest class's boxes tends to be learnt last and worst.
_IMBALANCE = 10

_Command = Callable[[NetworkInput], str]


@dataclass(frozen=True)
class Finding:
    """One thing to act on. It concerns `images`, and in them the boxes at `rows` of the batch."""

    kind: str
    level: Level
    title: str
    detail: str
    action: str
    section: str
    count: int = 0
    images: Array = field(default_factory=lambda: np.empty(0, np.intp))
    rows: Array = field(default_factory=lambda: np.empty(0, np.intp))

    def as_json(self, dataset: Dataset) -> dict[str, Any]:
        """Plain data, with the first few images."""
        keys = ("kind", "level", "title", "detail", "action", "count")
        examples = [dataset.name_of(path) for path in dataset.images.path[self.images[:10]]]
        return {key: getattr(self, key) for key in keys} | {"examples": examples}


@dataclass(frozen=True)
class Report:
    """A dataset with any of its analyses.

    `project` has the arguments by which a command loads the dataset, for the commands in advice.
    """

    dataset: Dataset
    problems: list[Problem] = field(default_factory=list)
    stats: BoxStats | None = None
    grid: GridAnalysis | None = None
    anchors: AnchorAnalysis | None = None
    project: Sequence[StrPath] = ()

    @cached_property
    def findings(self) -> list[Finding]:
        """What to act on, worst first."""
        found = list(_problem_findings(self.dataset, self.problems))
        if self.stats:
            found += _box_findings(self.stats)
        if self.grid:
            found += _grid_findings(self.dataset, self.grid, self._command_to_fit)
        if self.anchors:
            found += _anchor_findings(self.anchors, self._command_to_fit)
        return _worst_first(found)

    def _command_to_fit(self, view: NetworkInput) -> str:
        """Spell the command that writes a cfg for this input, which may differ from the cfg's."""
        assert view.network is not None
        cfg, size = Path(view.network.cfg.path), "{}x{}".format(*view.size_wh)
        has_errors = any(problem.severity == "error" for problem in self.dataset.problems)
        return as_typed(
            *("boxwright", "anchors", *(self.project or [self.dataset.root])),
            *(["--skip-errors"] if has_errors else []),
            *("--cfg", cfg, "--size", size, "--letterbox" if view.letterbox else "--stretch"),
            *("--write-cfg", cfg.with_stem(f"{cfg.stem}-{size}")),
        )

    def as_json(self) -> dict[str, Any]:
        """Return the content of `report.json`.

        Keys:
            - `version`, `project`, `images`, `boxes`: the file's format, and what was read.
            - `findings`: each with `kind`, `level`, `title`, `detail`, `action`, `count`, and up to
              ten images as `examples`. A kind is that of a `Problem`, or one of `under-a-pixel`,
              `under-stride`, `shared-cell`, `unassigned`, `overwritten`, `class-count`, `anchors`,
              `no-boxes`, `no-good-parts` and `imbalance`. Only an error among the `problems` makes
              the command exit with 1.
            - `problems`: each as `Problem.as_json` gives it.
            - `statistics`, `grid`, `anchors`: as `BoxStats`, `GridAnalysis` and `AnchorAnalysis`
              give them. `anchors` is null if there are no boxes.
        """
        return {
            "version": REPORT_VERSION,
            "project": self.dataset.root.name,
            "images": len(self.dataset),
            "boxes": len(self.dataset.class_id),
            "findings": [finding.as_json(self.dataset) for finding in self.findings],
            "problems": [problem.as_json() for problem in self.problems],
            "statistics": self.stats and self.stats.as_json(),
            "grid": self.grid and self.grid.as_json(),
            "anchors": self.anchors and self.anchors.as_json(),
        }


def build_report(
    dataset: Dataset,
    size_wh: tuple[int, int] | None = None,
    *,
    strides: Sequence[int] | None = None,
    cfg: StrPath | None = None,
    letterbox: bool | None = None,
    k: int | None = None,
    deep: bool = False,
    project: Sequence[StrPath] = (),
    progress: Progress = silent,
) -> Report:
    """Run every check and analysis. Without a size or a cfg, the network is taken to be 416x416."""
    if size_wh is None and cfg is None:
        size_wh = DEFAULT_SIZE
    grid = analyze_grid(dataset, size_wh, strides=strides, cfg=cfg, letterbox=letterbox)
    anchors = None
    if (grid.boxes.sizes > 0).all(axis=1).any():
        anchors = calculate_anchors(dataset, size_wh, k, cfg=cfg, letterbox=letterbox)
    problems = check_dataset(dataset, deep=deep, progress=progress)
    return Report(dataset, problems, box_statistics(dataset), grid, anchors, project)


def _counted(count: int, one: str, many: str) -> str:
    """A number and the words that agree with it."""
    return f"{count:,} {one if count == 1 else many}"


def _worst_first(findings: list[Finding]) -> list[Finding]:
    """By level; within one, problems in the files first, then by the number of cases."""
    return sorted(
        findings, key=lambda f: (LEVELS.index(f.level), f.section != "problems", -f.count)
    )


def _problem_findings(dataset: Dataset, problems: list[Problem]) -> Iterator[Finding]:
    """One finding for each kind of problem."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.severity, problem.kind].append(problem)
    number = {path: i for i, path in enumerate(dataset.images.path)} if problems else {}
    # One key per box, from its image and its line.
    box_keys = dataset.batch.frame_index << 32 | dataset.lines
    for (severity, kind), group in groups.items():
        first = group[0]
        places = [(number[p.image], p.line) for p in group if p.image in number]
        keys = [image << 32 | line for image, line in places if line]
        line = f", line {first.line}" if first.line else ""
        yield Finding(
            kind,
            severity,
            f"{kind.replace('-', ' ').capitalize()}: {_counted(len(group), 'case', 'cases')}",
            f"{'The first is in' if len(group) > 1 else 'In'} {dataset.name_of(first.file)}{line}: "
            f"{first.message}.",
            f"{first.cure}.",
            "problems",
            len(group),
            np.unique(np.array([image for image, _ in places], np.intp)),
            np.flatnonzero(np.isin(box_keys, keys)),
        )


def _box_findings(stats: BoxStats) -> Iterator[Finding]:
    """What is missing from the data."""
    if not len(stats.class_id) and any(clip.bad_images_without_boxes for clip in stats.clips):
        detail = "Parts are only marked good or bad, which is all that `tune` and `qualify` need."
        action = "Label boxes only if you want to train a detector."
        yield Finding("no-boxes", "note", "There are no boxes", detail, action, "boxes")
        return
    if not len(stats.class_id):
        detail = "No image has a box, so there is nothing to learn from or to fit anchors to."
        yield Finding("no-boxes", "warning", "There are no boxes", detail, "Label some.", "boxes")
        return
    if not any(clip.good_images for clip in stats.clips):
        yield Finding(
            "no-good-parts",
            "note",
            "There are no good parts",
            "Without images of good parts, false rejects can be neither trained away nor measured.",
            "Add images of good parts, each with an empty label file.",
            "boxes",
        )
    commonest = max(stats.classes, key=lambda entry: entry.boxes)
    scarce = [entry for entry in stats.classes if entry.boxes * _IMBALANCE < commonest.boxes]
    if scarce:
        listed = ", ".join(f"{entry.name[:60]} ({entry.boxes:,})" for entry in scarce[:8])
        yield Finding(
            "imbalance",
            "note",
            f"{_counted(len(scarce), 'class has', 'classes have')} far fewer boxes than others",
            f"{listed}{', ...' * (len(scarce) > 8)}, against {commonest.boxes:,} of "
            f"{commonest.name[:60]}.",
            "Collect more of them, and judge the model per class.",
            "boxes",
        )


def _grid_findings(
    dataset: Dataset, grid: GridAnalysis, command_to_fit: _Command
) -> Iterator[Finding]:
    """The boxes that the network loses."""
    size = "{}x{}".format(*grid.view.size_wh)
    resize = _resize_action(grid, command_to_fit)

    def about(
        flags: Array, kind: str, level: Level, state: str, detail: str, action: str = resize
    ) -> Iterator[Finding]:
        if len(rows := np.flatnonzero(flags)):
            title = f"{_counted(len(rows), 'box is', 'boxes are')} {state}"
            images = np.unique(grid.boxes.image[rows])
            yield Finding(kind, level, title, detail, action, "grid", len(rows), images, rows)

    finest = grid.strides[0]
    yield from about(
        grid.under_a_pixel,
        "under-a-pixel",
        "error",
        f"under one pixel at {size}",
        "Darknet drops them without a word, and learns those defects as background.",
    )
    yield from about(
        finest.under_stride,
        "under-stride",
        "warning",
        f"thinner than the finest grid cell at {size}",
        f"Their short side is under {finest.stride} network pixels, so little of them reaches "
        "the head that must find them.",
    )
    if grid.heads is None or grid.view.network is None:
        detail = f"Their centre is in the same {finest.stride}-pixel cell as another box's."
        yield from about(finest.collides, "shared-cell", "warning", "sharing a cell", detail)
        return
    yield from about(
        grid.heads.unassigned,
        "unassigned",
        "error",
        "never trained",
        "The anchor that fits them best is in no head's mask, so the network learns them as "
        "background.",
        f"Write new anchors and masks with: {command_to_fit(grid.view)}",
    )
    yield from about(
        grid.heads.overwritten,
        "overwritten",
        "warning",
        "crowded out by a neighbour",
        "They share head, cell and anchor with another box, and one prediction can learn only one.",
    )
    cfg_classes, classes = grid.view.network.heads[0].classes, len(dataset.class_names)
    if classes and cfg_classes != classes:
        yield Finding(
            "class-count",
            "error" if cfg_classes < classes else "warning",
            f"The cfg is set for {_counted(cfg_classes, 'class', 'classes')}, not {classes:,}",
            "Its classes and filters do not match the project's names.",
            f"Set both with: {command_to_fit(grid.view)}",
            "anchors",
        )


def _resize_action(grid: GridAnalysis, command_to_fit: _Command) -> str:
    """What to do about lost boxes, with the flags that do it."""
    advice = grid.recommendation
    size = "{}x{}".format(*advice.size_wh)
    if advice.tiles:
        return (
            f"Train and run a {size} network on tiles: give {advice.tiles.flags} to "
            "`boxwright split` or `convert`, and to `detect`. That takes up to "
            f"{advice.tiles.inferences:,} inferences per frame, and "
            f"cuts {_counted(advice.tiles.cut, 'box', 'boxes')}. {GEOMETRY_ALONE}"
        )
    if advice.size_wh > grid.view.size_wh:
        if grid.view.network:
            return (
                f"Try an input size of {size}. {GEOMETRY_ALONE} For anchors to match, run: "
                f"{command_to_fit(replace(grid.view, size_wh=advice.size_wh))}"
            )
        return f"Try an input size of {size}. {GEOMETRY_ALONE}"
    return "Check these labels: they are tiny, or on top of another box."


def _anchor_findings(anchors: AnchorAnalysis, command_to_fit: _Command) -> Iterator[Finding]:
    """Whether the cfg's anchors should go."""
    if anchors.present and not anchors.keep_present:
        yield Finding(
            "anchors",
            "warning",
            "New anchors would fit these boxes better",
            anchors.advice,
            f"Write them with: {command_to_fit(anchors.view)}",
            "anchors",
        )
