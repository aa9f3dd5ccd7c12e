"""Fits a `.cfg` to a dataset: its anchors, its number of classes, and how it is trained."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.network import Network
from boxwright.errors import InputError

# Darknet refuses to train with a batch of 1, and warns under this.
_LEAST_BATCH = 8
# The figures that Darknet's manual gives for training on one's own classes.
_BATCH, _SUBDIVISIONS = 64, 16
_BATCHES_PER_CLASS, _LEAST_BATCHES = 2000, 6000
_BURN_IN = 1000
# Darknet trains on no more boxes of an image than each head's `max`, which is this by default.
DEFAULT_MAX_BOXES = 200


@dataclass(frozen=True)
class Schedule:
    """New values for the `[net]` section, and for every `[yolo]` section."""

    net: dict[str, str]
    heads: dict[str, str]

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in (self.net | self.heads).items())


def fit_schedule(network: Network, classes: int, images: int, most_boxes: int) -> Schedule:
    """Fit the training to so many classes and images, of which the fullest has `most_boxes`.

    A batch and subdivisions that train are kept, since they were chosen for a graphics card.
    Otherwise they become 64 and 16. `max_batches` is 2,000 for each class, and at least 6,000 and
    the number of images. `steps` are at 80% and 90% of that. A `burn_in` that would last beyond the
    first step becomes 1,000, and `max` is raised to hold the fullest image.
    """
    net = network.cfg.sections[0]
    batch, subdivisions = net.integer("batch", 1), net.integer("subdivisions", 1)
    if batch < _LEAST_BATCH or subdivisions == 0 or batch % subdivisions:
        batch, subdivisions = _BATCH, _SUBDIVISIONS
    batches = max(_BATCHES_PER_CLASS * classes, images, _LEAST_BATCHES)
    values = {"batch": str(batch), "subdivisions": str(subdivisions), "max_batches": str(batches)}

    # The learning rate falls to a tenth after 80% of the training, and again after 90%.
    first_step, second_step = batches * 8 // 10, batches * 9 // 10
    if "policy" not in net.values:
        values["policy"] = "steps"
    if net.values.get("policy", "steps") == "steps" or "steps" in net.values:
        values["steps"] = f"{first_step},{second_step}"
        if len(net.numbers("scales")) != 2:
            values["scales"] = ".1,.1"
    if net.integer("burn_in", 0) >= first_step:
        values["burn_in"] = str(_BURN_IN)

    heads = [network.layers[head.layer] for head in network.heads]
    room = min(head.integer("max", DEFAULT_MAX_BOXES) for head in heads)
    return Schedule(values, {"max": str(most_boxes)} if most_boxes > room else {})


def anchors_line(anchors: Array) -> str:
    """Anchors as Darknet writes them: `10,14, 23,27`."""
    return ", ".join(f"{width:g},{height:g}" for width, height in anchors.tolist())


def share_anchors(count: int, strides: Sequence[int]) -> list[list[int]]:
    """Each head's mask. Anchors rise in area, and the finest head takes the smallest."""
    if count < len(strides):
        raise InputError(f"{len(strides)} heads need at least {len(strides)} anchors: raise `k`")
    shares = np.array_split(np.arange(count), len(strides))
    finest_first = np.argsort(strides, kind="stable")
    rank_of_head = np.argsort(finest_first)
    return [shares[rank].tolist() for rank in rank_of_head]


def fitted_cfg(
    network: Network,
    anchors: Array,
    classes: int,
    schedule: Schedule | None = None,
    *,
    letterbox: bool | None = None,
) -> bytes:
    """The file with anchors, num, masks, classes and filters set, and every other byte kept.

    If the network was read at another input size, width and height are set too, since anchors
    only hold for one size. The same goes for `letterbox`. A `schedule` also sets how it is trained.
    """
    changes: dict[int, dict[str, str]] = defaultdict(dict)
    changes[0] = {"width": str(network.size_wh[0]), "height": str(network.size_wh[1])}
    if letterbox not in (None, network.letterbox):
        changes[0]["letter_box"] = f"{letterbox:d}"
    masks = share_anchors(len(anchors), [head.stride for head in network.heads])
    for head, mask in zip(network.heads, masks, strict=True):
        section = head.layer + 1
        if network.cfg.sections[section - 1].name != "convolutional":
            raise network.cfg.sections[section].error(
                "does not follow a [convolutional]", "Set its filters by hand"
            )
        changes[section - 1]["filters"] = str((classes + 5) * len(mask))
        changes[section] = {
            "mask": ",".join(map(str, mask)),
            "anchors": anchors_line(anchors),
            "classes": str(classes),
            "num": str(len(anchors)),
        }
    if schedule is not None:
        changes[0] |= schedule.net
        for head in network.heads:
            changes[head.layer + 1] |= schedule.heads
    return network.cfg.edited(changes)
