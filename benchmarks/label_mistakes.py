"""Mistakes planted in the circuit boards' labels, as `evaluate` and cleanlab rank them.

cleanlab ranks images, so both are scored by image: of the top N, how many have a planted mistake,
where N is the number of images that have one.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.resources import DATA

HEADING = (
    "| Planted in 3% of the labels | Boxwright | cleanlab | cleanlab at its best | Target "
    "| Boxwright, by box |\n|---|---|---|---|---|---|"
)
SEEDS = 5
SHARE = 0.03
MIXES = (("removed", "moved", "renamed"), ("removed",), ("moved",), ("renamed",), ("added",))


def planted(folder, kinds, seed, data=DATA):
    """The spoilt truth, and the image and box of each mistake."""
    rng = np.random.default_rng(seed)
    content = json.loads((data / "pcb-model/truth.json").read_text())
    labels, classes = content["annotations"], [entry["id"] for entry in content["categories"]]
    names = {image["id"]: Path(image["file_name"]).name for image in content["images"]}
    places = []
    for number, row in enumerate(rng.choice(len(labels), round(SHARE * len(labels)), False)):
        label, kind = labels[row], kinds[number % len(kinds)]
        corner, size = np.array(label["bbox"][:2]), np.array(label["bbox"][2:])
        if kind == "removed":
            labels[row] = None
        elif kind == "renamed":
            others = [class_id for class_id in classes if class_id != label["category_id"]]
            label["category_id"] = int(rng.choice(others))
        elif kind == "moved":
            angle = rng.uniform(0, 2 * np.pi)
            step = rng.uniform(0.3, 0.8) * size * [np.cos(angle), np.sin(angle)]
            label["bbox"][:2] = np.clip(corner + step, 0, 640 - size).tolist()
        else:
            corner = rng.uniform(0, 640 - size)
            labels.append(
                label | {"id": 10**6 + number, "bbox": [*corner.tolist(), *size.tolist()]}
            )
        places.append((names[label["image_id"]], [*corner, *(corner + size)]))
    content["annotations"] = [label for label in labels if label]
    (folder / "truth.json").write_text(json.dumps(content))
    truth = bw.load_dataset(folder / "truth.json")
    return truth, bw.load_predictions(data / "pcb-model/results.json", truth), places


def share_by_image(ranked_images, places):
    spoilt = {name for name, _ in places}
    top = list(dict.fromkeys(Path(image).name for image in ranked_images))[: len(spoilt)]
    return len(spoilt.intersection(top)) / len(spoilt)


def share_by_box(mistakes, places):
    """The share of the planted mistakes that one of as many top entries points at."""
    top = [(Path(m.image).name, m.predicted_box or m.label_box) for m in mistakes[: len(places)]]
    return np.mean(
        [
            any(name == image and bw.box_iou([box], [listed])[0, 0] > 0.3 for image, listed in top)
            for name, box in places
        ]
    )


def cleanlab_rankings(truth, found):
    """The images by its overall score, and by each of its three scores alone."""
    from cleanlab.object_detection import rank

    labels = [{"bboxes": boxes.xyxy, "labels": boxes.class_id} for boxes in truth.batch]
    predictions = []
    for boxes in found.batch:
        by_class = np.empty(len(truth.class_names), object)
        for class_id in range(len(by_class)):
            own = boxes[boxes.class_id == class_id]
            by_class[class_id] = np.column_stack([own.xyxy, own.confidence]).reshape(-1, 5)
        predictions.append(by_class)
    kinds = ("overlooked", "badloc", "swap")
    weights = [None, *({kind: float(kind == only) for kind in kinds} for only in kinds)]
    for weight in weights:
        quality = rank.get_label_quality_scores(
            labels, predictions, aggregation_weights=weight, verbose=False
        )
        yield truth.images.path[np.argsort(quality, kind="stable")]


def rows():
    if not (DATA / "pcb-model").is_dir():
        return
    for kinds in MIXES:
        shares = []
        for seed in range(SEEDS):
            with tempfile.TemporaryDirectory() as folder:
                truth, found, places = planted(Path(folder), kinds, seed)
            mistakes = bw.evaluate(truth, found).label_mistakes
            theirs = [share_by_image(images, places) for images in cleanlab_rankings(truth, found)]
            ours = share_by_image([mistake.image for mistake in mistakes], places)
            shares.append([ours, share_by_box(mistakes, places), *theirs])
        ours, by_box, *theirs = np.mean(shares, axis=0)
        target = "more" if ours > theirs[0] else "more **missed**"
        yield (
            f"| {', '.join(kinds)} | {ours:.0%} | {theirs[0]:.0%} | {max(theirs):.0%} "
            f"| {target} | {by_box:.0%} |"
        )
