"""The files that the station's file names for a job: whether they were edited, and writing them."""

import hashlib
import os
import shutil
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from boxwright.errors import BoxwrightError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.models.darknet_model import darknet_files
from boxwright.models.function_file import split_function_name
from boxwright.recipes.job_file import is_job_file
from boxwright.recipes.rules import Rules, recipe_hash
from boxwright.station.settings import JobTable
from boxwright.storage.files import PICTURES_MARKER, file_sha256, new_file, new_pictures_folder
from boxwright.storage.hashed_zip import is_portable
from boxwright.storage.journal import flush_folder, write_durably
from boxwright.storage.toml_file import TomlFile

_CLOCK_TICK_SECONDS = 3.0


def hash_on_disk(recipe: Path) -> str | None:
    """Return the hash that records would have for a recipe's file, or None if it cannot be read.

    That of a packed job is its file's. It is quick while nothing changes.
    """
    try:
        sha256 = _hash_of(recipe)
        if is_job_file(recipe):
            return sha256
        references = _references_in(recipe, sha256)
        return recipe_hash(sha256, [_hash_of(recipe.parent / name) for name in references])
    except (BoxwrightError, OSError, ValueError):
        return None


def hash_of_models(table: JobTable, folder: Path) -> str:
    """Hash what the station's file names as a job's models. The paths themselves play no part."""
    named = table.model.values() if isinstance(table.model, dict) else [table.model]
    functions = list(filter(None, (split_function_name(name) for name in named if name)))
    scripts = (script for script, _ in functions)
    paths = [folder / name for name in (*named, *scripts, table.weights, table.names) if name]
    for path in list(paths):
        paths.append(path.with_name(f"{path.name}.data"))
        if path.suffix.lower() in (".cfg", ".weights") and not table.weights:
            try:
                paths += darknet_files(path, None)
            except (BoxwrightError, OSError):
                continue
    hashes = [_hash_of(path) for path in paths if path.is_file()]
    hashes += [name for _, name in functions]
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest()


def write_recipe(rules: Rules, recipe: Path, *, keep_copy: bool) -> bool:
    """Make a recipe's file that of a version, and return whether that could be done.

    Its images come first, and none replaces a file. With `keep_copy`, the file that was there
    stays beside it.
    """
    if is_job_file(recipe) or (missing := _missing_images(rules, recipe.parent)) is None:
        return False
    for path, content in missing.items():
        if path.parent != recipe.parent and not path.parent.exists():
            with new_pictures_folder(path.parent):  # No kill leaves it without its mark.
                pass
        write_durably(path, content)
    if keep_copy and recipe.is_file():
        copy = recipe.with_stem(f"{recipe.stem}-edited-{datetime.now():%Y%m%d-%H%M%S}")
        write_durably(copy, recipe.read_bytes())
    with new_file(recipe.resolve()) as partial:
        with partial.open("wb") as file:
            file.write(rules.file.content)
            file.flush()
            os.fsync(file.fileno())
        if recipe.exists():
            shutil.copymode(recipe, partial)
    flush_folder(recipe.resolve().parent)
    return True


def _missing_images(rules: Rules, folder: Path) -> dict[Path, bytes] | None:
    """It is None if one cannot be written. An uploaded recipe may name any path."""
    missing = {}
    for name, content in rules.read_all_images().items():
        path = folder / name
        if os.path.lexists(path):
            if not path.is_file() or _hash_of(path) != hashlib.sha256(content).hexdigest():
                return None
        elif _is_place_for_image(name, folder):
            missing[path] = content
        else:
            return None
    return missing


def _is_place_for_image(name: str, folder: Path) -> bool:
    """A link may lead anywhere, and in a camera's folder the image would be taken for a part."""
    if not is_portable(name) or Path(name).suffix.lower() not in IMAGE_SUFFIXES:
        return False
    place = (folder / name).parent
    is_ours = place == folder or not place.exists() or (place / PICTURES_MARKER).exists()
    return is_ours and place.resolve().is_relative_to(folder.resolve())


def _hash_of(path: Path) -> str:
    found = path.stat()
    # A clock may tick slowly, so two writes of a file can have the same times.
    if abs(time.time() - found.st_mtime) < _CLOCK_TICK_SECONDS:
        return file_sha256(path)
    return _remembered_hash(path, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


@lru_cache(maxsize=256)
def _remembered_hash(path: Path, *signature: int) -> str:
    return file_sha256(path)


@lru_cache(maxsize=64)
def _references_in(recipe: Path, sha256: str) -> tuple[str, ...]:
    """List the images of its fixtures, in the order of a recipe's `references`."""
    values = TomlFile.read(recipe).values()
    views = values.get("views")
    tables = [values, *(views.values() if isinstance(views, dict) else ())]
    fixtures = [table.get("fixture") for table in tables if isinstance(table, dict)]
    return tuple(str(each.get("reference")) for each in fixtures if isinstance(each, dict))
