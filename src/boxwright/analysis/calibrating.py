"""`calibrate`: write a view's perspective and lens into a recipe, from a chessboard."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxwright.arrays import Array
from boxwright.drawing.draw import color_canvas, pen_sizes, stroke
from boxwright.errors import FileError, InputError
from boxwright.media.bayer import demosaic
from boxwright.media.images import read_image
from boxwright.media.pixels import checked_image
from boxwright.metrology.calibration import Calibration
from boxwright.metrology.chessboard import find_corners
from boxwright.metrology.fitting import checked_board, fit_calibration
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.recipes.rules import Rules
from boxwright.storage.files import StrPath, write_file
from boxwright.storage.toml_file import TomlFile

# A scale that changes by more than this factor is more likely a typing mistake than a moved camera.
_MOST_CHANGE = 1.05
_AREA_COLOR, _CORNER_COLOR = (0, 114, 255), (255, 140, 0)


@dataclass(frozen=True, eq=False)
class Calibrated:
    """What `calibrate` found.

    Attributes:
        calibration: what takes pixels to millimetres.
        corners: the board's inner corners in pixels, as (rows, columns, 2).
        pixels: the picture.

    Examples:
        >>> board = np.kron(np.indices((7, 10)).sum(axis=0) % 2, np.full((50, 50), 200, np.uint8))
        >>> result = bw.calibrate(np.pad(board, ((0, 350), (0, 0))), square_mm=10)
        >>> round(result.share_covered, 2), round(result.mm_per_pixel[0], 3)
        (0.5, 0.2)
    """

    calibration: Calibration
    corners: Array = field(repr=False)
    pixels: Array = field(repr=False)

    @property
    def mm_per_pixel(self) -> tuple[float, float]:
        """The least and the greatest size of a pixel on the board."""
        sizes = _pixel_sizes(self.calibration, self.corners)
        return float(sizes.min()), float(sizes.max())

    @property
    def share_covered(self) -> float:
        """The share of the frame that is calibrated."""
        x, y = self.calibration.outline.T
        area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
        return float(area / np.prod(self.calibration.size))

    def draw(self) -> Array:
        """Give the picture with the board's corners and the calibrated area drawn on it."""
        canvas = color_canvas(self.pixels)
        outline = self.calibration.outline
        stroke(canvas, [np.vstack([outline, outline[:1]])], [_AREA_COLOR])
        arms = 2 * pen_sizes(canvas)[0] * np.array([[[-1, -1], [1, 1]], [[-1, 1], [1, -1]]])
        crosses = list((self.corners.reshape(-1, 1, 1, 2) + arms).reshape(-1, 2, 2))
        stroke(canvas, crosses, [_CORNER_COLOR] * len(crosses))
        return canvas

    def as_json(self) -> dict[str, Any]:
        """Give the result as plain values.

        Keys:

        - Every key of the recipe's `[calibration]`.
        - `mm_per_pixel`: the least and the greatest size of a pixel on the board.
        - `share_covered`: the share of the frame that is calibrated.
        - `outline`, `corners`: the calibrated area and the board's inner corners, as x, y in
          pixels.
        """
        return {
            **self.calibration.model_dump(mode="json"),
            "mm_per_pixel": list(self.mm_per_pixel),
            "share_covered": self.share_covered,
            "outline": self.calibration.outline.round(1).tolist(),
            "corners": self.corners.round(3).tolist(),
        }


def calibrate(
    image: StrPath | Array | Image.Image,
    recipe: StrPath | None = None,
    *,
    square_mm: float,
    squares: tuple[int, int] = (10, 7),
    view: str | None = None,
    force: bool = False,
) -> Calibrated:
    """Find a view's perspective and lens from one picture of a chessboard.

    The board must lie flat, at the height of what is measured, and cover every place where
    something is measured. The recipe is changed only if the whole board is found and fits well.

    Args:
        image: the picture, as a file or as pixels, taken just as the parts' images are.
        recipe: the recipe file to write it into. It replaces an earlier calibration or
            `mm_per_pixel`. With None, nothing is written.
        square_mm: the side of one square, in millimetres.
        squares: how many squares the board has each way, in either order.
        view: the name of the recipe's view that took the picture, if it has views.
        force: write it even if the scale is over 5% from the one that the recipe has.

    Returns:
        The result. Its `calibration` has `to_mm`, and states its error as `error_mm` and
            `error_percent`.

    Notes:
        A board needs 6 to 100 squares each way. They must be 12 pixels wide, or 25 in a frame of
        over 6 megapixels. The outer squares may run off the frame.

        To find the error, some corners are fitted and every length between the others is measured.
        That is done for each half of the corners, and for the rim. The stated error is the 95th
        percentile in the worst of the three. The board is refused if that is over 2%, or if a
        corner is 3% of a square out of place. The error does not include the printer's, or that of
        a part at another height.

    Examples:
        >>> board = np.kron(np.indices((7, 10)).sum(axis=0) % 2, np.full((50, 50), 200, np.uint8))
        >>> calibration = bw.calibrate(board, "recipe.toml", square_mm=10).calibration
        >>> calibration.to_mm([[100, 100], [400, 100]]).round(2).tolist()
        [[20.0, 20.0], [80.0, 20.0]]
    """
    squares = checked_board(squares, square_mm)
    if recipe is None and view is not None:
        raise InputError("`view` names a view of a recipe, so give `recipe` too")
    pixels = read_image(image) if isinstance(image, str | os.PathLike) else checked_image(image)
    size_wh = pixels.shape[1], pixels.shape[0]
    target = None if recipe is None else _Target.read(recipe, view, size_wh)
    if target and target.rules.model.bayer and pixels.ndim == 2:
        pixels = demosaic(pixels, target.rules.model.bayer)

    corners = find_corners(pixels, squares)
    result = Calibrated(fit_calibration(corners, square_mm, size_wh), corners, pixels)
    if target:
        target.check_size(size_wh)
        if not force:
            target.check_scale(result)
        target.write(result.calibration)
    return result


