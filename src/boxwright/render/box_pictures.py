"""The Bounding Box Visualizer's pictures: each image with its labels, and each box cut out."""

from pathlib import Path

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.drawing.pictures import crop, labelled_picture
from boxwright.errors import BoxwrightError
from boxwright.media.images import encode_picture, to_8bit
from boxwright.progress import Progress
from boxwright.storage.files import new_pictures_folder, safe_name, write_file
from boxwright.threads import map_ahead

_CROP_QUALITY = 95


def write_box_pictures(
    dataset: Dataset, output: Path, *, with_crops: bool, max_side: int, progress: Progress
) -> list[str]:
    """Fill `pictures/` and `crops/`. Return what went wrong with each image that was not drawn."""
    names = dataset.images.unique_names()
    with (
        new_pictures_folder(output / "pictures") as pictures,
        new_pictures_folder(output / "crops") as crops,
    ):

        def write(image: int) -> str | None:
            sample = dataset[image]
            try:
                pixels = to_8bit(sample.read_image())
            except BoxwrightError as error:
                return str(error)
            content, suffix = encode_picture(labelled_picture(pixels, sample.detections, max_side))
            write_file(pictures / f"{names[image]}{suffix}", content)
            if with_crops:
                _write_crops(dataset, image, pixels, crops, f"{safe_name(names[image])}_{image}")
            return None

        results = progress(map_ahead(write, range(len(dataset))), "Drawing", len(dataset))
        return [failure for failure in results if failure]


def _write_crops(dataset: Dataset, image: int, pixels: Array, folder: Path, stem: str) -> None:
    """Save each box of one image in its class's folder, numbered from 1."""
    for number, (box, _, class_id, _) in enumerate(dataset.batch[image], 1):
        content, suffix = encode_picture(crop(pixels, box), _CROP_QUALITY)
        class_folder = folder / f"{class_id}_{safe_name(dataset.class_names[class_id])}"
        write_file(class_folder / f"{stem}_{number}{suffix}", content)
