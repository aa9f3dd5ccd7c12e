"""Writing a recipe that explains itself."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from boxwright.runtime.inspection.recipe_file import VERSION
from boxwright.runtime.inspection.rules import Parts


class Setup(NamedTuple):
    """What thresholds were tuned on. `run` has the detection run's settings, if they are known."""

    class_ids: Mapping[str, int]
    parts: Parts
    run: Mapping[str, Any]


def recipe_text(
    threshold: float, by_class: Mapping[str, float], setup: Setup, notes: Sequence[str]
) -> str:
    """A recipe with these thresholds, and every other option as a comment."""
    ids, parts, run = setup
    lines = ["# A Boxwright recipe. On the data that it was tuned on:"]
    for note in notes:
        lines += [f"# {line}" for line in textwrap.wrap("".join(filter(str.isprintable, note)), 96)]
    lines += [
        f"version = {VERSION}",
        "",
        "# A score at or over the threshold counts.",
        f"threshold = {threshold!r}",
    ]
    lines += ["# mm_per_pixel = 0.05  # Lets sizes be given in millimetres.", "", _CLASS_HELP]
    for name, own in by_class.items():
        lines += [
            f"[classes.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else _quoted(name)}]",
            f"id = {ids[name]}",
        ]
        lines += [f"threshold = {own!r}"] * (own != threshold) + [""]
    lines += [
        "[parts]",
        f"pattern = {_quoted(parts.pattern)}" if parts.pattern else f'by = "{parts.by}"',
    ]
    return "\n".join(
        [
            *lines,
            _PARTS_HELP,
            "[model]",
            *_model_lines(run, per_class=len(set(by_class.values())) > 1),
            "",
            _REGIONS_HELP,
        ]
    )


def _model_lines(run: Mapping[str, Any], per_class: bool) -> Iterator[str]:
    """A threshold holds only for a model that runs as it did then."""
    if run:
        yield "# As in the run that the threshold was tuned on. If you change these, tune again."
    else:
        yield "# The threshold holds only if these are as they were for the predictions: set them."
    used = {**run, "overlap": run.get("tile") and run.get("overlap")}
    for key, example in _MODEL_EXAMPLES.items():
        value = used.get(key)
        yield f"# {key} = {example}" if value is None else f"{key} = {json.dumps(value)}"
    if run.get("every_class") or (run and per_class):
        yield f"every_class = {json.dumps(bool(run.get('every_class')))}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


_CLASS_HELP = """\
# Every class of the model has a table. `id` is only used for detections that carry no names.
# It may also have:
#   threshold = 0.9       its own threshold
#   min_length_px = 20    smaller ones do not count; also min_width_px and min_area_px,
#                         or min_length_mm, min_width_mm and min_area_mm2
#   allowed = 2           this many may be on a good part
#   required = 4          at least this many must be there, such as screws
#   ignore = true         it never decides anything
"""
_PARTS_HELP = """\
# images = 2              # With a pattern or clips: a part with another number is an ERROR.
# track_class = "plate"   # On video: each tracked box of this class is one part,
# min_frames = 3          # and a defect counts once it was seen in this many frames.
# patience = 4            # A part unseen for more frames than this is gone. Keep it under the gap
#                         # between two parts at one place, or they will get one verdict.
# belt = [40, 0]          # Its motion in pixels per frame, if parts move fast.
"""
_MODEL_EXAMPLES = {
    "size": "[416, 416]     # The network's input.",
    "tile": "640",
    "overlap": "64",
    "combine_gap": "8       # Boxes of one defect class this close together are one defect.",
    "iou": "0.45",
    "bits": "12",
}
_REGIONS_HELP = """\
# [[regions]]
# mode = "ignore"         # Or "inspect": then nothing outside such regions counts.
# box = [0, 0, 100, 50]   # Or polygon = [[0, 0], [100, 0], [50, 80]]
# classes = ["scratch"]   # Leave out for all classes.
"""
