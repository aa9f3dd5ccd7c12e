"""Every recipe that has judged a part, byte for byte, under the hash that its records name.

`recipes/HASH/` holds `recipe.toml`, and with `[fixture]` its image as `reference.png` or the like.
That of the recipe's second view, if it has a fixture of its own, is `reference-2.png`.
The images of reference parts lie in `recipes/reference-parts/`, each once, under its own hash.
"""

import contextlib
import logging
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxwright.errors import FileError
from boxwright.recipes.rules import Rules, archived_name, recipe_hash
from boxwright.recipes.tables import VERSION, RecipeTable, ReferenceImage, ReferencePart
from boxwright.storage.files import file_sha256, mark_as_pictures
from boxwright.storage.journal import write_durably
from boxwright.storage.toml_file import TomlFile

logger = logging.getLogger(__name__)

FOLDER_NAME = "recipes"
RECIPE_NAME = "recipe.toml"

_REFERENCE_NAME = re.compile(r"reference(?:-([1-9]\d*))?\..*")
_PARTS_FOLDER = "reference-parts"
# A part that waits holds its job, so a few recipes can be in use at once.
_MAX_REMEMBERED = 8


def archive_recipe(output: Path, rules: Rules) -> None:
    """Put a recipe on the disk, unless it is there and whole. Its own file comes last."""
    folder = output / FOLDER_NAME / rules.sha256
    files = {}
    for number, reference in rules.references.items():
        stem = f"reference-{number}" if number else "reference"
        files[stem + (reference.path.suffix.lower() or ".bin")] = reference.content
    files[RECIPE_NAME] = rules.file.content
    mark_as_pictures(folder.parent)  # A reference is no part to inspect.
    _archive_reference_parts(output, rules)
    for name, content in files.items():
        path = folder / name
        if path.exists():
            if path.read_bytes() == content:
                continue
            logger.warning("%s had been changed, and is written again", path)
        write_durably(path, content)


def _archive_reference_parts(output: Path, rules: Rules) -> None:
    """The recipe names their hashes, so one that has changed since it was opened is of no use."""
    for image in _images_of(rules.reference_parts):
        path = parts_folder(output) / archived_name(image)
        if _has_hash(path, image.sha256):
            continue
        try:
            content = rules.read_image(image)
        except FileError:
            logger.warning("%s was changed or removed, and is missing from the archive", image.file)
        else:
            mark_as_pictures(output / FOLDER_NAME)
            write_durably(path, content)


def archived_hash(output: Path, sha256: str) -> str | None:
    """Calculate the hash of what is archived under this one, or return None if some is missing."""
    found = _hash_of_own_files(output, sha256)
    table = read_archived_table(output, sha256)
    for image in _images_of(table.reference_parts if table else ()):
        path = parts_folder(output) / archived_name(image)
        if not _has_hash(path, image.sha256):
            return file_sha256(path) if path.is_file() else None
    return found


def _hash_of_own_files(output: Path, sha256: str) -> str | None:
    recipe = archived_path(output, sha256)
    if recipe is None:
        return None
    references = [file_sha256(path) for path in _references_beside(recipe).values()]
    return recipe_hash(file_sha256(recipe), references)


def archived_path(output: Path, sha256: str) -> Path | None:
    """Find an archived recipe's file. No record can name one outside the archive."""
    if not re.fullmatch(r"[0-9a-f]{64}", str(sha256)):
        return None
    path = output / FOLDER_NAME / sha256 / RECIPE_NAME
    return path if path.is_file() else None


def read_archived(output: Path, sha256: str) -> Rules | None:
    """Load an archived recipe with its archived reference, or return None unless it is whole."""
    path = archived_path(output, sha256)
    if path is None or archived_hash(output, sha256) != sha256:
        return None
    return replace(Rules.read(path, _references_beside(path)), archive=parts_folder(output))


def read_archived_table(output: Path, sha256: str) -> RecipeTable | None:
    """Do the same for its settings without their checks. That is far quicker with a fixture."""
    path = archived_path(output, sha256)
    if path is None or _hash_of_own_files(output, sha256) != sha256:
        return None
    return TomlFile.read(path).parse(RecipeTable, VERSION, _drop_checks)


def _drop_checks(values: dict[str, Any]) -> None:
    """Records hold their own limits, and a kind may be known only to the program that made them."""
    for table in (values, *values.get("views", {}).values()):
        table.pop("checks", None)


def references_of(output: Path, sha256: str) -> dict[int, Path]:
    """Find an archived recipe's reference images, numbered as its `references` are."""
    path = archived_path(output, sha256)
    return {} if path is None else _references_beside(path)


class RecipeArchive:
    """Remembers the recipes in use, so that each is on the disk before a record names it."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._in_use: dict[str, Rules] = {}
        self._archived: dict[str, Path] = {}
        self._lock = threading.Lock()

    def expect(self, rules: Rules) -> None:
        """Say that records may name this recipe. This cannot fail: `keep` raises, if need be."""
        if rules.sha256 not in self._in_use:  # A station says so before each record.
            with contextlib.suppress(OSError):  # Now, so that the first part need not wait.
                _archive_reference_parts(self._output, rules)
        with self._lock:
            self._in_use.pop(rules.sha256, None)
            self._in_use[rules.sha256] = rules
            if len(self._in_use) > _MAX_REMEMBERED:
                del self._in_use[next(iter(self._in_use))]

    def keep(self, sha256: str) -> None:
        """Archive an expected recipe, or raise. This is done again if its folder has gone."""
        with self._lock:
            rules, path = self._in_use.get(sha256), self._archived.get(sha256)
            if rules is not None and (path is None or not path.exists()):
                archive_recipe(self._output, rules)
                self._archived[sha256] = self._output / FOLDER_NAME / sha256 / RECIPE_NAME


def _references_beside(recipe: Path) -> dict[int, Path]:
    paths = sorted(recipe.parent.iterdir(), reverse=True)
    named = ((_REFERENCE_NAME.fullmatch(path.name), path) for path in paths)
    return dict(sorted({int(name[1] or 0): path for name, path in named if name}.items()))


def _images_of(parts: Sequence[ReferencePart]) -> list[ReferenceImage]:
    return [image for part in parts for image in part.images]


def parts_folder(output: Path) -> Path:
    """Say where the images of the archived reference parts lie."""
    return output.absolute() / FOLDER_NAME / _PARTS_FOLDER


def _has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and file_sha256(path) == sha256
