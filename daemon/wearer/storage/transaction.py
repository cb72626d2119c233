"""The write interface of the archive: rows, recording files, model files, the active model and cache invalidation."""

from collections.abc import Iterable
from copy import replace
from pathlib import Path

from wearer.common.files import compute_fingerprint, write_new_file
from wearer.common.home import Home
from wearer.common.progress import MessageCallback
from wearer.formats.model import ModelMetadata, write_model
from wearer.formats.records import HistoryEntry, Person, Recording, create_person
from wearer.storage.catalogue import Catalogue, FileAction, FileOperation
from wearer.storage.models import ModelStore
from wearer.storage.staging import StagedTable
from wearer_models.core.protocols import Model

RETAINED_MODEL_COUNT = 10


class Transaction:
    """Created by `Archive.begin_transaction`. Rows change at once; files change only after the commit."""

    def __init__(self, home: Home, catalogue: Catalogue, warn: MessageCallback) -> None:
        self._home = home
        self._catalogue = catalogue
        self._warn = warn
        self._models = ModelStore(home)
        self._staged_paths: list[Path] = []
        self._saved_model_ids: list[str] = []
        self._active_model_ids: list[str | None] = []
        self.operation_paths: list[str] = []
        """The path of each queued file operation, relative to the home."""
        self.has_deleted_person = False

    def save_person(self, person: Person) -> None:
        self._catalogue.save_person(person)

    def get_or_create_person(self, name: str) -> Person:
        person = self._catalogue.find_person(name) or create_person(name)
        self.save_person(person)
        return person

    def delete_person(self, person: Person) -> None:
        """Delete the row and the history of `person`. The caller removes their labels and models."""
        self._catalogue.delete_person(person)
        self.has_deleted_person = True

    def save_history(self, entries: Iterable[HistoryEntry]) -> None:
        """Insert or replace `entries` by id. Skip those whose person or recording does not exist."""
        self._catalogue.save_history(entries)

    def delete_history(self, entry_ids: Iterable[str]) -> None:
        self._catalogue.delete_history(entry_ids)

    def detach_history(self, recording_id: str) -> None:
        """Remove the references to a recording from the history, so that its entries outlive `delete_recording`."""
        self.save_history(replace(e, recording_id=None, offset_s=None) for e in self._list_history(recording_id))

    def save_recording(
        self, recording: Recording, staged_table: StagedTable | None = None, samples_changed: bool = False
    ) -> None:
        """Insert or replace `recording`. `staged_table` replaces its table or journal.

        If `samples_changed` is true, also delete the caches and quarantined files that derive from the old samples.
        """
        self._catalogue.save_recording(recording)
        self.update_recording_files(recording, staged_table.path if staged_table else None, samples_changed)

    def update_recording_files(self, recording: Recording, staged_path: Path | None, samples_changed: bool) -> None:
        """Queue the file operations of `save_recording`."""
        table_path, journal_path = self._home.get_table_path(recording.id), self._home.get_journal_path(recording.id)
        if staged_path:
            self._queue_operation("replace", table_path, source=staged_path)
            self._queue_operation("delete", journal_path, prerequisite=table_path)
        if samples_changed:
            self._delete_derived_files(recording.id)
            self.clear_study_cache()
            self.save_history(replace(entry, offset_s=None) for entry in self._list_history(recording.id))
        if recording.form == "damaged":
            self.quarantine_file(table_path)
            self.quarantine_file(journal_path)
        self._queue_operation("write_sidecar", self._home.get_sidecar_path(recording.id), prerequisite=table_path)

    def delete_recording(self, recording_id: str, keep_study_cache: bool = False) -> None:
        """Delete the rows, history, files and cached features of a recording, and by default the study cache."""
        self._catalogue.delete_recording(recording_id)
        self.delete_history(entry.id for entry in self._list_history(recording_id))
        for get_path in (self._home.get_table_path, self._home.get_journal_path, self._home.get_sidecar_path):
            self._queue_operation("delete", get_path(recording_id))
        self._delete_derived_files(recording_id)
        if not keep_study_cache:
            self.clear_study_cache()

    def clear_study_cache(self) -> None:
        self._queue_operation("delete", self._home.study_cache)

    def quarantine_file(self, path: Path) -> None:
        self._queue_operation("quarantine", path)

    def delete_file(self, path: Path) -> None:
        self._queue_operation("delete", path)

    def save_model(self, metadata: ModelMetadata, model: Model) -> None:
        with write_new_file(staged_path := self._home.create_scratch_path()) as file:
            write_model(file, metadata, model)
        self._queue_operation("replace", self._home.get_model_path(metadata.id), source=staged_path)
        self._saved_model_ids.append(metadata.id)

    def activate_model(self, model_id: str | None) -> None:
        """Make `model_id` the active model. None leaves no model active."""
        self._active_model_ids.append(model_id)
        if model_id is None:
            self._queue_operation("delete", self._home.active_model)
            return
        with write_new_file(staged_path := self._home.create_scratch_path()) as file:
            file.write(f"{model_id}\n".encode())
        self._queue_operation("replace", self._home.active_model, staged_path, self._home.get_model_path(model_id))

    def delete_model(self, model_id: str) -> None:
        """Delete a model. If it is active, no model is active afterwards."""
        if model_id == self._get_active_model_id():
            self.activate_model(None)
        self._queue_operation("delete", self._home.get_model_path(model_id))

    def prune_models(self) -> None:
        """Delete all models but the active one and the `RETAINED_MODEL_COUNT` newest."""
        model_ids = [metadata.id for metadata in self._models.list_metadata(self._warn)] + self._saved_model_ids
        for model_id in model_ids[:-RETAINED_MODEL_COUNT]:
            if model_id != self._get_active_model_id():
                self.delete_model(model_id)

    def discard_staged_files(self) -> None:
        """Delete the files that were staged for this transaction, which is being rolled back."""
        for path in self._staged_paths:
            path.unlink(missing_ok=True)

    def _list_history(self, recording_id: str) -> list[HistoryEntry]:
        return self._catalogue.list_history(None, None, recording_id)

    def _get_active_model_id(self) -> str | None:
        return self._active_model_ids[-1] if self._active_model_ids else self._models.get_active_id()

    def _delete_derived_files(self, recording_id: str) -> None:
        self._queue_operation("delete", self._home.get_feature_directory(recording_id))
        for path in (self._home.get_table_path(recording_id), self._home.get_journal_path(recording_id)):
            self._queue_operation("delete", self._home.damaged / path.name)

    def _queue_operation(
        self, action: FileAction, path: Path, source: Path | None = None, prerequisite: Path | None = None
    ) -> None:
        if source:
            self._staged_paths.append(source)
        source_name, prerequisite_name = (
            self._home.get_relative_path(p) if p else None for p in (source, prerequisite)
        )
        fingerprint = compute_fingerprint(source) if source else None
        operation = FileOperation(
            action, self._home.get_relative_path(path), source_name, prerequisite_name, fingerprint
        )
        self._catalogue.save_operation(operation)
        self.operation_paths.append(operation.path)
