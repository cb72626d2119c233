"""The default and online recipes on simulated people, and lower bounds of their accuracy on real ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given

from accuracy.measures import (
    Dataset,
    add_random_latency,
    keep_samples,
    measure_handovers,
    measure_long_wear,
    measure_top1,
)
from strategies import generate_streams
from wearer_models.core.channels import PARTS, SENSOR_GROUPS
from wearer_models.core.features import Features, concatenate_features
from wearer_models.core.frames import GROUP_BY_FEATURE_SET
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.core.samples import HEADSET_OFF, concatenate_samples
from wearer_models.evaluation import distortions
from wearer_models.evaluation.trials import TrialRunner
from wearer_models.recipes.pipeline import Pipeline, extract_features
from wearer_models.recipes.registry import create_recipe
from wearer_models.simulation import simulate

pytestmark = pytest.mark.filterwarnings("error")
DEFAULT, ONLINE = create_recipe("default"), create_recipe("online")
FOR_BOTH_RECIPES = pytest.mark.parametrize("recipe", [DEFAULT, ONLINE], ids=lambda recipe: recipe.name)


@cache
def simulate_person(person, seed=1, duration_s=30, rate=72):
    return concatenate_samples(simulate(person, duration_s, rate=rate, seed=seed))


@cache
def simulate_features(person, seed=1, duration_s=30, rate=72, recipe=DEFAULT):
    return extract_features(recipe, [simulate_person(person, seed, duration_s, rate)])


def simulate_segment(person):
    return EnrollmentSegment(person, simulate_features(person, 0, 60))


@cache
def fit_model(person_count=3, recipe=DEFAULT):
    return recipe.fit_model([simulate_segment(person) for person in range(person_count)])


def identify_blocks(model, features):
    return model.create_identifier().identify_blocks(features)


def get_identities(decisions):
    return [decision.top_person_index if decision.state == "identified" else None for decision in decisions]


def select_groups(features, *groups):
    return replace(
        features, sets={name: m for name, m in features.sets.items() if GROUP_BY_FEATURE_SET.get(name) in groups}
    )


def join_features(*batches, gap_s=0.0):
    t = np.concatenate([np.arange(len(batch)) + 1.0 + index * gap_s for index, batch in enumerate(batches)])
    t += np.repeat(np.cumsum([0, *map(len, batches[:-1])]), list(map(len, batches)))
    return replace(concatenate_features(batches), time_s=t)


@FOR_BOTH_RECIPES
@pytest.mark.parametrize("person_count", [1, 2, 4])
def test_enrolled_people_are_identified_and_impostors_are_unknown(recipe, person_count):
    is_rejected = []
    for person in range(6):
        decisions = identify_blocks(fit_model(person_count, recipe), simulate_features(person))
        assert decisions[0].state == "listening"
        if person < person_count:
            assert set(get_identities(decisions)) == {None, person}
            assert set(get_identities(decisions)[10 if person_count > 1 else 25 :]) == {person}
            assert decisions[-1].confidence == decisions[-1].probabilities[person] > 0.9
        else:
            assert set(get_identities(decisions)) == {None}
            assert decisions[-1].probabilities.sum() < 0.5
            is_rejected.append(decisions[-1].state == "unknown")
    assert np.mean(is_rejected) >= 0.5


@pytest.mark.parametrize("rate", [30, 270, 360])
def test_identity_is_independent_of_sample_rate(rate):
    assert get_identities(identify_blocks(fit_model(), simulate_features(1, duration_s=15, rate=rate)))[-1] == 1


@pytest.mark.parametrize("group", SENSOR_GROUPS)
def test_each_group_alone_ranks_wearer_first(group):
    for person in range(3):
        decisions = identify_blocks(fit_model(), select_groups(simulate_features(person), group))
        assert {tuple(decision.group_predictions) for decision in decisions} <= {(), (group,)}
        assert [decision.top_person_index for decision in decisions if decision.block_prediction is not None][
            -1
        ] == person


@FOR_BOTH_RECIPES
def test_group_missing_from_enrollment_is_neutral(recipe):
    model = recipe.fit_model(
        [
            simulate_segment(0),
            simulate_segment(1),
            EnrollmentSegment(2, select_groups(simulate_segment(2).features, "body")),
        ]
    )
    assert [get_identities(identify_blocks(model, simulate_features(person)))[-1] for person in range(3)] == [0, 1, 2]
    with_all, body_alone = (
        identify_blocks(model, features)[-1]
        for features in (simulate_features(2), select_groups(simulate_features(2), "body"))
    )
    assert with_all.confidence == pytest.approx(body_alone.confidence, abs=0.002)


@pytest.mark.parametrize("group", ["eyes", "hands", "face"])
def test_one_group_cannot_outweigh_the_others(group):
    mixed = replace(
        simulate_features(0), sets={**simulate_features(0).sets, **select_groups(simulate_features(1), group).sets}
    )
    assert set(get_identities(identify_blocks(fit_model(), mixed))[10:]) == {0}


def test_uninformative_group_gets_low_reliability_weight():
    rng = np.random.default_rng(0)

    def randomize_face(features):
        return replace(features, sets={**features.sets, "face": rng.normal(size=features.sets["face"].shape)})

    model = DEFAULT.fit_model(
        [EnrollmentSegment(person, randomize_face(simulate_segment(person).features)) for person in range(3)]
    )
    random, real = (m.backend.auxiliary_galleries["face"].reliability for m in (model, fit_model()))
    assert random < 0.1 < 0.5 < real


@pytest.mark.parametrize(("person_count", "next_person"), [(3, 1), (3, 5), (1, 5)])
def test_handover_revokes_long_held_identity(person_count, next_person):
    identities = get_identities(
        identify_blocks(
            fit_model(person_count), join_features(*[simulate_features(0)] * 20, simulate_features(next_person))
        )
    )
    before, after = (
        identities[: -len(simulate_features(next_person))],
        identities[-len(simulate_features(next_person)) :],
    )
    assert set(before[30:]) == {0}
    assert 0 not in after[8:]
    assert set(after) - {None, 0} == ({next_person} if next_person < person_count else set())


@pytest.mark.parametrize("person_count", [1, 3])
def test_intermittent_sensors_do_not_revoke_identity(person_count):
    identities = get_identities(
        identify_blocks(
            fit_model(person_count),
            join_features(
                simulate_features(0),
                select_groups(simulate_features(0, seed=2), "body"),
                simulate_features(0),
            ),
        )
    )
    assert set(identities[29:]) == {0}


def test_stream_without_head_is_neither_identified_nor_unknown():
    for person in (0, 5):
        headless = select_groups(simulate_features(person, seed=2), "eyes", "hands", "face")
        decisions = identify_blocks(fit_model(), join_features(simulate_features(0), headless))[-20:]
        assert {(decision.state, decision.reason) for decision in decisions} == {("listening", "missing_sensors")}


@pytest.mark.parametrize(
    ("distort", "reason"),
    [
        (lambda samples: distortions.repeat_poses(samples, 8), "low_rate"),
        (lambda samples: distortions.repeat_poses(samples, 3), "low_rate"),
        (lambda samples: distortions.add_head_noise(samples, np.random.default_rng(0), 0.005), "noisy_tracking"),
        (distortions.remove_head_position, "missing_sensors"),
    ],
)
def test_incomparable_stream_gets_reason_instead_of_answer(distort, reason):
    for person in (0, 5):
        decisions = identify_blocks(fit_model(), extract_features(DEFAULT, [distort(simulate_person(person))]))
        assert {decision.state for decision in decisions} == {"listening"}
        assert decisions[-1].reason == reason


@pytest.mark.parametrize(
    ("distort", "drops_controllers"),
    [
        (distortions.copy_head_to_controllers, True),
        (distortions.swap_controllers, True),
        (lambda samples: distortions.offset_controllers(samples, np.array([0, -1.2, -1.6, 0, 0, 0])), True),
        (lambda samples: distortions.offset_controllers(samples, np.array([0, 0, 0, -1.3, 0, 0])), False),
        (lambda samples: distortions.insert_identity_poses(samples, 0.5), False),
    ],
)
def test_head_identifies_despite_tracking_fault(distort, drops_controllers):
    decisions = identify_blocks(fit_model(), extract_features(DEFAULT, [distort(simulate_person(1))]))
    assert get_identities(decisions)[-1] == 1
    assert (decisions[1].reason == "implausible_controllers") == drops_controllers


def test_marker_revokes_identity_immediately():
    pipeline = Pipeline(fit_model())
    assert get_identities(pipeline.process_samples(simulate_person(0)[:1500]))[-1] == 0
    last = pipeline.process_samples(replace(simulate_person(0)[1500:1501], markers={0: HEADSET_OFF}))[-1]
    assert (last.state, last.top_person_index, last.block_prediction, last.confidence) == ("listening", None, None, 0)


@pytest.mark.parametrize(("gap_s", "name"), [(1, 0), (5, None), (1e8, None)])
def test_only_long_gap_revokes_identity(gap_s, name):
    assert get_identities(
        identify_blocks(fit_model(), join_features(simulate_features(0), simulate_features(0)[:1], gap_s=gap_s))
    )[-2:] == [0, name]


def test_evidence_timeout_revokes_identity():
    unusable = Features(np.zeros(4), np.zeros(4, bool), {})
    assert get_identities(identify_blocks(fit_model(), join_features(simulate_features(0), unusable)))[-4:] == [
        0,
        0,
        None,
        None,
    ]


def test_stationary_headset_separates_two_wearers():
    first, second = simulate_person(0), simulate_person(1)
    stationary = first.values[-1] + np.random.default_rng(0).normal(0, 1e-4, first.values.shape).astype(np.float32)
    stationary[:, PARTS["face"].columns] = first.values[:, PARTS["face"].columns]
    stream = [
        first,
        replace(first, time=first.time + 30, values=stationary),
        replace(second, time=first.time[0] + 60 + second.time - second.time[0]),
    ]
    identities = get_identities(identify_blocks(fit_model(), extract_features(DEFAULT, stream)))
    assert identities[28] == 0
    assert set(identities[32:60]) == {None}
    assert set(identities[60:]) == {None, 1}
    assert identities[70] == 1


def test_one_hour_has_no_wrong_identity():
    identities = get_identities(
        identify_blocks(fit_model(4), extract_features(DEFAULT, simulate(2, 3600, rate=30, seed=7)))
    )
    assert set(identities) == {None, 2}
    assert identities.count(2) > 0.9 * 3600


@pytest.mark.parametrize(("block_s", "hop_s"), [(0.1, 0.1), (2, 0.25), (4, 1), (5, 5)])
def test_identification_time_is_independent_of_block_length(block_s, hop_s):
    recipe = create_recipe("default", {"block_s": block_s, "hop_s": hop_s})
    model = recipe.fit_model(
        [EnrollmentSegment(person, simulate_features(person, 0, 60, recipe=recipe)) for person in range(2)]
    )
    genuine, impostor = (identify_blocks(model, simulate_features(person, recipe=recipe)) for person in (1, 5))
    assert 3 <= next(decision.time_s for decision in genuine if decision.state == "identified") <= 10
    assert (get_identities(genuine)[-1], genuine[-1].block_prediction, set(get_identities(impostor))) == (1, 1, {None})


def summarize_decisions(decisions):
    return [
        (v.time_s, v.block_prediction, v.group_predictions, v.top_person_index, round(v.confidence, 9), v.state)
        for v in decisions
    ]


@FOR_BOTH_RECIPES
def test_restored_model_gives_equal_decisions_block_by_block(recipe):
    features, model = join_features(simulate_features(0), simulate_features(5)), fit_model(3, recipe)
    identifier = recipe.restore_model(
        3, {name: array.copy() for name, array in model.to_arrays().items()}
    ).create_identifier()
    one_by_one = [identifier.identify_blocks(features[row : row + 1])[0] for row in range(len(features))]
    assert summarize_decisions(one_by_one) == summarize_decisions(identify_blocks(model, features))


@FOR_BOTH_RECIPES
def test_extend_model_adds_person_without_mutating_original(recipe):
    before = {name: array.copy() for name, array in fit_model(3, recipe).to_arrays().items()}
    model = recipe.extend_model(
        fit_model(3, recipe), [simulate_segment(person) for person in range(3)], [simulate_segment(3)]
    )
    assert [get_identities(identify_blocks(model, simulate_features(person)))[-1] for person in range(5)] == [
        0,
        1,
        2,
        3,
        None,
    ]
    np.testing.assert_equal(fit_model(3, recipe).to_arrays(), before)


def test_incremental_fit_equals_batch_fit():
    model, features = fit_model(2, ONLINE), simulate_segment(2).features
    for start in range(0, len(features), 7):
        model = ONLINE.extend_model(model, [], [EnrollmentSegment(2, features[start : start + 7])])
    for name, array in fit_model(3, DEFAULT).to_arrays().items():
        np.testing.assert_allclose(model.to_arrays()[name], array, atol=1e-7, err_msg=name)
    rows = [simulate_segment(person).features.sets["face"].astype(float) for person in range(3)]
    residuals = np.concatenate([frames - frames.mean(axis=0) for frames in rows])
    np.testing.assert_allclose(
        model.moments["face"].compute_covariances()[0], residuals.T @ residuals / len(residuals), atol=1e-9
    )


@FOR_BOTH_RECIPES
@pytest.mark.parametrize("block_count", [1, 2, 9])
def test_short_enrollment_identifies_no_impostor(recipe, block_count):
    for person_count in (1, 2):
        model = recipe.fit_model(
            [
                EnrollmentSegment(person, simulate_segment(person).features[:block_count])
                for person in range(person_count)
            ]
        )
        assert set(get_identities(identify_blocks(model, simulate_features(5)))) == {None}


@given(generate_streams())
def test_noise_is_not_identified(noise):
    pipeline = Pipeline(fit_model())
    decisions = (
        pipeline.process_samples(replace(noise, values=noise.values * np.float32(0.02) + np.float32(0.5)))
        + pipeline.flush()
    )
    assert not set(get_identities(decisions)) - {None}
    assert all(0 <= decision.confidence <= 1 for decision in decisions)


def test_real_people_are_ranked_first_on_another_day(shared):
    archery = Dataset(shared / "datasets" / "archery", DEFAULT)
    assert measure_top1(archery.fit_runner(), archery.extract_clips(10)) >= 85
    assert (
        measure_top1(archery.fit_runner(distort=add_random_latency), archery.extract_clips(10, add_random_latency))
        >= 85
    )


@cache
def load_cafe(shared):
    return Dataset(shared / "datasets" / "cafe", replace(DEFAULT, population="without-cafe"))


def test_single_person_gallery_detects_real_handover(shared):
    _, impostor_delays_s, _ = measure_handovers(load_cafe(shared), load_cafe(shared).sample_households(1, 10))
    assert len(impostor_delays_s) > 15
    assert np.median(impostor_delays_s) <= 10


@pytest.mark.parametrize("people", [[14, 22, 30, 23], [30, 4, 5, 14, 31, 2, 29, 12]])
def test_real_person_is_not_confused_with_similar_enrolled_person(shared, people):
    households = [(people, load_cafe(shared).fit_runner(people))]
    assert measure_long_wear(load_cafe(shared), households, wearer_count=1)[:2] == (1, 0)


def test_long_gap_clears_candidate_history(shared):
    model = load_cafe(shared).fit_runner([14, 22, 23, 30]).model
    first, second = (load_cafe(shared).get_tests(person)[0].features for person in (30, 14))
    alone = get_identities(identify_blocks(model, second))
    assert 0 in alone
    assert get_identities(identify_blocks(model, join_features(first, second, gap_s=20)))[len(first) :] == alone


def test_most_real_handovers_are_reidentified_within_one_minute(shared):
    *_, is_reidentified = measure_handovers(load_cafe(shared), load_cafe(shared).sample_households(4, 5))
    assert np.mean(is_reidentified) > 0.5


@pytest.mark.parametrize("duration_s", [15, 30])
def test_short_real_enrollment_identifies_few_impostors(shared, duration_s):
    is_identified = []
    tests = load_cafe(shared).load_segments("test")[::3]
    for segment in load_cafe(shared).load_segments("enrol")[::3]:
        model = load_cafe(shared).recipe.fit_model([EnrollmentSegment(0, segment.features[10 : 10 + duration_s])])
        others = [test.features[10:40] for test in tests if test.person_index != segment.person_index]
        is_identified += [0 in get_identities(identify_blocks(model, clip)) for clip in others]
    assert np.mean(is_identified) <= 0.05


@pytest.mark.parametrize(
    "distort",
    [
        lambda samples: distortions.repeat_poses(samples, 18),
        lambda samples: distortions.add_head_noise(samples, np.random.default_rng(len(samples)), 3e-4),
    ],
)
def test_real_impostors_do_not_get_the_name_of_whoever_enrolled_under_their_channel(shared, distort):
    archery = Dataset(shared / "datasets" / "archery", DEFAULT)
    clean, shifted = (archery.load_segments("enrol", transform) for transform in (keep_samples, distort))
    is_named = []
    for people in np.split(np.arange(8), 4):
        runner = TrialRunner.fit(DEFAULT, [shifted[people[0]], clean[people[1]]])
        tests = [test for test in archery.load_segments("test", distort) if test.person_index != people[0]]
        is_named += [people[0] in runner.run_trial(test).identified_person for test in tests]
    assert len(is_named) == 28
    assert sum(is_named) <= 2


def test_real_impostors_do_not_get_the_name_of_whoever_enrolled_in_their_application(shared):
    lobby, archery = (
        Dataset(shared / "datasets" / name, replace(DEFAULT, population="without-lobby"))
        for name in ("lobby", "archery")
    )
    others = [
        replace(segment, person_index=100 + index) for index, segment in enumerate(archery.load_segments("enrol")[:3])
    ]
    is_named = []
    for segment in lobby.load_segments("enrol")[::5]:
        runner = TrialRunner.fit(lobby.recipe, [replace(segment, features=segment.features[:90]), *others])
        tests = [test for test in lobby.load_segments("test") if test.person_index != segment.person_index]
        is_named += [runner.run_trial(replace(test, features=test.features[:60])).is_identified.any() for test in tests]
    assert np.mean(is_named) <= 0.05
