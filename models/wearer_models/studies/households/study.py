"""Draws households, enrolls each as the daemon would, and runs its members' and impostors' streams."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wearer_models.core.arrays import ArrayMap, BoolArray
from wearer_models.core.features import Features
from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.evaluation.trials import Trial, decode_trials
from wearer_models.studies.estimates import Estimate, estimate_median, estimate_ratio
from wearer_models.studies.executor import ResultLoader, StudyExecutor, StudyRecording, Task
from wearer_models.studies.households.conditions import CONDITIONS, ExcerptExtractor, Scenario
from wearer_models.studies.report import StudyReport
from wearer_models.studies.splits import filter_by_people, get_person_indexes, split_recordings
from wearer_models.studies.trial_tasks import run_trials

ENROLLMENT_S, STREAM_S, WARM_UP_S = 90.0, 60.0, 10.0
_MIN_ENROLLMENT_EXCERPT_S = 5.0
_MAX_TESTED_PEOPLE, _STREAMS_PER_MEMBER = 24, 3
_HIGH_CONFIDENCE = 0.9

_METHOD = (
    f"Each member enrols on {ENROLLMENT_S:g} s. A stream is the first {STREAM_S:g} s of a test recording: up to "
    f"{_STREAMS_PER_MEMBER} of each member, and one of each impostor, for up to {_MAX_TESTED_PEOPLE} people in all. "
    f"Figures are pooled over votes or streams. named and rejected: members' votes from second {WARM_UP_S:g} on with "
    "their name, and with the state unknown. time_to_name_s: the median time until a member's first correct name, or "
    f"{STREAM_S:g} without one. misnamed and impostor_named: members' and impostors' streams with any wrong name. "
    f"impostor_unknown: impostors' votes from second {WARM_UP_S:g} on with the state unknown. precision: votes with a "
    f"confidence of at least {_HIGH_CONFIDENCE} in which the wearer ranks first."
)


class Excerpt(NamedTuple):
    recording: StudyRecording
    duration_s: float
    distortion: str | None


class Household(NamedTuple):
    enrollment: list[Excerpt]
    streams: list[Excerpt]


@dataclass(frozen=True)
class HouseholdStudy:
    recipes: Mapping[str, Recipe]
    """By the label under which the report shows them."""
    condition_names: tuple[str, ...] = tuple(CONDITIONS)
    round_count: int = 3

    def run(self, executor: StudyExecutor) -> StudyReport:
        report, households = StudyReport("Households"), list[tuple[str, Household]]()
        has_other_dataset = any(item.is_from_other_dataset and not item.is_test for item in executor.recordings)
        for name in self.condition_names:
            if name == "cross_app" and not has_other_dataset:
                report.add_omission(name, "It needs enrolment recordings of other people in another app (--other).")
            else:
                households += [(name, household) for household in self._draw_households(executor, name)]
        if not households:
            return report
        excerpts = dict.fromkeys(item for _, (enrollment, streams) in households for item in enrollment + streams)
        descriptions = (f"{name}: {CONDITIONS[name].description}." for name in dict(households))
        section = report.add_section("households", "Names and false names", " ".join([_METHOD, *descriptions]))

        for label, recipe in self.recipes.items():
            jobs = [
                (e.recording, ExcerptExtractor(recipe, e.duration_s, e.distortion, executor.seed)) for e in excerpts
            ]
            loaders = dict(zip(excerpts, executor.run_extractors("Computing features", jobs), strict=True))
            tasks = [
                Task(repr((recipe, item)), partial(_prepare_task, recipe, item, loaders)) for _, item in households
            ]
            trials: dict[str, list[tuple[Trial, bool]]] = {name: [] for name, _ in households}
            errors = []
            results = executor.run_tasks("Enrolling households and identifying", tasks)
            for (name, household), load_result in zip(households, results, strict=True):
                result, members = load_result(), get_person_indexes(item.recording for item in household.enrollment)
                trials[name] += [(trial, trial.person_index in members) for trial in decode_trials(result)]
                errors += [result["error"]] if "error" in result else []
            if errors:
                report.add_omission(f"{len(errors)} households of {label}", f"They cannot be fitted: {errors[0]}.")
            table = section.get_or_add_table(label, "Condition", "bars")
            table.uncharted_columns.add("time_to_name_s")
            for name, condition_trials in trials.items():
                estimates = compute_measures(condition_trials, executor.seed)
                table.estimates |= {(name, measure): estimate for measure, estimate in estimates.items()}
                if figures := ", ".join(f"{measure} {estimate.value:.1f}" for measure, estimate in estimates.items()):
                    report.summary.append(f"{label}, {name}: {figures}.")
        return report.remove_empty_sections()

    def _draw_households(self, executor: StudyExecutor, condition_name: str) -> Iterator[Household]:
        """The draws depend only on the seed and the condition, not on the other conditions or on the recipe."""
        rng = np.random.default_rng(executor.seed)
        tests = split_recordings([item for item in executor.recordings if not item.is_from_other_dataset])[1]
        enrollment = [item for item in executor.recordings if not item.is_test]
        other_people = get_person_indexes(item for item in enrollment if item.is_from_other_dataset)
        for scenario in CONDITIONS[condition_name].scenarios * self.round_count:
            people = rng.permutation(get_person_indexes(tests))[:_MAX_TESTED_PEOPLE].tolist()
            members = people[: scenario.member_count]
            if scenario.other_member_count:
                members += rng.permutation(other_people)[: scenario.other_member_count].tolist()
            streams = [
                Excerpt(recording, STREAM_S, scenario.distortion)
                for person in people
                for recording in filter_by_people(tests, person)[: _STREAMS_PER_MEMBER if person in members else 1]
            ]
            yield Household(list(_select_enrollment(enrollment, members, scenario)), streams)


def _select_enrollment(
    recordings: Sequence[StudyRecording], members: Sequence[int], scenario: Scenario
) -> Iterator[Excerpt]:
    for person in members:
        distortion = scenario.distortion if scenario.has_distorted_enrollment and person == members[0] else None
        remaining_s = ENROLLMENT_S
        for recording in filter_by_people(recordings, person):
            if remaining_s > _MIN_ENROLLMENT_EXCERPT_S:
                yield Excerpt(recording, remaining_s, distortion)
                remaining_s -= recording.tracked_duration_s


def _prepare_task(recipe: Recipe, household: Household, loaders: Mapping[Excerpt, ResultLoader]) -> partial[ArrayMap]:
    enrollment, streams = (
        [EnrollmentSegment(item.recording.person_index, Features.from_arrays(loaders[item]())) for item in excerpts]
        for excerpts in household
    )
    return partial(run_trials, recipe, enrollment, streams)


def compute_measures(trials: Sequence[tuple[Trial, bool]], seed: int) -> dict[str, Estimate]:
    """Return the measures that `_METHOD` defines. Each of `trials` has a flag: its wearer is a member."""
    genuine, impostor = ([t for t, is_member in trials if is_member == flag] for flag in (True, False))

    def count_settled_votes(trial: Trial, is_counted: BoolArray) -> tuple[int, float, float]:
        is_settled = trial.time_s >= WARM_UP_S - 1e-6
        return trial.person_index, int(is_counted[is_settled].sum()), int(is_settled.sum())

    def count_confident_votes(trial: Trial) -> tuple[int, float, float]:
        top_people = trial.top_person[trial.confidence >= _HIGH_CONFIDENCE]
        return trial.person_index, int((top_people == trial.person_index).sum()), len(top_people)

    delays_s = [(t.person_index, t.time_s[t.is_named].min(initial=STREAM_S)) for t in genuine]
    estimates = {
        "named": estimate_ratio((count_settled_votes(t, t.is_named) for t in genuine), seed),
        "rejected": estimate_ratio((count_settled_votes(t, t.is_unknown) for t in genuine), seed),
        "time_to_name_s": estimate_median(delays_s, seed, "s"),
        "misnamed": estimate_ratio(((t.person_index, t.has_wrong_identity(), 1) for t in genuine), seed),
        "impostor_named": estimate_ratio(((t.person_index, t.has_wrong_identity(), 1) for t in impostor), seed),
        "impostor_unknown": estimate_ratio((count_settled_votes(t, t.is_unknown) for t in impostor), seed),
        "precision": estimate_ratio((count_confident_votes(t) for t, _ in trials), seed),
    }
    return {name: estimate for name, estimate in estimates.items() if estimate}
