"""Measures a recipe on a directory of real recordings whose manifest.csv has the columns file, user and role."""

import csv
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from wearer.formats.tables import read_parquet
from wearer_models.core.channels import DEVICES, PARTS
from wearer_models.core.features import concatenate_features
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.core.quaternions import multiply_quaternions
from wearer_models.core.samples import concatenate_samples
from wearer_models.evaluation.distortions import extrapolate_head, simulate_polling
from wearer_models.evaluation.handovers import join_clips
from wearer_models.evaluation.splits import select_clip_indexes
from wearer_models.evaluation.trials import NO_PERSON, TrialRunner
from wearer_models.recipes.pipeline import extract_features
from wearer_models.studies.estimates import estimate_mean
from wearer_models.studies.extractors import DurationExtractor, select_clips

UNDETECTED_DELAY_S = 99


def keep_samples(samples):
    return samples


def simulate_alvr_rate(samples):
    return simulate_polling(samples, np.random.default_rng(len(samples)))


def add_random_latency(samples):
    """Extrapolate the head by one latency from 40 to 90 ms, as ALVR 20 does."""
    return extrapolate_head(samples, np.random.default_rng(len(samples)).uniform(0.04, 0.09))


def move_play_space(samples):
    """Simulate a new day: any heading, up to 1.5 m along each horizontal axis, and up to 5 cm of floor height."""
    rng, values = np.random.default_rng(len(samples)), samples.values.copy()
    rotation, offset = Rotation.from_euler("y", rng.uniform(0, 2 * np.pi)), rng.uniform(-1, 1, 3) * [1.5, 0.05, 1.5]
    for device in DEVICES:
        pose = values[:, PARTS[device].columns]
        pose[:, :3] = rotation.apply(pose[:, :3]) + offset
        pose[:, 3:] = multiply_quaternions(rotation.as_quat(), pose[:, 3:])
    return replace(samples, values=values)


class Dataset:
    """A household is a pair of the enrolled people's indexes and their `TrialRunner`."""

    def __init__(self, directory, recipe, person_stride=1):
        """Only the people whose index is a multiple of `person_stride` are read."""
        with (directory / "manifest.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        users = sorted({row["user"] for row in rows})
        self.recipe, self.person_count = recipe, len(users)
        files = [(users.index(row["user"]), row["role"], directory / row["file"]) for row in rows]
        self._files = [file for file in files if file[0] % person_stride == 0]
        self.load_segments = cache(self._load_segments)

    def _read_samples(self, role):
        return ((p, concatenate_samples(read_parquet(path))) for p, file_role, path in self._files if file_role == role)

    def _create_segment(self, person, samples):
        return EnrollmentSegment(person, extract_features(self.recipe, [samples]))

    def _load_segments(self, role, distort=keep_samples):
        return [self._create_segment(person, distort(samples)) for person, samples in self._read_samples(role)]

    def get_tests(self, person):
        return [segment for segment in self.load_segments("test") if segment.person_index == person]

    def extract_clips(self, duration_s, distort=keep_samples):
        """Return evenly spaced clips of each test recording, each featurized as a new stream."""
        clips = []
        for person, samples in self._read_samples("test"):
            durations = DurationExtractor()([samples])
            indexes = select_clip_indexes(int((durations["duration_s"] - durations["gap_duration_s"]) / duration_s))
            for batches in select_clips([samples], duration_s, indexes):
                clips.append(self._create_segment(person, distort(concatenate_samples(batches))))
        return clips

    def fit_runner(self, people=None, distort=keep_samples, duration_s=None):
        """Enroll `people` (default: all), each on at most the first `duration_s` of their enrollment."""
        people = people or range(self.person_count)
        segments = [segment for segment in self.load_segments("enrol", distort) if segment.person_index in people]
        if duration_s:
            segments = [self.splice_segments([s for s in segments if s.person_index == p], duration_s) for p in people]
        return TrialRunner.fit(self.recipe, segments)

    def splice_segments(self, segments, duration_s=None):
        """Concatenate one person's `segments` without gaps, and truncate the result to `duration_s`."""
        features, hop_s = concatenate_features(segment.features for segment in segments), self.recipe.hop_s
        features = replace(features, time_s=hop_s * np.arange(1, len(features) + 1))
        return replace(segments[0], features=features[: duration_s and round(duration_s / hop_s)])

    def sample_households(self, size, count):
        for seed in range(count):
            people = np.random.default_rng(seed).permutation(self.person_count)[:size].tolist()
            yield people, self.fit_runner(people)

    def sample_confusable_households(self, size, duration_s=None):
        """For each person, yield a household of that person, their most frequent confusion, and random others."""
        runner = self.fit_runner(duration_s=duration_s)
        for person in range(self.person_count):
            counts = Counter(p for test in self.get_tests(person) for p in runner.run_trial(test).block_person.tolist())
            confusion = next(other for other, _ in counts.most_common() if other not in (NO_PERSON, person))
            others = np.random.default_rng(person).permutation(self.person_count).tolist()
            people = list(dict.fromkeys([person, confusion, *others]))[:size]
            yield people, self.fit_runner(people, duration_s=duration_s)


def measure_top1(runner, clips):
    """Return the percentage of `clips` whose last decision ranks the wearer first, averaged over people."""
    return estimate_mean(((t.person_index, t.is_correct()) for t in map(runner.run_trial, clips)), seed=0).value


def measure_handovers(dataset, households):
    """Return the seconds until an identity is revoked when an enrolled person follows, and when an impostor does.

    The third result is whether each enrolled person who followed was identified.
    """
    tests, rng, hop_s = dataset.load_segments("test"), np.random.default_rng(0), dataset.recipe.hop_s
    delays_s, is_reidentified = {True: [], False: []}, []
    for people, runner in households:
        for first in tests:
            person = first.person_index
            if person not in people or runner.run_trial(first).identified_person[-1] != person:
                continue
            for is_enrolled in delays_s:
                others = [t for t in tests if t.person_index != person and (t.person_index in people) == is_enrolled]
                if not others:
                    continue
                second = others[rng.integers(len(others))]
                # The first seconds may contain the logger's start-up, which would reveal the change.
                second = replace(second, features=second.features[round(3 / hop_s) : round(60 / hop_s)])
                clip, handover = join_clips(*(dataset.splice_segments([s]) for s in (first, second)), has_marker=False)
                trial = runner.run_trial(clip).slice_after(handover.time_s)
                delays_s[is_enrolled].append(
                    next(iter(trial.time_s[trial.identified_person != person]), UNDETECTED_DELAY_S)
                )
                if is_enrolled:
                    is_reidentified.append(second.person_index in trial.identified_person)
    return delays_s[True], delays_s[False], is_reidentified


def measure_long_wear(dataset, households, wearer_count=None):
    """Loop the test recordings of the first `wearer_count` people of each household for one hour each.

    Return the count of hours, the count of those with a wrong identity, and the percentage of the time identified.
    """
    trials = []
    for people, runner in households:
        for tests in map(dataset.get_tests, people[:wearer_count]):
            repeat_count = round(3600 / dataset.recipe.hop_s) // sum(len(test.features) for test in tests) + 1
            trials.append(runner.run_trial(dataset.splice_segments(tests * repeat_count, 3600)))
    identified = np.mean([np.mean(trial.identified_person == trial.person_index) for trial in trials])
    return len(trials), sum(trial.has_wrong_identity() for trial in trials), 100 * identified
