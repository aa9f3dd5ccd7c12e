"""`JobManager`: all that changes a station's jobs while it runs.

A new version is loaded and proved while the old one goes on judging. Then it is stored, and only
then does the next part get it. So the station stays ready, and no part sees half a change.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxwright.errors import InputError, NotFoundError
from boxwright.recipes.job_file import SUFFIX, JobFile
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import Region
from boxwright.station.alarms import Alarms
from boxwright.station.changes import STATION, Changes
from boxwright.station.drafts.draft import Draft
from boxwright.station.drafts.edits import with_settings
from boxwright.station.drafts.kept_parts import KeptParts
from boxwright.station.errors import NotReadyError
from boxwright.station.job_changer import JobChanger
from boxwright.station.jobs import Job, provider_of
from boxwright.station.releases.differences import ChangedKey, Difference
from boxwright.station.releases.own_files import hash_on_disk
from boxwright.station.releases.versions import JobVersion
from boxwright.station.settings import JobTable
from boxwright.storage.files import StrPath, safe_name

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

MAX_NOTE_LENGTH = 2000
MAX_NAME_LENGTH = 100

_WATCH_SECONDS = 1.0


class JobManager:
    """A station's `jobs`: their drafts and versions. Each call returns once its change is made.

    A call that raises has changed nothing. `by` says who asks, and goes on record.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     released = station.jobs.draft(1).set(threshold=0.4).release("Trial", by="Line 1")
        ...     station.jobs.restore(1, released.number - 1, by="Line 1").kind
        'rollback'
    """

    def __init__(
        self,
        station: "StationCore",
        changer: JobChanger,
        changes: Changes,
        alarms: Alarms,
        check_is_running: Callable[[], None],
    ) -> None:
        self._station, self._changer, self._catalogue = station, changer, changer.catalogue
        self._changes, self._alarms, self._check_is_running = changes, alarms, check_is_running
        self._drafts: dict[int, Draft] = {}
        self._kept: dict[int, KeptParts] = {}
        self._opening, self._uploading = threading.RLock(), threading.Lock()
        self._is_closing = threading.Event()

    # The jobs

    @property
    def tables(self) -> tuple[JobTable, ...]:
        """The jobs that can be chosen: those of the station's file, and then the uploaded ones."""
        return self._catalogue.tables

    def table(self, number: int, *, even_retired: bool = False) -> JobTable:
        """Return the job with this number, or raise."""
        return self._catalogue.table(number, even_retired=even_retired)

    def add(
        self,
        file: StrPath,
        *,
        by: str,
        number: int | None = None,
        name: str | None = None,
        note: str = "",
    ) -> JobTable:
        """Add a job, which the PLC and the page can then choose. The station keeps a copy.

        Args:
            file: a `.job` file, from `pack_job`.
            by: who adds it.
            number: by default the next that no job has had. With a job's own number, the file
                becomes that job's next version.
            name: by default that job's own, or else the file's.
            note: why it is added.
        """
        self._check_is_running()
        note, store = _checked_note(note), self._catalogue.store
        with self._uploading:
            packed = JobFile.read(file)
            if number is None:
                number = max(self._catalogue.numbers, default=0) + 1
            table = self._table_for_upload(number, name, Path(file).stem)
            path = store.path_of_packed_job(packed.archive)
            was_kept = path.exists()
            try:
                rules = Rules.read(store.keep_packed_job(packed.archive))
                rules = replace(rules, file=replace(rules.file, path=Path(table.recipe)))
                assert rules.job is not None
                provider = provider_of(table, self._station.settings.folder)
                job = Job.open(table, rules, rules.job.models(provider))
                self.check_fits(job)
            except Exception:
                if not was_kept:
                    path.unlink(missing_ok=True)
                raise
            models = store.keep_models(job.models)
            store.keep_recipe(rules)
            with self._changing():
                own_models = self._catalogue.own_models_hash(table)
                version = self._catalogue.next_version(job, "upload", by, note, models, own_models)
                stated = {"name": table.name, "uploaded_as": table.recipe, "is_retired": False}
                # The station's file may come to list this very file, as for its features.
                of_file = self._setting_aside(number) or {"file_sha256": hash_on_disk(path)}
                self._commit(job, version, **stated, **of_file)
        return self.table(number)

    def rename(self, number: int, name: str, *, by: str) -> None:
        """Give a job the name that screens show."""
        name = _checked_name(name)
        with self._changing():
            self.table(number)
            self._changes.add("rename", by, of_job=number, name=name)
            self._catalogue.update(number, name=name)

    def retire(self, number: int, *, by: str) -> None:
        """Let nobody choose a job any more. Its versions stay, and `restore` brings it back."""
        with self._changing():
            table = self.table(number)
            if number == self._station.job_number:
                raise InputError(f"{table.title} is in use. Choose another job first")
            for other in self.tables:
                if other.shadow == number:
                    raise InputError(f"{table.title} is the shadow of {other.title}")
            self._changes.add("retire", by, of_job=number)
            self._catalogue.update(number, is_retired=True)
        if draft := self._drafts.get(number):
            draft.discard()

    # Their versions

    def versions(self, number: int) -> tuple[JobVersion, ...]:
        """List a job's versions from the oldest. It has none until it has first been loaded."""
        self.table(number, even_retired=True)
        return self._catalogue.history(number).versions

    def current_version(self, number: int) -> int | None:
        """Give the number of a job's newest version, or None if none is known."""
        return self._catalogue.current_number(number)

    def difference(self, number: int, version: int) -> Difference:
        """Compare a version with the one before it."""
        history, store = self._catalogue.history(number), self._catalogue.store
        after = history.numbered(version)
        if version == history.versions[0].number:
            return Difference((), "")
        before = history.numbered(version - 1)
        old, new = store.recipe_text(before), store.recipe_text(after)
        changes, diff = Difference.between(old or "", new or "") if old and new else ((), "")
        if before.model_sha256 != after.model_sha256:
            shown = (f"{each.model} ({each.model_sha256[:8]})" for each in (before, after))
            changes = (ChangedKey(("model",), *shown), *changes)
        if before.recipe_sha256 != after.recipe_sha256 and old == new:
            changes = (*changes, ChangedKey(("fixture",), "as it was", "another image"))
        return Difference(changes, diff)

    def lacking_bad_parts(self, number: int) -> dict[int, int]:
        """Count for each version the current one's bad reference parts that it was not held to."""
        versions, store = self.versions(number), self._catalogue.store
        known = store.bad_parts_of(versions[-1]) if versions else set()
        return {v.number: len(known - store.bad_parts_of(v)) if known else 0 for v in versions}

    def restore(self, number: int, version: int, *, by: str, note: str = "") -> JobVersion:
        """Go back to a version's recipe and model, which become the job's next version.

        An edit of the recipe's file that is not in use is set aside, as a copy beside it.
        """
        self._check_is_running()
        note, table = _checked_note(note), self.table(number, even_retired=True)
        old, live = self._catalogue.history(number).numbered(version), self._changer.job
        source = self._catalogue.source_of(table, old)
        rules = source.read_rules()
        if live is not None and live.table.number == number and live.can_run(rules, old):
            job = live.with_rules(rules)
        else:
            job = self._changer.load(source)
        if not job.is_version(old):
            raise InputError(
                f"version {version} was judged by another {old.model}. The station keeps no copy "
                "of a function, so put that back first"
            )
        self.check_fits(job)
        with self._changing():
            own_models = self._catalogue.own_models_hash(table)
            new = self._catalogue.next_version(
                job, "rollback", by, note, old.models, own_models, restores=version
            )
            return self._commit(job, new, is_retired=False, **self._setting_aside(number))

    def is_file_edited(self, number: int) -> bool:
        """Whether a job's recipe file has been changed since its current version."""
        return self._catalogue.is_edited(number)

    def load_file(self, number: int, *, by: str, note: str = "") -> JobVersion:
        """Make a job's own files, as they are on the disk now, its next version."""
        self._check_is_running()
        note, table = _checked_note(note), self.table(number)
        if self._catalogue.recipe_file(number) is None:
            raise InputError(f"{table.title} was uploaded, and has no file. Upload it again")
        source = self._catalogue.source(table, from_file=True)
        job = self._changer.load(source)
        self.check_fits(job)
        with self._changing():
            if source != self._catalogue.source(table, from_file=True):
                raise InputError(f"{table.title} was changed meanwhile. Try again")
            self._put_on_record(job, by, "file", note)
            self._use_if_chosen(self._catalogue.note_loaded(job, source, str(by), note))
            return self.versions(number)[-1]

    def _look_at_file(self) -> None:
        """Have an alarm stand while the recipe on the disk is not the one that judges."""
        if not self._changer.lock.acquire(blocking=False):
            return
        try:
            job, message = self._changer.job, None
            path = None if job is None else self._catalogue.recipe_file(job.table.number)
            if job is not None and path is not None:
                is_edited = self._catalogue.is_edited(job.table.number)
                if job.version is None and job.rules.job is None:
                    is_edited = hash_on_disk(path) not in (None, job.rules.sha256)
                if is_edited:
                    message = f"The file {path.name} has been changed, and that is not in use"
            cure = "Load it in the job editor, or go back to the version in use"
            self._alarms.keep("recipe_edited", message, cure)
        finally:
            self._changer.lock.release()

    # Drafts

    def draft(self, number: int) -> Draft:
        """Return a job's draft, and open one if it has none. The job need not be in use."""
        self._check_is_running()
        with self._opening:
            draft = self._drafts.get(self.table(number).number)
            if draft is not None and (draft.has_changes or not draft.is_stale):
                return draft
            if draft is not None:
                draft.discard()
            if number not in self._kept:
                station = self._station
                cameras = [camera.name for camera in station.cameras]
                self._kept[number] = KeptParts(number, station.history, station.recent, cameras)
            self._drafts[number] = Draft(self._station, self._released(number), self._kept[number])
            return self._drafts[number]

    def open_draft(self, number: int) -> Draft | None:
        """Return a job's draft if it has one."""
        return self._drafts.get(number)

    def forget(self, draft: Draft) -> None:
        """Drop a draft that has ended."""
        with self._opening:
            if self._drafts.get(draft.number) is draft:
                del self._drafts[draft.number]

    def hindrance(self, base: Job, rules: Rules) -> str | None:
        """Say why these rules, which were made from `base`, cannot become its next version."""
        number = base.table.number
        current = self._catalogue.history(number).versions[-1]
        if current.number != base.version:
            return (
                f"This draft was made from version {base.version}, and would undo version "
                f"{current.number} by {current.by}. Discard it, and make its changes again"
            )
        if self._catalogue.is_edited(number):
            return f"{base.table.recipe} was edited after it was loaded. Load that, or go back"
        return "The draft changes nothing" if rules.sha256 == base.rules.sha256 else None

    def release(self, base: Job, rules: Rules, note: str, *, by: str) -> JobVersion:
        """Make these rules the next version, with the models of `base`. Drafts call this."""
        self._check_is_running()
        note = _checked_note(note)
        if hindrance := self.hindrance(base, rules):
            raise InputError(hindrance)
        job = base.with_rules(rules)
        self.check_fits(job)
        self._catalogue.store.keep_recipe(rules)
        with self._changing():
            job = replace(job, table=self.table(base.table.number))
            if hindrance := self.hindrance(base, rules):
                raise InputError(hindrance)
            last = self.versions(job.table.number)[-1]
            new = self._catalogue.next_version(
                job, "release", by, note, last.models, last.in_place_of
            )
            return self._commit(job, new)

    def save_regions(
        self, regions: Sequence[Region], by: str, drawn_for: Job | None
    ) -> Future[None]:
        """Release the job in use with other regions at its top, on a thread of its own."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                self._save_regions(regions, by, drawn_for)
            except Exception as error:
                self._changer.report(by, f"The regions were not saved: {error}")
                future.set_exception(error)
            else:
                future.set_result(None)

        self._station.supervisor.start("the saving of regions", work, stops_line=False)
        return future

    def start(self) -> None:
        """Begin to watch the recipe's file of the job in use."""

        def watch() -> None:
            while not self._is_closing.wait(_WATCH_SECONDS):
                self._look_at_file()

        self._station.supervisor.start("the watch on the recipe's file", watch, stops_line=False)

    def close(self) -> None:
        """End the drafts, and wait for a change that is being stored."""
        self._is_closing.set()
        for draft in list(self._drafts.values()):
            draft.discard()
        with self._changer.lock:
            self._kept.clear()

    def _save_regions(self, regions: Sequence[Region], by: str, drawn_for: Job | None) -> None:
        job = self._changer.job
        if job is None:
            raise InputError("no job is in use")
        base = self._released(job.table.number)
        if (drawn_for or job).identity != base.identity:
            raise InputError("the job or its recipe has changed since these regions were drawn")
        if any(view.fixture for view in base.rules.table.views.values()):
            raise InputError(
                f"a view of {job.table.recipe} has a fixture of its own, on whose reference its "
                "regions lie. Set them in a draft, for that view"
            )
        text = with_settings(base.rules, None, base.class_names(None), {"regions": regions})
        rules = base.rules.with_text(text)
        if rules.sha256 != base.rules.sha256:
            self.release(base, rules, "Regions were saved", by=by)

    def _released(self, number: int) -> Job:
        """Give a job's current version, with its reference parts where the store has them."""
        job, table = self._changer.job, self.table(number)
        if job is None or job.table.number != number or job.version is None:
            source = self._catalogue.source(table)
            is_in_use = job is not None and job.table.number == number
            loaded = self._changer.load(source)
            with self._changing():
                if source != self._catalogue.source(table):
                    raise InputError(f"{table.title} was changed meanwhile. Try again")
                if is_in_use and job is not None and job.identity != loaded.identity:
                    raise InputError(f"the files of {table.title} are not in use. Load them first")
                job = self._catalogue.note_loaded(loaded, source, STATION)
                self._use_if_chosen(job)
        self._catalogue.store.keep_recipe(job.rules)
        rules = self._catalogue.store.with_stored_images(job.rules)
        return replace(job, engine=replace(job.engine, rules=rules))

    # The steps of a change

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changer.lock:
            self._check_is_running()
            if self._is_closing.is_set():
                raise NotReadyError("the station is being stopped")
            yield

    def _commit(self, job: Job, version: JobVersion, **changes: Any) -> JobVersion:
        """Once the history has been replaced, nothing that follows can undo the change."""
        job = replace(job, version=version.number)
        self._put_on_record(job, version.by, version.kind, version.note)
        try:
            self._catalogue.add_version(job.table, version, **changes)
        except OSError as error:
            self._changer.report(version.by, f"Version {version.number} was not stored: {error}")
            raise
        self._use_if_chosen(job)
        self._catalogue.write_back(job)
        return version

    def _put_on_record(self, job: Job, by: str, kind: str, note: str) -> None:
        if job.table.number == self._station.job_number:
            self._changer.put_on_record("recipe", by, job, kind=kind, note=note)
        else:
            number = job.table.number
            self._changes.add("version", by, of_job=number, kind=kind, note=note)

    def _use_if_chosen(self, job: Job) -> None:
        if job.table.number == self._station.job_number:
            self._changer.use(job)

    def check_fits(self, job: Job) -> None:
        """Raise unless a job fits the cameras, as far as another job's features let one tell."""
        has_features = any(table.features for table in self.tables)
        if job.table.number == self._station.job_number or not has_features:
            job.check_fits(self._station.cameras)

    def _setting_aside(self, number: int) -> dict[str, Any]:
        """A version that is chosen outright takes the place of whatever the file says now."""
        path = self._catalogue.recipe_file(number)
        return {} if path is None else {"file_sha256": hash_on_disk(path)}

    def _table_for_upload(self, number: int, name: str | None, stem: str) -> JobTable:
        try:
            table = self.table(number, even_retired=True)
        except NotFoundError:
            name = _checked_name(stem if name is None else name)
            table = self._catalogue.new_table(number, name, safe_name(name) + SUFFIX)
            self._station.settings.check_with(table)
        return table if name is None else table.model_copy(update={"name": _checked_name(name)})


def _checked_note(note: str) -> str:
    text = str(note).strip().encode(errors="replace").decode()
    if len(text) > MAX_NOTE_LENGTH:
        raise InputError(f"a `note` may have {MAX_NOTE_LENGTH:,} characters at most")
    return text


def _checked_name(name: str) -> str:
    text = str(name).strip()
    if not (0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()):
        raise InputError(f"a job's `name` is one line of 1 to {MAX_NAME_LENGTH} characters")
    return text
