"""Studies on synthetic people who differ in known channels, so that the expected results are known."""

from collections import Counter

import numpy as np

from wearer_models.core.channels import CHANNELS, COLUMN_INDEX, PARTS
from wearer_models.core.samples import Samples, create_untracked_values
from wearer_models.defences.registry import create_plugin_defence
from wearer_models.recipes.registry import create_recipe
from wearer_models.studies.behavr import tuning
from wearer_models.studies.behavr.sensors import EMOTION_WEIGHTS
from wearer_models.studies.behavr.study import BehavrStudy
from wearer_models.studies.executor import StudyRecording
from wearer_models.studies.extractors import FeatureExtractor
from wearer_models.studies.households.study import HouseholdStudy
from wearer_models.studies.live import LiveStudy
from wearer_models.studies.moore import MooreStudy
from wearer_models.studies.privacy.study import PrivacyStudy

PERSON_COUNT = 4
FAST_RECIPES = {"quick": create_recipe("behavr", {"trees": 10})}


class InMemoryExecutor:
    """One noise recording per person and `(app, is_test, setting)` in `sessions`, plus `get_offsets(recording)`."""

    seed = 0

    def __init__(
        self, get_offsets, sessions=(("a", False, None), ("a", True, None)), duration_s=20, left_handed_indexes=()
    ):
        rows = [(person_index, *session) for person_index in range(PERSON_COUNT) for session in sessions]
        self.recordings = [
            StudyRecording(index, person_index, app, is_test, duration_s, setting, person_index in left_handed_indexes)
            for index, (person_index, app, is_test, setting) in enumerate(rows)
        ]
        self.get_offsets = get_offsets

    def generate_samples(self, recording):
        time = np.arange(int(recording.duration_s * 16)) / 16
        values, rng = create_untracked_values(len(time)), np.random.default_rng(recording.index)
        for part in ("head", "left", "right", "left_eye", "right_eye"):
            block = values[:, PARTS[part].columns]
            block[:] = rng.normal(0, 0.01, block.shape)
            block[:, -1] = 1
        for channel, offset in self.get_offsets(recording).items():
            values[:, COLUMN_INDEX[channel]] += offset
        return Samples(time, values)

    def run_extractors(self, description, jobs):
        return [extractor([self.generate_samples(recording)]).copy for recording, extractor in jobs]

    def run_tasks(self, description, tasks):
        assert len({task.key for task in tasks}) == len(tasks)
        return [task.prepare()().copy for task in tasks]


def get_values(report):
    return {
        (section.name, table.title, *labels): estimate.value
        for section in report.sections
        if section.name != "overview"
        for table in section.tables
        for labels, estimate in table.estimates.items()
    }


def get_height_offsets(recording):
    return {"head_py": 1.5 + 0.1 * recording.person_index}


def test_per_recording_offset_identifies_within_sessions_only():
    executor = InMemoryExecutor(
        lambda recording: {"head_py": (recording.person_index + recording.is_test) % PERSON_COUNT}
    )
    grid = {"classifier": ["forest"], "motion": ["position"], "devices": ["head"], "representation": ["position"]}
    values = {key[1][-5:]: value for key, value in get_values(MooreStudy(grid, shuffle_count=2).run(executor)).items()}
    assert values == {"A → A": 100, "B → B": 100, "A → B": 0, "B → A": 0}


def test_dominant_hand_is_left_for_left_handed_people():
    executor = InMemoryExecutor(
        lambda recording: {"left_py" if recording.person_index < 2 else "right_py": 1 + recording.person_index},
        left_handed_indexes=(0, 1),
    )
    grid = {"classifier": ["knn"], "motion": ["position"], "sessions": ["aa"], "representation": ["position"]}
    values = get_values(MooreStudy(grid | {"devices": ["dominant", "off"]}).run(executor))
    by_hand = {key[2]: value for key, value in values.items()}
    assert by_hand["Dominant hand"] > 75
    assert by_hand["Off hand"] < 50


