"""The live study's tables of scores: verification, ranks, open-set detection, and the unrounded scores themselves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wearer_models.evaluation.trials import Trial
from wearer_models.studies.estimates import Estimate, estimate_mean
from wearer_models.studies.live.verification import Comparisons, calibrate_scores, estimate_cllr, estimate_error_rates
from wearer_models.studies.report import ScoreRow, StudyReport

_FALSE_MATCH_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_FALSE_ALARM_RATE = 0.01
_RANKS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000)


class Fold(NamedTuple):
    """The trials of all clips against one model."""

    enrolled_people: list[int]
    trials: Sequence[Trial]


class ScoreTables:
    def __init__(self, report: StudyReport, clip_duration_s: float, seed: int) -> None:
        self._report, self._seed = report, seed
        method = (
            f"The score of each enrolled person at the end of each {clip_duration_s:g} s clip, as in trials.csv. The "
            "EER, the DET curve and Cllr pool all comparisons with everyone enrolled, and omit clips without scores. "
            "Cllr takes the scores as log-likelihood ratios, which only an open-set recipe's are; its minimum is that "
            "of the best monotonic calibration on these same scores. The CMC curve is averaged over people. The "
            "detection and identification rate comes from open_set_trials.csv, where half of the people are enrolled "
            "at a time: members' clips that rank the wearer first, at a threshold that at most 1% of the strangers' "
            "clips reach. With fewer than 100 clips, that threshold is above the highest stranger's score."
        )
        self._section = report.add_section("scores", "Verification and ranking", method)
        self._measures = self._section.get_or_add_table("Measures", "Measure")

    def add_recipe(self, label: str, has_calibrated_scores: bool, closed_set: Fold, halves: Sequence[Fold]) -> None:
        has_scores = ((trial.person_index, trial.has_scores) for trial in closed_set.trials)
        self._measures.set_estimate("Clips with scores", label, estimate_mean(has_scores, self._seed))
        self._add_verification(label, has_calibrated_scores, closed_set)
        self._add_ranks(label, closed_set)
        self._add_detection(label, halves)
        self._report.scores.setdefault("trials", []).extend(_list_scores(label, 0, closed_set))
        for number, fold in enumerate(halves, 1):
            self._report.scores.setdefault("open_set_trials", []).extend(_list_scores(label, number, fold))

    def _add_verification(self, label: str, has_calibrated_scores: bool, fold: Fold) -> None:
        trials = [trial for trial in fold.trials if trial.has_scores]
        wearers = np.repeat([trial.person_index for trial in trials], len(fold.enrolled_people))
        is_genuine = wearers == np.tile(fold.enrolled_people, len(trials))
        if is_genuine.all() or not is_genuine.any():
            return
        comparisons = Comparisons(wearers, np.concatenate([trial.scores for trial in trials]), is_genuine, len(trials))
        equal_error_rate, reject_rates = estimate_error_rates(comparisons, _FALSE_MATCH_RATES, self._seed)
        self._measures.set_estimate("EER", label, equal_error_rate)
        if has_calibrated_scores:
            self._measures.set_estimate("Cllr", label, estimate_cllr(comparisons, self._seed))
        self._measures.set_estimate("Minimum Cllr", label, estimate_cllr(calibrate_scores(comparisons), self._seed))
        curve = self._section.get_or_add_table("DET curve", "False match rate, %", "det")
        curve.estimates |= {(f"{100 * rate:g}", label): estimate for rate, estimate in reject_rates.items()}
        self._report.summary.append(f"{label}: EER {equal_error_rate.format_with_interval()}.")

    def _add_ranks(self, label: str, fold: Fold) -> None:
        ranks = [(trial.person_index, _compute_rank(trial, fold.enrolled_people)) for trial in fold.trials]
        curve, count = self._section.get_or_add_table("CMC curve", "Rank", "lines"), len(fold.enrolled_people)
        for limit in (*(rank for rank in _RANKS if rank < count), count):
            curve.set_estimate(str(limit), label, estimate_mean(((p, rank <= limit) for p, rank in ranks), self._seed))

    def _add_detection(self, label: str, folds: Sequence[Fold]) -> None:
        searches = []
        for enrolled_people, trials in folds:
            for trial in trials:
                is_member = trial.person_index in enrolled_people
                is_candidate = trial.has_scores and (trial.is_correct() or not is_member)
                searches.append((trial.person_index, trial.scores.max() if is_candidate else -np.inf, is_member))
        if len({is_member for _, _, is_member in searches}) < 2:
            return
        wearers, scores, is_genuine = map(np.array, zip(*searches, strict=True))
        comparisons = Comparisons(wearers, scores, is_genuine, int(is_genuine.sum()))
        (misses,) = estimate_error_rates(comparisons, [_FALSE_ALARM_RATE], self._seed)[1].values()
        interval = misses.interval and (100 - misses.interval[1], 100 - misses.interval[0])
        rate = Estimate(100 - misses.value, "%", interval, misses.person_count, misses.clip_count)
        self._measures.set_estimate("Detection and identification rate at 1% false alarms", label, rate)


def _compute_rank(trial: Trial, enrolled_people: list[int]) -> float:
    """Return the wearer's rank. The decision determines rank 1, and other ties count against the wearer."""
    if not trial.has_scores or trial.person_index not in enrolled_people:
        return np.inf
    own_score = trial.scores[enrolled_people.index(trial.person_index)]
    return 1 if trial.is_correct() else max(int((trial.scores >= own_score).sum()), 2)


def _list_scores(label: str, fold_number: int, fold: Fold) -> Iterator[ScoreRow]:
    for clip_index, trial in enumerate(fold.trials):
        for person, score in zip(fold.enrolled_people, trial.scores.tolist(), strict=True) if trial.has_scores else ():
            yield ScoreRow(label, fold_number, clip_index, trial.person_index, person, score)
