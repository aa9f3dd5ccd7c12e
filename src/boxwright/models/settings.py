"""`DetectorSettings`: the one list of the settings that change what a model finds.

The same table is a recipe's `[model]`, a part of `run.json`, and what the command line's flags
fill in. A field that is added here is recorded by `detect`, written into the recipe by `tune`,
and compared by `inspect --detections`.
"""

from typing import Annotated

from pydantic import Field

from boxwright.storage.tables import Amount, Count, Flag, Share, Size, Table, between

DEFAULT_OVERLAP = 64


class DetectorSettings(Table):
    """How a model is run. None leaves a setting to the model, or switches it off.

    Each field's example is shown as a comment in a recipe that does not set it.
    """

    size: Size | None = Field(default=None, examples=["[416, 416]     # The network's input."])
    tile: Size | None = Field(default=None, examples=["640"])
    overlap: Count = Field(default=DEFAULT_OVERLAP, examples=["64"])
    combine_gap: Amount | None = Field(
        default=None,
        examples=["8       # Boxes of one defect class this close together are one defect."],
    )
    iou: Share | None = Field(default=None, examples=["0.45"])
    bits: Annotated[int, between(1, 16, whole=True)] | None = Field(default=None, examples=["12"])
    every_class: Flag | None = None


# A recipe that leaves one of these out gets the model's own value, which only the model knows.
LEFT_TO_THE_MODEL = ("size", "iou")
