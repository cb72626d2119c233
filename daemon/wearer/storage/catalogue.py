"""The SQLite catalogue of people, recordings, labels, history and pending file operations. Private to this package."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import structs, to_builtins

from wearer.common.text import fold_name
from wearer.formats.errors import create_version_error
from wearer.formats.records import HistoryEntry, Label, Person, Recording, RecordingDetails

ARCHIVE_VERSION = 2

_BUSY_TIMEOUT_MS = 60_000
_CHECKPOINT_TIMEOUT_MS = 3000
"""A truncating checkpoint blocks writers, the daemon included, while it waits for readers."""

_FORMAT_2_SCHEMA = (
    """CREATE TABLE chores (action TEXT NOT NULL, path TEXT NOT NULL UNIQUE, source TEXT, prerequisite TEXT,
        fingerprint TEXT)""",
    """CREATE TABLE history (id TEXT PRIMARY KEY, person TEXT, start TEXT NOT NULL, end TEXT NOT NULL,
        seconds REAL NOT NULL, app TEXT, recording TEXT, offset_s REAL)""",
    "CREATE INDEX history_by_recording ON history (recording)",
    f"PRAGMA user_version = {ARCHIVE_VERSION}",
)
_SCHEMA = (
    "CREATE TABLE people (id TEXT PRIMARY KEY, name TEXT NOT NULL, name_key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE recordings (id TEXT PRIMARY KEY, started TEXT NOT NULL, form TEXT NOT NULL,
        app TEXT, role TEXT, setting TEXT, dominant_hand TEXT, source TEXT, source_version TEXT,
        samples INTEGER NOT NULL, seconds REAL NOT NULL, digest TEXT, enrolment TEXT)""",
    """CREATE TABLE labels (recording TEXT NOT NULL, person TEXT NOT NULL,
        start INTEGER NOT NULL, stop INTEGER NOT NULL, start_s REAL NOT NULL, stop_s REAL NOT NULL)""",
    "CREATE INDEX recordings_by_digest ON recordings (digest)",
    "CREATE INDEX labels_by_recording ON labels (recording)",
    *_FORMAT_2_SCHEMA,
)

type FileAction = Literal["replace", "delete", "quarantine", "write_sidecar"]


class FileOperation(NamedTuple):
    """A row of the outbox, the table `chores`. Paths are relative to the home and use forward slashes."""

    action: FileAction
    path: str
    source: str | None
    """For `replace`, the staged file that is renamed to `path`."""
    prerequisite: str | None
    """A path whose own operation must be applied first."""
    fingerprint: str | None
    """The `compute_fingerprint` of `source`. It shows whether a missing `source` has become `path`."""


