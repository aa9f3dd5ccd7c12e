"""Folders of images with YOLO label files: `<clip>/images` and `<clip>/labels`, or side by side."""

from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import Folder, ImageFile, Listings
from boxwright.datasets.discovery.pairing import IMAGE_FOLDERS, Pairing, images_part
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.formats.writing import Export
from boxwright.datasets.formats.yolo_boxes import read_labelled_images
from boxwright.datasets.formats.yolo_text import label_texts
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError

LAYOUT = "Lay it out as PROJECT/<clip>/images/part_001.jpg with PROJECT/<clip>/labels/part_001.txt"


def read(root: Path, reading: Reading) -> Dataset:
    """Every image under `root`, at any depth."""
    listings = reading.listings
    folders = listings.walk(str(root))
    with_images = [folder for folder in folders if folder.images]
    if not with_images:
        raise FileError(root, "holds no images", LAYOUT)

    pairing = Pairing(root, listings)
    in_clip = {f.path for f in with_images if images_part(_parts_from(root, f)) is not None}
    files: list[ImageFile] = []
    problems = pairing.problems
    for folder in with_images:
        paired = pairing.pair(folder, folder.images)
        if in_clip and folder.path not in in_clip and not any(file.label for file in paired):
            message = f"holds {len(paired)} image(s) outside any `images` folder: not loaded"
            cure = "Move them into a clip if they belong to the dataset"
            problems.append(Problem(folder.path, None, "stray-images", "warning", message, cure))
        else:
            files += paired
    label_folders = [found for f in with_images for found in pairing.label_folders(f.path)]
    problems += _labels_without_images(folders, label_folders)
    pairing.report_orphans()
    if not label_folders and not problems and not any(file.label for file in files):
        message = "holds images but no label files"
        problems.append(Problem(str(root), None, "no-labels", "error", message, LAYOUT))

    names = reading.names or ClassNames.from_files(
        _names_files(root, listings, folders + label_folders, files)
    )
    layout = "clips" if label_folders else "darknet"
    dataset = read_labelled_images(root, layout, files, names, reading.progress)
    dataset.problems.extend(problems)
    return dataset


def write(export: Export) -> None:
    """`[<split>/]<clip>/images` and `labels`. The only format that can hold unlabelled images."""
    dataset = export.dataset
    texts = label_texts(export, polygons=True, confidence=True)
    rows = zip(
        dataset.images.unique_names(), dataset.images.split, dataset.images.labelled, strict=True
    )
    for image, (name, split, labelled) in enumerate(export.track(rows)):
        clip, _, stem = name.rpartition("/")
        export.place_image(image, Path(split, clip, "images", stem))
        if labelled:
            export.write(Path(split, clip, "labels", f"{stem}.txt"), texts[image])
    export.write_names("classes.names")


def _parts_from(root: Path, folder: Folder) -> tuple[str, ...]:
    return Path(folder.path).parts[len(root.parts) - 1 :]


def _labels_without_images(folders: list[Folder], used: list[Folder]) -> list[Problem]:
    """A clip whose images are gone, or are in a format that we do not read."""
    known = {folder.path for folder in used}
    return [
        Problem(
            folder.path,
            None,
            "orphan-label",
            "warning",
            f"holds {len(folder.texts)} label file(s), but there are no images for them",
            "Restore the `images` folder beside it",
        )
        for folder in folders
        if folder.texts and folder.path not in known and Path(folder.path).name.lower() == "labels"
    ]


def _names_files(
    root: Path, listings: Listings, folders: list[Folder], files: list[ImageFile]
) -> list[str]:
    """The project's lists of names. One clip given alone takes them from the project above it."""
    found = {folder.join(name) for folder in folders for name in folder.names_files}
    is_images_folder = root.name.lower() in IMAGE_FOLDERS
    is_one_clip = images_part(tuple(listings[str(root)].folders)) is not None
    if not found and files and (is_images_folder or is_one_clip):
        for parent in list(root.parents)[: 2 if is_images_folder else 1]:
            above = listings[str(parent)]
            found = found or {above.join(name) for name in above.names_files}
    return sorted(found)
