"""The edits that a draft can have, each as a function from one recipe's text to the next."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.reference_parts import findings_in
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.recipes.checks import Check, check_from
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.rules import Rules, archived_name
from boxwright.recipes.tables import ClassTable, ReferenceImage, ReferencePart, Region
from boxwright.storage.files import safe_name
from boxwright.storage.journal import write_durably

KEYS = ("threshold", "classes", "regions", "checks")

_MOST_REGIONS = 1000


class KeptFile(NamedTuple):
    """An image as the bytes of a file, and the suffix of its format."""

    content: bytes
    suffix: str


def checked_regions(regions: Iterable[Region | Mapping[str, Any]]) -> list[Region]:
    """Take regions, or dicts with the keys of a recipe's `[[regions]]`."""
    checked = []
    for region in regions:
        if not isinstance(region, Region | Mapping):
            raise InputError(f"{region!r} is not a region. Give its mode, and a box or a polygon")
        checked.append(region if isinstance(region, Region) else Region.checked(**region))
    if len(checked) > _MOST_REGIONS:
        raise InputError(f"these are {len(checked):,} regions, and the limit is {_MOST_REGIONS:,}")
    return checked


def with_settings(
    rules: Rules, view: str | None, class_names: Sequence[str], settings: Mapping[str, Any]
) -> str:
    """Change some of the `KEYS` at the recipe's top, or in a view's table.

    `class_names` are the model's. A recipe that has a table for one class needs one for each.
    """
    for key in settings:
        if key not in KEYS:
            raise InputError(f"a draft cannot set {key!r}. {did_you_mean(key, list(KEYS))}")
    own = rules if view is None else rules.named_view(view)
    within = () if view is None else ("views", view)
    editor = RecipeEditor(rules.file.text)
    if "threshold" in settings:
        editor.set(*within, "threshold", _plain(settings["threshold"]))
    regions = checked_regions(settings["regions"]) if "regions" in settings else None
    checks = [_checked_check(each) for each in settings["checks"]] if "checks" in settings else None
    classes = {name: keys for name, keys in (settings.get("classes") or {}).items() if keys}
    written = (rules.table if view is None else rules.table.views[view]).classes
    is_set = any(value is not None for keys in classes.values() for value in keys.values())
    is_named = any(region.classes for region in regions or ())
    if not written and (is_set or (is_named and not own.classes)):
        for name in own.classes or class_names:
            editor.add_table(*within, "classes", name)
    for name, keys in classes.items():
        if (known := list(own.classes or class_names)) and name not in known:
            raise InputError(f"there is no class {name!r}. {did_you_mean(name, known)}")
        values = {key: _plain(value) for key, value in keys.items()}
        ClassTable.checked(**{key: value for key, value in values.items() if value is not None})
        for key, value in values.items():
            editor.set(*within, "classes", name, key, value)
    if regions is not None:
        editor.set_regions(regions, view)
    if checks is not None:
        editor.set_checks(checks, view)
    return editor.text


def with_reference_part(
    rules: Rules,
    name: str,
    verdict: str,
    images: Sequence[InspectedImage],
    files: Sequence[KeptFile],
) -> str:
    """Add a part with these images, and put their files where the rules look for them."""
    assert rules.archive is not None
    hashes = [hashlib.sha256(file.content).hexdigest() for file in files]
    for part in rules.reference_parts:
        if [image.sha256 for image in part.images] == hashes:
            raise InputError(f"{name} is a reference part already, which must {part.verdict}")
    folder = f"{safe_name(rules.file.path.stem)}-reference-parts"
    kept = []
    for image, file, sha256 in zip(images, files, hashes, strict=True):
        # It keeps its name, since that may tell its view.
        own_name = PurePosixPath(safe_name(PurePosixPath(image.frame.name).name))
        if own_name.suffix.lower() != file.suffix:
            stem = own_name.stem if own_name.suffix.lower() in IMAGE_SUFFIXES else own_name.name
            own_name = PurePosixPath(stem + file.suffix)
        path = f"{folder}/{safe_name(name)[:40].strip('. ')}-{sha256[:8]}/{own_name}"
        kept.append(ReferenceImage(file=path, sha256=sha256, found=findings_in(image)))
        write_durably(rules.archive / archived_name(kept[-1]), file.content)
    part = ReferencePart.checked(verdict=verdict, found_with=rules.sampling, images=kept)
    return RecipeEditor(rules.file.text).set_reference_parts([*rules.reference_parts, part]).text


def _checked_check(check: Check | Mapping[str, Any]) -> Check:
    """A screen sends null for a key that is left empty."""
    if isinstance(check, Mapping):
        return check_from({key: value for key, value in check.items() if value is not None})
    return check_from(check)


def _plain(value: Any) -> Any:
    """NumPy's numbers are no TOML."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, bool | int | float | None):
        raise InputError(f"{value!r} is no number")
    return value
