"""Computes the tables of the live study from trials. Titles and labels are the keys of results.csv."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from wearer_models.core.arrays import Float64Array
from wearer_models.evaluation.handovers import Handover
from wearer_models.evaluation.splits import MAX_CLIPS_PER_RECORDING
from wearer_models.evaluation.trials import NO_PERSON, Trial
from wearer_models.studies.estimates import (
    Estimate,
    draw_person_weights,
    estimate_mean,
    estimate_ratio,
    summarize_resamples,
)
from wearer_models.studies.report import StudyReport, Table

_ELAPSED_TIMES_S = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120)
_CONFIDENCE_THRESHOLDS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99)
_BIN_COUNT, _MIN_DECISIONS_PER_BIN = 5, 10


class LiveTables:
    """Each `add_` method adds the estimates of the recipe `label` to one section of the report."""

    def __init__(self, report: StudyReport, short_duration_s: float, clip_duration_s: float, seed: int) -> None:
        self._short_duration_s = short_duration_s
        self._report, self._clip_duration_s, self._seed = report, clip_duration_s, seed
        methods = {
            ("closed_set", "With everyone enrolled"): (
                f"Top-1 is how often the wearer ranks first at the end of a clip of {short_duration_s:g} s. It is the "
                "privacy audit's figure for unaltered data. A clip without a vote counts as wrong. The other rows, and "
                f"all sections below, use clips of {clip_duration_s:g} s, which start at other times, so their "
                f"accuracy after {short_duration_s:g} s differs from top-1. A clip is named if its last vote gives the "
                "wearer's name, and misnamed if any vote gives another."
            ),
            ("accuracy", "Accuracy against time"): (
                f"Up to {MAX_CLIPS_PER_RECORDING} clips of {clip_duration_s:g} s from each test recording, each run as "
                "a new stream with everyone enrolled. A clip is right if its top-ranked person is the wearer."
            ),
            ("first_answer", "Time to the first answer"): "An answer is a vote that gives a name.",
            ("strangers", "Strangers named against members missed"): (
                "Half of the people are enrolled and the others are strangers; then the halves swap. A stranger is "
                "named, or a member misnamed, if any vote of a clip gives such a name. A member is missed unless the "
                "last vote names them. The curves give a name whenever the last vote's confidence reaches a threshold."
            ),
            ("calibration", "Calibration"): (
                "All votes, pooled by confidence. A calibrated recipe is right as often as it is confident. "
                "Everyone is enrolled here, so the probability reserved for strangers shows as underconfidence."
            ),
            ("hand_over", "Hand-over delay"): (
                "One person's clip is followed at once by another's, with or without a headset-off marker. "
                f"An undetected hand-over counts as {clip_duration_s:g} s. Features do not span the join."
            ),
            ("confusion", "Confusion"): "The top-ranked person at the end of each person's clips.",
        }
        self._sections = {name: report.add_section(name, title, method) for (name, title), method in methods.items()}

    def _estimate_metric(
        self, trials: Iterable[Trial], metric: Callable[[Trial], float | np.bool_], unit: str = "%"
    ) -> Estimate | None:
        return estimate_mean(((trial.person_index, float(metric(trial))) for trial in trials), self._seed, unit)

    def add_closed_set(self, label: str, short_trials: Sequence[Trial], trials: Sequence[Trial]) -> None:
        table = self._sections["closed_set"].get_or_add_table("Closed set", "Measure", "bars")
        estimates = {
            f"Top-1 on {self._short_duration_s:g} s clips": self._estimate_metric(short_trials, Trial.is_correct),
            f"Top-1 after {self._clip_duration_s:g} s": self._estimate_metric(trials, Trial.is_correct),
            f"Named after {self._clip_duration_s:g} s": self._estimate_metric(trials, lambda t: t.is_named[-1:].any()),
            f"Misnamed within {self._clip_duration_s:g} s": self._estimate_metric(trials, Trial.has_wrong_identity),
        }
        for row, estimate in estimates.items():
            table.set_estimate(row, label, estimate)
        if figures := ", ".join(f"{row.lower()} {estimate}" for row, estimate in estimates.items() if estimate):
            self._report.summary.append(f"{label}: {figures}.")

    def add_accuracy(self, label: str, trials: Sequence[Trial]) -> None:
        table = self._sections["accuracy"].get_or_add_table("Accuracy", "Seconds", "lines")
        for elapsed_s in (*(s for s in _ELAPSED_TIMES_S if s < self._clip_duration_s), self._clip_duration_s):
            estimate = self._estimate_metric(trials, partial(Trial.is_correct, elapsed_s=elapsed_s))
            table.set_estimate(f"{elapsed_s:g}", label, estimate)

    def add_first_answer(self, label: str, trials: Sequence[Trial]) -> None:
        table = self._sections["first_answer"].get_or_add_table("First answer", "Measure")
        answered = partial(self._estimate_metric, [trial for trial in trials if trial.is_identified.any()])
        table.set_estimate(
            "Clips with an answer", label, self._estimate_metric(trials, lambda t: t.is_identified.any())
        )
        table.set_estimate("Time to it", label, answered(lambda t: t.time_s[t.is_identified][0], "s"))
        table.set_estimate(
            "It is right", label, answered(lambda t: t.identified_person[t.is_identified][0] == t.person_index)
        )

    def add_open_set(self, label: str, folds: Sequence[tuple[Sequence[int], Sequence[Trial]]]) -> None:
        """Each of `folds` is the enrolled people, and the trials of all people against them."""
        trials = [(t, t.person_index in enrolled) for enrolled, fold in folds for t in fold if len(t.time_s)]
        genuine = [trial for trial, is_enrolled in trials if is_enrolled]
        impostor = [trial for trial, is_enrolled in trials if not is_enrolled]
        table = self._sections["strangers"].get_or_add_table("As the daemon answers", "Measure", "bars")
        miss_rate = self._estimate_metric(genuine, lambda t: t.identified_person[-1] != t.person_index)
        table.set_estimate("Strangers named", label, self._estimate_metric(impostor, Trial.has_wrong_identity))
        table.set_estimate("Members missed", label, miss_rate)
        table.set_estimate("Members misnamed", label, self._estimate_metric(genuine, Trial.has_wrong_identity))
        curves = self._sections["strangers"].get_or_add_table("By threshold", "Confidence", "curves")
        for threshold in _CONFIDENCE_THRESHOLDS if genuine and impostor else ():
            for column, group, metric in (
                ("strangers named", impostor, _is_accepted),
                ("members missed", genuine, _is_missed),
            ):
                estimate = self._estimate_metric(group, partial(metric, threshold))
                curves.set_estimate(str(threshold), f"{label}: {column}", estimate)

    def add_calibration(self, label: str, trials: Sequence[Trial]) -> None:
        people, sums = np.array([trial.person_index for trial in trials], np.intp), list(map(_sum_by_bin, trials))
        if not np.any(sums):
            return
        counts, confidences, correct_counts = np.stack(sums, axis=-1)
        table = self._sections["calibration"].get_or_add_table("Reliability", "Confidence", "reliability")
        for index in np.flatnonzero(counts.sum(axis=1) >= _MIN_DECISIONS_PER_BIN):
            row = f"{index / _BIN_COUNT:.1f} to {(index + 1) / _BIN_COUNT:.1f}"
            for column, values in (("confidence", confidences), ("right", correct_counts)):
                estimate = estimate_ratio(zip(people, values[index], counts[index], strict=True), self._seed)
                table.set_estimate(row, f"{label}: {column}", estimate)
        # Recipes fill different bins, and the rows must stay in ascending order.
        table.estimates = dict(sorted(table.estimates.items(), key=lambda item: item[0][0]))
        has_votes = counts.any(axis=0)
        unique_people, indexes = np.unique(people[has_votes], return_inverse=True)
        weights = draw_person_weights(len(unique_people), self._seed)[:, indexes].T
        errors = np.abs((confidences - correct_counts)[:, has_votes] @ weights).sum(axis=0)
        errors /= counts.sum(axis=0)[has_votes] @ weights
        overall = self._sections["calibration"].get_or_add_table("Over all votes", "Measure")
        estimate = summarize_resamples(errors, "%", len(unique_people), len(indexes))
        overall.set_estimate("Expected calibration error", label, estimate)

    def add_handovers(self, label: str, handovers: Sequence[tuple[Handover, Trial]]) -> None:
        for has_marker, title in (
            (True, "The stream says that the headset came off"),
            (False, "The stream does not say"),
        ):
            detections, delays_s, stale_s = [], [], []
            for handover, whole in (pair for pair in handovers if pair[0].has_marker == has_marker):
                trial, person = whole.slice_after(handover.time_s), whole.person_index
                correct_times_s = trial.time_s[trial.identified_person == person]
                detections.append((person, len(correct_times_s) > 0))
                delays_s.append((person, correct_times_s[0] if len(correct_times_s) else self._clip_duration_s))
                is_stale = trial.identified_person == handover.previous_person
                stale_s.append((person, np.diff(trial.time_s, prepend=0)[is_stale].sum()))
            table = self._sections["hand_over"].get_or_add_table(title, "Measure")
            table.set_estimate("The new wearer gets named", label, estimate_mean(detections, self._seed))
            table.set_estimate("Delay", label, estimate_mean(delays_s, self._seed, "s"))
            table.set_estimate("Time under the old name", label, estimate_mean(stale_s, self._seed, "s"))

    def add_confusion(self, label: str, trials: Sequence[Trial]) -> None:
        table = Table(label, "Wearer \\ leader", "heat", has_person_labels=True)
        for person, top_person in sorted({(trial.person_index, trial.get_top_person()) for trial in trials}):
            outcomes = ((person, t.get_top_person() == top_person) for t in trials if t.person_index == person)
            table.set_estimate(str(person), str(top_person), estimate_mean(outcomes, self._seed))
        self._sections["confusion"].tables.append(table)


def _sum_by_bin(trial: Trial) -> Float64Array:
    """Return the count of votes, the sum of their confidences and the count of correct ones, by bin of confidence."""
    has_vote, bins = trial.top_person != NO_PERSON, (trial.confidence * _BIN_COUNT).astype(int).clip(0, _BIN_COUNT - 1)
    terms = has_vote, trial.confidence * has_vote, trial.top_person == trial.person_index
    return np.array([np.bincount(bins, term, _BIN_COUNT) for term in terms])


def _is_accepted(threshold: float, trial: Trial) -> bool:
    return trial.get_top_person() != NO_PERSON and bool(trial.confidence[-1] >= threshold)


def _is_missed(threshold: float, trial: Trial) -> bool:
    return not (trial.is_correct() and _is_accepted(threshold, trial))
