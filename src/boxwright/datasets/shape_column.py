"""The `segmentations` field of a dataset, whose Python objects are made when first asked for."""

from typing import Any

from boxwright.arrays import Array
from boxwright.masks.packed_shapes import PackedShapes


class ShapeColumn:
    """A dataclass field that may be given `PackedShapes`, and always reads as an array or None.

    Making a list for every polygon takes longer than evaluating the boxes does.
    """

    def __get__(self, dataset: Any, owner: type | None = None) -> Array | None:
        if dataset is None:
            return None  # The field's default.
        shapes: Array | PackedShapes | None = vars(dataset)["segmentations"]
        if isinstance(shapes, PackedShapes):
            shapes = vars(dataset)["segmentations"] = shapes.unpacked()
        return shapes

    def __set__(self, dataset: Any, shapes: Array | PackedShapes | None) -> None:
        vars(dataset)["segmentations"] = shapes


def packed_shapes(dataset: Any) -> PackedShapes | None:
    """The dataset's segmentations, if they are still packed."""
    shapes = vars(dataset)["segmentations"]
    return shapes if isinstance(shapes, PackedShapes) else None


def has_segmentations(dataset: Any) -> bool:
    """Whether the dataset has the column. Asking leaves it packed."""
    return vars(dataset)["segmentations"] is not None
