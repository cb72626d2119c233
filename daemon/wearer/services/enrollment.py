"""Records the current wearer through the daemon, labels the recordings and adds them to the model."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import replace
from dataclasses import dataclass

from wearer.common.home import Home
from wearer.common.progress import ProgressReporter
from wearer.formats.duration import RecordingClock
from wearer.formats.journal import JournalReader
from wearer.formats.records import Label, LabeledSegment, Person, Recording, RowRange, create_person, get_timestamp
from wearer.protocol import client
from wearer.protocol.status import CommandName, StreamStatus
from wearer.services.advice import select_advice
from wearer.services.consistency import describe_conflict
from wearer.services.editing import claim_enrollment, close_recordings, edit_archive, hold_edit_lock, lock_edits
from wearer.services.fitting import extend_model, fit_model, is_trained_on, list_training_segments
from wearer.services.labeling import revert_labels
from wearer.services.models import find_active_model, store_model
from wearer.services.training_set import TrainingSet
from wearer.storage.archive import Archive
from wearer.storage.edits import apply_label, compute_elapsed_times
from wearer.storage.models import NamedModel
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features
from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.core.samples import HEADSET_OFF, Samples
from wearer_models.evaluation.splits import find_usable_blocks
from wearer_models.recipes.pipeline import FeatureStream

MIN_ENROLLMENT_S = 20.0
_POLL_INTERVAL_S = 0.3
_STREAM_TIMEOUT_S = 30.0
_MAX_SILENCE_S = 2.0
_MAX_ADVICE_SEGMENTS = 10
_HEADSET_REMOVED = "the headset was taken off"


def wait_for_streams(home: Home, progress: ProgressReporter) -> list[StreamStatus]:
    """Return the streams that had a sample in the last `_MAX_SILENCE_S`, waiting up to `_STREAM_TIMEOUT_S` for one."""
    for attempt_index in range(round(_STREAM_TIMEOUT_S / _POLL_INTERVAL_S)):
        status = client.get_status(home)
        if status.paused:
            raise WearerError("Wearer is paused; `wearer resume` starts it again")
        if streams := [stream for stream in status.streams if stream.silent_s < _MAX_SILENCE_S]:
            return streams
        if attempt_index == 0:
            progress.report_message("Waiting for a headset")
        time.sleep(_POLL_INTERVAL_S)
    raise WearerError("no samples are arriving; `wearer doctor` tells why")


class EnrollmentSession:
    """The enrollment of the person called `name` from the stream `stream_id`.

    It reads the daemon's journal, so the daemon does no extra work. `recipe` applies only if no model is active.
    """

    def __init__(self, archive: Archive, name: str, stream_id: str, recipe: Recipe) -> None:
        self._archive = archive
        self._name = name
        self._stream_id = stream_id
        self._enrollment_id = get_timestamp()
        self._base = find_active_model(archive)
        self._person = archive.find_person(name)
        self._recipe = self._base.model.recipe if self._base else recipe
        self._updated_model = self._base.model if self._base and self._recipe.is_incremental else None
        self._feature_stream = FeatureStream(self._recipe)
        self._journal_readers: dict[str, JournalReader] = {}
        self._row_counts: Counter[str] = Counter()
        self.usable_s = 0.0
        self.usable_s_by_group: dict[str, float] = defaultdict(float)
        self.stop_reason: str | None = None
        """Why recording stopped early, if it did."""

    @contextmanager
    def claim_stream(self) -> Iterator[None]:
        """Exclude other enrollments from the stream, and other commands from the recordings, until the commit."""
        with claim_enrollment(self._archive.home, self._stream_id, self._enrollment_id):
            yield

    def record_samples(self, duration_s: float) -> Iterator[None]:
        """Record until `duration_s` seconds are usable or `stop_reason` is set, and yield after each poll.

        Raise `WearerError` if recording stops early with less than `MIN_ENROLLMENT_S` usable seconds.
        """
        try:
            self._send_command("split", self._enrollment_id)
            while self.usable_s < duration_s and not self.stop_reason:
                time.sleep(_POLL_INTERVAL_S)
                self._send_command("status", self._enrollment_id)
                self._process_new_samples()
                yield
        finally:
            self._send_command("split", None)
        self._process_new_samples()
        if self.usable_s < (required_s := min(duration_s, MIN_ENROLLMENT_S)):
            counts = f"{self.usable_s:.0f} of the {required_s:g} required seconds were usable"
            raise WearerError(f"nobody was enrolled ({counts}), because {self.stop_reason}")

    def _send_command(self, command: CommandName, enrollment_id: str | None) -> None:
        home = self._archive.home
        try:
            status = client.send_command(home, command, stream_id=self._stream_id, enrollment_id=enrollment_id)
        except client.NoDaemonError:
            self.stop_reason = self.stop_reason or "the daemon stopped"
            return
        if status.paused or status.recording_problem:
            problem = status.recording_problem or "Wearer was paused"
            self.stop_reason = self.stop_reason or f"recording stopped: {problem}"
        elif not status.streams:
            self.stop_reason = self.stop_reason or "the stream ended"

    def _list_recordings(self) -> list[Recording]:
        """Return the recordings of this session. A change of app starts another one."""
        return self._archive.list_recordings(enrollment_id=self._enrollment_id, measure_journals=False)

    def _process_new_samples(self) -> None:
        for recording in self._list_recordings():
            for samples in self._read_new_samples(recording):
                if self.stop_reason == _HEADSET_REMOVED:
                    return
                # The samples after a HEADSET_OFF marker may be another person's.
                if self.usable_s and (rows := [row for row, text in samples.markers.items() if text == HEADSET_OFF]):
                    samples, self.stop_reason = samples[: min(rows)], _HEADSET_REMOVED
                self._row_counts[recording.id] += len(samples)
                if features := self._feature_stream.process_samples(samples):
                    self._add_features(features)

    def _read_new_samples(self, recording: Recording) -> Iterator[Samples]:
        path = self._archive.home.get_journal_path(recording.id)
        with suppress(FileNotFoundError):
            yield from self._journal_readers.setdefault(recording.id, JournalReader(path)).read_samples()
        if recording.form == "table":
            yield from self._archive.read_samples(recording, self._row_counts[recording.id])

    def _add_features(self, features: Features) -> None:
        usable_s = float(find_usable_blocks(self._recipe, features).sum() * self._recipe.hop_s)
        self.usable_s += usable_s
        for group, usable_mask in self._recipe.get_usable_masks(features).items():
            self.usable_s_by_group[group] += float(usable_mask.sum() * self._recipe.hop_s)
        if self._base and self._updated_model and usable_s:
            person, people = self._person, self._base.people
            segment = EnrollmentSegment(people.index(person) if person in people else len(people), features)
            self._updated_model = self._recipe.extend_model(self._updated_model, [], [segment])

    def find_conflict(self) -> str | None:
        """Return a sentence if the model identifies the wearer as another person, or rejects them as this one."""
        with hold_edit_lock(self._archive.home, self._archive.warn):
            return describe_conflict(self._archive, self._archive.find_person(self._name), self._list_ranges())

    def commit_enrollment(self) -> tuple[Person, str | None]:
        """Store the person, their labels and an active model in one transaction. Return the person, and advice."""
        archive = self._archive
        with lock_edits(archive.home, archive.warn):
            close_recordings(archive, self._list_recordings())
            person = archive.find_person(self._name) or create_person(self._name)
            segments = list(self._create_segments(person))
            old_segments = list_training_segments(archive)
            model = self._fit_model(person, old_segments, segments)
            own_segments = [segment for segment in old_segments if segment.label.person == person] + segments
            own_set = TrainingSet.from_segments(archive, model.model.recipe, own_segments[-_MAX_ADVICE_SEGMENTS:], [])
            advice = select_advice(model.model, own_set, own_set.entries) if own_set else None
            with archive.begin_transaction() as transaction:
                if archive.find_person(self._name) not in (None, person):
                    raise WearerError(f"a concurrent import added {self._name}; the samples stay unlabelled")
                transaction.save_person(person)
                for segment in segments:
                    # The journal may have been compacted during the fit, so the row is read again.
                    recording, label = archive.get_recording(segment.recording.id), segment.label
                    transaction.save_recording(apply_label(recording, person, label.rows, label.start_s, label.stop_s))
                store_model(archive, model)
        return person, advice

    def _list_ranges(self) -> Iterator[tuple[Recording, RowRange]]:
        """Yield the rows of each recording, up to the removal of the headset."""
        for recording in self._list_recordings():
            is_truncated = self.stop_reason == _HEADSET_REMOVED or recording.form == "open"
            if row_count := self._row_counts[recording.id] if is_truncated else recording.samples:
                yield recording, (0, row_count)

    def _create_segments(self, person: Person) -> Iterator[LabeledSegment]:
        for recording, (_, row_count) in self._list_ranges():
            duration_s = recording.seconds
            if row_count < recording.samples:
                batches = self._archive.read_samples(recording, 0, row_count)
                duration_s = float(compute_elapsed_times(batches, RecordingClock)[-1])
            yield LabeledSegment(recording, Label(person, 0, row_count, 0.0, duration_s))

    def _fit_model(self, person: Person, old: list[LabeledSegment], new: list[LabeledSegment]) -> NamedModel:
        if not (base := find_active_model(self._archive)):
            return fit_model(self._archive, self._recipe, old + new).model
        is_current = self._base and base.metadata == self._base.metadata and is_trained_on(base.metadata, old)
        is_same_person = person == self._person or (person not in base.people and self._person not in base.people)
        return extend_model(
            self._archive, base, old + new, self._updated_model if is_current and is_same_person else None
        )


@dataclass(frozen=True)
class UndoPlan:
    """The enrollment of `person` that made `recordings`."""

    person: Person
    recordings: list[Recording]


def plan_undo(archive: Archive, name: str | None) -> UndoPlan:
    """Select the latest enrollment, or the latest one of the person called `name`."""
    person = None if name is None else archive.get_person(name)
    enrolled = [r for r in archive.list_recordings() if r.enrolment and r.labels and (not person or person in r.people)]
    if not enrolled:
        raise WearerError("there is no enrolment to undo")
    enrollment_id = max(recording.enrolment or "" for recording in enrolled)
    recordings = [recording for recording in enrolled if recording.enrolment == enrollment_id]
    return UndoPlan(person or recordings[0].people[0], recordings)


def undo_enrollment(home: Home, plan: UndoPlan, progress: ProgressReporter) -> None:
    """Remove the labels of `plan`, and the models that were trained on them, in one transaction."""
    reverted = [
        replace(recording, labels=tuple(x for x in recording.labels if x.person != plan.person), enrolment=None)
        for recording in plan.recordings
    ]
    with edit_archive(home, progress) as archive:
        revert_labels(archive, plan.recordings, reverted, None, progress)