@dataclass(frozen=True)
class _Target:
    """The place in a recipe that a calibration goes to.

    Attributes:
        keys: the path of its table: none, or "views" and a name.
        written: what that table holds now.
        rules: those that the view will have, but with a stand-in for its calibration.
    """

    file: TomlFile
    keys: tuple[str, ...]
    written: dict[str, Any]
    rules: Rules

    @classmethod
    def read(cls, recipe: StrPath, view: str | None, size_wh: tuple[int, int]) -> "_Target":
        refuse_to_edit_job(recipe)
        file = TomlFile.read(recipe)
        written = file.values()
        views = written["views"] if isinstance(written.get("views"), dict) else {}
        tables: list[tuple[str, ...]] = [
            ("views", name) for name, table in views.items() if isinstance(table, dict)
        ]
        # A recipe with sizes in millimetres cannot be read until each of its views has a scale.
        editor = RecipeEditor(file.text)
        for keys in tables or [()]:
            editor.set_calibration(_stand_in(size_wh), *keys)
        try:
            rules = Rules.parse(TomlFile.draft(recipe, editor.text)).named_view(view)
        except FileError as error:  # The stand-ins have moved its lines.
            raise FileError(error.file, error.cause, error.cure) from None
        if view is None:
            return cls(file, (), written, rules)
        return cls(file, ("views", view), written["views"][view], rules)

    def check_size(self, size_wh: tuple[int, int]) -> None:
        """Raise if the recipe takes no frame of the picture's size."""
        frames = self.rules.frames
        if frames and not any(frame.check_size(size_wh) for frame in frames):
            raise InputError(
                "the picture is {}x{}, which is not a size that the recipe's [image] allows. Take "
                "it as the parts' images are taken, with no crop or resize".format(*size_wh)
            )

    def check_scale(self, result: Calibrated) -> None:
        """Raise if the new scale is far from the old one, as it is when `square_mm` is wrong."""
        before, now = self._scales(result)
        if not 1 / _MOST_CHANGE <= now / before <= _MOST_CHANGE:
            raise InputError(
                f"a pixel is now {now:.4g} mm, and was {before:.4g} mm in the recipe. Check "
                "`square_mm` with a ruler. If it is right, pass `force=True`"
            )

    def _scales(self, result: Calibrated) -> tuple[float, float]:
        """Give a pixel's size before and now. They are equal if there is nothing to compare."""
        if isinstance(scale := self.written.get("mm_per_pixel"), int | float) and scale > 0:
            # It may have been measured anywhere in the frame.
            return scale, float(np.clip(scale, *result.mm_per_pixel))
        try:
            earlier = Calibration.checked(**self.written["calibration"])
        except (KeyError, TypeError, InputError):  # There is none, or one that needs replacing.
            return 1, 1
        corners = result.corners.reshape(-1, 2)
        shared = corners[earlier.covers(corners)]
        before, now = _pixel_sizes(earlier, shared), _pixel_sizes(result.calibration, shared)
        if not len(before) or earlier.size != result.calibration.size:
            return 1, 1
        return float(before.mean()), float(now.mean())

    def write(self, calibration: Calibration) -> None:
        text = RecipeEditor(self.file.text).set_calibration(calibration, *self.keys).text
        if TomlFile.read(self.file.path).sha256 != self.file.sha256:
            raise InputError(f"{self.file.path} was edited meanwhile. Calibrate again")
        write_file(Path(self.file.path).resolve(), text)


def _stand_in(size_wh: tuple[int, int]) -> Calibration:
    return Calibration.checked(
        size=size_wh,
        centre=(0, 0),
        lens=(0, 0),
        perspective=np.eye(3).tolist(),
        area_mm=(0, 0, 2, 2),
        error_mm=0,
        error_percent=0,
    )


def _pixel_sizes(calibration: Calibration, corners: Array) -> Array:
    """Give the millimetres that a step right, and one down, make at each covered corner."""
    steps = corners.reshape(-1, 1, 2) + np.array([[0, 0], [1, 0], [0, 1]])
    covered = steps[calibration.covers(steps.reshape(-1, 2)).reshape(-1, 3).all(axis=1)]
    on_plane = calibration.to_mm(covered.reshape(-1, 2)).reshape(-1, 3, 2)
    return np.linalg.norm(on_plane[:, 1:] - on_plane[:, :1], axis=2).ravel()
