"""Pictures of brushed metal plates on a belt, with scratches, pits and stains at known places."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from boxwright.arrays import Array

SIZE_WH = (960, 600)
CLASS_NAMES = ("scratch", "pit", "stain")
# The demo's network learnt from this seed, so plates that are shown or scored must have others.
TRAINING_SEED = 1000

_PLATE = np.array([110, 70, 850, 530])
_HOLES = [(160, 120), (800, 120), (160, 480), (800, 480)]
_DEFECT_AREA = (250, 170), (710, 430)
_PATCH = 280  # Each defect is painted on a square of this side around its centre.
_SUPERSAMPLE = 3


def plate(rng: np.random.Generator, tint: Array, defects: list[int]) -> tuple[Array, Array]:
    """One RGB frame under a clip's lighting `tint`, and the (n, 4) boxes of the given classes."""
    shift = rng.integers(-22, 23, 2)
    pixels = _bare_plate(rng, shift)[:, :, None] * tint.astype(np.float32)
    boxes = []
    for class_id in defects:
        cover, color = (_scratch, _pit, _stain)[class_id](rng)
        x, y = rng.integers(*_DEFECT_AREA) + shift - _PATCH // 2
        patch = pixels[y : y + _PATCH, x : x + _PATCH]
        patch += cover[:, :, None] * (color * tint - patch)
        rows, columns = np.nonzero(cover > 0.2 * cover.max())
        boxes.append([x + columns.min(), y + rows.min(), x + columns.max() + 1, y + rows.max() + 1])
    margin = np.array([-3, -3, 3, 3])
    return pixels.clip(0, 255).astype(np.uint8), np.reshape(boxes, (-1, 4)) + margin


def _noise(rng: np.random.Generator, grain_wh: tuple[int, int], size_wh: tuple[int, int]) -> Array:
    """Smooth noise with about `grain_wh` features across and down."""
    coarse = Image.fromarray(rng.standard_normal(grain_wh[::-1], np.float32))
    return np.asarray(coarse.resize(size_wh, Image.Resampling.BICUBIC))


def _bare_plate(rng: np.random.Generator, shift: Array) -> Array:
    outline = Image.new("L", SIZE_WH)
    pen = ImageDraw.Draw(outline)
    pen.rounded_rectangle((_PLATE + np.tile(shift, 2)).tolist(), 30, fill=255)
    for hole in _HOLES:
        pen.circle((hole + shift).tolist(), 24, fill=190)
        pen.circle((hole + shift).tolist(), 17, fill=0)
    cover = np.asarray(outline.filter(ImageFilter.BoxBlur(1)), np.float32) / 255
    sheen = 26 * np.cos(np.linspace(-2, 2, SIZE_WH[0], dtype=np.float32) + rng.uniform(-0.6, 0.6))
    metal = 150 + sheen + 4.5 * _noise(rng, (10, 520), SIZE_WH) + 4 * _noise(rng, (5, 4), SIZE_WH)
    belt = 34 + 3 * _noise(rng, (240, 24), SIZE_WH)
    return belt + cover * (metal - belt) + 2 * rng.standard_normal(cover.shape, np.float32)


def _scratch(rng: np.random.Generator) -> tuple[Array, Array]:
    along = np.linspace(-0.5, 0.5, 24)
    curve = (along + 1j * rng.normal(0, 0.2) * along**2) * rng.uniform(50, 220)
    points = (curve * np.exp(1j * rng.uniform(0, np.pi)) + _PATCH / 2 * (1 + 1j)) * _SUPERSAMPLE
    canvas = Image.new("L", (_PATCH * _SUPERSAMPLE,) * 2)
    line = [(point.real, point.imag) for point in points]
    ImageDraw.Draw(canvas).line(line, 255, int(rng.integers(4, 8)), "curve")
    depth = np.clip(0.75 + 0.15 * _noise(rng, (24, 24), (_PATCH, _PATCH)), 0.4, 1)
    shade = rng.choice([70, 250])
    return np.asarray(canvas.reduce(_SUPERSAMPLE)) / 255 * depth, np.full(3, shade)


def _distance_from_centre(stretch: float) -> Array:
    axis = np.arange(_PATCH) - _PATCH / 2
    return np.hypot(axis * stretch, axis[:, None] / stretch)


def _pit(rng: np.random.Generator) -> tuple[Array, Array]:
    distance = _distance_from_centre(rng.uniform(0.85, 1.2))
    return np.clip((rng.uniform(3.5, 8) - distance) / 2.5, 0, 0.85), np.full(3, 45)


def _stain(rng: np.random.Generator) -> tuple[Array, Array]:
    distance = _distance_from_centre(rng.uniform(0.75, 1.35)) / rng.uniform(20, 52)
    ragged = distance * (1 + 0.14 * _noise(rng, (12, 12), (_PATCH, _PATCH)).clip(-2, 2))
    return np.clip((1 - ragged) * 4, 0, 1) * (0.35 + 0.25 * ragged), np.array([105, 78, 42])
