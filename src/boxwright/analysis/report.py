"""Everything that is known about one project, gathered for a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from boxwright.analysis import findings
from boxwright.analysis.anchors import AnchorAnalysis, calculate_anchors
from boxwright.analysis.box_stats import BoxStats, box_statistics
from boxwright.analysis.grid import GridAnalysis, analyze_grid
from boxwright.datasets.checks.check import check_dataset
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.problems import Problem
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath

DEFAULT_SIZE = (416, 416)
REPORT_VERSION = 1


@dataclass(frozen=True)
class Report:
    """A dataset with any of its analyses."""

    dataset: Dataset
    problems: list[Problem] = field(default_factory=list)
    stats: BoxStats | None = None
    grid: GridAnalysis | None = None
    anchors: AnchorAnalysis | None = None

    @cached_property
    def findings(self) -> list[findings.Finding]:
        """What to act on, worst first."""
        found = list(findings.problem_findings(self.dataset, self.problems))
        if self.stats:
            found += findings.box_findings(self.stats)
        if self.grid:
            found += findings.grid_findings(self.dataset, self.grid)
        if self.anchors:
            found += findings.anchor_findings(self.anchors)
        return findings.worst_first(found)

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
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
    return Report(dataset, problems, box_statistics(dataset), grid, anchors)
