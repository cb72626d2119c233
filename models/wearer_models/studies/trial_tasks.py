"""Runs the trials of `wearer_models.evaluation` on a study's recordings, as tasks of a `StudyExecutor`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np

from wearer_models.core.arrays import ArrayMap
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.defences.defence import Defence
from wearer_models.evaluation.handovers import sample_handovers
from wearer_models.evaluation.splits import MIN_CLIP_FRACTION, select_clip_indexes
from wearer_models.evaluation.trials import Clip, Trial, TrialRunner, decode_trials, encode_trials
from wearer_models.studies.executor import ResultLoader, StudyExecutor, StudyRecording, Task
from wearer_models.studies.extractors import FeatureExtractor, split_streams
from wearer_models.studies.splits import split_recordings

type Condition = tuple[Recipe, Defence | None]


@dataclass(frozen=True)
class TrialDataset:
    """The features of the enrollment and the test clips under one condition. They are loaded when a task starts."""

    condition: Condition
    clip_duration_s: float
    loaders: Sequence[tuple[StudyRecording, ResultLoader]]

    def create_task(self, enrolled: Collection[int] | None = None, handover_seed: int | None = None) -> Task:
        """Return a task that enrolls the people `enrolled` (default: all) and runs a trial on every clip.

        Its result is that of `encode_trials`, and "enrolled" lists the model's people. With `handover_seed`, hand-over
        trials follow, and "handovers" has a row for each. If the recipe cannot be fitted, there are no trials and
        "error" gives the reason.
        """

        def prepare_task() -> partial[ArrayMap]:
            enrollment: list[EnrollmentSegment] = []
            clips: list[Clip] = []
            for recording, load_result in self.loaders:
                if recording.is_test or enrolled is None or recording.person_index in enrolled:
                    segments = clips if recording.is_test else enrollment
                    segments += [EnrollmentSegment(recording.person_index, f) for f in split_streams(load_result())]
            return partial(run_trials, self.condition[0], enrollment, clips, handover_seed)

        return Task(repr(("trials", self.condition, self.clip_duration_s, enrolled, handover_seed)), prepare_task)


def run_trials(
    recipe: Recipe, enrollment: Sequence[EnrollmentSegment], clips: Sequence[Clip], handover_seed: int | None = None
) -> ArrayMap:
    """Return the result that `TrialDataset.create_task` describes."""
    try:
        runner = TrialRunner.fit(recipe, enrollment)
    except WearerError as error:
        return {**encode_trials([]), "enrolled": np.empty(0, np.intp), "error": np.array(str(error))}
    handovers = [] if handover_seed is None else sample_handovers(clips, handover_seed)
    trials = [runner.run_trial(clip) for clip in (*clips, *(joined for joined, _ in handovers))]
    handover_rows = np.array([handover for _, handover in handovers]).reshape(-1, 3)
    return {**encode_trials(trials), "enrolled": np.array(runner.person_indexes), "handovers": handover_rows}


def choose_clip_duration(executor: StudyExecutor, requested_s: float) -> float:
    """Return `requested_s`, or the median duration of the test recordings in whole seconds if that is shorter."""
    median_s = np.median([recording.tracked_duration_s for recording in split_recordings(executor.recordings)[1]])
    if median_s < 1:
        raise WearerError(f"the median test recording lasts {median_s:.2f} s; a clip must last at least 1 s")
    return requested_s if median_s >= MIN_CLIP_FRACTION * requested_s else float(int(median_s))


def extract_datasets(
    executor: StudyExecutor, conditions: Sequence[Condition], clip_duration_s: float
) -> list[TrialDataset]:
    """Compute the features for each of `conditions`. Each test clip is featurized as a new stream."""
    enrollment, tests = split_recordings(executor.recordings)
    recordings = enrollment + tests

    def create_extractor(recording: StudyRecording, recipe: Recipe, transform: Defence | None) -> FeatureExtractor:
        seed = (executor.seed, recording.index) if transform else ()
        if not recording.is_test:
            return FeatureExtractor(recipe, transform=transform, seed=seed)
        clip_count = recording.tracked_duration_s / clip_duration_s
        clip_indexes = select_clip_indexes(int(clip_count) or int(clip_count >= MIN_CLIP_FRACTION))
        return FeatureExtractor(recipe, clip_duration_s, clip_indexes, transform, seed)

    jobs = [
        (recording, create_extractor(recording, *condition)) for condition in conditions for recording in recordings
    ]
    loaders = batched(executor.run_extractors("Computing features", jobs), len(recordings), strict=True)
    return [
        TrialDataset(condition, clip_duration_s, list(zip(recordings, batch, strict=True)))
        for condition, batch in zip(conditions, loaders, strict=True)
    ]


def run_closed_set_trials(
    executor: StudyExecutor, description: str, conditions: Sequence[Condition], clip_duration_s: float
) -> list[list[Trial]]:
    """Return the trials of each condition with everyone enrolled. There are none if its recipe cannot be fitted."""
    tasks = [dataset.create_task() for dataset in extract_datasets(executor, conditions, clip_duration_s)]
    return [decode_trials(load_result()) for load_result in executor.run_tasks(description, tasks)]
