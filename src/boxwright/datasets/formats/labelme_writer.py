"""Writing a folder that LabelMe and X-AnyLabeling open, to correct its labels."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats.labelme_shapes import NOT_CLASSES
from boxwright.datasets.formats.writing import Export
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask

# The first release of LabelMe that has mask shapes.
_FILE_VERSION = "5.4.0"


def write(export: Export) -> None:
    """Write `[<split>/]<name>.json` beside each image. An unlabelled image gets no file."""
    dataset, images = export.dataset, export.dataset.images
    names = list(dataset.classes.values())
    if len(set(names)) < len(names) or not NOT_CLASSES.isdisjoint(names):
        raise InputError(
            "LabelMe goes by class name, and these repeat or are its own "
            f"({', '.join(sorted(NOT_CLASSES))}): rename them"
        )
    export.lose_columns("confidence", "difficult", "masks")
    for image, name in enumerate(export.track(export.stems)):
        path = export.place_image(image, Path(images.split[image], name))
        if not images.labelled[image]:
            continue
        width, height = images.size_wh[image].tolist()
        content = {
            "version": _FILE_VERSION,
            "flags": {},
            "shapes": _shapes_of(dataset, image),
            "imagePath": path.name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        export.write(path.with_suffix(".json"), json.dumps(content, indent=2) + "\n")
    export.write_names("classes.names")


def _shapes_of(dataset: Dataset, image: int) -> list[dict[str, Any]]:
    found = dataset.batch.detections
    records = []
    for group, row in enumerate(range(*dataset.batch.offsets[image : image + 2]), 1):
        segmentation = None if dataset.segmentations is None else dataset.segmentations[row]
        parts = _parts_of(segmentation)
        if not parts:
            corners = found.xyxy[row].reshape(2, 2).round(6).tolist()
            parts = [{"shape_type": "rectangle", "points": corners}]
        shared = {
            "label": dataset.class_names[dataset.class_id[row]],
            "group_id": group if len(parts) > 1 else None,
            "description": "",
            "flags": {},
        }
        if found.confidence is not None:
            shared["score"] = float(found.confidence[row])
        if "difficult" in found.data and found.data["difficult"][row]:
            shared["difficult"] = True
        records += [shared | part for part in parts]
    return records


def _parts_of(segmentation: Any) -> list[dict[str, Any]]:
    """Polygons, which people can edit. Only a mask with holes has to stay a mask."""
    rings = segmentation or []
    if isinstance(segmentation, dict):
        mask = CompactMask.from_coco_rle([segmentation])
        (pieces,) = mask.to_polygons()
        if any(holes for _, *holes in pieces):
            return [_mask_shape(mask)]
        rings = [outline for outline, *_ in pieces]
    outlines = [np.reshape(ring, (-1, 2)).round(6).tolist() for ring in rings]
    return [{"shape_type": "polygon", "points": points} for points in outlines if len(points) > 2]


def _mask_shape(mask: CompactMask) -> dict[str, Any]:
    """LabelMe places a mask by its first and its last pixel."""
    png = io.BytesIO()
    Image.fromarray(mask.crop(0).astype(np.uint8)).save(png, "PNG")
    return {
        "shape_type": "mask",
        "points": mask.bbox_xyxy[0].reshape(2, 2).tolist(),
        "mask": base64.b64encode(png.getvalue()).decode(),
    }
