"""Runs a selection of BehaVR's analyses."""

from collections.abc import Mapping
from dataclasses import dataclass

from wearer_models.studies.behavr import apps, sensors, tuning
from wearer_models.studies.behavr.plan import BehavrPlan
from wearer_models.studies.executor import StudyExecutor
from wearer_models.studies.report import StudyReport

ANALYSES = {
    "groups": sensors.analyze_groups,
    "apps": apps.analyze_app_models,
    "settings": apps.analyze_app_settings,
    "zero-day": apps.analyze_zero_day,
    "seconds": sensors.analyze_clip_duration,
    "people": sensors.analyze_person_count,
    "features": sensors.analyze_top_features,
    "ablations": sensors.analyze_ablations,
    "emotions": sensors.analyze_emotions,
    "ensembles": sensors.analyze_ensembles,
    "blocks": tuning.analyze_block_division,
    "classifiers": tuning.analyze_classifiers,
}


@dataclass(frozen=True)
class BehavrStudy:
    analyses: tuple[str, ...] = tuple(ANALYSES)
    app_groups: Mapping[str, str] = apps.PAPER_APP_GROUPS
    """The group of each app."""
    search_person_count: int = tuning.PAPER_SEARCH_PERSON_COUNT
    is_tuned: bool = False
    """Whether all analyses use the forest from the hyperparameter search."""

    def run(self, executor: StudyExecutor) -> StudyReport:
        plan = BehavrPlan(executor, self.app_groups)
        if plan.groups:
            if self.is_tuned or "classifiers" in self.analyses:
                tuning.search_hyperparameters(plan, self.search_person_count)
            if self.is_tuned:
                plan.configs = {group: plan.tuned_configs["forest", group] for group in plan.groups}
            for analysis in self.analyses:
                ANALYSES[analysis](plan)
            plan.run_experiments("Fitting models")
            for callback in plan.callbacks:
                callback()
        report = plan.report.remove_empty_sections()
        for section in report.sections:
            if section.name == "groups":
                report.summary += [
                    f"{row}: {estimate} right from {column.lower()}, over {estimate.person_count} people."
                    for (row, column), estimate in section.tables[0].estimates.items()
                    if column != sensors.SINGLE_BLOCK_COLUMN
                ]
        return report
