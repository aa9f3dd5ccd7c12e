"""Models whose file fixes how many images go through at once.

Spare slots are filled with copies of a real image, never with blanks. So whatever a network does
across its batch, nothing but real pixels can reach a result. The copies must agree, which
shows that no slot is blind.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError

MAX_BATCH_SIZE = 32
BATCH_CURE = "Export it with a batch size of 1"

# YOLOv7 lists the boxes of all images together: the image's number, corners, class and score.
_LIST_COLUMNS = 7
_TRIAL_BLOCK = 16
# A device may round a little differently from slot to slot.
_SLACK = 0.01
_COPIES_DIFFER = (
    "the model gave different results for copies of one image, so a slot of its batch can miss "
    f"defects. {BATCH_CURE}"
)

Outputs = list[Array]


@dataclass(frozen=True)
class FixedBatch:
    """How images go into a batch of `size`, and how each one's outputs come out of it.

    With `is_one_list`, the only output has a row for each box, which starts with its image's
    number. Otherwise the first axis of every output is the batch.
    """

    size: int
    is_one_list: bool

    @classmethod
    def of(cls, size: int, output_shapes: Sequence[Sequence[Any]]) -> Self:
        """Judge by the shapes that the file states, since a list can have `size` rows by chance."""
        sides = [side if isinstance(side, int) else None for side in output_shapes[0]]
        is_list = sides in ([None, _LIST_COLUMNS], [1, None, _LIST_COLUMNS])
        return cls(size, is_list and len(output_shapes) == 1)

    def filled(self, images: Sequence[Array]) -> Array:
        """Stack prepared images, and repeat the last one until the batch is full."""
        return np.concatenate([*images, *[images[-1]] * (self.size - len(images))])

    def split(self, outputs: Outputs, count: int) -> list[Outputs]:
        """Give the outputs of the first `count` slots, each as if it had been run alone."""
        if self.is_one_list:
            return [[rows] for rows in self._rows_by_slot(outputs[0], count)]
        for output in outputs:
            if output.shape[:1] != (self.size,):
                raise InputError(
                    f"the model takes {self.size} images at once, and its output of shape "
                    f"{output.shape} does not have a part for each. {BATCH_CURE}"
                )
            if not _are_alike(output[count - 1 :]):
                raise InputError(_COPIES_DIFFER)
        return [[output[slot : slot + 1] for output in outputs] for slot in range(count)]

    def _rows_by_slot(self, output: Array, count: int) -> list[Array]:
        table = output.reshape(-1, _LIST_COLUMNS)
        by_slot = [table[table[:, 0] == slot] for slot in range(self.size)]
        if sum(map(len, by_slot)) != len(table):
            raise InputError(
                f"the model's first column is not the number of one of its {self.size} images. "
                f"{BATCH_CURE}"
            )
        if len({len(rows) for rows in by_slot[count - 1 :]}) > 1:
            raise InputError(_COPIES_DIFFER)
        for rows in by_slot:
            rows[:, 0] = 0
        return [rows if output.ndim == 2 else rows[None] for rows in by_slot[:count]]

    def keeps_images_apart(
        self, run: Callable[[Sequence[Array]], list[Outputs]], input_shape: tuple[int, ...]
    ) -> bool:
        """Try whether an image's outputs are the same in every slot, and beside any others.

        Outputs that are alike for two different images, as when nothing is found, prove nothing.
        Nor does any trial show that the images do not compete for the rows of one list.
        """
        if self.is_one_list:
            return False
        images = [_trial_image(seed, input_shape) for seed in range(self.size)]
        together = run(images)
        moved_on = run([images[-1], *images[:-1]])
        for slot in range(self.size):
            in_place, moved = together[slot - 1], moved_on[slot]
            if not all(_equal(in_place, moved)) or any(_equal(in_place, together[slot])):
                return False
        darkest_and_brightest = 0, -1
        return all(all(_equal(run([images[i]])[0], together[i])) for i in darkest_and_brightest)


def _are_alike(copies: Array) -> bool:
    if (copies[1:] == copies[0]).all():  # This is the usual case, and much quicker to tell.
        return True
    return np.allclose(copies[1:], copies[0], rtol=_SLACK, atol=_SLACK, equal_nan=True)


def _equal(first: Outputs, second: Outputs) -> list[bool]:
    return [np.array_equal(a, b) for a, b in zip(first, second, strict=True)]


def _trial_image(seed: int, shape: tuple[int, ...]) -> Array:
    """Random blocks. Each image is brighter than the one before, so that a shared scale shows."""
    _, channels, height, width = shape
    blocks = (1, channels, height // _TRIAL_BLOCK + 1, width // _TRIAL_BLOCK + 1)
    values = np.random.default_rng(seed).random(blocks, np.float32) * (seed + 1) / (seed + 2)
    return values.repeat(_TRIAL_BLOCK, axis=2).repeat(_TRIAL_BLOCK, axis=3)[..., :height, :width]
