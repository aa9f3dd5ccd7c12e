"""One colour per class id, the same in every picture, chart and run."""

import colorsys

# Far apart in hue, and strong enough to stand out on grey metal as on black or white.
_PALETTE = (
    (230, 57, 70),
    (29, 127, 237),
    (36, 176, 86),
    (255, 159, 10),
    (168, 85, 247),
    (6, 190, 205),
    (240, 82, 176),
    (163, 190, 20),
    (176, 106, 52),
    (92, 92, 224),
)
# Stepping round the hue circle by the golden ratio never lands near a recent hue.
_HUE_STEP = 0.618033988749895


def class_color(class_id: int) -> tuple[int, int, int]:
    """The RGB colour of a class."""
    if 0 <= class_id < len(_PALETTE):
        return _PALETTE[class_id]
    red, green, blue = colorsys.hsv_to_rgb(class_id * _HUE_STEP % 1, 0.75, 0.7 + class_id % 3 / 8)
    return round(255 * red), round(255 * green), round(255 * blue)
