"""Small projects on disk, for tests."""

import io

from PIL import Image

LINE = "0 0.5 0.5 0.2 0.4"
BOX = [40, 24, 60, 56]

TINY_CFG = """\
[net]
width=64
height=64

[convolutional]
filters=4
size=3
stride=8
pad=1

[convolutional]
filters=12

[yolo]
mask=0,1
anchors=8,8, 16,16, 40,40
classes=1
num=3
"""


def image_bytes(size_wh=(100, 80), kind="PNG", **options):
    buffer = io.BytesIO()
    Image.new("RGB", size_wh, (90, 90, 90)).save(buffer, kind, **options)
    return buffer.getvalue()


def write(root, files):
    """Each value is text, bytes, an image's (width, height), or None for a 100x80 image."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, tuple):
            kind = Image.registered_extensions()[path.suffix.lower()]
            content = image_bytes(content or (100, 80), kind)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def one_image(root, label=LINE, names="scratch\npit\n", size_wh=None):
    files = {"clip/images/a.png": size_wh, "clip/labels/a.txt": label, "classes.names": names}
    return write(root / "project", files)


def lines_for(boxes, size_wh):
    """Label text from (class, centre x, centre y, width, height) in pixels."""
    w, h = size_wh
    return "".join(f"{c} {x / w} {y / h} {bw / w} {bh / h}\n" for c, x, y, bw, bh in boxes)


def kinds(dataset):
    return sorted(problem.kind for problem in dataset.problems)
