"""`VersionStore`: every version of every job, with all that it takes to judge by it again.

| In the folder | Holds |
|---|---|
| `N.json` | the `JobHistory` of job N |
| `recipes/` | each recipe with its images, as in an output folder's archive |
| `models/HASH/`, `packed/HASH.job` | each model's files, and each packed job |

Only `N.json` is ever replaced. It is replaced in one step, after all that it names is on the disk,
so a kill leaves either the old version or the new. No path in it is absolute.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from boxwright.background import giving_way
from boxwright.errors import FileError, NotFoundError
from boxwright.inspection.detectors import OTHER_VIEWS
from boxwright.inspection.result import Time
from boxwright.models.darknet_model import file_beside
from boxwright.models.detector import ModelFile
from boxwright.models.model import Model
from boxwright.recipes.job_file import SUFFIX, JobFile
from boxwright.recipes.rules import Rules
from boxwright.records.recipe_archive import (
    archive_recipe,
    archived_path,
    parts_folder,
    read_archived,
    read_archived_table,
)
from boxwright.storage.files import MB, mark_as_pictures, new_file, open_to_read, read_bytes
from boxwright.storage.hashed_zip import HashedZip
from boxwright.storage.journal import flush_folder, write_durably
from boxwright.storage.toml_file import TomlFile

VersionKind: TypeAlias = Literal["file", "release", "rollback", "upload"]

_MAX_HISTORY_BYTES = 64 * MB
_RESTORE = "Restore it from a backup"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredModel(_Stored):
    """A model in the store. Its paths start at the store's folder, or inside its packed job."""

    packed_job: str | None = None
    file: str
    weights: str | None = None
    names: list[str] | None = None
    layout: str | None = None


class JobVersion(_Stored):
    """One state of a job. A part was judged by it if the part's record has both of its hashes.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     [(version.number, version.kind) for version in station.jobs.versions(1)]
        [(1, 'file')]
    """

    number: int = Field(description="Counted from 1, for each job.")
    time: Time
    by: str
    note: str
    kind: VersionKind = Field(description='With "file", it was read from the job\'s own files.')
    restores: int | None = Field(
        default=None, description="The version that a rollback went back to."
    )
    recipe_sha256: str
    model: str
    model_sha256: str
    model_setup: str
    models: dict[str, StoredModel] = Field(
        repr=False, description='By view, or under "*". A function cannot be kept.'
    )
    in_place_of: str | None = Field(
        default=None,
        repr=False,
        description="The hash of the model files that the station's file names, if those are not "
        "its models. Once they change, they are used again.",
    )


class JobHistory(_Stored):
    """A job's versions, the oldest first, and what else was done to the job while it ran."""

    version: Literal[1] = 1
    number: int
    uploaded_as: str | None = Field(
        default=None, description="Set if the station's file does not list it."
    )
    name: str | None = Field(
        default=None, description="In place of the name in the station's file."
    )
    is_retired: bool = False
    listed_name: str | None = Field(
        default=None, description="Its name in the station's file when it was renamed or retired."
    )
    file_sha256: str | None = Field(
        default=None,
        description="The hash of its recipe's file when that was last read or written.",
    )
    recipe_in_file: str | None = Field(
        default=None, description="That of the recipe itself, if that file is a packed job."
    )
    versions: tuple[JobVersion, ...] = ()

    @property
    def current(self) -> JobVersion | None:
        """The version that judges the job's parts."""
        return self.versions[-1] if self.versions else None

    @property
    def is_ahead_of_file(self) -> bool:
        """Whether its current recipe was never written into its file, so that an edit lacks it."""
        in_file = self.file_sha256, self.recipe_in_file
        return self.current is not None and self.current.recipe_sha256 not in in_file

    def knows(self, on_disk: str | None) -> bool:
        """Whether a file is the current version, or has not been touched since that was made."""
        if self.current is None or on_disk is None:
            return False
        return on_disk in (self.current.recipe_sha256, self.file_sha256)

    def numbered(self, number: int) -> JobVersion:
        """Return one version, or raise."""
        for version in self.versions:
            if version.number == number:
                return version
        raise NotFoundError(f"job {self.number} has no version {number!r}")


