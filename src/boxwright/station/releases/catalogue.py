"""`JobCatalogue`: the jobs of the station's file and the uploaded ones, and what each is now.

A job is its current version. The files that the station's file names for it are read in that
version's place once somebody has changed them, and then become the next version. A release is
written back into the recipe's file, so that whoever edits that starts from it. Files that would
undo a release unseen are not read until a person asks for that.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.inspection.detectors import OTHER_VIEWS, Detectors, given_by_view
from boxwright.recipes.job_file import is_job_file
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import VERSION, RecipeTable
from boxwright.station.jobs import Job, models_of, provider_of
from boxwright.station.releases.own_files import hash_of_models, hash_on_disk, write_recipe
from boxwright.station.releases.renumbering import renumbered
from boxwright.station.releases.versions import (
    JobHistory,
    JobVersion,
    StoredModel,
    VersionKind,
    VersionStore,
)
from boxwright.station.settings import JobTable, Settings
from boxwright.storage.toml_file import TomlFile

logger = logging.getLogger(__name__)


class UndoesReleaseError(InputError):
    """A job's own files lack what was released or uploaded, so a person has to choose."""


@dataclass(frozen=True)
class JobSource:
    """Where a job's recipe and models are to be read from. A shadow's process can be sent it.

    Attributes:
        table: the job, as the station's file lists it or would.
        folder: that of the station's file.
        store: holds the versions.
        detector: what the station's caller gave in place of the table's model.
        recipe_of: the version whose stored recipe is read. With None, the job's own file is.
        models_of: the version whose stored models are read. With None, the job's own are.
        file_sha256: the hash of the job's own recipe file, just before this was decided.
    """

    table: JobTable
    folder: Path
    store: VersionStore
    detector: Detectors | None = field(repr=False)
    recipe_of: JobVersion | None = None
    models_of: JobVersion | None = None
    file_sha256: str | None = None

    def read_rules(self) -> Rules:
        """Read the recipe."""
        path = self.folder / self.table.recipe
        if self.recipe_of is None:
            return Rules.read(path)
        return self.store.rules_of(self.recipe_of, path)

    def load(self, threads: int = 0) -> Job:
        """Load the job, or raise."""
        rules = self.read_rules()
        job = Job.open(self.table, rules, self._models(rules, threads))
        kept, views = self.models_of, {view or OTHER_VIEWS for view in rules.each_view}
        if kept and kept.models.keys() == views and job.engine.model.sha256 != kept.model_sha256:
            cause = f"has a damaged copy of {kept.model}"
            raise FileError(self.store.folder, cause, "Restore it from a backup")
        return job

    def _models(self, rules: Rules, threads: int) -> Detectors:
        stored = {} if self.models_of is None else self.models_of.models
        kept = self.store.model_files(stored, provider_of(self.table, self.folder), threads)
        if all((view or OTHER_VIEWS) in kept for view in rules.each_view):
            return kept
        own = self.detector
        if own is None:
            own = models_of(self.table, self.folder, threads, rules)
        if not kept:
            return own
        by_view = given_by_view(rules, own if isinstance(own, Mapping) else {OTHER_VIEWS: own})
        return {view or OTHER_VIEWS: model for view, model in by_view.items()} | kept


