"""Compares labels with what a model decides, to find those that name the wrong person."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from wearer.formats.records import LabeledSegment, Person, Recording, RowRange
from wearer.services.models import find_open_set_model
from wearer.services.training_set import TrainingEntry, TrainingSet
from wearer.storage.archive import Archive
from wearer_models.core.decision import Decision
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.evaluation.splits import split_holdout
from wearer_models.evaluation.trials import TrialRunner
from wearer_models.recipes.pipeline import extract_features

_MIN_CONFLICT_FRACTION = 0.2
"""Of all blocks. A few contrary decisions among many undecided ones are no conflict."""
_MIN_CHECKED_S = 20.0
_EXCERPT_S = 60.0
_MAX_REFERENCE_SEGMENTS = 8
_NAMING_CLIP_S = 20.0


class Conflict(NamedTuple):
    other_index: int | None
    """The person whom the model identifies instead, or None if it rejects the wearer."""


def find_conflict(decisions: Sequence[Decision], person_index: int | None) -> Conflict | None:
    """Return how `decisions` contradict the label `person_index`, which is None for a person outside the model."""
    counts = Counter(
        decision.top_person_index if decision.state == "identified" else None
        for decision in decisions
        if decision.state != "listening"
    )
    supporting_count = counts.pop(person_index, 0)
    # One contrary block in three suffices for a known person, so that a range with two wearers is a conflict.
    min_count = max(supporting_count / (1 if person_index is None else 2), _MIN_CONFLICT_FRACTION * len(decisions), 1)
    return Conflict(counts.most_common(1)[0][0]) if counts.total() >= min_count else None


def describe_conflict(
    archive: Archive, person: Person | None, ranges: Iterable[tuple[Recording, RowRange]]
) -> str | None:
    """Return a sentence if the model contradicts the label `person` (None for a new one) on `ranges`."""
    if not archive.models.get_active_id() or not (named_model := find_open_set_model(archive)):
        return None
    model, people = named_model.model, named_model.people
    decisions = []
    for recording, rows in ranges:
        if features := extract_features(model.recipe, archive.read_samples(recording, *rows)):
            decisions += model.create_identifier().identify_blocks(features)
    if not (conflict := find_conflict(decisions, people.index(person) if person in people else None)):
        return None
    if conflict.other_index is not None:
        return f"This clearly looks like {people[conflict.other_index].name}."
    assert person
    return f"This does not look like {person.name}. If it is someone else, they may be given that name from now on."


def find_contradictions(training_set: TrainingSet, trusted: Collection[LabeledSegment]) -> list[LabeledSegment]:
    """Return the segments that a model fitted to the person's other segments rejects, or assigns to someone else.

    The reference starts with one segment of each person, preferably a `trusted` or enrolled one, and doubles with the
    segments that agree with it. So two wrong segments cannot confirm each other, and at most five models are fitted.
    """
    groups = {
        person_index: sorted(
            (entry._replace(max_usable_s=_EXCERPT_S) for entry in entries if entry.usable_s >= _MIN_CHECKED_S),
            key=lambda entry: (entry.segment not in trusted, not entry.segment.recording.enrolment),
        )
        for person_index, entries in training_set.group_entries().items()
    }
    accepted = {person_index: entries[:1] for person_index, entries in groups.items()}
    rejected: dict[int, list[TrainingEntry]] = {person_index: [] for person_index in groups}

    def check_entries(entries: list[TrainingEntry]) -> None:
        if not entries:
            return
        reference = [entry for group in accepted.values() for entry in group[-_MAX_REFERENCE_SEGMENTS:]]
        runner = TrialRunner.fit(training_set.recipe, map(training_set.load_entry, reference))
        for entry in entries:
            decisions = runner.model.create_identifier().identify_blocks(training_set.load_entry(entry).features)
            conflict = find_conflict(decisions, runner.person_indexes.index(entry.person_index))
            (rejected if conflict else accepted)[entry.person_index].append(entry)

    for start, stop in ((1, 2), (2, 4), (4, 8), (8, None)):
        check_entries([entry for entries in groups.values() for entry in entries[start:stop]])
    suspects = []
    for person_index in groups:
        if len(rejected[person_index]) > len(accepted[person_index]):  # The first segment is the likelier error.
            accepted[person_index], rejected[person_index] = rejected[person_index], accepted[person_index]
        suspects += rejected[person_index]
        rejected[person_index] = []
    check_entries(suspects)
    return [entry.segment for entries in rejected.values() for entry in entries]


def compute_naming_drops(training_set: TrainingSet, known: Collection[LabeledSegment]) -> dict[int, float]:
    """Return, by person index, how much the segments outside `known` lower the named share of held-out blocks.

    Two trial models, with and without those segments, are scored on the same clips from the end of `known`.
    """
    recipe, sample = training_set.recipe, training_set.select_sample()
    if not (added := [sample.load_entry(entry) for entry in sample.entries if entry.segment not in known]):
        return {}
    training, clips = [], {}
    for person_index, entries in sample.group_entries().items():
        segments = [sample.load_entry(entry).features for entry in entries if entry.segment in known]
        earlier, later = split_holdout(recipe, segments, _NAMING_CLIP_S)
        training += [EnrollmentSegment(person_index, features) for features in earlier]
        if later:
            clips[person_index] = [EnrollmentSegment(person_index, features) for features in later]
    if not clips:
        return {}
    before, after = TrialRunner.fit(recipe, training), TrialRunner.fit(recipe, training + added)

    def compute_naming_rate(runner: TrialRunner, person_index: int) -> float:
        return fmean((runner.run_trial(clip).identified_person == person_index).mean() for clip in clips[person_index])

    return {index: compute_naming_rate(before, index) - compute_naming_rate(after, index) for index in clips}
