"""One verdict for each part that is tracked through a video."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.geometry import Position
from boxwright.detections.container import Detections
from boxwright.inspection import counting
from boxwright.inspection.recipe.rules import Rules
from boxwright.inspection.verdicts import Inspected, ModelId, Shot, inspected, pixel_hash
from boxwright.tracking.tracker import Tracker

# A defect is the one seen before if it lies within its own size of that, or this share of the part.
_WANDER = 0.1
_MAX_PICTURES = 8


@dataclass
class _Defect:
    """One place on a part where a defect of any class was seen; `best` is its surest sighting."""

    centre: Array
    frames: int
    score: float
    best: Shot


@dataclass
class _Part:
    box: Array
    view: Shot
    step: Array = field(default_factory=lambda: np.zeros(2))
    frames: int = 0
    largest: float = 0
    error: str | None = None
    defects: list[_Defect] = field(default_factory=list)
    # For each class that must be there: the frames that showed the most of it.
    fullest: dict[str, list[Shot]] = field(default_factory=dict)

    def move_to(self, box: Array | None) -> None:
        """A part that was missed goes on as before. At the frame's edge one side stands still."""
        if box is not None:
            moves = (box - self.box).reshape(2, 2)
            self.step = moves[np.abs(moves).argmax(axis=0), [0, 1]]
        self.box = self.box + np.tile(self.step, 2) if box is None else box
        for defect in self.defects:
            defect.centre = defect.centre + self.step

    def see(self, shot: Shot, inside: Detections, recipe: Rules) -> None:
        """Take one frame's detections within the part's box."""
        names, centres = inside.data["class_name"], inside.get_anchor_coordinates(Position.CENTER)
        free, part_size = list(self.defects), (self.box[2:] - self.box[:2]).max()
        for row, (xyxy, score, _, _) in enumerate(inside):
            if not recipe.rule_for(names[row]).is_defect:
                continue
            gaps = [np.hypot(*(d.centre - centres[row])) for d in free]
            seen = shot._replace(counted=inside[row])
            if min(gaps, default=np.inf) > max(*(xyxy[2:] - xyxy[:2]), _WANDER * part_size):
                self.defects.append(_Defect(centres[row], 1, score, seen))
                continue
            defect = free.pop(int(np.argmin(gaps)))
            defect.centre, defect.frames = centres[row], defect.frames + 1
            if score > defect.score:
                defect.score, defect.best = score, seen
        for name, rule in recipe.classes.items():
            if rule.required and name != recipe.parts.track_class:
                seen = shot._replace(image=None, counted=inside[names == name])
                shots = [*self.fullest.get(name, []), seen]
                shots.sort(key=lambda s: -len(s.counted or ()))
                self.fullest[name] = shots[: recipe.parts.min_frames]
        for defect in self.defects[_MAX_PICTURES:]:  # Or a flood of them would hold every frame.
            defect.best = defect.best._replace(image=None)


def inspect_tracks(
    source: str, shots: Iterable[Shot], recipe: Rules, model: ModelId
) -> Iterator[Inspected]:
    """A record for each track when it ends, and an ERROR for whatever may have hidden a part."""
    rule, parts = recipe.parts, dict[int, _Part]()
    strays, quiet, failing = 0, 0, False
    nothing = counting.counted_among(recipe, Detections.empty())
    tracker = Tracker(start_score=0, patience=rule.patience, belt=rule.belt)

    def verdict(track: int) -> Inspected:
        part = parts.pop(track)
        evidence = [part.view, *(d.best for d in part.defects if d.frames >= rule.min_frames)]
        evidence += [fullest[-1] for fullest in part.fullest.values()]
        hashed = [shot._replace(sha256=pixel_hash(shot.image)) for shot in evidence]
        brief = (
            f"it was seen in only {part.frames} frame(s)" if part.frames < rule.min_frames else None
        )
        return inspected(f"{source}#part{track}", hashed, recipe, model, part.error or brief)

    for shot in shots:
        if shot.counted is None:
            if not failing:
                yield inspected(shot.name, [shot], recipe, model)
            for part in parts.values():
                part.error = part.error or shot.error
        failing = shot.counted is None
        counted = nothing if shot.counted is None else shot.counted
        is_part = counted.data["class_name"] == rule.track_class
        tracked, others = tracker.update(counted[is_part]), counted[~is_part]
        is_owned = _follow(parts, tracked, others, shot, recipe)
        has_strays = bool(counting.defects_among(recipe, others[~is_owned]))
        quiet = 0 if has_strays else quiet + 1
        strays = (strays + has_strays) * (quiet <= rule.patience)
        if has_strays and strays == rule.min_frames:
            alone = shot._replace(counted=others[~is_owned], sha256=pixel_hash(shot.image))
            error = f"there are defects on no {rule.track_class}: one may have been missed"
            yield inspected(shot.name, [alone], recipe, model, error)
        yield from map(verdict, sorted(parts.keys() - set(tracker.active_ids)))
    yield from map(verdict, sorted(parts))


def _follow(
    parts: dict[int, _Part], tracked: Detections, others: Detections, shot: Shot, recipe: Rules
) -> Array:
    """Move every part on by a frame, and show it the `others` that are its own. Flags those."""
    boxes = {int(track): (row, xyxy) for row, (xyxy, _, _, track) in enumerate(tracked)}
    centres = others.get_anchor_coordinates(Position.CENTER)
    is_owned = np.zeros(len(others), bool)
    # A defect on the rim may have its centre on no part. It then goes to any that it is near.
    is_loose = ~_holds(tracked.xyxy, centres[:, None]).any(axis=1)
    for track in dict.fromkeys([*boxes, *parts]):
        row, box = boxes.get(track, (0, None))
        if box is None:
            part = parts[track]
        else:
            part = parts.setdefault(track, _Part(box, shot))
            part.frames += 1
            if (area := tracked.area[row]) > part.largest:
                part.largest, part.view = area, shot._replace(counted=tracked[row])
        part.move_to(box)
        rim = _WANDER * (part.box[2:] - part.box[:2])
        low, high = part.box[:2] - rim, part.box[2:] + rim
        is_near = ((others.xyxy[:, 2:] >= low) & (others.xyxy[:, :2] <= high)).all(axis=1)
        inside = (_holds(part.box, centres) & (box is not None)) | (is_loose & is_near)
        part.see(shot, others[inside], recipe)
        is_owned |= inside
    return is_owned


def _holds(xyxy: Array, points: Array) -> Any:
    return ((points >= xyxy[..., :2]) & (points <= xyxy[..., 2:])).all(axis=-1)
