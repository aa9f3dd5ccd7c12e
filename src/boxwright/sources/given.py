"""Frames from what a caller hands over: an array, a PIL image or a path, or several of them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.images import checked_image
from boxwright.sources.files import Still
from boxwright.sources.frame import Frame


def given_views(images: Any, *, bgr: bool = False) -> list[Frame | Still]:
    """Make a view of one image, of each in a list, or of each in a dict by its name."""
    if isinstance(images, Mapping):
        return [given_view(image, str(name), bgr=bgr) for name, image in images.items()]
    listed = images if isinstance(images, list | tuple) else [images]
    views: list[Frame | Still] = []
    for number, image in enumerate(listed):
        is_path = isinstance(image, str | os.PathLike)
        name = Path(image).name if is_path else f"view{number}"
        if any(view.name == name for view in views):  # As in top/1.png and side/1.png.
            name = f"view{number}/{name}"
        views.append(given_view(image, name, bgr=bgr))
    return views


def given_view(image: Any, name: str, *, bgr: bool = False) -> Frame | Still:
    """Anything that is no image, such as a camera's None, becomes a frame with an error."""
    if isinstance(image, Frame):
        return image
    if isinstance(image, str | os.PathLike):
        return Still(os.path.abspath(image), name, "")
    try:
        return Frame(0, None, name, "", None, _own_copy(image, bgr))
    except (InputError, TypeError, ValueError, OSError) as error:
        return Frame(0, None, name, "", None, None, f"{name} is no usable image: {error}")


def _own_copy(image: Any, bgr: bool) -> Array:
    """Cameras reuse their buffers, and a part's picture is drawn after its verdict is given."""
    if image is None:
        raise InputError("it is None")
    pixels = checked_image(image)
    if pixels.dtype.kind not in "uif" or (
        pixels.dtype.kind == "f" and not np.isfinite(pixels).all()
    ):
        raise InputError("its pixels are not all numbers")
    if bgr and pixels.ndim == 3:
        pixels = pixels[:, :, ::-1]
    return np.array(pixels, order="C")
