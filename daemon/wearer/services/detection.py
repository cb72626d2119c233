"""Searches the unlabeled ranges of the archive for a person."""

from dataclasses import dataclass

import numpy as np

from wearer.common.progress import ProgressReporter
from wearer.formats.records import Person, Recording, RowRange
from wearer.services.models import find_open_set_model
from wearer.services.presence import find_presence, find_true_runs
from wearer.storage.archive import Archive, DamagedRecordingError
from wearer.storage.edits import compute_elapsed_times
from wearer.storage.models import NamedModel
lazy from wearer_models.recipes.pipeline import extract_features


@dataclass(frozen=True)
class Detection:
    """An unlabeled range of the recording `recording_id` in which the person wears the headset."""

    recording_id: str
    rows: RowRange
    start_s: float
    stop_s: float


class PersonSearch:
    """Finds `person`, or nobody if that is None. A repeated search reads only the ranges that have changed."""

    def __init__(self, person: Person | None) -> None:
        self._person = person
        self._model: NamedModel | None = None
        self._detections_by_range: dict[tuple[str, int, RowRange], list[Detection]] = {}

    def search_archive(self, archive: Archive, progress: ProgressReporter) -> tuple[list[Detection], list[Recording]]:
        """Return the detections, and the recordings that are damaged or for which no model contains the person."""
        ranges = [
            (recording, rows)
            for recording in archive.list_recordings()
            for rows in recording.get_ranges_outside(label.rows for label in recording.labels)
        ]
        if ranges and self._person and not self._model:
            # A closed-set model would attribute the recordings of people who are not enrolled to the person.
            self._model = find_open_set_model(archive, self._person, progress)
        new_ranges = [(r, rows) for r, rows in ranges if (r.id, r.samples, rows) not in self._detections_by_range]
        if self._model and new_ranges:
            for recording, rows in progress.track_items(new_ranges, "Searching unlabelled recordings"):
                try:
                    detections = self._search_range(archive, self._model, recording, rows)
                except DamagedRecordingError as error:
                    archive.warn(f"not searched: {archive.quarantine_file(error)}")
                else:
                    self._detections_by_range[recording.id, recording.samples, rows] = detections
        results = [(r, self._detections_by_range.get((r.id, r.samples, rows))) for r, rows in ranges]
        unsearched = {recording.id: recording for recording, result in results if result is None}
        return [detection for _, result in results for detection in result or ()], list(unsearched.values())

    @property
    def has_model(self) -> bool:
        return self._model is not None

    def _search_range(
        self, archive: Archive, model: NamedModel, recording: Recording, rows: RowRange
    ) -> list[Detection]:
        assert self._person
        first_row, end_row = rows
        features = extract_features(model.model.recipe, archive.read_samples(recording, first_row, end_row))
        intervals = find_presence(model.model, features, model.people.index(self._person))
        history = archive.list_history(person_id=self._person.id, recording_id=recording.id)
        if not intervals and not history:
            return []
        times_s = compute_elapsed_times(archive.read_samples(recording, 0, end_row))[first_row:]
        if not intervals:
            # The daemon had the stream's earlier evidence too, so it names people in ranges that are too short here.
            offsets_s = [(entry.offset_s - times_s[0], entry) for entry in history if entry.offset_s is not None]
            intervals = [(offset_s, offset_s + entry.seconds) for offset_s, entry in offsets_s]
        is_present = np.zeros(len(times_s), bool)
        for start, stop in np.searchsorted(times_s - times_s[0], intervals).tolist():
            is_present[start:stop] = True
        return [
            Detection(recording.id, (first_row + start, first_row + stop), times_s[start], times_s[stop - 1])
            for start, stop in find_true_runs(is_present)
        ]
