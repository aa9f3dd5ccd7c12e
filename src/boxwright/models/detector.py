"""What a user may give as a detector, a model file or any callable; and `detect_tiled`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from boxwright.arrays import Array, as_size
from boxwright.detections.container import Detections
from boxwright.errors import InputError, WrongTypeError
from boxwright.models.darknet_model import Names
from boxwright.models.model import Model
from boxwright.models.tiling import across_and_down, run_on_tiles
from boxwright.storage.files import StrPath
from boxwright.storage.hashed_zip import HashedZip


class Detector(Protocol):
    """Any callable from an RGB or grey image to its detections."""

    def __call__(self, image: Array, /) -> Detections: ...


@dataclass(frozen=True)
class ModelFile:
    """Where a model is, and how it is opened. The fields are arguments of `load_model`.

    If it lies `inside` a job, its paths go through that file, as in `line.job/models/1/a.onnx`.
    """

    path: StrPath
    weights: StrPath | None = None
    names: Names = None
    layout: str | None = None
    provider: str = "cpu"
    threads: int = 0
    inside: HashedZip | None = None


def detect_tiled(
    image: Array,
    detector: Detector,
    tile: int | tuple[int, int] = 640,
    overlap: int | tuple[int, int] = 64,
    *,
    class_agnostic: bool = False,
) -> Detections:
    """Run a detector on overlapping tiles of a large image, and join the results.

    Pieces of a defect that a seam cut, and a defect that two tiles saw, become one detection. It
    has the box around the pieces, the union of their masks, the smallest rectangle around their
    corners, and the confidence and class of the best piece.

    Args:
        image: an (H, W) or (H, W, channels) array. The detector gets views of it, not copies.
        detector: any callable from an image to `Detections`. It gets one tile at a time, but a
            model from `load_model` runs on several side by side.
        tile: the side, or the width and height, of a tile.
        overlap: the least number of pixels that neighbouring tiles share: one number, or one across
            and one down.
        class_agnostic: also join pieces that were given different classes.

    Returns:
        The detections, in the pixels of the whole image.

    Notes:
        The overlap may be up to three quarters of the tile. Boxes of two tiles are compared only
        within the strip that both tiles see. There, two views of one defect coincide even if a seam
        cut them, and a neighbour does not. Scores play no part, and two different boxes that were
        seen whole are never joined.

        The regions of a model's map are joined where their pixels touch, before any is dropped for
        its score. A score for a whole tile stays one detection over that tile.

        To run tiles side by side on the CPU, a model is opened a second time. That takes memory for
        a second copy of its weights. The results are the same as one tile at a time.

    Examples:
        >>> model = bw.load_model("plates.onnx")
        >>> frame = np.hstack([bw.read_image("good.jpg"), bw.read_image("bad.jpg")])
        >>> found = bw.detect_tiled(frame, model, tile=(960, 600), overlap=100)
        >>> found.data["class_name"].tolist()
        ['pit']
    """
    tile_wh = as_size(across_and_down(tile, "tile"), "tile")
    pixels = np.asarray(image)
    if pixels.ndim < 2 or not pixels.size or not callable(detector):
        raise InputError("detect_tiled takes an image, and then a detector to call on its tiles")
    if type(detector) is not Model:
        return run_on_tiles(
            pixels, partial(_call_on_each, detector), tile_wh, overlap, class_agnostic
        )
    return detector.on_tiles(pixels, tile_wh, overlap, class_agnostic)


def _call_on_each(detector: Detector, tiles: Iterable[Array]) -> Iterator[Detections]:
    for tile in tiles:
        found = detector(tile)
        if not isinstance(found, Detections):
            raise WrongTypeError(f"the detector must return Detections, not {type(found).__name__}")
        yield found
