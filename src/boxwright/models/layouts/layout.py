"""`Layout`: all that Boxwright knows about one family of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from boxwright.models.layouts.raw import Candidates, Raw
from boxwright.models.prepare import Preparation


class MisfitError(Exception):
    """A model's outputs cannot be read in a layout. The message says what the layout needs."""


class Shapes(NamedTuple):
    """The shape of each output for one image, by name and in the model's order."""

    outputs: Mapping[str, tuple[int, ...]]
    input_wh: tuple[int, int]
    name_count: int | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {shape}" for name, shape in self.outputs.items())

    def table(self, form: str) -> tuple[int, int, int]:
        """Measure the first output: its two sides, and how many mask prototypes go with it."""
        main, *others = self.outputs.values()
        need(len(main) == 3 and main[0] == 1, f"a first output of {form}")
        has_masks = len(others) == 1 and len(others[0]) == 4 and others[0][0] == 1
        return main[1], main[2], others[0][1] if has_masks else 0

    def scores_and_boxes(self, scores: str, boxes: str) -> int:
        """Check a pair of outputs that have a row for each box, and count the score columns."""
        form = f"{scores} (1, boxes, classes) and {boxes} (1, boxes, 4)"
        of_scores = self.outputs.get(scores, ())
        need(len(of_scores) == 3 and of_scores[0] == 1, form)
        rows = of_scores[1]
        need(rows > 0 and self.outputs.get(boxes) in ((1, rows, 4), (1, rows, 1, 4)), form)
        return of_scores[2]


def need(holds: bool, what: str) -> None:
    """Raise a `MisfitError` unless the outputs are `what` a layout needs."""
    if not holds:
        raise MisfitError(f"needs {what}")


@dataclass(frozen=True)
class Layout:
    """How a family's input is prepared and its outputs are read.

    Attributes:
        name: what users call it.
        count_slots: checks the shapes at load, and raises `MisfitError` if they do not fit. It
            gives the number of class slots, or None if the model gives class ids.
        read: turns one image's outputs into candidates. It is None for maps and scores, which
            have a `MapReader`.
        preparation: the input that the family's own code makes.
        iou: the NMS threshold; None if the family needs no NMS.
        size_follows_image: the input's size may be left open, and then depends on the image.
        may_have_spare_slot: a slot more than there are names is usual.
        has_no_object_slot: `read` itself drops a last slot, which `count_slots` leaves out.
        caveat: what the file cannot tell, and the user should check.
    """

    name: str
    count_slots: Callable[[Shapes], int | None]
    read: Callable[[Raw], Candidates] | None
    preparation: Preparation
    iou: float | None = None
    size_follows_image: bool = False
    may_have_spare_slot: bool = False
    has_no_object_slot: bool = False
    caveat: str | None = None
