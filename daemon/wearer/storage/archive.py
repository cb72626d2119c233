"""The archive: read access to a home's recordings, people and models, and the transactions that change them."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import replace
from pathlib import Path
from typing import Self

from msgspec import structs

from wearer.common.home import Home
from wearer.common.ownership import is_generated_path
from wearer.common.progress import MessageCallback, log_warning
from wearer.common.text import normalize_text
from wearer.formats.errors import DamagedFileError
from wearer.formats.journal import JournalReader, measure_journal
from wearer.formats.model import ModelMetadata, read_model
from wearer.formats.records import (
    ROLES,
    HistoryEntry,
    Label,
    LabeledSegment,
    Person,
    Recording,
    RecordingDetails,
    RecordingForm,
    generate_id,
    get_timestamp,
)
from wearer.storage import recovery
from wearer.storage.models import ForgottenPersonError, ModelStore, NamedModel, NoModelError
from wearer.storage.outbox import PendingOperationError, apply_file_operations
from wearer.storage.staging import MIN_BATCH_ROW_COUNT, spool_batches, stage_table
from wearer.storage.transaction import Transaction
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, merge_batches, slice_batches, validate_samples
lazy from wearer.formats import tables


class DamagedRecordingError(DamagedFileError):
    """The samples of one recording are unreadable. `path` is None if there is no file to quarantine."""


class Archive:
    """Several processes may open one home at a time. An instance belongs to the thread that created it.

    The constructor completes the work of killed processes. After it, nothing is written outside a transaction.
    """

    def __init__(self, home: Home, warn: MessageCallback = log_warning) -> None:
        home.verify_identity()
        home.verify_links()
        self.home = home
        self.warn = warn
        self.models = ModelStore(home)
        self._catalogue = recovery.open_catalogue(home, warn)
        self._transaction: Transaction | None = None
        # Reading must work on a full disk, also before the migration.
        with suppress(OSError, sqlite3.OperationalError):
            # List the orphans first: their processes cannot commit any further operation.
            orphaned_paths = set(home.find_orphaned_scratch_files())
            recovery.migrate_archive_v1(home, self._catalogue, warn)
            apply_file_operations(home, self._catalogue, warn)
            orphaned_paths -= {home.root / op.source for op in self._catalogue.list_operations() if op.source}
            for path in orphaned_paths:
                with suppress(OSError):
                    path.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._catalogue.close()

    @contextmanager
    def begin_transaction(self) -> Iterator[Transaction]:
        """Commit all changes of the block to rows and files, or none. A nested call joins the outer transaction.

        The block holds the catalogue's write lock, so fit models and stage tables before it. If one of its file
        operations fails after the commit, raise `PendingOperationError`; every later open or commit retries it.
        """
        if self._transaction:
            yield self._transaction
            return
        self.home.verify_identity()
        recovery.migrate_archive_v1(self.home, self._catalogue, self.warn)
        with self._catalogue.begin_transaction():
            transaction = self._transaction = Transaction(self.home, self._catalogue, self.warn)
            try:
                yield transaction
            except BaseException:
                transaction.discard_staged_files()
                raise
            finally:
                self._transaction = None
        errors = apply_file_operations(self.home, self._catalogue, self.warn)
        failures = [f"{path} ({errors[path].strerror})" for path in errors if path in transaction.operation_paths]
        if transaction.has_deleted_person and not self.truncate_log():
            failures.append(f"{self.home.catalogue.name} (another program is reading it; close that program)")
        if failures:
            raise PendingOperationError(f"the change is saved, but not yet applied to {', '.join(failures)}")

    def truncate_log(self) -> bool:
        """Erase deleted rows from the catalogue's files. Return False if another program's transaction prevents it."""
        return self._catalogue.truncate_log()

    def list_pending_paths(self) -> list[Path]:
        """Return the paths of the committed file operations that have not been applied yet."""
        return [self.home.root / operation.path for operation in self._catalogue.list_operations()]

    def list_unattributable_files(self) -> list[Path]:
        """Return the files that may contain anyone's data.

        These are the unreadable models, the quarantined files except the samples of catalogued recordings, and the
        cached features of recordings that are not catalogued.
        """
        home, ids = self.home, {recording.id for recording in self._catalogue.list_recordings()}
        return [
            *(path for path, result in self.models.scan_files().items() if isinstance(result, WearerError)),
            *(path for path in home.list_files(home.damaged) if path.suffix == ".json" or path.stem not in ids),
            *(path for path in home.list_files(home.feature_cache) if path.parent.name not in ids),
        ]

    def list_history(
        self, since: str | None = None, *, person_id: str | None = None, recording_id: str | None = None
    ) -> list[HistoryEntry]:
        """Return, by start, the entries that end at or after the timestamp `since`. None disables a filter."""
        return self._catalogue.list_history(since, person_id, recording_id)

    def list_recordings(
        self,
        *,
        recording_id: str | None = None,
        form: RecordingForm | None = None,
        enrollment_id: str | None = None,
        measure_journals: bool = True,
    ) -> list[Recording]:
        """Return the recordings that match each filter that is not None, oldest first.

        If `measure_journals` is true, `samples` and `seconds` of an open recording are read from its journal.
        """
        recordings = self._catalogue.list_recordings(id=recording_id, form=form, enrolment=enrollment_id)
        for index, recording in enumerate(recordings):
            if measure_journals and recording.form == "open":
                sample_count, duration_s = measure_journal(self.home.get_journal_path(recording.id))
                recordings[index] = replace(recording, samples=sample_count, seconds=duration_s)
        return recordings

    def find_recording(self, recording_id: str) -> Recording | None:
        return next(iter(self.list_recordings(recording_id=recording_id)), None)

    def get_recording(self, id_or_affix: str) -> Recording:
        """Return the recording with this id, or the only one whose id has this hyphen-delimited prefix or suffix."""
        key = normalize_text(id_or_affix, "a recording's id")
        matches = self.list_recordings(recording_id=key) or [
            r for r in self.list_recordings() if r.id.endswith(f"-{key}") or r.id.startswith(f"{key}-")
        ]
        if len(matches) != 1:
            cause = f"{len(matches)} recordings match" if matches else "there is no recording"
            raise WearerError(f"{cause} {key!r}; `wearer recordings` lists them")
        return matches[0]

    def list_segments(self) -> list[LabeledSegment]:
        """Return the labeled segments of all recordings that are not damaged, oldest first."""
        recordings = self._catalogue.list_recordings()
        return [LabeledSegment(r, label) for r in recordings if r.form != "damaged" for label in r.labels]

    def list_people(self) -> list[Person]:
        return self._catalogue.list_people()

    def find_person(self, name: str) -> Person | None:
        return self._catalogue.find_person(name)

    def get_person(self, name: str) -> Person:
        if person := self.find_person(name):
            return person
        raise WearerError(f"there is no person named {name!r}; `wearer people` lists them")

    def read_samples(self, recording: Recording, start: int = 0, stop: int | None = None) -> Iterator[Samples]:
        """Yield the rows from `start` up to, but not including, `stop` in batches of a few thousand."""
        if recording.form in ("open", "journal"):
            # The journal may have been compacted into a table since `recording` was listed.
            with suppress(FileNotFoundError):
                batches = JournalReader(self.home.get_journal_path(recording.id)).read_samples()
                yield from merge_batches(slice_batches(batches, start, stop), MIN_BATCH_ROW_COUNT)
                return
        if recording.form == "damaged":
            raise DamagedRecordingError(f"the recording {recording.id} is damaged; its file is in {self.home.damaged}")
        path = self.home.get_table_path(recording.id)
        for candidate in self._list_candidate_paths(path):
            try:
                with suppress(FileNotFoundError):
                    batches = tables.read_parquet(candidate, start)
                    yield from slice_batches(batches, 0, None if stop is None else stop - start)
                    return
            except tables.InvalidTableError as error:
                raise DamagedRecordingError(str(error), candidate) from None
        raise DamagedRecordingError(f"{path} is missing; restore it, or `wearer delete {recording.id}`")

    def _list_candidate_paths(self, path: Path) -> list[Path]:
        """Return `path`, preceded by the staged file of its pending replacement, which may be moved at any time."""
        staged_path = self._catalogue.find_staged_path(self.home.get_relative_path(path))
        return [self.home.root / staged_path, path] if staged_path else [path]

    def load_model(self, model_id: str | None = None) -> NamedModel:
        """Load the model `model_id`, by default the active one."""
        if not (model_id := model_id or self.models.get_active_id()):
            raise NoModelError(
                "there is no model yet; run `wearer enroll NAME` beside the daemon, "
                "or `wearer import` and `wearer train`"
            )
        advice = "run `wearer train`, or pick another from `wearer models`"
        for path in self._list_candidate_paths(self.home.get_model_path(model_id)):
            try:
                with suppress(FileNotFoundError):
                    metadata, model = read_model(path)
                    return NamedModel(replace(metadata, id=model_id), model, self.get_model_people(metadata))
            except DamagedFileError as error:
                raise DamagedFileError(f"{error}; {advice}", error.path) from None
        raise WearerError(f"the model {model_id} is missing; {advice}")

    def get_model_people(self, metadata: ModelMetadata) -> list[Person]:
        people_by_id = {person.id: person for person in self.list_people()}
        if not people_by_id.keys() >= set(metadata.person_ids):
            raise ForgottenPersonError(f"the model {metadata.id} refers to an unknown person; run `wearer train`")
        return [people_by_id[person_id] for person_id in metadata.person_ids]

    def quarantine_file(self, error: DamagedFileError) -> str:
        """Move the table or model that raised `error` to `damaged/`, and return a message for the user."""
        if not (path := error.path):
            return str(error)
        with self.begin_transaction() as transaction:
            if path.parent == self.home.models and is_generated_path(self.home.root, path):
                transaction.quarantine_file(path)
            elif path == self.home.get_table_path(path.stem) and (recording := self.find_recording(path.stem)):
                transaction.save_recording(replace(recording, form="damaged"))
            else:
                return str(error)
        return f"{error} (the file was moved to {self.home.damaged})"

    def reconcile_files(self) -> list[Recording]:
        """Load each recording whose row is missing or older than its files, with its people. Return the recordings."""
        with self.begin_transaction():
            return recovery.reconcile_files(self.home, self._catalogue, self.warn)

    def reload_if_compacted(self, recording: Recording) -> bool:
        """Reload the row of `recording` if a restored catalogue refers to its former journal. Return whether it did."""
        if not recovery.is_compacted(self.home, recording):
            return False
        with self.begin_transaction():
            # Otherwise a concurrent process has compacted the journal, and the row is already current.
            if (current := self.find_recording(recording.id)) and recovery.is_compacted(self.home, current):
                recovery.reload_recording(self.home, self._catalogue, recording.id, self.warn)
        return True

    def add_recording(
        self, batches: Iterable[Samples], user: str | None = None, details: RecordingDetails | None = None
    ) -> tuple[Recording, bool]:
        """Store `batches` as a recording labeled `user`. Return it, and whether a table was written.

        If a recording has the same digest, it gains the label and `details`, and a lost or damaged table is restored.
        """
        tags = structs.asdict(details or RecordingDetails())
        tags = {key: normalize_text(value, f"the {key}") for key, value in tags.items() if value}
        if tags.get("role", ROLES[0]) not in ROLES:
            raise WearerError(f"the role must be {' or '.join(ROLES)}, not {tags['role']!r}")
        user = None if user is None else normalize_text(user, "a name")
        with spool_batches(self.home, map(validate_samples, batches)) as read_batches:
            staged = stage_table(self.home, read_batches)
        is_new = False
        try:
            if not staged.summary.sample_count:
                raise WearerError("there are no samples to store")
            if duplicate := self._catalogue.find_recording(digest=staged.summary.digest):
                self._quarantine_if_damaged(duplicate)
            with self.begin_transaction() as transaction:
                stored = self._catalogue.find_recording(digest=staged.summary.digest)
                recording = stored or Recording(generate_id(), get_timestamp(), "table", RecordingDetails(**tags))
                tags = {key: value for key, value in tags.items() if not key.startswith("source")}
                recording = replace(recording, details=replace(recording.details, **tags))
                recording = staged.summary.update_recording(recording)
                if user is not None:
                    recording = _label_unless_labeled(recording, transaction.get_or_create_person(user))
                paths = self._list_candidate_paths(self.home.get_table_path(recording.id))
                is_new = stored is None or not any(path.exists() for path in paths)
                if is_new or recording != stored:
                    transaction.save_recording(recording, staged if is_new else None)
        finally:
            if not is_new:  # Otherwise the transaction owns the staged file.
                staged.path.unlink(missing_ok=True)
        return recording, is_new

    def _quarantine_if_damaged(self, recording: Recording) -> None:
        try:
            sum(map(len, self.read_samples(recording)))
        except DamagedRecordingError as error:
            self.quarantine_file(error)


def _label_unless_labeled(recording: Recording, person: Person) -> Recording:
    """Label all rows of an unlabeled `recording` with `person`. A labeled one must already include `person`."""
    if not recording.labels:
        return replace(recording, labels=(Label(person, 0, recording.samples, 0.0, recording.seconds),))
    if person not in recording.people:
        raise WearerError(
            f"these samples are already stored as {recording.id}, labelled {recording.people[0].name}; "
            f"if they are {person.name}'s, use `wearer label`"
        )
    return recording
