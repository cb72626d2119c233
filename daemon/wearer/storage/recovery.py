"""Opens the catalogue, migrates an older one, and rebuilds a missing or damaged one from the files."""

from collections.abc import Sequence
from copy import replace
from pathlib import Path

from wearer.common.home import Home
from wearer.common.progress import MessageCallback
from wearer.formats.records import Person, Recording, get_timestamp, read_sidecar
from wearer.storage.catalogue import Catalogue
from wearer.storage.staging import SampleSummary
from wearer.storage.transaction import Transaction
lazy from wearer.formats import tables


def open_catalogue(home: Home, warn: MessageCallback) -> Catalogue:
    catalogue = Catalogue(home.catalogue)
    if not catalogue.is_intact():
        catalogue.close()
        warn(f"{home.catalogue} is damaged; it was moved to {home.move_to_quarantine(home.catalogue)}")
        return open_catalogue(home, warn)
    catalogue.enable_log()
    if not catalogue.get_version():
        with catalogue.begin_transaction():
            if not catalogue.get_version():  # Another process may have held the write lock first.
                catalogue.create_tables()
                if recording_count := len(reconcile_files(home, catalogue, warn)):
                    warn(f"{home.catalogue} was rebuilt from the files of {recording_count} recordings")
    return catalogue


def migrate_archive_v1(home: Home, catalogue: Catalogue, warn: MessageCallback) -> None:
    """Upgrade archive format 1 to format 2, which adds the history and has an outbox row for each file.

    The migration is one SQLite transaction and changes no file, so an interrupted one leaves format 1 intact.
    """
    if catalogue.get_version() != 1:
        return
    with catalogue.begin_transaction():
        if catalogue.get_version() != 1:
            return
        transaction = Transaction(home, catalogue, warn)
        for recording_id, staged_name, samples_changed in catalogue.upgrade_schema_v1():
            if recording := catalogue.find_recording(id=recording_id):
                staged_path = home.scratch / staged_name if staged_name else None
                transaction.update_recording_files(recording, staged_path, samples_changed)
            else:
                transaction.delete_recording(recording_id)
        # The keys of cached features have changed, so no entry would be read or replaced again.
        transaction.delete_file(home.feature_cache)


def reconcile_files(home: Home, catalogue: Catalogue, warn: MessageCallback) -> list[Recording]:
    """Load each recording whose row is missing or outdated from its files, and return them. Call it in a transaction.

    Each commit rewrites the sidecars, so a row differs from a valid one only if either was restored from a backup.
    The sidecar takes precedence, unless it describes the same samples without any label.
    """
    file_ids = {path.stem for path in home.list_files(home.recordings) if path.suffix != ".part"}
    file_ids |= {
        path.stem for path in home.recordings.glob("*.json") if path.stem not in file_ids and read_sidecar(path)
    }
    # The files of these recordings have not yet caught up with the catalogue.
    file_ids -= {Path(operation.path).stem for operation in catalogue.list_operations()}
    rows = {recording.id: recording for recording in catalogue.list_recordings()}
    outdated_ids = [id_ for id_ in sorted(file_ids) if id_ not in rows or _is_outdated(home, rows[id_])]
    return _save_recordings(
        home, catalogue, [r for id_ in outdated_ids if (r := _read_recording(home, id_, warn))], warn
    )


def reload_recording(home: Home, catalogue: Catalogue, recording_id: str, warn: MessageCallback) -> None:
    """Replace the rows of a recording with what its files describe, or delete them if it has no files."""
    if recording := _read_recording(home, recording_id, warn):
        _save_recordings(home, catalogue, [recording], warn)
    else:
        catalogue.delete_recording(recording_id)


def is_compacted(home: Home, recording: Recording) -> bool:
    """Return whether `recording` refers to a journal that has already been replaced with a table."""
    journal_path, table_path = home.get_journal_path(recording.id), home.get_table_path(recording.id)
    return recording.form in ("open", "journal") and not journal_path.exists() and table_path.exists()


def _is_outdated(home: Home, row: Recording) -> bool:
    sidecar = read_sidecar(home.get_sidecar_path(row.id))
    if sidecar and sidecar != row:
        return bool(sidecar.labels) or (sidecar.samples, sidecar.digest) != (row.samples, row.digest)
    return is_compacted(home, row)


def _save_recordings(
    home: Home, catalogue: Catalogue, recordings: Sequence[Recording], warn: MessageCallback
) -> list[Recording]:
    """Save `recordings` and their people. A person with an unknown id and a known name becomes the known person."""
    transaction, saved = Transaction(home, catalogue, warn), []
    people = {person.id: person for person in catalogue.list_people()}

    def resolve_person(person: Person, is_renaming: bool) -> Person:
        namesake = catalogue.find_person(person.name)
        if person.id not in people or (is_renaming and not namesake):
            people[person.id] = namesake or person
            transaction.save_person(people[person.id])
        return people[person.id]

    for recording in recordings:
        # A row that is older than its sidecar may also predate a rename.
        has_row = catalogue.find_recording(id=recording.id) is not None
        labels = tuple(replace(label, person=resolve_person(label.person, has_row)) for label in recording.labels)
        saved.append(replace(recording, labels=labels))
        transaction.save_recording(saved[-1])
    return saved


def _read_recording(home: Home, recording_id: str, warn: MessageCallback) -> Recording | None:
    """Return the recording that its sidecar describes, or else an unlabeled one for its table or journal."""
    sidecar = read_sidecar(path := home.get_sidecar_path(recording_id))
    if sidecar and not is_compacted(home, sidecar):
        return sidecar
    if not sidecar and path.exists():
        warn(f"{path} is damaged; it was moved to {home.move_to_quarantine(path)}, and the recording lost its labels")
    if (path := home.get_table_path(recording_id)).exists():
        recording = sidecar or Recording(recording_id, get_timestamp(path.stat().st_mtime), "table")
        try:
            summary = SampleSummary(tables.get_required_columns(tables.read_parquet(path)))
        except tables.InvalidTableError as error:
            warn(f"{error}; it was moved to {home.damaged}")
            return replace(recording, form="damaged")
        for batch in tables.read_parquet(path):
            summary.add_batch(batch)
        return summary.update_recording(recording)
    path = home.get_journal_path(recording_id)
    return Recording(recording_id, get_timestamp(path.stat().st_mtime), "open") if path.exists() else None
