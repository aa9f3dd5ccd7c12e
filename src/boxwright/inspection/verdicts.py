"""`verdicts.jsonl`: one record per part, and what is made from it."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.errors import FileError
from boxwright.inspection import counting
from boxwright.inspection.recipe.rules import Rules
from boxwright.storage.files import safe_name
from boxwright.storage.journal import read_records

FILE_NAME = "verdicts.jsonl"
VERSION = 1
RESULTS = ("PASS", "FAIL", "ERROR")

Record: TypeAlias = dict[str, Any]

_KEYS = (
    "part",
    "verdict",
    "time",
    "rules",
    "defects",
    "error",
    "images",
    "model_sha256",
    "recipe_sha256",
)
_RECENT = 60


class ModelId(NamedTuple):
    """The hash of a model's file, and one of the names, size and layout that it was run with."""

    sha256: str
    setup: str = ""

    @classmethod
    def of(cls, sha256: str, *settings: Any) -> "ModelId":
        """From the settings themselves."""
        return cls(sha256, hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16])


class Shot(NamedTuple):
    """One image of a part: what counted in it, or else the error that it met."""

    name: str
    sha256: str | None
    image: Array | None
    counted: Detections | None
    error: str | None = None


class Inspected(NamedTuple):
    """A part's record, and the shots that its pictures are drawn from."""

    record: Record
    shots: list[Shot]


def inspected(
    part: str, shots: list[Shot], recipe: Rules, model: ModelId, error: str | None = None
) -> Inspected:
    """The verdict on all images of a part together. Any error makes it an ERROR."""
    error = error or next((shot.error for shot in shots if shot.error), None)
    seen = [(shot.name, shot.counted) for shot in shots if shot.counted is not None]
    counts = Counter(name for _, counted in seen for name in counted.data["class_name"].tolist())
    rules = [] if error else counting.broken_rules(recipe, counts)
    record: Record = {
        "version": VERSION,
        "part": part,
        "verdict": "ERROR" if error else "FAIL" if rules else "PASS",
        "time": datetime.now().astimezone().isoformat(timespec="milliseconds"),
        "rules": rules,
        "defects": [row for name, counted in seen for row in _defect_rows(name, counted, recipe)],
        "error": error,
        "images": [{"file": shot.name, "sha256": shot.sha256, "picture": None} for shot in shots],
        "model_sha256": model.sha256,
        "model_setup": model.setup,
        "recipe_sha256": recipe.sha256,
    }
    for number, (entry, shot) in enumerate(zip(record["images"], shots, strict=True)):
        if rules and shot.image is not None:
            mark = identity_of(record).hex()[:8]
            entry["picture"] = f"failed/{safe_name(part)}_{mark}_{number}.jpg"
    return Inspected(record, shots)


def pixel_hash(image: Array | None) -> str | None:
    """A video's frame has no file of its own, so its pixels are hashed."""
    return None if image is None else hashlib.sha256(image.data).hexdigest()


def identity(part: str, hashes: list[str | None], model: ModelId, recipe_sha256: str) -> bytes:
    """Equal for two inspections of the same pixels as the same part, by one model and recipe."""
    return hashlib.sha256(json.dumps([part, hashes, *model, recipe_sha256]).encode()).digest()[:16]


def identity_of(record: Record) -> bytes:
    """A record's `identity`."""
    model = ModelId(record["model_sha256"], record.get("model_setup", ""))
    hashes = [image["sha256"] for image in record["images"]]
    return identity(record["part"], hashes, model, record["recipe_sha256"])


def _defect_rows(image: str, counted: Detections, recipe: Rules) -> Iterator[Record]:
    defects, mm_per_pixel = counting.defects_among(recipe, counted), recipe.mm_per_pixel
    for row, (xyxy, confidence, _, _) in enumerate(defects):
        length, width, area = (float(defects.data[key][row]) for key in ("length", "width", "area"))
        sizes = {"length_px": length, "width_px": width, "area_px": area}
        if mm_per_pixel:
            sizes |= {
                "length_mm": length * mm_per_pixel,
                "width_mm": width * mm_per_pixel,
                "area_mm2": area * mm_per_pixel**2,
            }
        yield {
            "image": image,
            "class": str(defects.data["class_name"][row]),
            "confidence": float(confidence),
            "xyxy": xyxy.astype(float).round(2).tolist(),
            **{key: round(value, 4) for key, value in sizes.items()},
        }


def read_verdicts(file: Path) -> Iterator[Record]:
    """Each record, one at a time."""
    for number, record in enumerate(read_records(file, VERSION), 1):
        if not all(key in record for key in _KEYS) or record["verdict"] not in RESULTS:
            raise FileError(file, "is not a verdict's record", "Restore the file", number)
        yield record


def current_verdicts(file: Path) -> Iterator[Record]:
    """Without the records that a later one replaces: of the same images, or an ERROR of that part.

    A name with other pixels is another part, since cameras reuse names.
    """

    def keys(record: Record) -> tuple[int, int]:
        return hash(record["part"]), hash(
            (record["part"], *(i["sha256"] for i in record["images"]))
        )

    last = {
        key: number for number, record in enumerate(read_verdicts(file)) for key in keys(record)
    }
    for number, record in enumerate(read_verdicts(file)):
        if last.get(keys(record)[record["verdict"] != "ERROR"], number) == number:
            yield record


def reasons(record: Record) -> str:
    """Why a part did not pass, in words."""
    rules = (f"{r['class']}: {r['found']} found, {r['limit']} {r['rule']}" for r in record["rules"])
    return record["error"] or "; ".join(rules)


@dataclass
class Summary:
    """Counts over records, in flat memory. `causes` counts the failed parts that each rule hit."""

    results: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    recent: deque[Record] = field(default_factory=lambda: deque(maxlen=_RECENT))

    def add(self, record: Record) -> None:
        """Count one part."""
        self.results[record["verdict"]] += 1
        self.causes.update(
            f"{r['class']}{' missing' * (r['rule'] == 'required')}" for r in record["rules"]
        )
        if record["verdict"] != "PASS":
            self.recent.append(record)

    def as_json(self) -> dict[str, Any]:
        """Yield is the share of all parts that passed; an ERROR is not a pass."""
        parts = self.results.total()
        return {
            "parts": parts,
            **{result.lower(): self.results[result] for result in RESULTS},
            "yield": self.results["PASS"] / parts if parts else None,
            "causes": [
                {"cause": cause, "parts": count} for cause, count in self.causes.most_common()
            ],
        }