def test_full_grid_has_1176_conditions():
    executor, submitted = InMemoryExecutor(get_height_offsets, duration_s=10), []
    constant_result = {
        "predictions": np.zeros(99, int),
        "probabilities": np.zeros(99),
        "classes": np.arange(PERSON_COUNT),
    }
    executor.run_tasks = lambda description, tasks: submitted.extend(tasks) or [constant_result.copy] * len(tasks)
    assert len(get_values(MooreStudy({}, shuffle_count=1).run(executor))) == len(submitted) == 1176


def test_apps_groups_and_settings_have_separate_models():
    def get_offsets(recording):
        is_shifted = recording.app == "Beat Saber" or recording.setting == "hard"
        return {"head_py": (recording.person_index + is_shifted) % PERSON_COUNT}

    sessions = [(app, is_test, "easy") for app in ("vrchat", "Rec Room", "Beat Saber") for is_test in (False, True)]
    executor = InMemoryExecutor(get_offsets, [*sessions, ("Rec Room", True, "hard")], duration_s=8)
    values = get_values(BehavrStudy(("apps", "settings", "zero-day")).run(executor))
    assert (
        values["apps", "Body", "Beat Saber", "App model"] == values["apps", "Body", "vrchat", "App-group model"] == 100
    )
    assert values["settings", "Body", "Rec Room", "Same setting"] == 100
    assert values["settings", "Body", "Rec Room", "Other setting"] == 0
    assert values["zero-day", "Body", "vrchat", "Trained on Social"] == 100
    assert values["zero-day", "Body", "Beat Saber", "Trained on all other apps"] == 0
    assert ("zero-day", "Body", "Beat Saber", "Trained on Rhythm") not in values


def test_top_features_and_ablations_find_the_informative_channel():
    report = BehavrStudy(("features", "ablations", "emotions", "seconds")).run(InMemoryExecutor(get_height_offsets))
    values = get_values(report)
    assert next(iter(values))[2].startswith("Headset height, ")
    assert values["ablations", "Body", "Headset alone", "10 s"] == values["seconds", "Accuracy", "20", "Body"] == 100
    assert values["ablations", "Body", "Controllers alone", "10 s"] < 70
    assert {"Hands", "Face", "Face models of each emotion's action units"} == dict(report.omissions).keys()


def test_each_classifier_and_block_division_identifies_people(monkeypatch):
    for name, value in {"CANDIDATE_COUNT": 2, "FOLD_COUNT": 2, "BLOCK_RATIOS": (0.5,)}.items():
        monkeypatch.setattr(tuning, name, value)
    # An SVM weights all columns equally, so 1 informative channel among 21 is not enough.
    channels = [f"{device}_p{axis}" for device in ("head", "left", "right") for axis in "xyz"]
    executor = InMemoryExecutor(lambda recording: dict.fromkeys(channels, recording.person_index), duration_s=10)
    values = get_values(BehavrStudy(("classifiers", "blocks", "people"), is_tuned=True).run(executor))
    body = {key[2].partition(",")[0]: value for key, value in values.items() if "Body" in key}
    assert body.keys() == {"Random forest", "XGBoost", "SVM", "Fixed length", "Fixed amount", "2", "4"}
    assert min(body.values()) >= 75


def test_emotion_weight_counts_match_the_paper():
    assert [len(weights) for weights in EMOTION_WEIGHTS.values()][:7] == [4, 7, 8, 3, 6, 13, 6]


def test_fixed_amount_block_count_is_independent_of_duration():
    executor = InMemoryExecutor(get_height_offsets)
    for duration_s in (18, 23):
        recording = StudyRecording(0, 0, "a", False, duration_s)
        recipe = tuning.create_fixed_amount_recipe({"a": 20.5}, 0.5, recording)
        assert len(FeatureExtractor(recipe)([executor.generate_samples(recording)])["t"]) == 10


