"""Drawing a part's picture: from the image that was judged, or from its record and original."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.background import give_way
from boxwright.boxes.overlap import Position
from boxwright.detections.container import Detections
from boxwright.drawing.draw import default_labels
from boxwright.drawing.pictures import Note, labelled_picture
from boxwright.errors import BoxwrightError, InputError
from boxwright.inspection.check_results import IN_PLACE
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import read_preview
from boxwright.media.reduced import as_jpeg, reduced
from boxwright.recipes.regions import PlacedRegion, are_inside, regions_of_view
from boxwright.recipes.tables import RecipeTable
from boxwright.records.originals import read_original
from boxwright.records.recipe_archive import read_archived_table
from boxwright.sources.files import read_again
from boxwright.sources.frame import Frame

FOLDER_NAME = "failed"

LONGEST_SIDE = 4096
_QUALITY = 90
_REGION_COLORS = {"inspect": (0, 200, 255), "ignore": (150, 150, 150)}
# The green is the lighter by far, so that the two differ for those who cannot tell their hues.
_GOOD, _BAD, _UNJUDGED = (60, 220, 110), (225, 20, 30), (255, 170, 0)


def views_to_show(result: PartResult) -> list[int]:
    """List a part's images by their positions, beginning with those that show why it failed."""
    broken = {rule.class_name for rule in result.rules}
    files = {defect.image for defect in result.defects if defect.class_name in broken}
    failing = {check.view for check in result.failed_checks}
    failing |= {number for number, image in enumerate(result.images) if image.file in files}
    return sorted(range(len(result.images)), key=lambda number: number not in failing)


def encoded_picture(
    image: InspectedImage, result: PartResult | None = None, longest_side: int = LONGEST_SIDE
) -> bytes:
    """Draw an image with its regions, its checks and what counted, each as good or bad.

    Pixels that were let go are read again.
    """
    frame = read_again(image.frame)
    if frame.image is None:
        raise OSError(frame.error)
    image = replace(image, frame=frame, size_wh=(frame.image.shape[1], frame.image.shape[0]))
    return drawn_on(shown_pixels(image, longest_side), image, result, longest_side)


def shown_pixels(image: InspectedImage, longest_side: int) -> Array:
    """Give an image that has its pixels in 8 bits, in colour if it is raw, and near this size."""
    assert image.frame.image is not None
    return reduced(image.frame.image, longest_side, image.bayer)


def drawn_on(
    pixels: Array, image: InspectedImage, result: PartResult | None, longest_side: int
) -> bytes:
    """Draw as `encoded_picture` does, on pixels that show the whole image at any size."""
    counted = Detections.empty() if image.counted is None else image.counted
    is_in_place = counted.data.get(IN_PLACE, np.zeros(len(counted), bool))
    colors = _colors_of(counted, is_in_place, image, result)
    texts = zip(default_labels(counted), is_in_place, strict=True)
    give_way()
    picture = labelled_picture(
        pixels,
        replace(counted, data=counted.data | {"color": colors}),
        longest_side,
        [(region.points, _REGION_COLORS[region.mode]) for region in image.regions],
        _notes_on_checks(image),
        ["" if has_place else " ".join(parts) for parts, has_place in texts],
        image.size_wh,
    )
    give_way()
    return as_jpeg(picture, _QUALITY)


def _colors_of(
    counted: Detections, is_in_place: Array, image: InspectedImage, result: PartResult | None
) -> Array:
    """A detection is bad if it is one too many: for its class's rule, or for a check's place."""
    if result is None or result.verdict == "ERROR" or not len(counted):
        return np.tile(_UNJUDGED, (len(counted), 1))
    too_many = [rule.class_name for rule in result.rules if rule.rule == "allowed"]
    is_bad = np.isin(counted.data["class_name"], too_many) & ~is_in_place
    centres = counted.get_anchor_coordinates(Position.CENTER)
    for check, outline in zip(image.checks, image.check_outlines, strict=True):
        if isinstance(check.value, int) and check.max is not None and check.value > check.max:
            is_bad |= is_in_place & (True if outline is None else are_inside(centres, outline))
    return np.where(is_bad[:, None], _BAD, _GOOD)


def _notes_on_checks(image: InspectedImage) -> list[Note]:
    """Those that failed come first. A count that is right needs no words, and there may be many."""
    notes = []
    for check, outline in zip(image.checks, image.check_outlines, strict=True):
        text = "" if check.passed and check.is_count else str(check)
        color = _GOOD if check.passed else _BAD
        notes.append(Note(outline, color, text, is_tinted=check.is_count and not check.passed))
    return sorted(notes, key=lambda note: note.color != _BAD)


def stored_picture(
    folder: Path, result: PartResult, view: int, longest_side: int | None = None
) -> bytes | None:
    """Return a record's picture from an output folder, or else draw it on its original."""
    if not 0 <= view < len(result.images):
        return None
    image = result.images[view]
    if image.picture is not None:
        path = folder / FOLDER_NAME / Path(image.picture).name
        with contextlib.suppress(OSError, BoxwrightError):  # It is yet to be drawn, or has gone.
            if longest_side is None:
                return path.read_bytes()
            return as_jpeg(np.asarray(read_preview(path, longest_side)), _QUALITY)
    try:
        frame = read_original(folder, image)
    except (InputError, FileNotFoundError):  # An image that could not be read is kept as it came.
        return None
    if frame is None or frame.image is None or frame.sha256 != image.sha256:
        return None
    recipe = read_archived_table(folder, result.recipe_sha256)
    recorded = as_recorded(frame, result, view, recipe)
    return encoded_picture(recorded, result, longest_side or LONGEST_SIDE)


def as_recorded(
    frame: Frame, result: PartResult, view: int, recipe: RecipeTable | None
) -> InspectedImage:
    """Put together what a picture shows of one view, from its record and the recipe's tables."""
    image, record = _with_findings(frame, result), result.images[view]
    if recipe is None:
        return image
    own = recipe.as_view(record.view_name)
    drawn = [
        PlacedRegion(each.mode, np.array(each.points), views=tuple(each.views))
        for each in own.regions
    ]
    regions = regions_of_view(drawn, view, frame.name)
    if own.fixture is not None:
        pose = record.pose
        regions = () if pose is None else tuple(region.moved_to(pose) for region in regions)
    return replace(image, regions=regions, bayer=own.model.bayer)


def picture_with_defects(
    frame: Frame, result: PartResult, longest_side: int = LONGEST_SIDE
) -> bytes:
    """Draw on one of a part's images the defects and failed checks that a result has for it."""
    return encoded_picture(_with_findings(frame, result), result, longest_side)


def _with_findings(frame: Frame, result: PartResult) -> InspectedImage:
    views = {number for number, image in enumerate(result.images) if image.file == frame.name}
    failed = tuple(check for check in result.failed_checks if check.view in views)
    outlines = tuple(np.array(check.outline) if check.outline else None for check in failed)
    counted = _recorded_defects(result, frame.name)
    return InspectedImage(frame, counted=counted, checks=failed, check_outlines=outlines)


def _recorded_defects(result: PartResult, file: str) -> Detections:
    defects = [defect for defect in result.defects if defect.image == file]
    names = np.array([defect.class_name for defect in defects], str)
    corners = [defect.corners for defect in defects]
    return Detections(
        np.reshape([defect.xyxy for defect in defects], (-1, 4)),
        confidence=np.array([defect.confidence for defect in defects]),
        data={"class_name": names},
        corners=np.array(corners) if corners and all(corners) else None,
    )
