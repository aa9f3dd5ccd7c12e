"""The settings of a `.cfg` that say how it is trained, fitted to a training set."""

from dataclasses import dataclass

from boxwright.darknet.network import Network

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
