"""The copy of its image that a LabelMe file may carry."""

import base64
from typing import Any

from boxwright.errors import FileError
from boxwright.storage.files import MB, read_json

MAX_LABELME_BYTES = 500 * MB


def embedded_image(label_path: str) -> bytes | None:
    """The content of the image file inside a label file, or None if it holds none."""
    if not label_path.lower().endswith(".json"):
        return None
    content = read_json(label_path, MAX_LABELME_BYTES)
    if not isinstance(content, dict) or not content.get("imageData"):
        return None
    return from_base64(content["imageData"], label_path)


def from_base64(text: Any, file: str) -> bytes:
    """Decode a picture that `file` holds as text."""
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        raise FileError(file, "holds a picture that is not base64", "Save it again") from None