class Catalogue:
    """One connection, to be used only by the thread that created it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(0o600)
        self._path, self._is_exclusive = path, False
        self._db = self._connect_database()

    def _connect_database(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=_BUSY_TIMEOUT_MS / 1000, isolation_level=None)

    def close(self) -> None:
        self._db.close()

    def is_intact(self) -> bool:
        """Run SQLite's integrity check. Raise `WearerError` if the format is newer than `ARCHIVE_VERSION`."""
        try:
            # Overwrite deleted rows. Otherwise the name of a forgotten person remains in free pages.
            self._db.execute("PRAGMA secure_delete = ON")
            if self.get_version() > ARCHIVE_VERSION:
                raise create_version_error(self._path)
            return bool(self._db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                return False
            if error.sqlite_errorname.startswith("SQLITE_IOERR_SHM") and not self._is_exclusive:
                # The disk is too full for the index of the write-ahead log. An exclusive connection keeps it in memory.
                self._db.close()
                self._db, self._is_exclusive = self._connect_database(), True
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                return self.is_intact()
            raise

    def enable_log(self) -> None:
        """Switch to a write-ahead log, with which readers never block writers. The next open retries a failure."""
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")

    def truncate_log(self) -> bool:
        """Overwrite deleted rows in the database file, and empty the log. Return False if a reader prevents it."""
        self._db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MS}")
        try:
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def get_version(self) -> int:
        """Return the archive format, or 0 if the database has no tables yet."""
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def create_tables(self) -> None:
        for statement in _SCHEMA:
            self._db.execute(statement)

    def upgrade_schema_v1(self) -> list[tuple[str, str | None, bool]]:
        """Add the history, replace the outbox of format 1 with an empty one of format 2, and return its rows."""
        rows = self._db.execute("SELECT recording, new_table, samples_changed FROM chores ORDER BY rowid").fetchall()
        for statement in ("DROP TABLE chores", *_FORMAT_2_SCHEMA):
            self._db.execute(statement)
        return rows

    @contextmanager
    def begin_transaction(self, mode: Literal["IMMEDIATE", "DEFERRED"] = "IMMEDIATE") -> Iterator[None]:
        """Begin a transaction, or join the current one. `IMMEDIATE` takes the write lock at once."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute(f"BEGIN {mode}")
        with self._db:
            yield

    def list_people(self) -> list[Person]:
        return [Person(*row) for row in self._db.execute("SELECT id, name FROM people ORDER BY name_key")]

    def find_person(self, name: str) -> Person | None:
        row = self._db.execute("SELECT id, name FROM people WHERE name_key = ?", (fold_name(name),)).fetchone()
        return Person(*row) if row else None

    def save_person(self, person: Person) -> None:
        self._db.execute("REPLACE INTO people VALUES (?, ?, ?)", (person.id, person.name, fold_name(person.name)))

    def delete_person(self, person: Person) -> None:
        self._db.execute("DELETE FROM people WHERE id = ?", (person.id,))
        self._db.execute("DELETE FROM history WHERE person = ?", (person.id,))

    def list_recordings(self, **filters: str | None) -> list[Recording]:
        """Return, oldest first, the recordings whose columns equal those `filters` that are not None."""
        where = " AND ".join(f"r.{key} = :{key}" for key, value in filters.items() if value is not None) or "1"
        labels = defaultdict(list)
        with self.begin_transaction("DEFERRED"):
            for recording_id, person_id, name, *bounds in self._db.execute(
                "SELECT r.id, p.id, p.name, start, stop, start_s, stop_s FROM recordings r "
                f"JOIN labels ON recording = r.id JOIN people p ON p.id = person WHERE {where} ORDER BY start",
                filters,
            ):
                labels[recording_id].append(Label(Person(person_id, name), *bounds))
            rows = self._db.execute(f"SELECT * FROM recordings r WHERE {where} ORDER BY started, id", filters)
            return [
                Recording(id_, started, form, RecordingDetails(*tags), size, seconds, digest, run_id, (*labels[id_],))
                for id_, started, form, *tags, size, seconds, digest, run_id in rows
            ]

    def find_recording(self, **filters: str) -> Recording | None:
        return next(iter(self.list_recordings(**filters)), None)

    def save_recording(self, recording: Recording) -> None:
        self.delete_recording(recording.id)
        document = to_builtins(recording, enc_hook=lambda scalar: scalar.item())
        self._db.execute(
            "INSERT INTO recordings VALUES (:id, :started, :form, :app, :role, :setting, :dominant_hand, :source, "
            ":source_version, :samples, :seconds, :digest, :enrolment)",
            document | document["details"],
        )
        self._db.executemany(
            "INSERT INTO labels VALUES (:recording, :person, :start, :stop, :start_s, :stop_s)",
            [label | {"recording": recording.id, "person": label["person"]["id"]} for label in document["labels"]],
        )

    def delete_recording(self, recording_id: str) -> None:
        self._db.execute("DELETE FROM recordings WHERE id = ?", (recording_id,))
        self._db.execute("DELETE FROM labels WHERE recording = ?", (recording_id,))

    def list_history(self, since: str | None, person_id: str | None, recording_id: str | None) -> list[HistoryEntry]:
        """Return, by start, the entries that match each argument that is not None."""
        if self.get_version() == 1:
            return []
        conditions = {"end >= ?": since, "person = ?": person_id, "recording = ?": recording_id}
        conditions = {condition: value for condition, value in conditions.items() if value is not None}
        query = f"SELECT * FROM history WHERE {' AND '.join(conditions) or 1} ORDER BY start, id"
        return [HistoryEntry(*row) for row in self._db.execute(query, [*conditions.values()])]

    def save_history(self, entries: Iterable[HistoryEntry]) -> None:
        self._db.executemany(
            "REPLACE INTO history SELECT :id, :person_id, :start, :end, :seconds, :app, :recording_id, :offset_s "
            "WHERE (:person_id IS NULL OR :person_id IN (SELECT id FROM people)) "
            "AND (:recording_id IS NULL OR :recording_id IN (SELECT id FROM recordings))",
            map(structs.asdict, entries),
        )

    def delete_history(self, entry_ids: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM history WHERE id = ?", zip(entry_ids))

    def list_operations(self) -> list[FileOperation]:
        if self.get_version() == 1:
            return []
        return [FileOperation(*row) for row in self._db.execute("SELECT * FROM chores ORDER BY rowid")]

    def find_staged_path(self, path: str) -> str | None:
        """Return the source of the pending replacement of `path`, if there is one."""
        if self.get_version() == 1:
            return None
        return next(
            (source for (source,) in self._db.execute("SELECT source FROM chores WHERE path = ?", [path])), None
        )

    def save_operation(self, operation: FileOperation) -> None:
        """Append `operation` to the outbox. It supersedes a pending operation on the same path."""
        if superseded_source := self.find_staged_path(operation.path):
            self.save_operation(FileOperation("delete", superseded_source, None, None, None))
        self._db.execute("REPLACE INTO chores VALUES (?, ?, ?, ?, ?)", operation)

    def delete_operation(self, operation: FileOperation) -> None:
        self._db.execute("DELETE FROM chores WHERE path = ?", (operation.path,))
