"""Compares recipes by the measures that matter to a user of the daemon."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wearer_models.core.protocols import Recipe
from wearer_models.evaluation.handovers import Handover
from wearer_models.evaluation.trials import decode_trials
from wearer_models.studies.executor import StudyExecutor
from wearer_models.studies.live.scores import Fold, ScoreTables
from wearer_models.studies.live.tables import LiveTables
from wearer_models.studies.report import StudyReport
from wearer_models.studies.splits import get_person_indexes, split_recordings
from wearer_models.studies.trial_tasks import choose_clip_duration, extract_datasets, run_closed_set_trials

SHORT_CLIP_DURATION_S = 10.0


@dataclass(frozen=True)
class LiveStudy:
    recipes: Mapping[str, Recipe]
    """By the label under which the report shows them."""
    clip_duration_s: float = 30.0

    def run(self, executor: StudyExecutor) -> StudyReport:
        clip_duration_s = choose_clip_duration(executor, self.clip_duration_s)
        people = get_person_indexes(split_recordings(executor.recordings)[0])
        order = np.random.default_rng(executor.seed).permutation(people).tolist()
        halves = [sorted(order[::2]), sorted(order[1::2])]
        tasks, conditions = [], [(recipe, None) for recipe in self.recipes.values()]
        for dataset in extract_datasets(executor, conditions, clip_duration_s):
            tasks += [dataset.create_task(handover_seed=executor.seed), *map(dataset.create_task, halves)]
        loaders = iter(executor.run_tasks("Fitting and identifying", tasks))
        short_duration_s = min(SHORT_CLIP_DURATION_S, clip_duration_s)
        short_trials = run_closed_set_trials(executor, "Identifying short clips", conditions, short_duration_s)

        report = StudyReport("Recipes as the daemon runs them")
        tables = LiveTables(report, short_duration_s, clip_duration_s, executor.seed)
        score_tables = ScoreTables(report, clip_duration_s, executor.seed)
        for (label, recipe), short_clips in zip(self.recipes.items(), short_trials, strict=True):
            result, *half_results = (next(loaders)() for _ in range(1 + len(halves)))
            if "error" in result:
                report.add_omission(f"The recipe {label}", f"It cannot be fitted: {result['error']}.")
                continue
            trials = decode_trials(result)
            handovers = [Handover(int(p), bool(marker), time_s) for p, marker, time_s in result["handovers"].tolist()]
            clip_count = len(trials) - len(handovers)
            closed_set = [trial for trial in trials[:clip_count] if len(trial.time_s)]
            tables.add_closed_set(label, short_clips, trials[:clip_count])
            folds = [Fold(half["enrolled"].tolist(), decode_trials(half)) for half in half_results]
            full_fold = Fold(result["enrolled"].tolist(), trials[:clip_count])
            score_tables.add_recipe(label, recipe.is_open_set, full_fold, folds)
            tables.add_accuracy(label, trials[:clip_count])
            tables.add_first_answer(label, closed_set)
            tables.add_open_set(label, folds)
            tables.add_calibration(label, closed_set)
            tables.add_handovers(label, list(zip(handovers, trials[clip_count:], strict=True)))
            tables.add_confusion(label, closed_set)
        return report.remove_empty_sections()