def test_live_metrics_of_a_perfect_majority_vote():
    values = get_values(
        LiveStudy(FAST_RECIPES, clip_duration_s=10).run(
            InMemoryExecutor(lambda recording: get_height_offsets(recording) | {"head_px": recording.person_index})
        )
    )
    by_row = {(key[1], key[2]): value for key, value in values.items()}
    assert by_row["Accuracy", "10"] == by_row["As the daemon answers", "Strangers named"] == 100
    assert by_row["As the daemon answers", "Members missed"] == 0
    assert by_row["The stream says that the headset came off", "Time under the old name"] <= 1
    assert by_row["The stream does not say", "Time under the old name"] >= 8
    assert {key[2:] for key in values if key[0] == "confusion"} == {
        (str(index), str(index)) for index in range(PERSON_COUNT)
    }


def test_privacy_audit_finds_the_identifying_group():
    executor = InMemoryExecutor(lambda recording: {"left_eye_qy": 0.1 * recording.person_index}, duration_s=40)
    report = PrivacyStudy(FAST_RECIPES, 5, ("velocities", "noise", "height")).run(executor)
    values = {key[2]: value for key, value in get_values(report).items() if key[1:4:2] == ("Identified", "quick")}
    assert values["Eyes alone"] == values["Height fixed at 1.6 m"] == 100
    assert max(values["Without eyes"], values["Body velocities alone"]) < 50
    assert values["Noise of 2 spreads on the top features"] < 90
    assert next(line for line in report.advice if "first" in line).startswith("Stop sharing eye gaze first")
    assert not report.advice[0].startswith("No defence that was tried works")


def test_privacy_audit_scores_a_defence_by_its_best_observer():
    def create_misleading_filter(strength, rng):
        """Offset everything but `head_px`, so that a forest learns the recordings instead of the people."""
        columns = [COLUMN_INDEX[name] for name in CHANNELS[1:] if name[-3:-1] == "_p"]
        offsets = np.isin(range(len(CHANNELS)), columns) * rng.normal(0, strength, len(CHANNELS))
        return lambda batch: Samples(batch.time, batch.values + offsets)

    executor = InMemoryExecutor(lambda recording: {"head_px": 0.1 * recording.person_index}, duration_s=21)
    study = PrivacyStudy(FAST_RECIPES, 5, (), {"offset": create_plugin_defence("offset", create_misleading_filter, 1)})
    values = get_values(report := study.run(executor))
    assert values["custom", "Identified", "offset", "quick"] < 60
    assert values["custom", "Observers dropping the altered channels", "offset", "quick"] > 80
    assert values["custom", "Identified", "offset", "Best observer"] > 80
    assert report.advice[0].startswith("No defence that was tried works")

    baseline = values["custom", "Identified", "Everything, unaltered", "quick"]
    live_values = get_values(LiveStudy(FAST_RECIPES, 5).run(executor))
    assert live_values["closed_set", "Closed set", "Top-1 on 5 s clips", "quick"] == baseline


def test_households_distort_only_the_excerpts_that_their_condition_names():
    sessions = [("a", False, None)] * 3 + [("a", True, None)]
    executor, submitted = InMemoryExecutor(get_height_offsets, sessions, duration_s=50), []
    run_extractors = executor.run_extractors
    executor.run_extractors = lambda description, jobs: submitted.extend(jobs) or run_extractors(description, jobs)
    report = HouseholdStudy(FAST_RECIPES, ("cross_app", "unseen"), round_count=1).run(executor)
    counts = Counter((recording.is_test, item.duration_s, bool(item.distortion)) for recording, item in submitted)
    assert counts == {
        (True, 60, True): 4,
        (False, 90, False): 4,
        (False, 40, False): 4,
        (False, 90, True): 1,
        (False, 40, True): 1,
    }
    assert dict(report.omissions).keys() == {"cross_app"}
