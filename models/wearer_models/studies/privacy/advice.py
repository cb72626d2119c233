"""Draws the audit's conclusions from the most accurate observer of each defence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wearer_models.defences.defence import Defence
from wearer_models.studies.estimates import Estimate, estimate_mean
from wearer_models.studies.privacy.distortion import TOLERANCES, Distortion
from wearer_models.studies.privacy.plan import DefencePlan

type Outcomes = Sequence[tuple[int, float]]
"""A `(person_index, is_correct)` pair for each test clip. Empty if the observer's recipe could not be fitted."""

_MAX_RESIDUAL_ADVANTAGE = 0.25
"""A defence works if it leaves at most this fraction of the best observer's advantage over chance."""
_DATA_LABELS = {
    "Body": "body motion",
    "Eyes": "eye gaze",
    "Hands": "hand joints",
    "Face": "face weights",
    "Controllers": "controller motion",
}


@dataclass(frozen=True)
class DefenceResult:
    """The most accurate observer of one defence."""

    observer: str
    accuracy: Estimate
    outcomes: Outcomes
    distortion: Distortion | None


@dataclass(frozen=True)
class Adviser:
    plan: DefencePlan
    results: Mapping[Defence | None, DefenceResult]
    """It contains None, the baseline, and each defence under which any observer could be fitted."""

    def generate_advice(self) -> tuple[list[str], list[str]]:
        """Return the lines of the summary and of the advice."""
        baseline, chance = self.results[None], f"{self.plan.chance_percent:.1f}%"
        summary = (
            f"Unaltered, the best observer ({baseline.observer}) identifies {baseline.accuracy} of "
            f"{self.plan.clip_duration_s:g} s clips; chance is {chance}."
        )
        verdict, group_advice = self._format_verdict(), self._rank_groups()
        rows = self._rank_defences(self.plan.altering_defences)
        advice = [verdict, *group_advice, *(f"{row}: {self._format_effect(defence)}." for row, defence in rows)]
        advice.append(f"Guessing would identify {chance}. A better observer than those tried would identify more.")
        return [summary, verdict, *group_advice[:1]], advice

    def _get_accuracy(self, defence: Defence | None) -> float:
        return self.results[defence].accuracy.value if defence in self.results else 0.0

    def _rank_defences(self, defences: Mapping[str, Defence | None]) -> list[tuple[str, Defence | None]]:
        rows = [(row, defence) for row, defence in defences.items() if defence in self.results]
        return sorted(rows, key=lambda row: self._get_accuracy(row[1]))

    def _has_significant_effect(self, defence: Defence | None) -> bool:
        """Return whether the 95% interval of the paired decrease in accuracy is above zero."""
        pairs = zip(self.results[None].outcomes, self.results[defence].outcomes, strict=True)
        decrease = estimate_mean(((index, before - after) for (index, before), (_, after) in pairs), self.plan.seed, "")
        return bool(decrease and decrease.interval and decrease.interval[0] > 0)

    def _format_effect(self, defence: Defence | None) -> str:
        result = self.results[defence]
        estimates = result.distortion.estimates if result.distortion else {}
        details = ", ".join(f"{column.lower()} {estimate}" for column, estimate in estimates.items())
        caveat = "" if self._has_significant_effect(defence) else ", which is no clear fall"
        return f"{result.accuracy} identified{caveat} (observer: {result.observer}; {details or 'nothing is changed'})"

    def _format_verdict(self) -> str:
        chance, baseline = self.plan.chance_percent, self.results[None].accuracy
        if not baseline.interval or baseline.interval[0] <= chance:
            return "No observer is clearly better than chance on the unaltered data, so no defence can be judged."
        target = chance + _MAX_RESIDUAL_ADVANTAGE * (baseline.value - chance)
        limits = ", ".join(f"{name.lower()} up to {limit}" for name, limit in TOLERANCES.items())
        defences = {row: defence for rows in self.plan.rows.values() for row, defence in rows.items()}
        tolerable = [
            (row, defence)
            for row, defence in self._rank_defences(defences)
            if (distortion := self.results[defence].distortion) and distortion.is_tolerable
        ]
        criterion = f"at a tolerable distortion ({limits}, and no device's pose withheld)"
        if not tolerable:
            return f"No defence that was tried works {criterion}: each distorts more."
        row, defence = tolerable[0]
        effect = f"{row}, which leaves {self._format_effect(defence)}"
        accuracy = self.results[defence].accuracy
        if accuracy.value > target:
            return (
                f"No defence that was tried works {criterion}: none gets down to {target:.1f}%. The best is {effect}."
            )
        if accuracy.interval and accuracy.interval[1] <= target:
            return f"Against these observers, a defence works {criterion}: {effect}. A better observer may defeat it."
        return f"No defence is shown to work {criterion}. The best is {effect}, but its interval exceeds {target:.1f}%."

    def _rank_groups(self) -> list[str]:
        alone, without = self.plan.single_group_defences, self.plan.withholding_defences
        if not without:
            return []
        # Ties occur if the other groups compensate for any withheld group. The group's accuracy alone breaks them.
        ranking = sorted(
            (name for name, item in without.items() if item in self.results and self._has_significant_effect(item)),
            key=lambda name: (self._get_accuracy(without[name]), name in alone and -self._get_accuracy(alone[name])),
        )
        if not ranking:
            accuracies = sorted(((self._get_accuracy(defence), name) for name, defence in alone.items()), reverse=True)
            order = ", then ".join(f"{_DATA_LABELS[name]} ({accuracy:.1f}%)" for accuracy, name in accuracies)
            return [f"Withholding any one group brings no clear fall. By what each tells alone, stop first: {order}."]
        first, *others = ranking
        advice = [f"Stop sharing {_DATA_LABELS[first]} first. That leaves {self._format_effect(without[first])}."]
        if first == "Body":
            fallback = "No other group brings a clear fall when it is withheld."
            if others:
                effect = self._format_effect(without[others[0]])
                fallback = f"Next best is to withhold {_DATA_LABELS[others[0]]}: {effect}."
            advice.append(f"An app needs the headset's pose to draw, though. {fallback}")
        return advice
