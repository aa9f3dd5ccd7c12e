"""The files that a station's settings lead to, and where each will lie in the restored folder.

What lies in the station's folder keeps its place. The rest goes under `outside/`, and the copy of
the settings is changed to say so. A recipe is never changed, since records name it by its hash, so
it moves together with its images.
"""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
from pydantic import BaseModel

from boxwright.errors import BoxwrightError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.models.darknet_model import file_beside
from boxwright.models.function_file import split_function_name
from boxwright.models.graph import Graph
from boxwright.recipes.job_file import is_job_file, paths_in
from boxwright.recipes.tables import VERSION as RECIPE_VERSION
from boxwright.recipes.tables import RecipeTable
from boxwright.sources.cameras.tables import CameraTable
from boxwright.station.service_tables import SELF_SIGNED
from boxwright.station.settings import JobTable, Settings
from boxwright.storage.files import PARTIAL_PREFIX, PICTURES_MARKER
from boxwright.storage.secrets import Secret
from boxwright.storage.toml_file import TomlFile

OUTSIDE = "outside"

# The keys that lead to a value in the settings.
Keys: TypeAlias = tuple[str | int, ...]


class NamedFiles:
    """Follows every path in a station's settings. Nothing else in its folder is taken.

    Attributes:
        files: the files to copy, by their names in the backup.
        recipes: the same, with their content. A release may replace one before it is copied.
        output: the name of the output folder in the backup.
        secrets: the files that no backup may hold.
        needs: what the restored station needs besides, in words.
        notes: what has been moved or is missing, in words.
    """

    def __init__(self, settings: Settings, *, images: bool) -> None:
        self.files: dict[str, Path] = {}
        self.recipes: dict[str, bytes] = {}
        self.secrets: set[Path] = set()
        self.needs: list[str] = []
        self.notes: list[str] = []
        self._folder = _plain(settings.folder)
        self._document = tomlkit.parse(TomlFile.read(settings.file).text)
        self._is_changed = False
        self._outside: dict[Path, str] = {}

        self.output = self._place_of(_plain(settings.output))
        self._rewrite(("output",), self.output)
        for keys, value in _values_in(settings):
            self._take_credential(keys, value)
        for number, job in enumerate(settings.jobs):
            self._take_job(("jobs", number), job)
        for number, camera in enumerate(settings.cameras):
            self._take_camera(("cameras", number), camera, images)

    @property
    def changed_settings(self) -> bytes | None:
        """The station's file with the new paths and its comments, or None if it stays as it is."""
        return self._document.as_string().encode() if self._is_changed else None

    def _take_credential(self, keys: Keys, value: object) -> None:
        key = ".".join(step for step in keys if isinstance(step, str))
        if isinstance(value, Secret) and value.env is not None:
            self.needs.append(f"the environment variable {value.env}, for {key}")
        elif isinstance(value, Secret):
            self._leave_secret(str(value.file), key)
        elif isinstance(value, str) and keys[-1] == "private_key":
            self._leave_secret(value, key)
        elif isinstance(value, str) and key.endswith("certificate") and value != SELF_SIGNED:
            path = self._folder / value
            if path.is_file() and b"PRIVATE KEY" in path.read_bytes():
                self._leave_secret(value, key)
            else:
                self._rewrite(keys, self._take(path))

    def _leave_secret(self, written: str, key: str) -> None:
        self.secrets.add((self._folder / written).resolve())
        self.needs.append(f"the secret file {written}, for {key}")

    def _take_job(self, keys: Keys, job: JobTable) -> None:
        self._rewrite((*keys, "recipe"), self._take_recipe(self._folder / job.recipe))
        for key, written in (("weights", job.weights), ("names", job.names)):
            if written is not None:
                self._rewrite((*keys, key), self._take(self._folder / written))
        if isinstance(job.model, dict):
            for view, model in job.model.items():
                self._rewrite((*keys, "model", view), self._take_model(model))
        elif job.model is not None:
            self._rewrite((*keys, "model"), self._take_model(job.model))
        elif not is_job_file(job.recipe):
            self.needs.append(f"the detector that a program gives to {job.title}")

    def _take_recipe(self, recipe: Path) -> str:
        if is_job_file(recipe) or not recipe.is_file():
            return self._take(recipe)
        try:
            file = TomlFile.read(recipe)
            table = file.parse(RecipeTable, RECIPE_VERSION)
        except BoxwrightError as error:
            self.notes.append(f"A recipe cannot be read, so its images are left out: {error}")
            return self._take(recipe)
        images = []
        for written in dict.fromkeys(written for _, written in paths_in(table)):
            if Path(written).is_absolute():
                copy = self._take(Path(written))
                self.needs.append(f"{written}, which {recipe.name} names so. {copy} is a copy")
            else:
                images.append(os.path.normpath(written))
        name = self._take(recipe, images)
        self.recipes[name] = file.content
        return name

    def _take_model(self, written: str) -> str:
        if function := split_function_name(written):
            script = self._folder / function[0]
            self.needs.append(
                f"the packages that {script.name} imports, and any file that it opens"
            )
            modules = [module.relative_to(script.parent) for module in _modules_beside(script)]
            return f"{self._take(script, modules)}:{function[1]}"
        return self._take(self._folder / written, _files_of_model(self._folder / written))

    def _take_camera(self, keys: Keys, camera: CameraTable, images: bool) -> None:
        if camera.producer is not None:
            self.needs.append(f"the driver {camera.producer}, for camera {camera.name}")
        if camera.path is None:
            return
        path = self._folder / camera.path
        if camera.kind != "replay" or not images or not path.exists():
            self.needs.append(f"the folder {camera.path}, for camera {camera.name}")
        elif path.is_file():
            self._rewrite((*keys, "path"), self._take(path))
        else:
            place = self._place_of(_plain(path))
            for file in files_under(path):
                if file.suffix.lower() in IMAGE_SUFFIXES or file.name == PICTURES_MARKER:
                    self.files[joined(place, file.relative_to(path))] = file
            self._rewrite((*keys, "path"), place)

    def _take(self, file: Path, companions: Sequence[str | Path] = ()) -> str:
        """Add a file, with others that it finds from its own folder. Return its new name."""
        steps_up = max((Path(other).parts.count("..") for other in companions), default=0)
        top = _plain(file.parent.joinpath(*[".."] * steps_up))
        place = self._place_of(top)
        for path in (file, *(file.parent / other for other in companions)):
            if path.is_file():
                self.files[joined(place, _plain(path).relative_to(top))] = path
            else:
                self.notes.append(f"{path} is not there, and so is not in the backup")
        return joined(place, _plain(file).relative_to(top))

    def _place_of(self, folder: Path) -> str:
        if folder.is_relative_to(self._folder):
            return folder.relative_to(self._folder).as_posix()
        if folder not in self._outside:
            number = len(self._outside) + 1
            # A station that was restored before has such folders of its own.
            while (self._folder / OUTSIDE / str(number)).exists() or (
                f"{OUTSIDE}/{number}" in self._outside.values()
            ):
                number += 1
            self._outside[folder] = f"{OUTSIDE}/{number}"
            self.notes.append(f"What comes from {folder} lies in {self._outside[folder]}")
        return self._outside[folder]

    def _rewrite(self, keys: Keys, path: str) -> None:
        table: Any = self._document
        for step in keys[:-1]:
            # One table may stand where a list of them can.
            table = table if isinstance(step, int) and not isinstance(table, list) else table[step]
        if table[keys[-1]] != path:
            table[keys[-1]] = path
            self._is_changed = True