class JobCatalogue:
    """Knows each job's history. Any thread may read it, and one at a time may change it.

    Attributes:
        store: the folder of versions.
        tables: the jobs that can be chosen. Those of the station's file come first.
    """

    def __init__(self, settings: Settings, detectors: Mapping[int, Detectors]) -> None:
        self.store = VersionStore(settings.jobs_folder)
        self.tables: tuple[JobTable, ...] = ()
        self._settings, self._detectors = settings, detectors
        self._histories: dict[int, JobHistory] = {}
        self._damaged: set[int] = set()
        self._released: frozenset[int] = frozenset()
        self._read()

    def open(self, released: Collection[int]) -> None:
        """Read the store again for a start. The jobs in `released` are known to have had one."""
        self._released = frozenset(released)
        try:
            for history in self._read():
                self.store.save(history)
        except OSError as error:
            logger.warning("A job's new number could not be stored: %s", error)

    def _read(self) -> list[JobHistory]:
        """Return what is yet to be saved. A damaged history keeps only its own job from loading."""
        histories, self._damaged = {}, set()
        for number in self.store.numbers():
            try:
                histories[number] = self.store.history(number)
            except (BoxwrightError, OSError) as error:
                logger.warning("%s", error)
                self._damaged.add(number)
        files = {
            table.number: hash_on_disk(self._settings.folder / table.recipe)
            for table in self._settings.jobs
            if histories and table.number not in self._damaged
        }
        moved = renumbered(histories, files)
        self._take(histories | moved)
        return list(moved.values())

    @property
    def numbers(self) -> list[int]:
        """The number of every job that there is or was."""
        listed = {table.number for table in self._settings.jobs}
        return sorted(listed | self._histories.keys() | self._damaged)

    def history(self, number: int) -> JobHistory:
        """Return a job's history, or raise if it is damaged."""
        if number in self._damaged:
            self._take(self._histories | {number: self.store.history(number)})
            self._damaged.discard(number)
        return self._histories.get(number) or JobHistory(number=number)

    def current_number(self, number: int) -> int | None:
        """Give the number of a job's newest version, or None if none is known."""
        history = self._histories.get(number)
        return None if history is None or history.current is None else history.current.number

    def table(self, number: object, *, even_retired: bool = False) -> JobTable:
        """Return the job with this number, or raise."""
        if isinstance(number, int) and not isinstance(number, bool):
            history = self.history(number)
            table = self._table_of(history)
            if table is not None and (even_retired or not self.is_retired(history)):
                return table
        known = ", ".join(str(table.number) for table in self.tables)
        raise NotFoundError(f"there is no job {number!r}. The station has: {known}")

    def new_table(self, number: int, name: str, recipe: str) -> JobTable:
        """Make the table of an uploaded job. It runs on what the file's first job runs on."""
        provider = self._settings.jobs[0].provider
        return JobTable.checked(number=number, name=name, recipe=recipe, provider=provider)

    def is_retired(self, history: JobHistory) -> bool:
        """Whether it is retired. A job that has got another name in the file is another job."""
        return history.is_retired and self._holds(history)

    def recipe_file(self, number: int) -> Path | None:
        """Return the recipe that the station's file names for a job, if it lists the job."""
        listed = self._settings.job(number)
        return None if listed is None else self._settings.folder / listed.recipe

    def is_edited(self, number: int) -> bool:
        """Whether a job's own recipe file has been changed since its current version."""
        path, history = self.recipe_file(number), self._histories.get(number)
        if path is None:
            return False
        if history is None or history.current is None:
            return number in self._released
        return not history.knows(hash_on_disk(path))

    # Loading

    def source(self, table: JobTable, *, from_file: bool = False) -> JobSource:
        """Say where a job is to be read from now. `from_file` is for a person who asks for that."""
        history, path = self.history(table.number), self.recipe_file(table.number)
        current = history.current
        on_disk = None if path is None else hash_on_disk(path)
        own = replace(self._own_source(table), file_sha256=on_disk)
        if path is not None and on_disk is not None and not from_file:
            self._refuse_to_undo(history, path, on_disk)
        if current is None:
            return own
        if path is None:
            return replace(own, recipe_of=current, models_of=current)
        is_edited = from_file or not history.knows(on_disk)
        keeps_models = current.in_place_of is not None and (
            current.in_place_of == hash_of_models(table, self._settings.folder)
        )
        if table.model is None and own.detector is None:  # Then a packed job brought them.
            keeps_models = not is_edited
        elif keeps_models and is_edited:
            keeps_models = _pins_in(TomlFile.read(path)) == self._pins_of(current)
        is_in_file = is_edited or on_disk == current.recipe_sha256
        return replace(
            own,
            recipe_of=None if is_in_file else current,
            models_of=current if keeps_models else None,
        )

    def source_of(self, table: JobTable, version: JobVersion) -> JobSource:
        """Say where one version of a job is to be read from."""
        return replace(self._own_source(table), recipe_of=version, models_of=version)

    def note_loaded(self, job: Job, source: JobSource, by: str, note: str = "") -> Job:
        """Return a job with its version. If its files had been changed, that is a new one."""
        history = self.history(job.table.number)
        current = history.current
        of_file = {"file_sha256": source.file_sha256}
        if source.recipe_of is None:
            of_file["recipe_in_file"] = job.rules.sha256 if is_job_file(job.table.recipe) else None
        if current is None or not job.is_version(current):
            kept = source.models_of
            models = self.keep_models(job) if kept is None else kept.models
            in_place_of = None if kept is None else kept.in_place_of
            self.store.keep_recipe(job.rules)
            version = self.next_version(job, "file", by, note, models, in_place_of)
            self.add_version(job.table, version, **of_file)
            return replace(job, version=version.number)
        if source.models_of is None and current.in_place_of is not None:
            # Its own files are its models again, so whatever is put there later is meant.
            current = current.model_copy(update={"in_place_of": None})
            self.update(job.table.number, versions=(*history.versions[:-1], current))
        if source.recipe_of is not None:
            self.write_back(job)  # A kill may have come between a release and this.
        elif history.model_dump(include=set(of_file)) != of_file:
            self.update(job.table.number, **of_file)
        return replace(job, version=current.number)

    def _refuse_to_undo(self, history: JobHistory, path: Path, on_disk: str) -> None:
        number, current = history.number, history.current
        load = f"load {path.name} in the job editor"
        if current is None and number in self._released:
            raise UndoesReleaseError(
                f"{self.store.folder.name} has lost the releases of job {number}. Put that folder "
                f"back and start again, or {load} as it is"
            )
        if current is None or history.knows(on_disk) or history.is_retired:
            return
        if history.uploaded_as is not None:
            raise UndoesReleaseError(
                f"{self._settings.file.name} gives {path.name} the number {number}, which is that "
                f"of the uploaded job {history.name}. Give it another, or {load} to replace that"
            )
        if history.is_ahead_of_file:
            raise UndoesReleaseError(
                f"{path.name} has been changed, and never had version {current.number} by "
                f"{current.by}, which it would undo. Go back to that version, or {load}"
            )

    # Changing

    def keep_models(self, job: Job) -> dict[str, StoredModel]:
        """Keep a job's models. A caller's own may have been loaded in a way that no file tells."""
        return {} if job.table.number in self._detectors else self.store.keep_models(job.models)

    def own_models_hash(self, table: JobTable) -> str:
        """Hash the model files that the station's file names for a job, as they are now."""
        return hash_of_models(table, self._settings.folder)

    def next_version(
        self,
        job: Job,
        kind: VersionKind,
        by: str,
        note: str,
        models: dict[str, StoredModel],
        in_place_of: str | None,
        restores: int | None = None,
    ) -> JobVersion:
        """Describe a loaded job as the version that comes next."""
        current, now = self.history(job.table.number).current, datetime.now().astimezone()
        return JobVersion(
            number=1 if current is None else current.number + 1,
            time=now.replace(microsecond=now.microsecond // 1000 * 1000),
            by=by,
            note=note,
            kind=kind,
            restores=restores,
            recipe_sha256=job.rules.sha256,
            model=job.engine.model.name,
            model_sha256=job.engine.model.sha256,
            model_setup=job.engine.model.setup,
            models=models,
            in_place_of=in_place_of,
        )

    def add_version(self, table: JobTable, version: JobVersion, **changes: Any) -> None:
        """Make a version the current one. Its recipe and models must have been kept."""
        versions = (*self.history(table.number).versions, version)
        self.update(table.number, versions=versions, **changes)

    def update(self, number: int, **changes: Any) -> None:
        """Change some fields of a job's history, on the disk first."""
        history, listed = self.history(number), self._settings.job(number)
        if not self._holds(history):
            changes = {"name": None, "is_retired": False} | changes
        if listed is not None:
            changes |= {"listed_name": listed.name}
        if listed is not None and "file_sha256" in changes:
            changes |= {"uploaded_as": None}
        history = history.model_copy(update=changes)
        self.store.save(history)
        self._take(self._histories | {number: history})

    def write_back(self, job: Job) -> None:
        """Bring a job's own recipe file up to its current version, where that can be done."""
        history, path = self.history(job.table.number), self.recipe_file(job.table.number)
        if path is None or (on_disk := hash_on_disk(path)) == job.rules.sha256:
            return
        if on_disk != history.file_sha256:  # It has just been edited, and gets an alarm.
            return
        if self._is_shared(path, job.table):
            return
        is_kept = any(version.recipe_sha256 == on_disk for version in history.versions)
        try:
            if write_recipe(job.rules, path, keep_copy=not is_kept):
                self.update(history.number, file_sha256=job.rules.sha256)
        except (BoxwrightError, OSError) as error:
            logger.warning("%s is older than the version in use, and stays so: %s", path, error)

    def _is_shared(self, recipe: Path, table: JobTable) -> bool:
        """Whether writing it would change a job that nobody has tried. A shadow is to follow."""
        others = (t for t in self._settings.jobs if t.number not in (table.number, table.shadow))
        return any((self._settings.folder / t.recipe).resolve() == recipe.resolve() for t in others)

    def _take(self, histories: dict[int, JobHistory]) -> None:
        self._histories = histories
        listed = [table.number for table in self._settings.jobs]
        numbers = dict.fromkeys([*listed, *sorted(histories)])
        each = (histories.get(number) or JobHistory(number=number) for number in numbers)
        tables = (self._table_of(history) for history in each if not self.is_retired(history))
        self.tables = tuple(filter(None, tables))

    def _table_of(self, history: JobHistory) -> JobTable | None:
        listed = self._settings.job(history.number)
        if listed is None and history.uploaded_as is not None:
            return self.new_table(history.number, history.name or "", history.uploaded_as)
        if listed is not None and history.name is not None and self._holds(history):
            return listed.model_copy(update={"name": history.name})
        return listed

    def _holds(self, history: JobHistory) -> bool:
        """Whether a renaming or a retirement is newer than what the station's file says."""
        listed = self._settings.job(history.number)
        return listed is None or listed.name == history.listed_name

    def _own_source(self, table: JobTable) -> JobSource:
        detector = self._detectors.get(table.number)
        return JobSource(table, self._settings.folder, self.store, detector)

    def _pins_of(self, version: JobVersion) -> dict[str, object] | None:
        text = self.store.recipe_text(version)
        return None if text is None else _pins_in(TomlFile.draft("", text))


def _pins_in(recipe: TomlFile) -> dict[str, object]:
    """Give the model that the top and each view name. Raise if the recipe is none."""
    table = recipe.parse(RecipeTable, VERSION)
    return {name: each.model.sha256 for name, each in {"": table, **table.views}.items()}