@dataclass(frozen=True)
class VersionStore:
    """The folder. It holds nothing open, so a shadow's process can be sent it."""

    folder: Path

    def numbers(self) -> list[int]:
        """List the jobs that have a history."""
        stems = (path.stem for path in self.folder.glob("*.json"))
        return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdecimal())

    def history(self, number: int) -> JobHistory:
        """Read a job's history, which is empty before its first version. Raise if it is damaged."""
        path = self.folder / f"{number}.json"
        if not path.exists():
            return JobHistory(number=number)
        try:
            history = JobHistory.model_validate_json(read_bytes(path, _MAX_HISTORY_BYTES))
        except ValidationError:
            history = None
        if history is None or history.number != number:
            cause = "is damaged, or of a later Boxwright, so the job's last release is not known"
            raise FileError(path, cause, f"{_RESTORE}, or delete it to go on from the job's files")
        return history

    def save(self, history: JobHistory) -> None:
        """Replace a job's history in one step."""
        mark_as_pictures(self.folder)
        text = history.model_dump_json(indent=2, exclude_none=True) + "\n"
        write_durably(self.folder / f"{history.number}.json", text.encode())

    # Recipes

    def keep_recipe(self, rules: Rules) -> None:
        """Keep a recipe with its fixtures' images and its reference parts."""
        archive_recipe(self.folder, rules)

    def with_stored_images(self, rules: Rules) -> Rules:
        """Have a recipe that has been kept look for its reference parts here."""
        return replace(rules, archive=parts_folder(self.folder), job=None)

    def recipe_text(self, version: JobVersion) -> str | None:
        """Return a version's recipe, or None if it has been lost."""
        path = archived_path(self.folder, version.recipe_sha256)
        return None if path is None else TomlFile.read(path).text

    def bad_parts_of(self, version: JobVersion) -> set[tuple[str, ...]]:
        """Give the hashes of the images of each of a version's bad reference parts."""
        table = read_archived_table(self.folder, version.recipe_sha256)
        bad = (part for part in (table.reference_parts if table else ()) if part.is_bad)
        return {tuple(image.sha256 for image in part.images) for part in bad}

    def rules_of(self, version: JobVersion, shown_as: Path) -> Rules:
        """Load a version's recipe. Messages call it by the path `shown_as`."""
        rules = read_archived(self.folder, version.recipe_sha256)
        if rules is None:
            cause = f"has lost the recipe of version {version.number}, or one of its images"
            raise FileError(self.folder, cause, _RESTORE)
        return replace(rules, file=replace(rules.file, path=shown_as))

    # Models

    def keep_models(self, models: Mapping[str | None, Model]) -> dict[str, StoredModel]:
        """Keep the files of each view's model. Raise if they have changed since it was loaded."""
        return {view or OTHER_VIEWS: self._keep_model(model) for view, model in models.items()}

    def path_of_packed_job(self, job: HashedZip) -> Path:
        """Say where a `.job` is kept, if it is."""
        return self.folder / "packed" / f"{job.sha256}{SUFFIX}"

    def keep_packed_job(self, job: HashedZip) -> Path:
        """Keep a `.job` whole, so that its models are always read under that format's guards."""
        path = self.path_of_packed_job(job)
        if not _is_job(path, job.sha256):
            _copy_durably(job.path, path)
            if not _is_job(path, job.sha256):
                raise FileError(job.path, "has changed since it was opened", "Load it again")
        return path

    def model_files(
        self, models: Mapping[str, StoredModel], provider: str, threads: int
    ) -> dict[str, ModelFile]:
        """Say how to open stored models."""
        names = {model.packed_job for model in models.values() if model.packed_job}
        jobs = {name: JobFile.read(self._inside(name)).archive for name in names}
        files = {}
        for view, model in models.items():
            job = jobs.get(model.packed_job or "")
            find = self._inside if job is None else job.path.joinpath
            weights = find(model.weights) if model.weights else None
            files[view] = ModelFile(
                find(model.file), weights, model.names, model.layout, provider, threads, job
            )
        return files

    def _keep_model(self, model: Model) -> StoredModel:
        main, *others = model.session.files
        is_darknet, job = main.suffix.lower() != ".onnx", model.session.origin.inside
        stated = model.recognition.stated_names
        names, layout = None if stated is None else list(stated), model.settings.layout
        if job is not None:
            return StoredModel(
                packed_job=self.keep_packed_job(job).relative_to(self.folder).as_posix(),
                file=job.name_of(main),
                weights=job.name_of(others[0]) if is_darknet else None,
                names=names,
                layout=layout,
            )
        # Darknet's weights may lie anywhere. An ONNX file names its own by their path from it.
        files = {main.name: main} | {
            other.name if is_darknet else other.relative_to(main.parent).as_posix(): other
            for other in others
        }
        beside = file_beside(main, ".names", alone=is_darknet)
        names_file = b"" if beside is None else read_bytes(beside, _MAX_HISTORY_BYTES)
        key = hashlib.sha256(f"{model.sha256}{list(files)}".encode() + names_file).hexdigest()
        folder = f"models/{key[:32]}"
        copies = [self.folder / folder / name for name in files]
        if joint_hash(copies) != model.sha256:
            for source, copy in zip(files.values(), copies, strict=True):
                _copy_durably(source, copy)
            if joint_hash(copies) != model.sha256:
                raise FileError(main, "has changed since it was loaded", "Choose the job again")
        if beside is not None and not (self.folder / folder / beside.name).exists():
            write_durably(self.folder / folder / beside.name, names_file)
        return StoredModel(
            file=f"{folder}/{main.name}",
            weights=f"{folder}/{others[0].name}" if is_darknet else None,
            names=names,
            layout=layout,
        )

    def _inside(self, name: str) -> Path:
        """A history may come from a backup, and can name no file outside the store."""
        path = Path(os.path.abspath(self.folder / name))
        if not (path.is_relative_to(os.path.abspath(self.folder)) and path.is_file()):
            raise FileError(self.folder, f"has lost the model {name}", _RESTORE)
        return path


def joint_hash(paths: list[Path]) -> str | None:
    """Hash some files one after another, as a model's hash does. It is None if one is missing."""
    digest = hashlib.sha256()
    for path in paths:
        if not path.is_file():
            return None
        with open_to_read(path) as file:
            for block in giving_way(iter(lambda: file.read(4 * MB), b"")):
                digest.update(block)
    return digest.hexdigest()


def _is_job(path: Path, sha256: str) -> bool:
    try:
        return JobFile.read(path).archive.sha256 == sha256
    except (FileError, NotFoundError):
        return False


def _copy_durably(source: Path, path: Path) -> None:
    with new_file(path) as partial, open_to_read(source) as original, partial.open("wb") as copy:
        shutil.copyfileobj(original, copy, 1 * MB)
        copy.flush()
        os.fsync(copy.fileno())
    for folder in path.parents[:3]:
        flush_folder(folder)
