"""Where defects lie: the centres of their boxes, counted in the cells of a grid."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from boxwright.analysis.production.setups import KnownRecipe, job_of
from boxwright.inspection.result import PartResult
from boxwright.media.images import read_image

_CELLS_ALONG = 24


class Cell(NamedTuple):
    """A square of the grid, by its left and top in pixels, with its defects by class."""

    x: int
    y: int
    classes: Counter[str]


@dataclass(frozen=True)
class DefectMap:
    """The defects of one job's view.

    Attributes:
        is_on_part: places are on the fixture's reference, wherever the part lay in the frame.
        reference: the archived reference of the first of these parts, if there is one.
        size_wh: that of the reference or the frame. If it is not known, the defects' extent.
        cells: those with a defect, the fullest first.
    """

    job: str | None
    view: int
    is_on_part: bool
    reference: Path | None
    size_wh: tuple[int, int]
    is_size_known: bool
    cell_size: int
    cells: tuple[Cell, ...]

    @property
    def defects(self) -> int:
        """The number of defects."""
        return sum(cell.classes.total() for cell in self.cells)

    def as_json(self) -> dict[str, Any]:
        """Return it as plain values."""
        return {
            "job": self.job,
            "view": self.view,
            "on": "reference" if self.is_on_part else "frame",
            "size": list(self.size_wh) if self.is_size_known else None,
            "cell_size": self.cell_size,
            "cells": [{"x": c.x, "y": c.y, "classes": dict(c.classes)} for c in self.cells],
        }


class _Key(NamedTuple):
    """Places can be compared only on one reference, or in frames of one size."""

    job: str | None
    view: int
    is_on_part: bool
    reference: str | None
    size_wh: tuple[int, int] | None


class DefectMaps:
    """Gathers the defects that counted, allowed ones too.

    Attributes:
        unplaced: those of tracked parts, which have no fixed place in the frame.
    """

    def __init__(self) -> None:
        self.unplaced = 0
        self._pixels: dict[_Key, Counter[tuple[int, int, str]]] = {}
        self._references: dict[_Key, Path | None] = {}

    def add(self, result: PartResult, recipe: KnownRecipe) -> None:
        """Count a part's defects."""
        if not result.defects:
            return
        if recipe.is_tracked:
            self.unplaced += len(result.defects)
            return
        positions = {image.file: position for position, image in enumerate(result.images)}
        for defect in result.defects:
            position = positions[defect.image]
            pose, limits = result.images[position].pose, recipe.limits_of(position, defect.image)
            x1, y1, x2, y2 = defect.xyxy
            x, y = (x1 + x2) / 2, (y1 + y2) / 2
            job, view = job_of(result), recipe.view_at(position)
            if pose is None:
                key = _Key(job, view, False, None, limits.size if limits else None)
            else:
                key = _Key(job, view, True, recipe.reference_sha256, None)
                self._references.setdefault(key, recipe.reference)
                x, y = pose.to_reference([x, y]).tolist()
            pixel = math.floor(x), math.floor(y), defect.class_name
            self._pixels.setdefault(key, Counter())[pixel] += 1

    def in_order(self) -> tuple[DefectMap, ...]:
        """Return a map for each view that has a defect."""
        return tuple(map(self._map_of, self._pixels))

    def _map_of(self, key: _Key) -> DefectMap:
        pixels, reference, size = self._pixels[key], self._references.get(key), key.size_wh
        if reference is not None:
            height, width = read_image(reference).shape[:2]
            size = width, height
        extent = max(1, *(x + 1 for x, _, _ in pixels)), max(1, *(y + 1 for _, y, _ in pixels))
        width, height = size or extent
        side = math.ceil(max(width, height) / _CELLS_ALONG)
        counts: dict[tuple[int, int], Counter[str]] = {}
        for (x, y, class_name), count in pixels.items():
            # A defect that lies past the edge counts in the cell at the edge.
            column, row = min(max(x, 0), width - 1) // side, min(max(y, 0), height - 1) // side
            counts.setdefault((column * side, row * side), Counter())[class_name] += count
        cells = [Cell(x, y, classes) for (x, y), classes in sorted(counts.items())]
        cells.sort(key=lambda cell: -cell.classes.total())
        return DefectMap(
            job=key.job,
            view=key.view,
            is_on_part=key.is_on_part,
            reference=reference,
            size_wh=(width, height),
            is_size_known=size is not None,
            cell_size=side,
            cells=tuple(cells),
        )
