"""Measures each defence by its distortion, and by the most accurate of several observers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wearer_models.core.protocols import Recipe
from wearer_models.defences.defence import Defence
from wearer_models.recipes.moore import MooreRecipe
from wearer_models.studies.estimates import Estimate, estimate_mean
from wearer_models.studies.executor import StudyExecutor
from wearer_models.studies.privacy.advice import Adviser, DefenceResult
from wearer_models.studies.privacy.distortion import POSITION_ERROR, ROTATION_ERROR, TOLERANCES, measure_distortions
from wearer_models.studies.privacy.observers import RETRAINED, create_countermeasures
from wearer_models.studies.privacy.plan import BASELINE_ROW, DEFENCE_NAMES, DefencePlan
from wearer_models.studies.report import Section, StudyReport, Table
from wearer_models.studies.trial_tasks import choose_clip_duration, run_closed_set_trials

_BEST_COLUMN = "Best observer"
_MOORE_TABLE_TITLE = "As Moore et al. do it, whose rotation derivatives still show the pose"


@dataclass(frozen=True)
class PrivacyStudy:
    recipes: Mapping[str, Recipe]
    """The observers' recipes, by label."""
    clip_duration_s: float = 10.0
    defence_names: tuple[str, ...] = DEFENCE_NAMES
    custom_defences: Mapping[str, Defence] = field(default_factory=dict)
    """Further defences, by label."""

    def run(self, executor: StudyExecutor) -> StudyReport:
        report, seed = StudyReport("Privacy audit"), executor.seed
        plan = DefencePlan(executor, report, choose_clip_duration(executor, self.clip_duration_s))
        if not plan.groups:
            return report
        plan.add_sections(self.defence_names, self.custom_defences)
        defences = list(dict.fromkeys(defence for rows in plan.rows.values() for defence in rows.values()))
        distortions = measure_distortions(executor, list(filter(None, defences)))
        observers = {
            defence: {
                (label, countermeasure): (recipe, transform)
                for countermeasure, transform in create_countermeasures(defence, distortions.get(defence)).items()
                for label, recipe in self.recipes.items()
            }
            for defence in defences
        }
        moore_recipes = {"Poses": MooreRecipe(seed=seed), "Their derivative": MooreRecipe(seed=seed, derivative=True)}
        conditions = [condition for by_observer in observers.values() for condition in by_observer.values()]
        conditions += [(recipe, None) for recipe in moore_recipes.values() if "velocities" in plan.rows]
        conditions = list(dict.fromkeys(conditions))
        trials = run_closed_set_trials(executor, "Retraining on transformed samples", conditions, plan.clip_duration_s)
        outcomes = {
            condition: [(trial.person_index, float(trial.is_correct())) for trial in condition_trials]
            for condition, condition_trials in zip(conditions, trials, strict=True)
        }

        results, accuracies = dict[Defence | None, DefenceResult](), {}
        for defence, by_observer in observers.items():
            scored = {key: e for key, item in by_observer.items() if (e := estimate_mean(outcomes[item], seed))}
            accuracies[defence] = scored
            if scored:
                best, accuracy = max(scored.items(), key=lambda pair: pair[1].value)
                best_outcomes, distortion = outcomes[by_observer[best]], distortions.get(defence)
                results[defence] = DefenceResult(", ".join(best), accuracy, best_outcomes, distortion)
        for section in report.sections:
            for row, defence in plan.rows[section.name].items():
                if defence in results:
                    _add_row(section, row, results[defence], accuracies[defence])
                else:
                    report.add_omission(row, "No observer's recipe can use what is shared, which proves no protection.")
            for row, recipe in moore_recipes.items() if section.name == "velocities" else ():
                table = section.get_or_add_table(_MOORE_TABLE_TITLE, "Features")
                table.set_estimate(row, "moore", estimate_mean(outcomes[recipe, None], seed))
        if None in results:
            report.summary, report.advice = Adviser(plan, results).generate_advice()
            _add_tradeoff_section(plan, results)
        return report.remove_empty_sections()


def _add_row(section: Section, row: str, result: DefenceResult, accuracies: Mapping[tuple[str, str], Estimate]) -> None:
    table = section.get_or_add_table("Identified", "Shared", "bars")
    table.set_estimate(row, _BEST_COLUMN, result.accuracy)
    for (label, countermeasure), accuracy in accuracies.items():
        if countermeasure == RETRAINED:
            table.set_estimate(row, label, accuracy)
        else:
            details = section.get_or_add_table(f"Observers {countermeasure} the altered channels", "Shared", "heat")
            details.set_estimate(row, label, accuracy)
    for column, estimate in result.distortion.estimates.items() if result.distortion else ():
        table.set_estimate(row, column, estimate)
        table.uncharted_columns.add(column)


def _add_tradeoff_section(plan: DefencePlan, results: Mapping[Defence | None, DefenceResult]) -> None:
    tables = []
    for column in (POSITION_ERROR, ROTATION_ERROR):
        table = Table(f"Against the {column.lower()}", "Shared", "tradeoff", column_order=(column, _BEST_COLUMN))
        for row, defence in plan.altering_defences.items():
            result = results.get(defence)
            if result and result.distortion and (error := result.distortion.estimates.get(column)):
                table.estimates |= {(row, column): error, (row, _BEST_COLUMN): result.accuracy}
                table.series[row] = re.sub(r"=[^+]*|(?: of| at) [\d.].*", "", row)
        if table.estimates:
            table.estimates[BASELINE_ROW, _BEST_COLUMN] = results[None].accuracy
            table.estimates["Chance", _BEST_COLUMN] = Estimate(plan.chance_percent)
            table.estimates["Tolerable", column] = TOLERANCES[column]
            tables.append(table)
    if tables:
        method = "The best observer of each defence. A useful defence would be near chance, left of the tolerance."
        plan.report.sections.insert(0, Section("tradeoff", "Identification against distortion", method, tables))
