import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearer_models.studies.estimates import estimate_mean
from wearer_models.studies.splits import BlockRange, SegmentMetadata, assign_test_split, partition_ranges


@pytest.mark.parametrize(
    ("apps", "roles", "recording_keys", "expected"),
    [
        ("aaa", ("test", "enrol", None), "123", [True, False, False]),
        ("aaa", (None, "enrol", None), "123", [True, False, True]),
        ("aa", ("enrol", "enrol"), "12", [False, False]),
        ("abab", (None,) * 4, "1234", [False, False, True, True]),
        ("aab", (None,) * 3, "123", [False, True, False]),
        ("abc", (None,) * 3, "123", [False, False, True]),
        ("a", (None,), "1", [False]),
        ("aaa", (None,) * 3, "112", [False, False, True]),
    ],
)
def test_recordings_are_split_by_role_and_then_by_order(apps, roles, recording_keys, expected):
    assert (
        assign_test_split([SegmentMetadata(0, *row) for row in zip(apps, roles, recording_keys, strict=True)])
        == expected
    )


@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(1, 10))
def test_partition_is_complete_ordered_and_balanced(lengths, part_count):
    parts = partition_ranges([BlockRange(index, 3, 3 + length) for index, length in enumerate(lengths)], part_count)
    blocks = [
        [(item.recording_index, block) for item in part for block in range(item.start, item.stop)] for part in parts
    ]
    assert [block for part in blocks for block in part] == [
        (index, 3 + offset) for index, length in enumerate(lengths) for offset in range(length)
    ]
    assert len(blocks) == part_count
    assert max(map(len, blocks)) - min(map(len, blocks)) <= 1


def test_bootstrap_resamples_people_and_not_clips():
    estimate = estimate_mean(
        [(person_index, person_index % 2) for person_index in range(100) for _ in range(50)], seed=0
    )
    assert estimate.interval == pytest.approx((40, 60), abs=1)
    assert estimate_mean([], seed=0) is None