def joined(place: str, rest: str | Path) -> str:
    """Give the name in a backup of what lies under a place."""
    return Path(place, rest).as_posix()


def files_under(folder: Path) -> Iterator[Path]:
    """List a folder's finished files. It may be changing, but one that cannot be read raises."""

    def unless_gone(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, folders, names in os.walk(folder, onerror=unless_gone):
        folders[:] = sorted(name for name in folders if not name.startswith(PARTIAL_PREFIX))
        yield from (Path(parent, n) for n in sorted(names) if not n.startswith(PARTIAL_PREFIX))


def _plain(path: Path) -> Path:
    """Links are not followed, so a model that is linked into the folder keeps its place."""
    return Path(os.path.abspath(path))


def _values_in(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    """Walk all of the settings, so that no table's secret can be overlooked."""
    inside: Iterable[tuple[str | int, object]]
    if isinstance(value, BaseModel) and not isinstance(value, Secret):
        inside = iter(value)
    elif isinstance(value, list):
        inside = enumerate(value)
    else:
        yield keys, value
        return
    for key, each in inside:
        yield from _values_in(each, (*keys, key))


def _files_of_model(model: Path) -> list[str]:
    """Name the files that loading a model finds by itself: names, weights and ONNX's data."""
    if not model.is_file():
        return []
    is_darknet = model.suffix.lower() in (".cfg", ".weights")
    suffixes = (".names", ".cfg", ".weights") if is_darknet else (".names",)
    found = (file_beside(model, suffix, alone=is_darknet) for suffix in suffixes)
    names = [file.name for file in found if file is not None]
    if not is_darknet and b"location" in (content := model.read_bytes()):
        with suppress(BoxwrightError):  # A model that cannot be loaded is copied as it is.
            data = map(Path, Graph(model, content).data_file_names())
            names += [str(n) for n in data if not n.anchor and ".." not in n.parts]
    return names


def _modules_beside(script: Path) -> list[Path]:
    """Find the modules beside a script that it imports, directly or not, without running it."""
    found = [script]
    for file in found:  # The list grows on the way.
        for name in _imported_by(file):
            own = [script.with_name(f"{name}.py"), *sorted((script.parent / name).rglob("*.py"))]
            found += [module for module in own if module.is_file() and module not in found]
    return found[1:]


def _imported_by(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
