"""A pair of pictures that shows a gap."""

import numpy as np

from boxwright.analysis.qualification.gaps import Sweep
from boxwright.analysis.qualification.result import Example
from boxwright.analysis.qualification.trials import Bench, Setting
from boxwright.arrays import Array
from boxwright.media.bayer import demosaic
from boxwright.media.images import full_scale

_SEEN_IN_THE_WHOLE_FRAME = ("shift", "turn", "cover")
_LEAST_REACH = 48


def example_of(bench: Bench, sweep: Sweep) -> Example | None:
    """One part that passes where the gap begins, as 8-bit pixels: around its defect, or whole."""
    step = next((step for step in sweep.steps if step.is_gap), None)
    if step is None:
        return None
    part = step.escaped[0].part
    view = max(range(len(part.views)), key=lambda number: len(part.boxes[number]))
    frame = part.views[view].read()
    change = Setting(sweep.disturbance, step.strength).change_for(part)
    before, after = frame.image, bench.changed_frame(frame, change).image
    if before is None or after is None:
        return None
    if bayer := bench.engine.rules.model.bayer:
        before, after = demosaic(before, bayer), demosaic(after, bayer)
    white = full_scale(before)
    if len(part.boxes[view]) and sweep.disturbance not in _SEEN_IN_THE_WHOLE_FRAME:
        before, after = (_around(pixels, part.boxes[view][0]) for pixels in (before, after))
    return Example(part.name, step.strength, _in_8_bits(before, white), _in_8_bits(after, white))


def _around(pixels: Array, box: Array) -> Array:
    reach = max(int((box[2:] - box[:2]).max()), _LEAST_REACH)
    last = np.maximum(np.array(pixels.shape[1::-1]) - 2 * reach, 0)
    left, top = ((box[:2] + box[2:]) / 2 - reach).clip(0, last).astype(int)
    return pixels[top : top + 2 * reach, left : left + 2 * reach]


def _in_8_bits(pixels: Array, white: int) -> Array:
    """Both pictures get one scale, or a dimmed one would be brightened again."""
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
